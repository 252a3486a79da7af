"""One attempt at a call: the request to its source, its timeout, and whether it may have run."""

import asyncio
from collections.abc import Generator
from contextlib import contextmanager

from trunkline.calls.call import AuthorizedCall
from trunkline.catalog.tool import Tool
from trunkline.guard.failures import denied, unavailable
from trunkline.guard.reasons import hide_store_reason
from trunkline.guard.timeouts import PausableTimeout
from trunkline.registry.time_limits import TOTAL_TIME_FACTOR
from trunkline.sources.errors import (
    CannotStart,
    CredentialsRejected,
    DeliveryError,
    Forbidden,
    NotSent,
    RefusedBeforeSending,
    TimedOut,
)
from trunkline.sources.request import ToolRequest
from trunkline.sources.result import Result
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json

_SINGLE_HOP_META = ("io.modelcontextprotocol/", "trunkline/", "progressToken", "baggage")


class Delivery:
    """The state of a call over all its attempts."""

    def __init__(self, call: AuthorizedCall, arguments: Json) -> None:
        self.call = call
        self.arguments = arguments
        """With the idempotency key, if the tool has one."""
        self.total_time = PausableTimeout(call.tool.timeout * TOTAL_TIME_FACTOR)
        self.unconfirmed = 0
        """How many attempts may have run and have no answer. Above 0, a write is unknown.

        Each `Attempt` adds 1 from just before it sends until its source proves what happened.
        """
        self.was_answered = False
        self.open_attempts: list[asyncio.Task[Result]] = []
        """The running attempt at a write, and those that timed out and may get a late answer."""

    @property
    def may_have_run(self) -> bool:
        """An answer that came just as its caller stopped waiting was not seen, so it counts too."""
        ended = (task for task in self.open_attempts if task.done() and not task.cancelled())
        return self.unconfirmed > 0 or any(task.exception() is None for task in ended)


class Attempt:
    """One call of `ToolSource.call`. It is also that request's `AttemptMonitor`."""

    def __init__(self, delivery: Delivery, trace_meta: Json) -> None:
        self._delivery, self._call, self._trace_meta = delivery, delivery.call, trace_meta
        self._timeout = PausableTimeout(delivery.call.tool.timeout, within=delivery.total_time)
        self._is_unconfirmed = self._has_timed_out = False
        self._had_an_answer = self._source_is_working = False
        self._is_repeat = delivery.may_have_run

    async def run(self) -> Result:
        """The source's answer, which may be a failure. Raises `DeliveryError` if none came."""
        tool = self._call.tool
        try:
            async with self._timeout.running():
                if not tool.is_write:
                    return await self._call_source()
                self._delivery.open_attempts.append(
                    task := asyncio.create_task(self._call_source())
                )
                await asyncio.wait([task])
                self._delivery.open_attempts.remove(task)
                return task.result()
        except TimeoutError:
            self._has_timed_out = True
            raise TimedOut(f"no answer came within {tool.timeout:g} s") from None

    def before_send(self) -> None:
        """Run the guards again. The attempt does this first, and a source does after any wait."""
        self._set_unconfirmed(True)
        try:
            self._call.check_again()
        except Failure as failure:
            if not self._had_an_answer:  # nothing was sent, so this was no attempt
                self._call.trace.attempts -= 1
            raise RefusedBeforeSending(hide_store_reason(self._call.actor, failure)) from None

    def round_ended(self, *, still_working: bool) -> None:
        self._had_an_answer, self._source_is_working = True, still_working
        self._set_unconfirmed(still_working)

    def has_timed_out(self) -> bool:
        return self._has_timed_out

    def progressed(self) -> None:
        self._timeout.restart()

    @contextmanager
    def waiting_for_person(self) -> Generator[None]:
        try:
            with self._delivery.total_time.paused(), self._timeout.paused():
                yield
        finally:
            self._timeout.restart()

    async def _call_source(self) -> Result:
        self._call.trace.attempts += 1
        try:
            self.before_send()
            if on_send := self._call.caller.on_send:
                on_send()
            result = await self._call.tool.source.call(self._request())
        except NotSent:
            self._set_unconfirmed(self._source_is_working)
            raise
        except Failure as failure:
            self._set_unconfirmed(self._source_is_working)
            result = Result.failed(hide_store_reason(self._call.actor, failure))
        else:
            self._set_unconfirmed(False)
            # A failure is masked later, as the host's own failures are.
            if not self._call.tool.source.masks_credentials and not result.error:
                result = Result(self._call.masks.credentials.answer(result.raw))
        if result.error and result.error.code is Code.OUTCOME_UNKNOWN:  # the source is a host too
            self._delivery.unconfirmed += 1
        return result

    def _request(self) -> ToolRequest:
        call, tool = self._call, self._call.tool
        # A client's own keys are passed on. The protocol's keys and ours are not.
        client_meta = (call.caller.meta or {}).items()
        meta = {key: value for key, value in client_meta if not key.startswith(_SINGLE_HOP_META)}
        approved_by = call.trace.approved_by or call.caller.approved_by
        return ToolRequest(
            definition=tool.definition,
            arguments=self._delivery.arguments,
            is_write=tool.is_write,
            person=call.actor.person,
            method=tool.method,
            meta=meta | self._trace_meta | call.actor.meta_for(tool.source, approved_by),
            channel=call.caller.channel,
            input_responses=call.trace.call.input_responses or {},
            monitor=self,
            is_repeat=self._is_repeat,
            fixed=tool.settings.fixed.keys(),
        )

    def _set_unconfirmed(self, is_unconfirmed: bool) -> None:
        if is_unconfirmed != self._is_unconfirmed:
            self._delivery.unconfirmed += 1 if is_unconfirmed else -1
        self._is_unconfirmed = is_unconfirmed


def failure_for(error: DeliveryError, tool: Tool) -> Failure:
    """What a model is told about a read with no answer, or about a write that was never sent."""
    if isinstance(error, RefusedBeforeSending):
        return error.failure
    reason = str(error).rstrip(".")
    if isinstance(error, TimedOut) and not tool.is_write:
        return Failure(Code.TIMEOUT, f"{tool.name}: {reason}. Ask for less, or try later.")
    if (refusal := tool.source.refusal) and isinstance(error, CredentialsRejected | CannotStart):
        return Failure(refusal.code, refusal.message, **refusal.details)
    if not error.is_reason_hidden and isinstance(error, CredentialsRejected):
        return denied(f"The server {tool.source.name} refused the call: {reason}. Tell the user.")
    if isinstance(error, Forbidden):
        return denied(f"The server {tool.source.name} refused the call. Tell the user.")
    failure = unavailable(tool.source.name, None if error.is_reason_hidden else reason)
    if error.retry_after and error.retry_after < 1e9:
        failure.details["retry_after"] = round(error.retry_after, 1)
    return failure
