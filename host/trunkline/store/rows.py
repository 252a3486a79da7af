"""The rows that go in and out of the store. Importing this does not load SQLAlchemy.

A `...Row` is in the form that callers of `Host` get: JSON, with times as ISO text.
"""

import re
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple, NotRequired, Self, cast

from typing_extensions import TypedDict

from trunkline_common.errors import Code
from trunkline_common.json_values import Json

OK = "ok"
RUNNING = "RUNNING"
CANCELLED = "CANCELLED"
STOPPED = "STOPPED"
"""A workflow's call that ended without knowing a write's outcome, which is known now."""
UNKNOWN = Code.OUTCOME_UNKNOWN.value
STATUSES = (OK, RUNNING, CANCELLED, STOPPED, *(code.value for code in Code))

LEASE = timedelta(seconds=5)
"""A host renews this while it works on a write or a run. If it expires, the host counts as dead."""
LEASE_RENEWAL_SECONDS = LEASE.total_seconds() / 5

_clock = datetime.now


def now() -> datetime:
    return _clock(UTC)


def iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds")


def new_id(kind: str) -> str:
    """Ids grow with time, so that an index takes new ones at its end."""
    return f"{kind}_{time.time_ns() // 1_000_000:x}{secrets.token_hex(5)}"


def storable(text: str) -> str:
    """Databases refuse half a surrogate pair and NUL, both of which JSON can carry."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


CallRelation = Literal["replayed", "joined", "held", "resent", "run_again", "continued", "cached"]
CallEventKind = Literal[
    "no_answer",
    "host_stopped",
    "run_again",
    "settled",
    "confirmed",
    "other_try_answered",
    "late_answer",
]


class CallEvent(TypedDict):
    """A step in the history of a write that got no answer while its caller waited."""

    kind: CallEventKind
    at: str | None
    """None if an earlier release did not store it."""
    by: str | None
    """The person who decided, or the status tool that confirmed."""
    call_id: str | None
    """The other try, whose answer settled this one."""
    status: str | None
    """The outcome according to this event."""


def new_event(
    kind: CallEventKind,
    status: str | None = None,
    *,
    by: str | None = None,
    call_id: str | None = None,
    at: datetime | None = None,
) -> CallEvent:
    return {"kind": kind, "at": iso(at or now()), "by": by, "call_id": call_id, "status": status}


class CallRow(TypedDict):
    """A call in the audit log."""

    id: str
    started: str
    tool_call_id: str | None
    principal: str
    person: str
    client: str | None
    """The name that an MCP client gave itself, or `cli`, `console` or `python`."""
    tool: str
    server: str | None
    effect: str | None
    arguments: Any
    status: str
    duration_ms: float | None
    attempts: int
    approval_id: str | None
    note: str | None
    answer: str | None
    run_id: str | None
    parent: str | None
    """The call that made this one, such as a workflow's for one of its steps."""
    relation: CallRelation | None
    """How it relates to an identical earlier call."""
    earlier_call: str | None
    history: list[CallEvent]
    """Oldest first. Empty unless it is a write that got no answer while its caller waited."""


def events_disagree(events: list[CallEvent]) -> bool:
    """Whether one says that the write was applied, and another that it was not."""
    return len({event["status"] == OK for event in events if event["status"]}) > 1


def is_disputed(call: CallRow) -> bool:
    return events_disagree(call["history"])


Settlement = Literal["disputed", "applied", "not applied"]


def settlement_of(call: CallRow) -> Settlement | None:
    """What a person said of a write, unless its history is disputed. None if it is neither."""
    if is_disputed(call):
        return "disputed"
    if any(event["kind"] == "settled" for event in call["history"]):
        return "applied" if call["status"] == OK else "not applied"
    return None


ApprovalStatus = Literal["pending", "approved", "rejected", "spent", "withdrawn", "covered"]
"""A request is `covered` if a standing approval of its tool was given while it waited."""


class CallApproval(TypedDict):
    """What has become of the request for approval that a call made or used."""

    status: ApprovalStatus | Literal["expired"]
    decided: str | None
    decided_by: str | None
    reason: str | None
    withdrawn: str | None
    withdrawn_by: str | None
    expires: str | None
    """None if the request has been removed since it expired."""
    standing_until: str | None
    call_id: str | None
    """The call that ran with it."""


class CallOutline(TypedDict):
    """The fields of a call that decide its place in a tree of calls."""

    id: str
    parent: str | None
    effect: str | None
    status: str
    history: list[CallEvent]


class TreeCallRow(CallRow):
    """A call in a tree of calls."""

    depth: int
    """0 at the top of the tree."""


class CallTree(TypedDict):
    """Calls in the order of their start, each followed by the calls that it made."""

    calls: list[TreeCallRow]
    left_out: dict[str, int]
    """How many more calls there are, by status."""


class CallDetailRow(CallRow):
    """A call in the audit log, with its approval, its inner calls and the writes it waits for."""

    decided_by: str | None
    approval: CallApproval | None
    to_settle: list[str]
    """The writes with an unknown outcome: this call, its steps, or the one that held it."""
    inner_calls: CallTree
    """The calls that it made, and those that they made."""
    earlier_inner_calls: CallTree
    """Those of `earlier_call`, if it continued that call."""


class DecidedCallRow(CallRow):
    """A call in the audit log, with who decided on the approval that it used."""

    decided_by: str | None


class ExportedCallRow(DecidedCallRow):
    """A call in an export. Another export can continue after its `cursor`."""

    cursor: str


@dataclass(frozen=True)
class ExportCursor:
    """A place in the export of one store."""

    store: str
    position: int

    def __str__(self) -> str:
        return f"{self.store}-{self.position}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        found = re.fullmatch(r"([0-9a-f]{8})-([0-9]{1,18})", text.strip())
        return cls(found[1], int(found[2])) if found else None


@dataclass(frozen=True)
class RunCall:
    """A call that a run made."""

    row: CallRow
    write: str | None
    """The same for each try of one write, then a slash and a digest of its batch."""


class CallOutcome(TypedDict):
    """The columns that change when a call ends. One that is left out keeps its value."""

    status: str
    note: str | None
    answer: NotRequired[str | None]
    duration_ms: NotRequired[float]
    attempts: NotRequired[int]
    approval_id: NotRequired[str | None]


class NewCall(TypedDict):
    """A call as it is inserted, with its text already masked and cut."""

    id: str
    started: datetime
    principal: str
    person: str
    client: str | None
    tool: str
    tool_call_id: str | None
    server: str | None
    effect: str | None
    arguments: Any
    status: str
    attempts: int
    approval_id: str | None
    note: str | None
    run_id: str | None
    parent: str | None
    write: str | None
    relation: CallRelation | None
    earlier_call: str | None
    waits_for: NotRequired[str | None]
    answer: NotRequired[str | None]
    duration_ms: NotRequired[float]


@dataclass(frozen=True)
class ListCursor:
    """A place in a list: the rows on one side of the row with this id."""

    direction: Literal["older", "newer"]
    id: str


@dataclass(frozen=True, kw_only=True)
class ListFilter:
    """The filters that calls and runs share. None matches any."""

    by: str | None = None
    """A person, or a principal with all who act in it."""
    by_fits: Callable[[str], bool] | None = None
    """In place of `by`: a test of the name of a person or a principal."""
    since: datetime | None = None
    until: datetime | None = None
    cursor: ListCursor | None = None
    person: str | None = None
    """Limits the list to one person's own, whatever `by` is."""


@dataclass(frozen=True, kw_only=True)
class CallFilter(ListFilter):
    """Which calls to list."""

    tool: str | None = None
    """A name or a glob."""
    tool_fits: Callable[[str, str | None], bool] | None = None
    """A test of a tool's name, and of its server's."""
    client: str | None = None
    """A name or a glob, in any letter case."""
    status: str | None = None
    unsettled: bool = False
    with_others_unsettled: bool = False
    """Also list the unsettled writes that `person` would leave out."""


class ActivityRow(TypedDict):
    """The calls of one period, counted and timed."""

    start: str
    calls: int
    errors: int
    median_ms: float | None
    p95_ms: float | None


@dataclass(frozen=True)
class ApprovalSubject:
    """The values by which a call finds its approval."""

    principal: str
    fingerprint: str
    tool_key: str
    """The same for all of the person's calls of that tool, in that principal."""


class ApprovalRow(TypedDict):
    """A request for approval, with its decision if there is one."""

    id: str
    principal: str
    person: str
    tool: str
    summary: str
    status: ApprovalStatus
    arguments: Json
    asked: str
    expires: str
    decided: str | None
    decided_by: str | None
    reason: str | None
    call_id: str | None
    standing_until: str | None
    withdrawn_by: str | None


@dataclass(frozen=True)
class Approval:
    """A request for approval. It is pending, then approved or rejected, and at last spent."""

    id: str
    principal: str
    person: str
    tool: str
    summary: str
    status: ApprovalStatus
    arguments: Json
    asked: datetime
    expires: datetime
    decided: datetime | None = None
    decided_by: str | None = None
    reason: str | None = None
    call_id: str | None = None
    """The call that spent it."""
    standing_until: datetime | None = None
    """Until then it also covers the person's other calls of the tool."""
    withdrawn_by: str | None = None

    @property
    def is_expired(self) -> bool:
        return self.expires <= now()

    @property
    def stands(self) -> bool:
        """Whether it is a standing approval that is in force."""
        until = self.standing_until
        return self.status in ("approved", "spent") and until is not None and until > now()

    def as_row(self) -> ApprovalRow:
        times = {name: iso(one) for name, one in vars(self).items() if isinstance(one, datetime)}
        return cast(ApprovalRow, vars(self) | times)


class RunRow(TypedDict):
    """A run in a list of runs."""

    id: str
    conversation: str
    principal: str
    person: str
    goal: str
    state: str
    started: str
    updated: str


@dataclass(frozen=True, kw_only=True)
class RunFilter(ListFilter):
    """Which runs to list."""

    state: str | None = None
    conversation: str | None = None
    words: tuple[str, ...] = ()
    """Each is somewhere in the request."""


@dataclass(frozen=True)
class StoredRun:
    """A run as the store holds it."""

    id: str
    conversation: str
    principal: str
    person: str
    goal: str
    state: str
    parent: str | None
    data: str
    """All that the agent needs to continue, as JSON."""


@dataclass(frozen=True)
class NewTransition:
    """A run's change of state, as it is inserted."""

    number: int
    source: str
    target: str
    why: str
    ms: int
    tokens: int


TransitionRow = TypedDict(
    "TransitionRow", {"from": str, "to": str, "why": str, "at": str, "ms": int, "tokens": int}
)
"""A run's change of state."""


class MemoryRow(TypedDict):
    """A preference or convention that the agent remembers."""

    id: str
    principal: str
    person: str
    text: str
    source: str
    project: str | None
    time: str
    used: str
    version: int


class Event(TypedDict):
    """The body of a webhook."""

    type: str
    timestamp: str
    data: Json


@dataclass(frozen=True)
class Notification:
    """An event on its way to one destination."""

    id: str
    event: Event
    created: datetime
    attempts: int
    """With the one that is now made."""


class CredentialKey(NamedTuple):
    """Whose credential it is, and which."""

    person: str
    kind: str
    name: str


@dataclass(frozen=True)
class StoredCredential:
    """A credential as the store holds it."""

    key: CredentialKey
    encrypted: str
    updated: datetime


@dataclass(frozen=True)
class LongResult:
    """A result that was too long to show whole."""

    text: str
    tool: str | None
    """The tool that gave it, if one did."""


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
class StoredId:
    """The id by which the store knows a server."""

    id: str
    former_ids: tuple[str, ...] = ()
    """Servers that are gone, and that this one may be under a new key with new settings.
    Also those that were once served as one with it."""
    alias_ids: tuple[str, ...] = ()
    """The ids under its aliases. A write under one of them was certainly made on this server."""
