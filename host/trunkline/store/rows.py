"""What goes in and out of the store, for code that must not wait for SQLAlchemy to load."""

import platform
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum, auto

from trunkline_common.errors import Code
from trunkline_common.json_values import Json

OK = "ok"
RUNNING = "RUNNING"
CANCELLED = "CANCELLED"
UNKNOWN = Code.OUTCOME_UNKNOWN.value
STATUSES = (OK, RUNNING, CANCELLED, *(code.value for code in Code))

LEASE = timedelta(seconds=5)
"""A host renews this while its write is under way. When it ends, the host is taken for dead."""
CLOCK = platform.node()
"""Names the clock that this process reads."""
_CLOCK_ERROR = timedelta(seconds=1)
"""How far the clocks of two machines may be apart."""
TOGETHER = timedelta(seconds=1)
"""Identical calls that arrive closer together than this are separate writes, and not retries."""


_clock = datetime.now


def now() -> datetime:
    return _clock(UTC)


def outlasted(ended: datetime | None, clock: str, arrived: datetime, *, is_known: bool) -> bool:
    """Whether a call that ended by that clock was surely still under way when another arrived.

    `is_known` says that the other has seen it, or its message, under way.
    """
    if ended is None:
        return False
    return ended >= (arrived if is_known or clock == CLOCK else arrived + _CLOCK_ERROR)


def new_id(kind: str) -> str:
    """Ids grow with time, so that an index takes new ones at its end."""
    return f"{kind}_{time.time_ns() // 1_000_000:x}{secrets.token_hex(5)}"


def storable(text: str) -> str:
    """Databases refuse half a surrogate pair and NUL, both of which JSON can carry."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def as_json(row: Json) -> Json:
    return {
        key: value.isoformat(timespec="milliseconds") if isinstance(value, datetime) else value
        for key, value in row.items()
    }


@dataclass(frozen=True)
class Identity:
    """What makes two writes the same."""

    fingerprint: str
    """Of the principal, the server's id, the tool's own name and the arguments."""
    retry_key: str
    """Of those and the place among identical calls of the message."""
    replay_key: str | None
    """Of all those and the caller's key."""
    batch: str | None
    """The message, plan or workflow that it stands in, if that has a key."""
    arrived: datetime
    hold: timedelta
    joins: bool
    """False for a tool that is `repeatable`."""
    idempotent: bool
    retried: frozenset[datetime]
    """When the messages arrived that its own message was found to be a retry of."""
    joined: str | None = None
    """The write under way that it was found to be a retry of."""
    seen_running: frozenset[str] = frozenset()


class Relation(Enum):
    """What a new write is to an identical one in the journal. The closest comes first."""

    SAME_KEY = auto()
    HELD_KEY = auto()
    """Its key was held behind that write before."""
    RETRY = auto()
    """It was sent again while that write was under way."""
    REPEAT = auto()
    """Nothing says that it is another write."""
    SEPARATE = auto()
    """The two arrived together, or stand in one message, plan or workflow."""


@dataclass(frozen=True)
class Earlier:
    """A write in the journal that a new one would repeat."""

    id: str
    status: str
    relation: Relation
    holds: bool
    arrived: datetime | None
    idempotency_value: str | None
    result: Json | None


@dataclass(frozen=True)
class WorkflowCall:
    """A call of a workflow, which looks for stored progress that is its own."""

    id: str
    """Of its progress, if it has a key."""
    call_id: str
    fingerprint: str
    keyed: bool
    joins: bool
    arrived: datetime
    since: datetime
    taken: frozenset[str]
    """The progress that other calls of its message have used."""
    awaited: str | None = None


@dataclass(frozen=True)
class ServerEntry:
    """What a server is recognised by after an edit of the registry."""

    name: str
    prefix: str
    connection: str | None
    """A digest of how it is reached."""
    address: str | None
    """A digest of its command with the arguments, or of its URL."""


@dataclass(frozen=True)
class ServerId:
    """What the store knows a server by."""

    id: str
    formers: tuple[str, ...]
    """Servers that are gone, and that this one may be under a new key with new settings."""


@dataclass(frozen=True)
class CallFilter:
    principal: str | None = None
    tool: str | None = None
    status: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    unsettled: bool = False
