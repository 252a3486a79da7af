"""The list of forms, and the search for one."""

from starlette.responses import Response

from trunkline.catalog.tool import Tool
from trunkline.console.page_request import PageRequest, page_route
from trunkline.console.services import ConsoleServices

_PAGE_SIZE = 120
_MAX_MATCHES = 12


async def list_tools(page: PageRequest, services: ConsoleServices) -> Response:
    query, server, confident = page.query_param("q"), page.query_param("server"), True
    exposure = services.runtime.exposure
    known = await exposure.permitted_now(page.actor)
    tools = sorted(known.tools, key=lambda tool: not tool.is_workflow)
    servers = list(dict.fromkeys(tool.source.name for tool in tools))
    if query:
        found = await services.host.search(query, limit=_MAX_MATCHES, **page.who)
        by_name, confident = {tool.name: tool for tool in tools}, found["confident"]
        tools = [by_name[one["name"]] for one in found["tools"] if one["name"] in by_name]
    elif server:
        tools = [tool for tool in tools if tool.source.name == server]
    names = [tool.name for tool in tools]
    start = names.index(page.query_param("from")) if page.query_param("from") in names else 0
    groups: dict[str | None, list[Tool]] = {}
    for tool in tools[start : start + _PAGE_SIZE]:
        groups.setdefault(None if query else tool.source.name, []).append(tool)
    return await page.render(
        "tools.html",
        groups=groups,
        servers=servers,
        confident=confident,
        starting=known.starting,
        down=known.down,
        more=next(iter(names[start + _PAGE_SIZE :]), None),
    )


ROUTES = [page_route("/tools", list_tools)]
