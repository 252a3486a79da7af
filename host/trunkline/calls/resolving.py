"""From the name that a model wrote to a tool, or to the reason that there is none."""

from dataclasses import replace

from trunkline.calls.call import Call
from trunkline.calls.sending import unavailable
from trunkline.catalog.builtin import CALL_ANY, CALL_READ
from trunkline.catalog.table import Catalog
from trunkline.catalog.tool import Tool
from trunkline.guard.arguments import read_arguments
from trunkline.guard.permissions import permit
from trunkline.registry.document import nearest
from trunkline_common.errors import Code, Failure


def unwrap(catalog: Catalog, call: Call) -> Call:
    """A call through `call_tool` is a call of the tool that it names.

    One that cannot be unwrapped stays as it is, and the path refuses it for the same reason.
    """
    while call.name in (CALL_ANY, CALL_READ) and call.target is None:
        wrapper = catalog.builtins[call.name]
        try:
            permit(call.principal, wrapper)
            check_whole(call)
            given = read_arguments(wrapper, call.arguments)
        except Failure:
            break
        call = replace(
            call,
            caller=replace(call.caller, shorten=True),
            name=given["name"],
            arguments=given.get("arguments"),
            reads_only=call.reads_only or call.name == CALL_READ,
        )
    return call


def check_whole(call: Call) -> None:
    if call.objection:
        raise Failure(Code.INVALID_ARGUMENT, call.objection)
    if call.cut_off:
        said = "The reply ended in the middle of this call, so it was not run."
        raise Failure(Code.INVALID_ARGUMENT, f"{said} Send it again, whole.")


def check_up(tool: Tool) -> None:
    if tool.server.error:
        raise unavailable(tool.server.name, tool.server.error)


async def resolve(catalog: Catalog, call: Call) -> Tool:
    if tool := await catalog.find(call.name):
        if call.reads_only and tool.writes and call.principal.may_use(tool):
            said = f"{tool.name} is not a read, so it was not run. Use {CALL_ANY}."
            raise Failure(Code.PERMISSION_DENIED, said)
        if not tool.writes:  # a write may yet be answered from the journal
            check_up(tool)
        return tool
    owners = catalog.owners(call.name)
    for server in owners:
        if server.error:
            raise unavailable(server.name, server.error)
    if not any(server.prefix for server in owners):
        await catalog.discover()
    permitted = [tool for tool in catalog.tools.values() if call.principal.may_use(tool)]
    unprefixed = [tool.name for tool in permitted if tool.own_name == call.name]
    close = unprefixed[:3] or nearest(call.name, (tool.name for tool in permitted), 3)
    advice = f"The nearest are: {', '.join(close)}." if close else "Use a tool that was offered."
    raise Failure(Code.UNKNOWN_TOOL, f"There is no tool named {call.name[:100]!r}. {advice}")
