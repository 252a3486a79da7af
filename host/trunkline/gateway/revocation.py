"""Stopping the requests of a caller who has lost access. A write that was sent may finish."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import anyio
from mcp import MCPError, types
from mcp.server.context import CallNext, HandlerResult

from trunkline.calls.audit_log import CallEnded
from trunkline.calls.call import CallTrace
from trunkline.gateway.channels import HandlerContext, RequestChannel
from trunkline.gateway.gateway import Gateway
from trunkline.gateway.pending_calls import InputRequiredChannel
from trunkline.runtime.runtime import Runtime
from trunkline.web.authentication import GRANT, AccessLoss
from trunkline.web.revocable_response import RESPONSE
from trunkline_common.errors import Code, Failure


@dataclass(eq=False, slots=True)
class _RunningHandler:
    ctx: HandlerContext
    scope: anyio.CancelScope
    error: MCPError | None = None
    """The error to answer with, once it was stopped."""


class RevocationMiddleware:
    """The gateway's outermost middleware, which tracks requests so that it can stop them.

    `principal` is that of the one client on stdio, and None over HTTP.
    """

    def __init__(self, gateway: Gateway, runtime: Runtime, principal: str | None) -> None:
        self._gateway, self._principal = gateway, principal
        self._audit_log, self._authorizer = runtime.audit_log, runtime.authorizer
        self._find_principal = runtime.find_principal
        self._handlers: set[_RunningHandler] = set()
        self._deferred_cancels: dict[RequestChannel, Callable[[], object]] = {}
        """The channels that wait for a sent write, each with the function that cancels the rest."""
        self._audit_log.on_call_end(self._on_call_end)
        gateway.add_middleware(self._handle)

    def review(self) -> None:
        """Stop each request, pending call and subscription that is no longer allowed."""
        calls = self._calls_by_channel()
        channels = {id(channel.ctx): channel for channel in calls}
        for handler in self._handlers:
            if handler.error is None:
                channel = channels.get(id(handler.ctx))
                traces = calls[channel] if channel else []
                if loss := self._access_loss(handler.ctx) or self._lost_permission(traces):
                    self._stop(handler, channel, _failure_for(handler.ctx, traces, loss))
        for channel in calls:
            if (
                isinstance(channel, InputRequiredChannel)
                and channel.last_request
                and not channel.revoked
            ):
                loss = self._access_loss(channel.last_request)
                if channel.task and loss and not loss.is_renewable:
                    self._cancel_after_writes(channel, channel.task.cancel)
        session = self._gateway.sessions.get(None)
        if session and self._stdio_access_loss():
            session.cancel_watches()  # the session stays, because its principal may come back

    def _on_call_end(self, _: CallEnded) -> None:
        """Called as each call ends, and so before a workflow can send its next step."""
        if self._deferred_cancels:
            for channel in [one for one in self._deferred_cancels if not self._has_sent_write(one)]:
                self._deferred_cancels.pop(channel)()

    async def _handle(self, ctx: HandlerContext, call_next: CallNext) -> HandlerResult:
        loss = self._access_loss(ctx)
        if ctx.request_id is None:
            return None if loss else await call_next(ctx)
        if not self._principal:
            _asgi_scope(ctx)[RESPONSE].has_handler = True
        if loss:
            raise _to_mcp_error(_not_run(loss))
        handler, result = _RunningHandler(ctx, anyio.CancelScope()), None
        self._handlers.add(handler)
        try:
            with handler.scope:
                result = await call_next(ctx)
        except Exception:
            if handler.error is None:
                raise
        finally:
            self._handlers.remove(handler)
        if handler.error:
            raise handler.error
        return result

    def _access_loss(self, ctx: HandlerContext) -> AccessLoss | None:
        return (
            self._stdio_access_loss() if self._principal else _asgi_scope(ctx)[GRANT].access_loss()
        )

    def _stdio_access_loss(self) -> AccessLoss | None:
        if self._principal and self._find_principal(self._principal) is None:
            return AccessLoss(f"The principal {self._principal} was removed or disabled.")
        return None

    def _lost_permission(self, traces: list[CallTrace]) -> AccessLoss | None:
        """For calls that were sent. The pipeline checks any other call again before it sends it."""
        for trace in traces:
            if trace.tool and self._authorizer.has_lost_permission(trace):
                name = trace.call.actor.principal.name
                return AccessLoss(f"{name} may no longer use {trace.tool.name}.")
        return None

    def _stop(
        self, handler: _RunningHandler, channel: RequestChannel | None, failure: Failure
    ) -> None:
        handler.error = _to_mcp_error(failure)
        if not self._principal:
            error = handler.error.error.model_dump(exclude_none=True)
            answer = {"jsonrpc": "2.0", "id": handler.ctx.request_id, "error": error}
            _asgi_scope(handler.ctx)[RESPONSE].end_with_message(answer)
        if channel:
            handler.scope.shield = True  # the transport cancels a request whose response has ended
            self._cancel_after_writes(channel, handler.scope.cancel)
        else:
            handler.scope.cancel()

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


def _asgi_scope(ctx: HandlerContext) -> dict[str, Any]:
    return cast(Any, ctx.request).scope


def _is_write(trace: CallTrace) -> bool:
    return trace.tool is not None and trace.tool.is_write


def _makes_calls(trace: CallTrace) -> bool:
    return trace.tool is not None and trace.tool.makes_calls


def _failure_for(ctx: HandlerContext, traces: list[CallTrace], loss: AccessLoss) -> Failure:
    """A tool call with no trace may have just ended."""
    has_begun = any(_is_write(t) and (t.is_in_journal or _makes_calls(t)) for t in traces)
    if ctx.method == "tools/call" and (has_begun or not traces):
        message = (
            "The call may have been applied; the record has its outcome. Do not send it again."
        )
        return Failure(Code.OUTCOME_UNKNOWN, f"{loss.reason} {message}")
    return _not_run(loss)


def _not_run(loss: AccessLoss) -> Failure:
    return Failure(Code.PERMISSION_DENIED, f"{loss.reason} Nothing was changed.")


def _to_mcp_error(failure: Failure) -> MCPError:
    is_unknown = failure.code is Code.OUTCOME_UNKNOWN
    code = types.INTERNAL_ERROR if is_unknown else types.INVALID_REQUEST
    return MCPError(code, failure.as_text(), failure.as_dict())
