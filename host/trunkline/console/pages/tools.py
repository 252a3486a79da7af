"""The list of forms, and the search for one."""

from starlette.responses import Response

from trunkline.calls.exposure import MAX_QUERY_CHARS
from trunkline.catalog.tool import Tool
from trunkline.console.page_request import PageRequest, page_route
from trunkline.console.services import ConsoleServices
from trunkline.sources.refusals import SIGN_IN_TOOL

_PAGE_SIZE = 120
_MAX_MATCHES = 12


async def list_tools(page: PageRequest, services: ConsoleServices) -> Response:
    query, server, confident = page.query_param("q"), page.query_param("server"), True
    exposure = services.runtime.exposure
    known = await exposure.permitted_now(page.actor)
    usable = [tool for tool in known.tools if tool.own_name != SIGN_IN_TOOL]
    tools = sorted(usable, key=lambda tool: not tool.is_workflow)
    servers = list(dict.fromkeys(tool.source.name for tool in tools))
    if query:
        found = await exposure.search(
            page.actor, query[:MAX_QUERY_CHARS], _MAX_MATCHES, wait=not known.starting, learn=True
        )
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
        need_sign_in=[tool.source.name for tool in known.tools if tool.own_name == SIGN_IN_TOOL],
        more=next(iter(names[start + _PAGE_SIZE :]), None),
    )


ROUTES = [page_route("/tools", list_tools)]
