"""Whether a source works, by what its calls and checks last found.

A check is a start, or a request for the list of tools.
"""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum

from trunkline.sources.errors import CredentialsRejected, TimedOut, Unreachable
from trunkline.store.rows import now

_LIST = ""
"""Stands for the list of tools, among the names of tools."""
_EVIDENCE_SECONDS = 300
"""For this long, what a call found counts for more than what a check finds."""
_MAX_REFUSALS = 3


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
    """One source's outage, if it has one. It stops no call, since a call can end an outage.

    One tool, or the list of tools, may fail while the rest works. Once another call has been
    answered after such a failure, the same failure again is no outage.
    """

    def __init__(self, on_finding: Callable[[Outage | None], None]) -> None:
        self._on_finding = on_finding
        self.outage: Outage | None = None
        self.recoveries = 0
        """How often a check has proved that an outage is over."""
        self._checks_fail = False
        self._ignore_checks_until = 0.0
        self._answered_at = -math.inf
        self._failed_calls = Counter[str]()
        """By tool, since a call was last answered."""
        self._new_faults: dict[str, str] = {}
        """Why each tool, or the list, has failed since a call was last answered."""
        self._isolated_faults: dict[str, str] = {}
        """The same, for those after which another call was answered."""

    def check_failed(self, outage: Outage) -> None:
        self._checks_fail, self._ignore_checks_until = True, 0
        self._set(outage)

    def list_failed(self, outage: Outage) -> None:
        """A check of a source that is running."""
        if outage.kind not in (OutageKind.UNREACHABLE, OutageKind.CREDENTIALS):
            if self._is_isolated(_LIST, outage):
                return
            self._new_faults[_LIST] = outage.reason
        self.check_failed(outage)

    def check_passed(self) -> None:
        self._forget_fault(_LIST)
        if time.monotonic() < self._ignore_checks_until:
            return
        if self._checks_fail:
            self.recoveries += 1
            self._failed_calls.clear()
            self._new_faults.clear()
        self._end_outage()

    def call_failed(self, tool: str, outage: Outage, *, opens_breaker: bool) -> None:
        """A server may list its tools and still fail every call.

        So for a while, a check that passes does not end such an outage, unless one failed too.
        """
        if outage.kind is OutageKind.UNREACHABLE:  # as any request would have found
            self.check_failed(outage)
            return
        if self._is_isolated(tool, outage):
            return
        self._isolated_faults.pop(_LIST, None)
        self._new_faults[tool] = outage.reason
        self._failed_calls[tool] += 1
        several_fail = len(self._failed_calls) > 1
        if outage.kind is OutageKind.CREDENTIALS:
            is_down, hold = several_fail or self._failed_calls[tool] >= _MAX_REFUSALS, math.inf
        else:
            is_one_slow_tool = isinstance(outage.cause, TimedOut) and not several_fail
            is_down, hold = opens_breaker and not is_one_slow_tool, _EVIDENCE_SECONDS
        if is_down and not self._checks_fail:
            self._ignore_checks_until = time.monotonic() + hold
            self._set(outage)

    def call_answered(self, tool: str) -> None:
        self._answered_at = time.monotonic()
        self._forget_fault(tool)
        self._isolated_faults |= self._new_faults
        self._new_faults.clear()
        self._failed_calls.clear()
        self._end_outage()

    def _is_isolated(self, subject: str, outage: Outage) -> bool:
        others_work = time.monotonic() - self._answered_at < _EVIDENCE_SECONDS
        return others_work and self._isolated_faults.get(subject) == outage.reason

    def _forget_fault(self, subject: str) -> None:
        self._new_faults.pop(subject, None)
        self._isolated_faults.pop(subject, None)

    def _end_outage(self) -> None:
        self._checks_fail, self._ignore_checks_until = False, 0
        self._set(None)

    def _set(self, outage: Outage | None) -> None:
        if outage and self.outage:
            outage = replace(outage, since=self.outage.since)
        self.outage = outage
        self._on_finding(outage)
