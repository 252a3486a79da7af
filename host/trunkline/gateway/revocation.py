"""Stopping the requests of a caller who has lost access. A write that was sent runs to its end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import anyio
from mcp import MCPError, types
from mcp.server.context import CallNext, HandlerResult

from trunkline.calls.audit_log import CallEnded
from trunkline.calls.call import CallTrace
from trunkline.gateway.channels import Context, RequestChannel
from trunkline.gateway.gateway import Gateway
from trunkline.gateway.pending_calls import InputRequiredChannel
from trunkline.runtime.runtime import Runtime
from trunkline.web.authentication import GRANT, Ending
from trunkline.web.revocable_response import RESPONSE
from trunkline_common.errors import Code, Failure


@dataclass(eq=False, slots=True)
class _Handler:
    ctx: Context
    scope: anyio.CancelScope
    error: MCPError | None = None
    """Its answer, once it was stopped."""


class Revocation:
    """The gateway's outermost middleware. `principal` is the one client's, on stdio."""

    def __init__(self, gateway: Gateway, runtime: Runtime, principal: str | None) -> None:
        self._gateway, self._runtime, self._principal = gateway, runtime, principal
        self._handlers: set[_Handler] = set()
        self._finishing: dict[RequestChannel, Callable[[], object]] = {}
        """Channels that have a write out, each with what cancels the rest of its work."""
        runtime.audit_log.on_call_end(self.call_ended)
        gateway.server.middleware.insert(0, self._handle)

    def review(self) -> None:
        """Stop each request, parked call and subscription that is no longer allowed."""
        calls = self._calls_by_channel()
        channels = {id(channel.ctx): channel for channel in calls}
        for handler in self._handlers:
            if handler.error is None:
                channel = channels.get(id(handler.ctx))
                traces = calls[channel] if channel else []
                if ending := self._ending(handler.ctx) or self._lost_scope(traces):
                    self._stop(handler, channel, _failure(handler.ctx, traces, ending))
        for channel in calls:
            if (
                isinstance(channel, InputRequiredChannel)
                and channel.parked_by
                and not channel.revoked
            ):
                ending = self._ending(channel.parked_by)
                if channel.task and ending and not ending.renewable:
                    self._cancel_after_writes(channel, channel.task.cancel)
        session = self._gateway.sessions.get(None)
        if session and self._stdio_ending():  # it stays, to be told if its principal comes back
            session.end()
            session.watches.clear()

    def call_ended(self, _: CallEnded) -> None:
        """Called as each call ends, and so before a workflow can send its next step."""
        if self._finishing:
            for channel in [one for one in self._finishing if not self._has_write_out(one)]:
                self._finishing.pop(channel)()

    async def _handle(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        ending = self._ending(ctx)
        if ctx.request_id is None:
            return None if ending else await call_next(ctx)
        if not self._principal:
            _scope(ctx)[RESPONSE].has_handler = True
        if ending:
            raise _as_error(_not_run(ending))
        handler, result = _Handler(ctx, anyio.CancelScope()), None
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

    def _ending(self, ctx: Context) -> Ending | None:
        return self._stdio_ending() if self._principal else _scope(ctx)[GRANT].ending()

    def _stdio_ending(self) -> Ending | None:
        if self._principal and self._runtime.find_principal(self._principal) is None:
            return Ending(f"The principal {self._principal} was removed or disabled.")
        return None

    def _lost_scope(self, traces: list[CallTrace]) -> Ending | None:
        """A call that is not yet sent meets the guards again by itself."""
        for trace in traces:
            who = self._runtime.policy.principals.all.get(trace.call.actor.principal.name)
            # The principal is the same object until the registry is edited.
            edited = who is not trace.call.actor.principal
            if who and edited and trace.tool and trace.attempts and not who.may_use(trace.tool):
                return Ending(f"{who.name} may no longer use {trace.tool.name}.")
        return None

    def _stop(self, handler: _Handler, channel: RequestChannel | None, failure: Failure) -> None:
        handler.error = _as_error(failure)
        if not self._principal:
            error = handler.error.error.model_dump(exclude_none=True)
            answer = {"jsonrpc": "2.0", "id": handler.ctx.request_id, "error": error}
            _scope(handler.ctx)[RESPONSE].end_with_message(answer)
        if channel:
            handler.scope.shield = True  # the transport cancels a request whose response has ended
            self._cancel_after_writes(channel, handler.scope.cancel)
        else:
            handler.scope.cancel()

    def _cancel_after_writes(self, channel: RequestChannel, cancel: Callable[[], object]) -> None:
        """Cancelling a write that was sent would leave its outcome unknown."""
        channel.revoke()
        if self._has_write_out(channel):
            self._finishing[channel] = cancel
        else:
            cancel()

    def _has_write_out(self, channel: RequestChannel) -> bool:
        traces = list(self._runtime.audit_log.running.values())
        own = [trace for trace in traces if trace.call.caller.channel is channel]
        if any(map(_is_workflow, own)):  # an agent does a step that has a goal, with no channel
            own += [
                trace
                for trace in traces
                if trace.call.caller.run_id and trace.call.actor.principal.name == channel.principal
            ]
        return any(_writes(t) and t.attempts and not _is_workflow(t) for t in own)

    def _calls_by_channel(self) -> dict[RequestChannel, list[CallTrace]]:
        calls: dict[RequestChannel, list[CallTrace]] = {}
        for trace in self._runtime.audit_log.running.values():
            if isinstance(channel := trace.call.caller.channel, RequestChannel):
                calls.setdefault(channel, []).append(trace)
        return calls


def _scope(ctx: Context) -> dict[str, Any]:
    return cast(Any, ctx.request).scope


def _writes(trace: CallTrace) -> bool:
    return trace.tool is not None and trace.tool.is_write


def _is_workflow(trace: CallTrace) -> bool:
    return trace.tool is not None and trace.tool.is_workflow


def _failure(ctx: Context, traces: list[CallTrace], ending: Ending) -> Failure:
    """A tool call with no trace may have just ended."""
    began = any(_writes(t) and (t.is_in_journal or _is_workflow(t)) for t in traces)
    if ctx.method == "tools/call" and (began or not traces):
        said = "The call may have been applied, and its outcome is on record. Do not send it again."
        return Failure(Code.OUTCOME_UNKNOWN, f"{ending.reason} {said}")
    return _not_run(ending)


def _not_run(ending: Ending) -> Failure:
    return Failure(Code.PERMISSION_DENIED, f"{ending.reason} Nothing was changed.")


def _as_error(failure: Failure) -> MCPError:
    unknown = failure.code is Code.OUTCOME_UNKNOWN
    code = types.INTERNAL_ERROR if unknown else types.INVALID_REQUEST
    return MCPError(code, failure.as_text(), failure.as_dict())
