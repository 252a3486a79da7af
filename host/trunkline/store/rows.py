"""What goes in and out of the store, for code that must not wait for SQLAlchemy to load."""

import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from trunkline_common.errors import Code
from trunkline_common.json_values import Json

OK = "ok"
RUNNING = "RUNNING"
CANCELLED = "CANCELLED"
UNKNOWN = Code.OUTCOME_UNKNOWN.value
STATUSES = (OK, RUNNING, CANCELLED, *(code.value for code in Code))

LEASE = timedelta(seconds=5)
"""A host renews this while its write is under way. When it ends, the host is taken for dead."""


def now() -> datetime:
    return datetime.now(UTC)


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
    """Of the principal, the tool and the arguments."""
    replay_key: str | None
    """Of those, the caller's key and the place among identical calls of the message."""
    hold: timedelta


@dataclass(frozen=True)
class Earlier:
    """A write in the journal that a new one would repeat."""

    id: str
    status: str
    same_key: bool
    holds: bool
    idempotency_value: str | None
    result: Json | None


@dataclass(frozen=True)
class CallFilter:
    principal: str | None = None
    tool: str | None = None
    status: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    unsettled: bool = False
