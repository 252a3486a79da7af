"""Whether a source works, by what its calls and checks last found.

A check is a start, or a request for the list of tools.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum

from trunkline.sources.errors import CredentialsRejected, Unreachable
from trunkline.store.rows import now


class OutageKind(StrEnum):
    """The way in which a source is down."""

    DISABLED = "disabled"
    CANNOT_START = "cannot start"
    UNREACHABLE = "unreachable"
    CREDENTIALS = "credentials"
    NO_ANSWER = "no answer"
    FAILING = "failing"


@dataclass(frozen=True)
class Outage:
    """Why a source is down."""

    kind: OutageKind
    reason: str
    """It may name commands, paths and addresses. See `may_see_reasons`."""
    since: datetime | None = field(default_factory=now)
    """When this process found it. None for a source that is disabled."""
    cause: BaseException | None = None

    @classmethod
    def of(
        cls, reason: str, cause: BaseException | None, default: OutageKind = OutageKind.FAILING
    ) -> "Outage":
        kind = default
        if isinstance(cause, Unreachable):
            kind = OutageKind.UNREACHABLE
        elif isinstance(cause, CredentialsRejected):
            kind = OutageKind.CREDENTIALS
        elif isinstance(cause, TimeoutError):
            kind = OutageKind.NO_ANSWER
        return cls(kind, reason, cause=cause)


class Health:
    """One source's outage, if it has one. It stops no call, since a call can end an outage."""

    def __init__(self, on_finding: Callable[[Outage | None], None]) -> None:
        self._on_finding = on_finding
        self.outage: Outage | None = None
        self.recoveries = 0
        """How often a check has proved that an outage is over."""
        self._checks_fail = False
        self._ignore_checks_until = 0.0

    def check_failed(self, outage: Outage) -> None:
        self._checks_fail, self._ignore_checks_until = True, 0
        self._set(outage)

    def check_passed(self) -> None:
        if time.monotonic() < self._ignore_checks_until:
            return
        if self._checks_fail:
            self.recoveries += 1
        self.call_answered()

    def call_failed(self, outage: Outage, hold_seconds: float) -> None:
        """A server may list its tools and still fail every call.

        So for `hold_seconds` a check that passes does not end the outage, unless one failed too.
        """
        if outage.kind is OutageKind.UNREACHABLE:  # as any request would have found
            self.check_failed(outage)
        elif not self._checks_fail:
            self._ignore_checks_until = time.monotonic() + hold_seconds
            self._set(outage)

    def call_answered(self) -> None:
        self._checks_fail, self._ignore_checks_until = False, 0
        self._set(None)

    def _set(self, outage: Outage | None) -> None:
        if outage and self.outage:
            outage = replace(outage, since=self.outage.since)
        self.outage = outage
        self._on_finding(outage)
