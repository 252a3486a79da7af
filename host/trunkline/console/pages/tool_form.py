"""Calling a tool by its form."""

import secrets
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlencode

from starlette.responses import RedirectResponse, Response

from trunkline.calls.call import Call, Caller
from trunkline.calls.companion_tools import arguments_for
from trunkline.catalog.tool import Tool
from trunkline.console import forms
from trunkline.console.i18n import _, current_language
from trunkline.console.page_request import PageRequest, page_route, redirect
from trunkline.console.results.failure_text import plain_message
from trunkline.console.results.links import LOOKUPS, is_lookup
from trunkline.console.services import ConsoleServices
from trunkline.console.views.result import ResultView, view_result
from trunkline.console.views.tool_form import NextForm, ToolForm, preferred_values
from trunkline.guard.arguments import check_arguments
from trunkline.guard.failures import FailureDetails
from trunkline.guard.masks import holds_masked_value
from trunkline.runtime.waiting_forms import form_id
from trunkline.sources.result import Result
from trunkline.store.forms import StoredForm
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object, digest

_MAX_FORM_ID_CHARS = 100


@dataclass
class _Outcome:
    """What the page shows above the form."""

    result: ResultView | None = None
    failure: Failure | None = None
    notice: str | None = None
    next_forms: list[NextForm] = field(default_factory=list[NextForm])
    next_try: str = ""
    """For the key of values that have failed. With their old key they would get that failure."""
    asks_what_to_edit: bool = False

    @property
    def needs_credentials(self) -> bool:
        return self.failure is not None and _needs_credentials(self.failure)


async def show(page: PageRequest, services: ConsoleServices) -> Response:
    """The address holds the form's id, so that Back and a reload give the same form again."""
    form = await _find_form(page, services)
    if (form.tool.is_write or form.needs_approval) and not page.query_param("form"):
        query = [*page.request.query_params.multi_items(), ("form", secrets.token_urlsafe(12))]
        return RedirectResponse(f"{form.address}?{urlencode(query, errors='replace')}", 303)
    form.fill({})
    given = forms.read_query(form.fields, page.request.query_params)
    if earlier := await _earlier_arguments(page, services, form.tool):
        form.fill(earlier)
        for one in form.fields:
            if holds_masked_value(one.entered):
                one.entered, one.error = [], _("This is hidden in the record. Enter it again.")
    elif form.current_tool:
        return await _start_edit(page, services, form, given)
    return await _render(page, form, _Outcome())


async def look_up(page: PageRequest, services: ConsoleServices) -> Response:
    """The page that a key in a result links to."""
    form = await _find_form(page, services)
    if not is_lookup(form.tool) or form.needs_approval:
        return redirect(f"/tools/{form.tool.name}")
    wanted = {LOOKUPS[form.tool.own_name]: page.query_param("id"), **preferred_values(form.tool)}
    arguments = arguments_for(form.tool, wanted)
    form.fill(arguments)
    result = await _call(page, services, form.tool, arguments)
    return await _render(page, form, _read_outcome(page, services, form, arguments, result))


async def submit(page: PageRequest, services: ConsoleServices) -> Response:
    """The form's id makes an idempotency key, so that sending it again gives the first result."""
    form, actor = await _find_form(page, services), page.actor
    tool, arguments = form.tool, forms.read_arguments(form.fields, page.form)
    if form.is_edit and form.current_tool:
        form.hide_identity(form.identifying_fields)
    if any(one.error for one in form.fields):
        return await _render(page, form, _Outcome())
    if form.is_edit and not any(one.is_changed or _is_new(one, arguments) for one in form.fields):
        return await _render(page, form, _Outcome(notice=_("You have not changed anything.")))
    key = _find_key(page, arguments)
    waiting = await services.waiting_forms.find(actor, form_id(actor, tool.name, arguments, key))
    if waiting and (notice := await _why_not_a_new_request(services, page, waiting, tool)):
        return page.redirect_with_notice(f"/requests/{waiting.id}", notice, "wait")
    preview = None
    try:
        await check_arguments(tool, arguments)
        if form.needs_approval:
            preview = await services.previews.of_call(actor, tool, arguments, current_language())
        if preview and preview.refusal:
            raise preview.refusal
    except Failure as failure:
        refused = _read_outcome(page, services, form, arguments, Result.failed(failure))
        return await _render(page, form, refused)
    result = await _call(page, services, tool, arguments, key)
    error = result.error
    if error and (approval_id := await _awaited_approval(page, services, error)):
        if preview:
            services.previews.remember(approval_id, preview)
        added = await services.waiting_forms.add(actor, tool.name, arguments, key, approval_id)
        return redirect(f"/requests/{added.id}")
    outcome = _read_outcome(page, services, form, arguments, result)
    if error and result.is_stored_for_key and not tool.makes_calls:
        outcome.next_try = f"{digest(arguments)[:16]}-{digest(key)[:8]}"
        if result.earlier_call:
            outcome.notice = _(
                "This is how an earlier try of this form ended. If you have tried again since, "
                "Submit shows that result. Otherwise it tries again."
            )
    return await _render(page, form, outcome)


async def _awaited_approval(
    page: PageRequest, services: ConsoleServices, failure: Failure
) -> str | None:
    """None for an approval of a server's own, which this console cannot show."""
    id_ = FailureDetails.of(failure).approval_id
    if id_ is None or failure.code is not Code.APPROVAL_REQUIRED:
        return None
    return id_ if await services.approvals.find(page.actor, id_) else None


async def _why_not_a_new_request(
    services: ConsoleServices, page: PageRequest, waiting: StoredForm, tool: Tool
) -> str | None:
    """None if the form makes a new request, or continues a skill where it stopped."""
    sent_before = _(
        "You have sent this form before, so it was not sent again. This is its request."
    )
    if waiting.result is not None and not waiting.result.get("isError"):
        return sent_before
    approval = await services.approvals.find(page.actor, waiting.approval_id)
    if approval and approval.status == "rejected" and not approval.is_expired:
        return _("These values were rejected. Change them, or ask for the rejection to be undone.")
    if approval is None or approval.status == "withdrawn":
        return None
    if waiting.result is not None and tool.makes_calls:
        return None
    is_used = approval.status in ("spent", "covered")
    return sent_before if is_used or not approval.is_expired else None


def _is_new(field: forms.FormField, arguments: Json) -> bool:
    """In an edit, a value for a field whose present value is not known."""
    return field.before is None and not field.is_hidden and field.name in arguments


def _find_key(page: PageRequest, arguments: Json) -> str:
    form = page.query_param("form")[:_MAX_FORM_ID_CHARS] or secrets.token_urlsafe(12)
    next_try = page.form_value("failed")[:_MAX_FORM_ID_CHARS]
    return f"{form}/{next_try if next_try.startswith(digest(arguments)[:16]) else 0}"


async def _start_edit(
    page: PageRequest, services: ConsoleServices, form: ToolForm, given: Json
) -> Response:
    assert form.current_tool
    identity = {one.name: given.get(one.name) for one in form.identifying_fields}
    if None in identity.values():
        return await _render(page, form, _Outcome(asks_what_to_edit=True))
    result = await _call(page, services, form.current_tool, identity)
    if result.error:
        return await _render(page, form, _Outcome(failure=result.error, asks_what_to_edit=True))
    form.fill_with_current(as_object(result.data))
    return await _render(page, form, _Outcome())


async def _earlier_arguments(page: PageRequest, services: ConsoleServices, tool: Tool) -> Json:
    """Those of one's own earlier `request` or `approval`, to change or to ask for again."""
    waiting = services.waiting_forms
    form = await waiting.find(page.actor, id_) if (id_ := page.query_param("request")) else None
    if form and form.tool == tool.name and (arguments := waiting.arguments_of(form)):
        return arguments
    id_ = page.query_param("approval")
    approval = await services.approvals.find(page.actor, id_) if id_ else None
    return approval.arguments if approval and approval.tool == tool.name else {}


async def _find_form(page: PageRequest, services: ConsoleServices) -> ToolForm:
    try:
        tool = await services.authorizer.usable_tool(page.actor, page.path_param("name"))
    except Failure as failure:
        raise _for_a_person(failure) from None
    return ToolForm(services, page.actor, tool)


def _needs_credentials(failure: Failure) -> bool:
    details = FailureDetails.of(failure)
    return bool(details.needs_secret or details.needs_sign_in)


def _for_a_person(failure: Failure) -> Failure:
    if _needs_credentials(failure):
        message = _("This needs your own secret or sign-in. Click your name to set it up.")
        return Failure(failure.code, message)
    if failure.code is Code.UNKNOWN_TOOL:
        return Failure(failure.code, _("There is no such form."))
    if failure.code is Code.PERMISSION_DENIED:
        return Failure(
            failure.code, _("You may not use this form. Ask whoever runs Trunkline if you need it.")
        )
    return failure


async def _call(
    page: PageRequest,
    services: ConsoleServices,
    tool: Tool,
    arguments: Json,
    key: str | None = None,
) -> Result:
    return await services.runtime.pipeline.run(Call(Caller(page.actor, key), tool.name, arguments))


def _read_outcome(
    page: PageRequest, services: ConsoleServices, form: ToolForm, arguments: Json, result: Result
) -> _Outcome:
    if result.error is None:
        view = view_result(services, page.actor, form.tool.name, result)
        return _Outcome(view, next_forms=form.next_forms(arguments, result.data))
    tools = services.runtime.catalogs.known(page.person).tools.values()
    is_shown = forms.show_errors(form.fields, result.error, partial(plain_message, tools=tools))
    return _Outcome(failure=None if is_shown else result.error, next_try=page.form_value("failed"))


async def _render(page: PageRequest, form: ToolForm, outcome: _Outcome) -> Response:
    return await page.render("tool.html", form=form, tool=form.tool, outcome=outcome)


ROUTES = [
    page_route("/tools/{name}", show),
    page_route("/tools/{name}", submit, "POST"),
    page_route("/show/{name}", look_up),
]
