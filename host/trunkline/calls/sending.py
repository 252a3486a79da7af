"""One attempt at a call: the request, its clock, and what its failure means."""

import asyncio
import math
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import anyio
from mcp import MCPError, types
from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

from trunkline.calls.call import Cleared
from trunkline.calls.result import Result
from trunkline.calls.rounds import Paused, complete, unreadable, wants_more_time
from trunkline.catalog.tool import Tool
from trunkline.guard.permissions import Principal
from trunkline.upstream.channel import PROGRESS
from trunkline.upstream.faults import Fault, Lost, NotSent, Rejected, TimedOut, Unproven
from trunkline.upstream.server import Server
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json
from trunkline_common.server_kit.caller import PRINCIPAL_KEY

_ONE_HOP = ("io.modelcontextprotocol/", "trunkline/", "progressToken")


class Withdrawn(NotSent):
    """The guards refused the call at the last moment."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


@dataclass
class Delivery:
    """A call on its way to a server, over all its attempts."""

    call: Cleared
    arguments: Json
    """With the idempotency key, if the tool has one."""
    last: float = math.inf
    """When the time for the whole call ends."""
    doubts: int = 0
    """Attempts that left and have no answer."""
    answered: bool = False
    unanswered: list[asyncio.Task[Result]] = field(default_factory=list[asyncio.Task[Result]])
    """Attempts at a write that timed out. They stay open, for a late answer."""

    @property
    def may_have_run(self) -> bool:
        """An answer that came just as its caller stopped waiting has not been acted on either."""
        ended = (task for task in self.unanswered if task.done() and not task.cancelled())
        return self.doubts > 0 or any(task.exception() is None for task in ended)


class _Clock:
    """An attempt's timeout. Progress restarts it, and a question to a person stops it."""

    def __init__(self, delivery: Delivery) -> None:
        self._delivery, self._questions = delivery, 0
        self.scope = anyio.CancelScope()
        self.restart()

    def restart(self) -> None:
        deadline = min(anyio.current_time() + self._delivery.call.tool.timeout, self._delivery.last)
        self.scope.deadline = math.inf if self._questions else deadline

    @contextmanager
    def stopped(self) -> Generator[None]:
        self._questions += 1
        self.restart()
        since = anyio.current_time()
        try:
            yield
        finally:
            self._questions -= 1
            self._delivery.last += anyio.current_time() - since
            self.restart()


async def attempt(delivery: Delivery, meta: Json) -> Result:
    """The server's answer, be it a failure. Raises `Fault` if there was none in time."""
    tool, clock = delivery.call.tool, _Clock(delivery)
    with clock.scope:
        if not tool.writes:
            return await _exchange(delivery, meta, clock)
        delivery.unanswered.append(task := asyncio.create_task(_exchange(delivery, meta, clock)))
        await asyncio.wait([task])
        delivery.unanswered.remove(task)
        return task.result()
    raise TimedOut(f"no answer came within {tool.timeout:g} s")


async def _exchange(delivery: Delivery, meta: Json, clock: _Clock) -> Result:
    requests = _Attempt(delivery, clock)
    ask = partial(delivery.call.tool.server.roots.ask, requests.channel)
    delivery.call.trail.attempts += 1
    try:
        result = Result.from_server(await complete(requests.request, _params(delivery, meta), ask))
    except MCPError as error:
        failure = _refusal(error)
        failure.__cause__ = error
        result = Result.failed(failure)
    if result.error and result.error.code is Code.OUTCOME_UNKNOWN:  # the server is a host too
        delivery.doubts += 1
    return result


class _Attempt:
    """The requests of one attempt: one, and another for each `input_required` round."""

    def __init__(self, delivery: Delivery, clock: _Clock) -> None:
        self._delivery, self._clock, self._tool = delivery, clock, delivery.call.tool
        channel = delivery.call.caller.channel
        self.channel = channel and Paused(channel, clock.stopped)
        self._rounds, self._in_doubt = 0, False

    async def request(self, params: Json) -> Json:
        tool, was_in_doubt = self._tool, self._in_doubt
        self._rounds += 1
        self._set_doubt(True)
        try:
            raw = await tool.server.request(
                tool.method,
                params,
                channel=self.channel,
                on_progress=self._progressed,
                headers=self._headers(),
                once=tool.writes,
                before_sending=self._check_again,
            )
        except Unproven as fault:
            if tool.writes or fault.error.code != types.CONNECTION_CLOSED:
                raise
            raise fault.error from None  # servers use this code too, and a read loses nothing
        except (MCPError, NotSent):
            self._set_doubt(was_in_doubt)
            raise
        if problem := unreadable(raw, tool.method):
            said = f"its answer was not understood ({problem})"
            raise Lost(said) if tool.writes else MCPError(types.INTERNAL_ERROR, said)
        self._set_doubt(wants_more_time(raw))  # a server that is still at work may yet do it
        return raw

    def _set_doubt(self, in_doubt: bool) -> None:
        if in_doubt != self._in_doubt:
            self._delivery.doubts += 1 if in_doubt else -1
        self._in_doubt = in_doubt

    def _headers(self) -> dict[str, str] | None:
        if not self._tool.server.settings.url:
            return None
        mirrored = x_mcp_header_map(self._tool.definition.get("inputSchema"))
        return mcp_param_headers(mirrored, self._delivery.arguments)

    async def _progressed(self, progress: float, total: float | None, message: str | None) -> None:
        self._clock.restart()
        if self.channel:
            message = message and self._tool.server.secrets.in_errors.text(message)
            self.channel.tell(PROGRESS, {"progress": progress, "total": total, "message": message})

    def _check_again(self) -> None:
        call = self._delivery.call
        try:
            call.check_again()
        except Failure as failure:
            if self._rounds == 1:
                call.trail.attempts -= 1
            raise Withdrawn(failure) from None


def _params(delivery: Delivery, meta: Json) -> Json:
    call, tool = delivery.call, delivery.call.tool
    # A client's own keys pass through. The protocol's and ours are for one hop.
    theirs = {k: v for k, v in (call.caller.meta or {}).items() if not k.startswith(_ONE_HOP)}
    params: Json = {"_meta": theirs | meta | identity_meta(call.caller.principal, tool.server)}
    if responses := tool.server.roots.unasked(call.caller.channel, call.trail.call.responses or {}):
        params["inputResponses"] = responses
    if tool.method == "resources/read":
        return params | delivery.arguments
    return params | {"name": tool.own_name, "arguments": delivery.arguments}


def identity_meta(who: Principal, server: Server) -> Json:
    return {PRINCIPAL_KEY: who.as_told_to(server.name)} if server.is_told_the_caller else {}


def _refusal(error: MCPError) -> Failure:
    if failure := Failure.from_text(error.message):
        return failure
    if error.code == types.INVALID_PARAMS:
        return Failure(Code.INVALID_ARGUMENT, f"The server refused the call: {error.message}")
    return Failure(Code.DOWNSTREAM_ERROR, f"The tool failed: {error.message}")


def explain(fault: Fault, tool: Tool) -> Failure:
    """What a model is told of a read with no answer, or of a write that never left."""
    if isinstance(fault, Withdrawn):
        return fault.failure
    reason = str(fault).rstrip(".")
    if isinstance(fault, TimedOut) and not tool.writes:
        return Failure(Code.TIMEOUT, f"{tool.name}: {reason}. Ask for less, or try later.")
    if isinstance(fault, Rejected):
        said = f"The server {tool.server.name} said no: {reason}. Tell the user."
        return Failure(Code.PERMISSION_DENIED, said)
    failure = unavailable(tool.server.name, reason)
    if fault.retry_after and fault.retry_after < 1e9:
        failure.details["retry_after"] = round(fault.retry_after, 1)
    return failure


def unavailable(server: str, reason: str) -> Failure:
    return Failure(
        Code.UNAVAILABLE,
        f"The server {server} is unavailable: {reason.rstrip('.')}. Nothing was changed. "
        "Try later, or tell the user.",
    )
