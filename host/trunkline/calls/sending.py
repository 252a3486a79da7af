"""One attempt at a call: the request, its clock, and what its failure means."""

import anyio
from mcp import MCPError, types
from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

from trunkline.calls.call import Call
from trunkline.calls.result import Result
from trunkline.catalog.tool import Tool
from trunkline.upstream.faults import Fault, Lost, Rejected, TimedOut
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json
from trunkline_common.serving.caller import PRINCIPAL_KEY

_LONGEST = 10
"""Progress restarts a call's timeout, up to this many times its length."""


async def send(call: Call, tool: Tool, arguments: Json) -> Result:
    """The server's answer, be it a failure. Raises `Fault` if there was none."""
    server = tool.server
    params: Json = {"name": tool.own_name, "arguments": arguments}
    if server.settings.forward_principal:
        params["_meta"] = {PRINCIPAL_KEY: call.principal.as_told_to(server.name)}
    headers = None
    if server.settings.url:
        headers = mcp_param_headers(x_mcp_header_map(tool.input_schema), arguments)

    await server.link()  # starting has a timeout of its own
    last = anyio.current_time() + tool.timeout * _LONGEST
    with anyio.move_on_after(tool.timeout) as clock:

        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            clock.deadline = min(anyio.current_time() + tool.timeout, last)

        try:
            raw = await server.request(
                "tools/call", params, on_progress=progressed, headers=headers
            )
        except MCPError as error:
            return Result.failed(_refusal(error))
        if raw.get("resultType") == "input_required":
            said = f"{tool.name} needs input from a person, which cannot be asked for here."
            return Result.failed(Failure(Code.DOWNSTREAM_ERROR, said))
        return Result.from_server(raw)
    raise TimedOut(f"no answer came within {tool.timeout:g} s")


def _refusal(error: MCPError) -> Failure:
    if failure := Failure.from_text(error.message):
        return failure
    if error.code == types.INVALID_PARAMS:
        return Failure(Code.INVALID_ARGUMENT, f"The server refused the call: {error.message}")
    return Failure(Code.DOWNSTREAM_ERROR, f"The tool failed: {error.message}")


def explain(fault: Fault, tool: Tool) -> Failure:
    """What a model is told when a call got no answer."""
    reason = str(fault).rstrip(".")
    if isinstance(fault, Lost) and tool.writes:
        return Failure(
            Code.OUTCOME_UNKNOWN,
            f"{tool.name} was sent, but {reason}. It may have happened. Do not send it again: "
            "check with a tool that reads, or tell the user.",
        )
    if isinstance(fault, TimedOut):
        return Failure(Code.TIMEOUT, f"{tool.name}: {reason}. Ask for less, or try later.")
    if isinstance(fault, Rejected):
        said = f"The server {tool.server.name} said no: {reason}. Tell the user."
        return Failure(Code.PERMISSION_DENIED, said)
    return unavailable(tool.server.name, reason)


def unavailable(server: str, reason: str) -> Failure:
    return Failure(
        Code.UNAVAILABLE,
        f"The server {server} is unavailable: {reason.rstrip('.')}. Nothing was changed. "
        "Try later, or tell the user.",
    )
