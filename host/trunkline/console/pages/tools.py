"""Finding a tool, and calling it by form."""

import re
import secrets

from starlette.responses import Response

from trunkline.calls.exposure import ToolRow, describe, tool_row
from trunkline.console import forms
from trunkline.console.pages.inbox import find_approval
from trunkline.console.visit import Visit, page_route
from trunkline.sources.result import Result
from trunkline_common.errors import Code
from trunkline_common.json_values import Json, as_array, as_object

# Under a rate limit, say, the key may be that of a write which has run.
_KEEP_THE_KEY = (Code.OUTCOME_UNKNOWN, Code.UNAVAILABLE)
_PAGE = 120
_MAX_DRAWN = 200_000
"""A longer result is shown as text, not laid out."""


async def find(visit: Visit) -> Response:
    query, server, confident = visit.asked("q"), visit.asked("server"), True
    tools = await visit.host.tools(principal=visit.who)
    tools.sort(key=lambda tool: tool["server"] != "skills")
    servers = list(dict.fromkeys(tool["server"] for tool in tools))
    if query:
        found = await visit.host.search(query, limit=12, principal=visit.who)
        by_name, confident = {tool["name"]: tool for tool in tools}, found["confident"]
        tools = [by_name[one["name"]] for one in found["tools"] if one["name"] in by_name]
    elif server:
        tools = [tool for tool in tools if tool["server"] == server]
    names = [tool["name"] for tool in tools]
    start = names.index(visit.asked("from")) if visit.asked("from") in names else 0
    groups: dict[str, list[ToolRow]] = {}
    for tool in tools[start : start + _PAGE]:
        groups.setdefault("Best matches" if query else tool["server"], []).append(tool)
    more = next(iter(names[start + _PAGE :]), None)
    return await visit.page(
        "tools.html", groups=groups, servers=servers, confident=confident, more=more
    )


async def show(visit: Visit) -> Response:
    """With `approval`, the form is filled in as that request was."""
    tool = await _tool(visit, visit.part("name"))
    id_ = visit.asked("approval")
    approval = await find_approval(visit, id_) if id_ else None
    fields = forms.fields_of(tool["inputSchema"], approval and approval["arguments"])
    for field in fields:
        if re.search(r"\*\*\*|\$\{\w+\}", "".join(field.entered)):
            field.entered, field.error = [], "This is masked on record. Enter it again as it was."
    return await _page(visit, tool, fields, secrets.token_urlsafe(18))


async def call(visit: Visit) -> Response:
    """The form carries its key, so that sending it again gives the first result."""
    tool, key = await _tool(visit, visit.part("name")), visit.sent("key")
    fields = forms.fields_of(tool["inputSchema"])
    arguments = forms.read(fields, visit.form)
    if any(field.error for field in fields):
        return await _page(visit, tool, fields, key)
    id_ = visit.sent("approve")
    if id_ and as_object(await find_approval(visit, id_)).get("status") == "pending":
        await visit.host.approve(id_, principal=visit.who)
    result = await visit.host.call(tool["name"], arguments, principal=visit.who, key=key)
    error, approval = result.error, None
    if error and error.code is Code.APPROVAL_REQUIRED:
        approval = await find_approval(visit, str(error.details.get("approval_id")))
    elif error and error.code not in _KEEP_THE_KEY and "steps" not in error.details:
        key = secrets.token_urlsafe(18)  # else the next try would be given this failure again
    named = as_array(error.details.get("inputs")) if error else []
    if (
        error
        and (named or error.code is Code.INVALID_ARGUMENT)
        and forms.place_errors(fields, error.message, named)
    ):
        result = None
    return await _page(visit, tool, fields, key, result, approval)


async def _tool(visit: Visit, name: str) -> Json:
    tool = await visit.runtime.authorizer.usable_tool(visit.actor, name)
    needs_approval = visit.runtime.policy.needs_approval(tool)
    return {**describe(tool), **tool_row(tool), "needs_approval": needs_approval}


async def _page(
    visit: Visit,
    tool: Json,
    fields: list[forms.Field],
    key: str,
    result: Result | None = None,
    approval: Json | None = None,
) -> Response:
    data = result.data if result and len(result.text) <= _MAX_DRAWN else None
    return await visit.page(
        "tool.html",
        tool=tool,
        fields=fields,
        key=key,
        result=result,
        data=data,
        report=as_object(data).get("report") if tool["server"] == "skills" else None,
        approval=approval,
    )


ROUTES = [
    page_route("/tools", find),
    page_route("/tools/{name}", show),
    page_route("/tools/{name}", call, "POST"),
]
