"""Stopping the requests of a caller who has lost access. A write that was sent may finish."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING

from trunkline.calls.call import CallTrace
from trunkline.gateway.channels import RequestChannel
from trunkline.gateway.client_request import ClientRequest
from trunkline.gateway.pending_calls import InputRequiredChannel
from trunkline.runtime.runtime import Runtime
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json
from trunkline_common.protocol.errors import INTERNAL_ERROR, INVALID_REQUEST, RpcError

if TYPE_CHECKING:
    from trunkline.calls.audit_log import AuditLog, CallEnded


class Revocations:
    """Tracks the running requests, so that it can stop them.

    `principal` is that of the one client on stdio, and None over HTTP.
    """

    def __init__(self, runtime: Runtime, principal: str | None) -> None:
        self._runtime, self._principal = runtime, principal
        self._find_principal = runtime.find_principal
        self._running: set[ClientRequest] = set()
        self._deferred_cancels: dict[RequestChannel, Callable[[], object]] = {}
        """The channels that wait for a sent write, each with the function that cancels the rest."""

    @cached_property
    def _audit_log(self) -> "AuditLog":
        """No call's end matters before the first look at the running calls."""
        self._runtime.audit_log.on_call_end(self._on_call_end)
        return self._runtime.audit_log

    async def run(
        self, request: ClientRequest, handle: Callable[[ClientRequest], Awaitable[Json]]
    ) -> Json:
        if request.http:
            request.http.response.has_handler = True
        if loss := self._access_loss(request):
            raise _to_rpc_error(_not_run(loss))
        request.task = asyncio.current_task()
        self._running.add(request)
        try:
            result = await handle(request)
        except (Exception, asyncio.CancelledError):
            if request.revocation is None:
                raise
            raise request.revocation from None
        finally:
            self._running.remove(request)
        if request.revocation:
            raise request.revocation
        return result

    def review(self) -> None:
        """Stop each request and pending call that is no longer allowed."""
        calls = self._calls_by_channel()
        channels = {channel.request: channel for channel in calls}
        for request in self._running:
            if request.revocation is None:
                channel = channels.get(request)
                traces = calls[channel] if channel else []
                if loss := self._access_loss(request) or self._lost_permission(traces):
                    self._stop(request, channel, _failure_for(request, traces, loss))
        for channel in calls:
            if not isinstance(channel, InputRequiredChannel) or channel.revoked:
                continue
            if (
                channel.task
                and channel.last_request
                and self._has_lost_access_for_good(channel.last_request)
            ):
                self._cancel_after_writes(channel, channel.task.cancel)

    def _on_call_end(self, _: "CallEnded") -> None:
        """Called as each call ends, and so before a workflow can send its next step."""
        if self._deferred_cancels:
            for channel in [one for one in self._deferred_cancels if not self._has_sent_write(one)]:
                self._deferred_cancels.pop(channel)()

    def stdio_access_loss(self) -> str | None:
        """Why the client on stdio has no access. None if it has, and over HTTP."""
        if self._principal and self._find_principal(self._principal) is None:
            return f"The principal {self._principal} was removed or disabled."
        return None

    def _access_loss(self, request: ClientRequest) -> str | None:
        if request.http is None:
            return self.stdio_access_loss()
        loss = request.http.grant.access_loss()
        return loss.reason if loss else None

    def _has_lost_access_for_good(self, request: ClientRequest) -> bool:
        """Whether its caller has lost access, and cannot come back with a renewed token."""
        if request.http is None:
            return self.stdio_access_loss() is not None
        loss = request.http.grant.access_loss()
        return loss is not None and not loss.is_renewable

    def _lost_permission(self, traces: list[CallTrace]) -> str | None:
        """For calls that were sent. The pipeline checks any other call again before it sends it."""
        for trace in traces:
            if trace.tool and self._runtime.authorizer.has_lost_permission(trace):
                name = trace.call.actor.principal.name
                return f"{name} may no longer use {trace.tool.name}."
        return None

    def _stop(
        self, request: ClientRequest, channel: RequestChannel | None, failure: Failure
    ) -> None:
        request.revocation = _to_rpc_error(failure)
        if request.http:
            request.http.response.end_with_message(request.revocation.as_answer(request.id))
        if channel:
            self._cancel_after_writes(channel, request.stop)
        else:
            request.stop()

    def _cancel_after_writes(self, channel: RequestChannel, cancel: Callable[[], object]) -> None:
        """Cancelling a write that was sent would leave its outcome unknown."""
        channel.revoke()
        if self._has_sent_write(channel):
            self._deferred_cancels[channel] = cancel
        else:
            cancel()

    def _has_sent_write(self, channel: RequestChannel) -> bool:
        traces = list(self._audit_log.running.values())
        own = [trace for trace in traces if trace.call.caller.channel is channel]
        # The agent runs a step that has a goal, and its calls have no channel.
        if any(map(_makes_calls, own)):
            own += [
                trace
                for trace in traces
                if trace.call.caller.run_id and trace.call.actor.person == channel.person
            ]
        return any(_is_write(t) and t.attempts and not _makes_calls(t) for t in own)

    def _calls_by_channel(self) -> dict[RequestChannel, list[CallTrace]]:
        calls: dict[RequestChannel, list[CallTrace]] = {}
        for trace in self._audit_log.running.values():
            if isinstance(channel := trace.call.caller.channel, RequestChannel):
                calls.setdefault(channel, []).append(trace)
        return calls


def _is_write(trace: CallTrace) -> bool:
    return trace.tool is not None and trace.tool.is_write


def _makes_calls(trace: CallTrace) -> bool:
    return trace.tool is not None and trace.tool.makes_calls


def _failure_for(request: ClientRequest, traces: list[CallTrace], loss: str) -> Failure:
    """A tool call with no trace may have just ended."""
    has_begun = any(_is_write(t) and (t.is_in_journal or _makes_calls(t)) for t in traces)
    if request.method == "tools/call" and (has_begun or not traces):
        message = (
            "The call may have been applied; the record has its outcome. Do not send it again."
        )
        return Failure(Code.OUTCOME_UNKNOWN, f"{loss} {message}")
    return _not_run(loss)


def _not_run(loss: str) -> Failure:
    return Failure(Code.PERMISSION_DENIED, f"{loss} Nothing was changed.")


def _to_rpc_error(failure: Failure) -> RpcError:
    is_unknown = failure.code is Code.OUTCOME_UNKNOWN
    code = INTERNAL_ERROR if is_unknown else INVALID_REQUEST
    return RpcError(code, failure.as_text(), failure.as_dict())
