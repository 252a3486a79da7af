"""A request for approval: its own page, deciding on it, and sending its call."""

from datetime import timedelta
from urllib.parse import urlencode

from starlette.responses import Response

from trunkline.catalog.builtin import RUN_CODE
from trunkline.catalog.workflow_tools import SKILLS_SOURCE
from trunkline.console.i18n import _
from trunkline.console.page_request import PageRequest, page_route, redirect, redirect_back
from trunkline.console.results.values import ValueReader
from trunkline.console.services import ConsoleServices
from trunkline.console.views.approval import ApprovalView, find_approval, view_approvals
from trunkline.console.views.result import view_result
from trunkline.console.views.tool_form import form_address
from trunkline.sources.result import Result
from trunkline.store.forms import StoredForm
from trunkline.store.rows import OK, RUNNING, UNKNOWN, Approval
from trunkline_common.errors import Code, Failure, UsageError

_PAGE_SIZE = 50
_SEND_WAIT_SECONDS = 3
_STANDING_HOURS = {"1": 1, "8": 8, "24": 24, "168": 168}


async def list_decisions(page: PageRequest, services: ConsoleServices) -> Response:
    number = page.query_param("page")
    number = int(number) if number.isdecimal() and len(number) < 7 else 0
    found = await services.approvals.latest_decisions(
        page.actor, _PAGE_SIZE + 1, number * _PAGE_SIZE
    )
    return await page.render(
        "decisions.html",
        decided=await view_approvals(services, page.actor, found[:_PAGE_SIZE]),
        newer=urlencode({"page": number - 1}) if number else None,
        older=urlencode({"page": number + 1}) if len(found) > _PAGE_SIZE else None,
    )


async def show(page: PageRequest, services: ConsoleServices) -> Response:
    id_ = page.path_param("id")
    form = (await services.waiting_forms.of_approvals([id_])).get(id_)
    return await _render(page, services, id_, form if form and page.is_own(form.person) else None)


async def show_form(page: PageRequest, services: ConsoleServices) -> Response:
    """Its address stays the same while a skill goes from one approval to the next."""
    if (form := await services.waiting_forms.find(page.actor, page.path_param("id"))) is None:
        raise _gone()
    return await _render(page, services, form.approval_id, form)


async def decide(page: PageRequest, services: ConsoleServices) -> Response:
    id_, choice = page.path_param("id"), page.form_value("choice")
    try:
        decided = await _apply_choice(page, services, id_, choice)
    except Failure as failure:
        if failure.code not in (Code.CONFLICT, Code.NO_DATA):
            raise
        text = _("This request was already decided, or has expired. Your choice was not applied.")
        if choice == "reject" and (reason := page.form_value("reason")):
            text += " " + _("Your reason was: %(reason)s", reason=reason)
        if page.is_by_script:
            raise Failure(Code.CONFLICT, text) from None
        is_gone = failure.code is Code.NO_DATA
        return page.redirect_with_notice("/inbox" if is_gone else f"/approvals/{id_}", text, "wait")
    await services.background_runs.wake(id_)
    if decided.id != id_:
        return redirect(f"/approvals/{decided.id}")
    await services.waiting_forms.send_approved(_SEND_WAIT_SECONDS, id_)
    return redirect_back(page.form_value("next"), f"/approvals/{id_}")


async def send(page: PageRequest, services: ConsoleServices) -> Response:
    """Make an approved call. A second click finds that there is nothing left to send."""
    id_, forms = page.path_param("id"), services.waiting_forms
    if (approval := await find_approval(services, page.actor, id_)) is None:
        raise _gone()
    if approval.next_step == "send":
        if approval.is_from_form:
            await forms.try_again((await forms.of_approvals([id_]))[id_])
        else:
            await forms.add(page.actor, approval.tool, approval.arguments, f"approval/{id_}", id_)
        await forms.send_approved(_SEND_WAIT_SECONDS, id_)
    return redirect_back(page.form_value("next"), f"/approvals/{id_}")


async def _apply_choice(
    page: PageRequest, services: ConsoleServices, id_: str, choice: str
) -> Approval:
    approvals, actor = services.approvals, page.actor
    match choice:
        case "approve":
            return await approvals.approve(actor, id_)
        case "approve-for" if hours := _STANDING_HOURS.get(page.form_value("hours")):
            return await approvals.approve(actor, id_, timedelta(hours=hours))
        case "reject":
            return await approvals.reject(actor, id_, page.form_value("reason"))
        case "withdraw":
            return await approvals.withdraw(actor, id_)
        case "undo":
            return await approvals.undo_rejection(actor, id_)
        case _:
            raise UsageError(_("There is no such choice."))


async def _render(
    page: PageRequest, services: ConsoleServices, approval_id: str, form: StoredForm | None
) -> Response:
    """A request that expired is deleted. Its form still has what was typed."""
    approval = await find_approval(services, page.actor, approval_id)
    if approval is None and form is None:
        raise _gone()
    result = Result.from_server(form.result) if form and form.result is not None else None
    failure, view = result.error if result else None, None
    if form and result and not failure:
        view = view_result(services, page.actor, form.tool, result)
    if form and approval and approval.outcome:
        is_later_step = approval.tool != form.tool and approval.outcome.status == OK
        failure = failure if is_later_step else None  # otherwise the card shows it
    typed = services.waiting_forms.arguments_of(form) if form else None
    reader = ValueReader(is_exact=True, is_shipped=bool(form and services.is_shipped(form.tool)))
    return await page.render(
        "approval.html",
        approval=approval,
        form=form,
        typed=reader.read(typed) if typed else None,
        has_steps=_has_steps(form),
        outer_call=await services.audit_log.parent_waiting_for(page.actor, approval_id),
        others=await services.waiting_forms.others_of(form) if form else [],
        failure=failure,
        result=view,
        ask_again=None if view else _address_to_ask_again(page, approval, form),
    )


def _address_to_ask_again(
    page: PageRequest, approval: ApprovalView | None, form: StoredForm | None
) -> str | None:
    """The filled form of one's own request, once it is certain that this one will not run."""
    has_stopped = form is not None and form.result is not None
    if approval:
        status = approval.outcome.status if approval.outcome else None
        has_ended = has_stopped or approval.status in ("expired", "withdrawn", "rejected")
        is_skill = form is not None and form.tool != approval.tool
        may_have_run = status in (RUNNING, UNKNOWN) or (status == OK and not is_skill)
        if not has_ended or may_have_run or approval.next_step or not page.is_own(approval.person):
            return None
    if form is None:
        return approval and f"{form_address(approval.tool)}?{urlencode({'approval': approval.id})}"
    query = {"request": form.id}
    if not has_stopped or _has_steps(form):
        query["form"] = form.key.rpartition("/")[0]  # so that a skill repeats no finished step
    return f"{form_address(form.tool)}?{urlencode(query)}"


def _has_steps(form: StoredForm | None) -> bool:
    """Whether it runs a skill or code."""
    if form is None:
        return False
    return form.tool == RUN_CODE or form.tool.startswith(f"{SKILLS_SOURCE}__")


def _gone() -> Failure:
    return Failure(Code.NO_DATA, _("This request has expired, or is not yours to see."))


ROUTES = [
    page_route("/approvals", list_decisions),
    page_route("/approvals/{id}", show),
    page_route("/approvals/{id}", decide, "POST"),
    page_route("/approvals/{id}/send", send, "POST"),
    page_route("/requests/{id}", show_form),
]
