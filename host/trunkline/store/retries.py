"""What tells a client's retry from a separate, identical call. Writes and workflows share it."""

import platform
from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Literal

from trunkline.store.rows import CallOutcome, NewCall
from trunkline_common.json_values import Json

CLOCK = platform.node()
"""The name of the clock that this process reads."""

MIN_RETRY_DELAY = timedelta(seconds=1)
"""Identical calls that arrive closer together than this are separate calls, and not retries."""

KEPT_AFTER_WRITE = timedelta(days=30)
"""How long a workflow or code that has written, and then waited or died, can continue with no key.

A person may take days to decide, and the same call would otherwise repeat its writes.
"""

Ending = Literal["no result", "waiting", "failed", "finished"]
"""How a try of a workflow or of code ended. After any but `finished`, the same call continues.

`no result` is a cancellation or a crash. `waiting` is for an approval or an unknown outcome.
"""

_MAX_CLOCK_SKEW = timedelta(seconds=1)


def is_timed_like_a_retry(arrived: datetime, other: datetime, *, other_has_key: bool) -> bool:
    """Whether a call with no key and an identical other call may be an original and its retry.

    The later one is the retry, whichever reached the store first. A call with a key is never one.
    """
    delay = arrived - other
    return (delay if other_has_key else abs(delay)) >= MIN_RETRY_DELAY


def was_running_at(
    arrived: datetime, *, ended: datetime | None, clock: str, was_seen_running: bool
) -> bool:
    """Whether a call that `ended` by that `clock` was surely running when another `arrived`."""
    if ended is None:
        return False
    if was_seen_running or clock == CLOCK:
        return ended >= arrived
    return ended >= arrived + _MAX_CLOCK_SKEW


@dataclass(frozen=True)
class WriteIdentity:
    """The values by which the journal finds the earlier writes that a new one may repeat."""

    fingerprint: str
    """A digest of the caller, the source's id, the tool's own name and the arguments."""
    retry_key: str
    """Matches a retry that has no key: the fingerprint, and its position in its message."""
    replay_key: str | None
    """Matches a repeat with the same key: a digest of those two and the caller's key."""
    batch: str | None
    """The message, plan or workflow that it is part of, if that has a key."""
    arrived: datetime
    hold: timedelta
    """How long an unknown outcome blocks identical writes."""
    may_be_retry: bool
    """False for a tool that is `repeatable`."""
    idempotent: bool
    original_arrivals: frozenset[datetime]
    """The arrival times of the earlier messages that this message retries."""
    retry_of: str | None = None
    """The running write that it retries, once that is known."""
    seen_running: frozenset[str] = frozenset()
    only_before_persons: bool = False
    """Match only writes from before persons were told apart, which have their principal's name."""


class Relation(Enum):
    """How a new write relates to an identical one in the journal. The closest comes first."""

    SAME_KEY = auto()
    HELD_KEY = auto()
    """Its key was held behind that write before."""
    RETRY = auto()
    """It was sent again while that write was running."""
    REPEAT = auto()
    """Nothing shows that it is meant as another write."""
    SEPARATE = auto()
    """The two arrived together, or are part of one message, plan or workflow."""


@dataclass(frozen=True)
class EarlierWrite:
    """A write in the journal that a new one would repeat."""

    id: str
    status: str
    relation: Relation
    holds: bool
    """Whether it still blocks identical writes."""
    arrived: datetime | None
    idempotency_value: str | None
    result: Json | None


@dataclass(frozen=True, slots=True)
class NewEntry:
    """A write as it enters the journal."""

    row: NewCall
    write: WriteIdentity
    idempotency_value: str | None
    resends: str | None
    """The id of the entry that it sends again."""


@dataclass(frozen=True, slots=True)
class WriteAnswer:
    """What the journal stores when a write is answered."""

    id: str
    outcome: CallOutcome
    result: Json
    ended: datetime


@dataclass(frozen=True)
class ProgressRequest:
    """A call's request for the stored progress that it should continue."""

    id: str
    """The id that its progress has, if the call has a key."""
    call_id: str
    fingerprint: str
    keyed: bool
    may_be_retry: bool
    arrived: datetime
    since: datetime
    taken: Container[str]
    """The progress that other calls of its message have used."""
    awaited: str | None = None
