"""One attempt at a call: the request, its clock, and what its failure means."""

import asyncio
from dataclasses import dataclass, field

import anyio
from mcp import MCPError, types
from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

from trunkline.calls.call import Cleared
from trunkline.calls.result import Result
from trunkline.catalog.tool import Tool
from trunkline.upstream.faults import Fault, NotSent, Rejected, TimedOut
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json
from trunkline_common.serving.caller import PRINCIPAL_KEY


@dataclass
class Delivery:
    """A call on its way to a server, over all its attempts."""

    call: Cleared
    arguments: Json
    """With the idempotency key, if the tool has one."""
    doubts: int = 0
    """Attempts that left and have no answer."""
    unanswered: list[asyncio.Task[Result]] = field(default_factory=list[asyncio.Task[Result]])
    """Attempts at a write that timed out. They stay open, for a late answer."""


async def attempt(delivery: Delivery, meta: Json, last: float) -> Result:
    """The server's answer, be it a failure. Raises `Fault` if there was none by `last`."""
    call, tool = delivery.call, delivery.call.tool
    seconds = min(tool.timeout, last - anyio.current_time())

    async def progressed(progress: float, total: float | None, message: str | None) -> None:
        clock.deadline = min(anyio.current_time() + tool.timeout, last)

    async def request() -> Result:
        server = tool.server
        if server.settings.forward_principal:
            meta[PRINCIPAL_KEY] = call.caller.principal.as_told_to(server.name)
        params = {"name": tool.own_name, "arguments": delivery.arguments, "_meta": meta}
        headers = None
        if server.settings.url:
            mirrored = x_mcp_header_map(tool.definition.get("inputSchema"))
            headers = mcp_param_headers(mirrored, delivery.arguments)
        call.trail.attempts += 1
        delivery.doubts += 1
        try:
            raw = await server.request(
                "tools/call", params, on_progress=progressed, headers=headers
            )
            result = _read_answer(tool, raw)
        except MCPError as error:
            result = Result.failed(_refusal(error))
        except NotSent:
            delivery.doubts -= 1
            raise
        if not (result.error and result.error.code is Code.OUTCOME_UNKNOWN):  # from another host
            delivery.doubts -= 1
        return result

    with anyio.move_on_after(seconds) as clock:
        if not tool.writes:
            return await request()
        delivery.unanswered.append(task := asyncio.create_task(request()))
        await asyncio.wait([task])
        delivery.unanswered.remove(task)
        return task.result()
    raise TimedOut(f"no answer came within {tool.timeout:g} s")


def _read_answer(tool: Tool, raw: Json) -> Result:
    if raw.get("resultType") == "input_required":
        said = f"{tool.name} needs input from a person, which cannot be asked for here."
        return Result.failed(Failure(Code.DOWNSTREAM_ERROR, said))
    return Result.from_server(raw)


def _refusal(error: MCPError) -> Failure:
    if failure := Failure.from_text(error.message):
        return failure
    if error.code == types.INVALID_PARAMS:
        return Failure(Code.INVALID_ARGUMENT, f"The server refused the call: {error.message}")
    return Failure(Code.DOWNSTREAM_ERROR, f"The tool failed: {error.message}")


def explain(fault: Fault, tool: Tool) -> Failure:
    """What a model is told of a read with no answer, or of a write that never left."""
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
