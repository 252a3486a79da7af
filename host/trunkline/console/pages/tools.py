"""Finding a tool, and calling it by form."""

import re
import secrets
from dataclasses import dataclass

from starlette.responses import Response

from trunkline.calls.exposure import ToolRow
from trunkline.console import forms
from trunkline.console.approval_view import ApprovalView, find_approval
from trunkline.console.page_request import (
    PageRequest,
    page_route,
)
from trunkline.console.services import ConsoleServices
from trunkline.guard.failures import FailureDetails
from trunkline.registry.schema import Effect
from trunkline.sources.result import Result
from trunkline_common.errors import Code
from trunkline_common.json_values import Json, as_object

# After these, such as a rate limit, the key may belong to a write that has run.
_CODES_THAT_KEEP_THE_KEY = (Code.OUTCOME_UNKNOWN, Code.UNAVAILABLE)
_PAGE_SIZE = 120
_MAX_FORMATTED_CHARS = 200_000
"""A longer result is shown as plain text."""


@dataclass(frozen=True)
class _ToolView:
    name: str
    own_name: str
    description: str
    effect: Effect
    is_skill: bool
    needs_approval: bool
    schema: Json


async def list_tools(page: PageRequest, services: ConsoleServices) -> Response:
    query, server, confident = page.query_param("q"), page.query_param("server"), True
    tools = await services.host.tools(**page.who)
    tools.sort(key=lambda tool: tool["server"] != "skills")
    servers = list(dict.fromkeys(tool["server"] for tool in tools))
    if query:
        found = await services.host.search(query, limit=12, **page.who)
        by_name, confident = {tool["name"]: tool for tool in tools}, found["confident"]
        tools = [by_name[one["name"]] for one in found["tools"] if one["name"] in by_name]
    elif server:
        tools = [tool for tool in tools if tool["server"] == server]
    names = [tool["name"] for tool in tools]
    start = names.index(page.query_param("from")) if page.query_param("from") in names else 0
    groups: dict[str, list[ToolRow]] = {}
    for tool in tools[start : start + _PAGE_SIZE]:
        groups.setdefault("Best matches" if query else tool["server"], []).append(tool)
    more = next(iter(names[start + _PAGE_SIZE :]), None)
    return await page.render(
        "tools.html", groups=groups, servers=servers, confident=confident, more=more
    )


async def show(page: PageRequest, services: ConsoleServices) -> Response:
    """With `approval`, the form is filled in as that request was."""
    tool = await _find_tool(page, services)
    id_ = page.query_param("approval")
    approval = await find_approval(services.approvals, page.actor, id_) if id_ else None
    fields = forms.fields_of(tool.schema, approval.arguments if approval else None)
    for field in fields:
        if re.search(r"\*\*\*|\$\{\w+\}", "".join(field.entered)):
            field.entered, field.error = (
                [],
                "This is masked in the record. Enter the same value again.",
            )
    return await _render_form(page, tool, fields, _new_key())


async def call(page: PageRequest, services: ConsoleServices) -> Response:
    """The form holds an idempotency key, so that sending it again gives the first result."""
    tool, key = await _find_tool(page, services), page.form_value("key")
    fields = forms.fields_of(tool.schema)
    arguments = forms.read_arguments(fields, page.form)
    if any(field.error for field in fields):
        return await _render_form(page, tool, fields, key)
    if id_ := page.form_value("approve"):
        own = await find_approval(services.approvals, page.actor, id_)
        if own and own.status == "pending":
            await services.host.approve(id_, **page.who)
    result = await services.host.call(tool.name, arguments, **page.who, key=key)
    error, approval = result.error, None
    if error is None:
        return await _render_form(page, tool, fields, key, result)
    details = FailureDetails.of(error)
    if error.code is Code.APPROVAL_REQUIRED:
        approval = await find_approval(services.approvals, page.actor, details.approval_id or "")
    elif error.code not in _CODES_THAT_KEEP_THE_KEY and details.step_statuses is None:
        key = _new_key()  # with the old one, the next try would get this failure again
    is_shown_in_fields = forms.show_errors(fields, error)
    return await _render_form(
        page, tool, fields, key, None if is_shown_in_fields else result, approval
    )


def _new_key() -> str:
    return secrets.token_urlsafe(18)


async def _find_tool(page: PageRequest, services: ConsoleServices) -> _ToolView:
    tool = await services.authorizer.usable_tool(page.actor, page.path_param("name"))
    return _ToolView(
        name=tool.name,
        own_name=tool.own_name,
        description=tool.description,
        effect=tool.effect,
        is_skill=tool.is_workflow,
        needs_approval=services.policy().needs_approval(tool),
        schema=forms.form_schema(tool),
    )


async def _render_form(
    page: PageRequest,
    tool: _ToolView,
    fields: list[forms.FormField],
    key: str,
    result: Result | None = None,
    approval: ApprovalView | None = None,
) -> Response:
    data = result.data if result and len(result.text) <= _MAX_FORMATTED_CHARS else None
    return await page.render(
        "tool.html",
        tool=tool,
        fields=fields,
        key=key,
        result=result,
        data=data,
        report=as_object(data).get("report") if tool.is_skill else None,
        approval=approval,
    )


ROUTES = [
    page_route("/tools", list_tools),
    page_route("/tools/{name}", show),
    page_route("/tools/{name}", call, "POST"),
]
