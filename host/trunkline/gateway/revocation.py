"""Stopping the requests of a caller who has lost access. A write that was sent runs to its end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import anyio
from mcp import MCPError, types
from mcp.server.context import CallNext, HandlerResult

from trunkline.calls.call import Trail
from trunkline.gateway.authentication import GRANT, Ending
from trunkline.gateway.channels import ClientChannel, Context
from trunkline.gateway.gateway import Gateway
from trunkline.gateway.parking import Rounds
from trunkline.gateway.revocable_response import RESPONSE
from trunkline.parts import Parts
from trunkline_common.errors import Code, Failure


@dataclass(eq=False, slots=True)
class _Handler:
    ctx: Context
    scope: anyio.CancelScope
    error: MCPError | None = None
    """Its answer, once it was stopped."""


class Revocation:
    """The gateway's outermost middleware. `principal` is the one client's, on stdio."""

    def __init__(self, gateway: Gateway, parts: Parts, principal: str | None) -> None:
        self._gateway, self._parts, self._principal = gateway, parts, principal
        self._handlers: set[_Handler] = set()
        self._finishing: dict[ClientChannel, Callable[[], object]] = {}
        """Channels that have a write out, each with what cancels the rest of its work."""
        gateway.server.middleware.insert(0, self._handle)

    def review(self) -> None:
        """Stop each request, parked call and subscription that is no longer allowed."""
        calls = self._calls_by_channel()
        channels = {id(channel.ctx): channel for channel in calls}
        for handler in self._handlers:
            if handler.error is None:
                channel = channels.get(id(handler.ctx))
                trails = calls[channel] if channel else []
                if ending := self._ending(handler.ctx) or self._lost_scope(trails):
                    self._stop(handler, channel, _failure(handler.ctx, trails, ending))
        for channel in calls:
            if isinstance(channel, Rounds) and channel.parked_by and not channel.revoked:
                ending = self._ending(channel.parked_by)
                if channel.task and ending and not ending.renewable:
                    self._cancel_after_writes(channel, channel.task.cancel)
        session = self._gateway.sessions.get(None)
        if session and self._stdio_ending():  # it stays, to be told if its principal comes back
            session.end()
            session.watches.clear()

    def call_ended(self, *_: object) -> None:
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
        if self._principal and self._parts.principals.find(self._principal) is None:
            return Ending(f"The principal {self._principal} was removed or disabled.")
        return None

    def _lost_scope(self, trails: list[Trail]) -> Ending | None:
        """A call that is not yet sent meets the guards again by itself."""
        for trail in trails:
            who = self._parts.principals.all.get(trail.call.principal.name)
            # The principal is the same object until the registry is edited.
            edited = who is not trail.call.principal
            if who and edited and trail.tool and trail.attempts and not who.may_use(trail.tool):
                return Ending(f"{who.name} may no longer use {trail.tool.name}.")
        return None

    def _stop(self, handler: _Handler, channel: ClientChannel | None, failure: Failure) -> None:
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

    def _cancel_after_writes(self, channel: ClientChannel, cancel: Callable[[], object]) -> None:
        """Cancelling a write that was sent would leave its outcome unknown."""
        channel.revoke()
        if self._has_write_out(channel):
            self._finishing[channel] = cancel
        else:
            cancel()

    def _has_write_out(self, channel: ClientChannel) -> bool:
        trails = list(self._parts.path.record.under_way.values())
        own = [trail for trail in trails if trail.call.caller.channel is channel]
        if any(map(_is_workflow, own)):  # an agent does a step that has a goal, with no channel
            own += [
                trail
                for trail in trails
                if trail.call.caller.run_id and trail.call.principal.name == channel.principal
            ]
        return any(_writes(t) and t.attempts and not _is_workflow(t) for t in own)

    def _calls_by_channel(self) -> dict[ClientChannel, list[Trail]]:
        calls: dict[ClientChannel, list[Trail]] = {}
        for trail in self._parts.path.record.under_way.values():
            if isinstance(channel := trail.call.caller.channel, ClientChannel):
                calls.setdefault(channel, []).append(trail)
        return calls


def _scope(ctx: Context) -> dict[str, Any]:
    return cast(Any, ctx.request).scope


def _writes(trail: Trail) -> bool:
    return trail.tool is not None and trail.tool.writes


def _is_workflow(trail: Trail) -> bool:
    return trail.tool is not None and trail.tool.parts is not None


def _failure(ctx: Context, trails: list[Trail], ending: Ending) -> Failure:
    """A tool call with no trail may have just ended."""
    began = any(_writes(t) and (t.journalled or _is_workflow(t)) for t in trails)
    if ctx.method == "tools/call" and (began or not trails):
        said = "The call may have been applied, and its outcome is on record. Do not send it again."
        return Failure(Code.OUTCOME_UNKNOWN, f"{ending.reason} {said}")
    return _not_run(ending)


def _not_run(ending: Ending) -> Failure:
    return Failure(Code.PERMISSION_DENIED, f"{ending.reason} Nothing was changed.")


def _as_error(failure: Failure) -> MCPError:
    unknown = failure.code is Code.OUTCOME_UNKNOWN
    code = types.INTERNAL_ERROR if unknown else types.INVALID_REQUEST
    return MCPError(code, failure.as_text(), failure.as_dict())
