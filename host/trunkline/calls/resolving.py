"""From the name that a model wrote to a tool, or to the reason that there is none."""

from trunkline.calls.call import Call
from trunkline.calls.sending import unavailable
from trunkline.catalog.table import Catalog
from trunkline.catalog.tool import Tool
from trunkline.registry.document import nearest
from trunkline_common.errors import Code, Failure


def check_up(tool: Tool) -> None:
    if tool.server.error:
        raise unavailable(tool.server.name, tool.server.error)


async def resolve(catalog: Catalog, call: Call) -> Tool:
    if tool := await catalog.find(call.name):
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
