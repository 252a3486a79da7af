"""A request for approval as the pages show it: what was asked, and what became of it."""

from dataclasses import dataclass, replace
from typing import Literal

from trunkline.agent.runs import Run
from trunkline.agent.states import State
from trunkline.calls.call import Call, Caller
from trunkline.calls.code_argument import split_code
from trunkline.console.i18n import _, current_language
from trunkline.console.previews import Preview
from trunkline.console.results.values import Value, ValueReader
from trunkline.console.services import ConsoleServices
from trunkline.console.views.call import CallState, call_state, summarize_arguments
from trunkline.guard.failures import FailureDetails
from trunkline.guard.masks import holds_masked_value
from trunkline.guard.permissions import Actor
from trunkline.sources.result import Result
from trunkline.store.forms import StoredForm
from trunkline.store.rows import (
    OK,
    RUNNING,
    STOPPED,
    Approval,
    ApprovalStatus,
    CallRow,
    is_disputed,
    iso,
)
from trunkline_common.errors import Code
from trunkline_common.json_values import Json

NextStep = Literal["send", "retype", "resume", "call_again", "from_program", "wait"]
"""How an approved call gets made: with a button, by its form, by its run, by its skill, by its
program, or by someone other than the reader."""
_GRANTED = ("approved", "covered", "spent")


@dataclass(frozen=True)
class Outcome:
    """How an approved call ended, or that it is running."""

    status: str
    message: str | None = None
    call_id: str | None = None
    """Set if the reader may open that call."""
    settled: CallState | None = None
    """The badge, where its status would mislead."""


@dataclass(frozen=True)
class ApprovalView:
    """An approval for a template. Unlike a stored one, it can have the status "expired"."""

    id: str
    principal: str
    person: str
    tool: str
    summary: str | None
    """None if it would only repeat the tool and the arguments."""
    status: ApprovalStatus | Literal["expired"]
    arguments: Json
    asked: str
    expires: str
    decided: str | None
    decided_by: str | None
    withdrawn_by: str | None
    reason: str | None
    standing_until: str | None
    """Set while it is a standing approval that is in force."""
    may_decide: bool
    may_withdraw: bool
    is_from_form: bool
    is_shipped: bool
    preview: Preview | None
    outcome: Outcome | None
    next_step: NextStep | None = None
    run_id: str | None = None

    @property
    def code(self) -> list[str]:
        return split_code(self.tool, self.arguments)[0]

    @property
    def argument_values(self) -> Value | None:
        """Those that are not `code`."""
        reader = ValueReader(is_exact=True, is_shipped=self.is_shipped)
        others = split_code(self.tool, self.arguments)[1]
        return reader.read(others) if others else None

    @property
    def facts(self) -> Value | None:
        facts = self.preview.facts if self.preview else None
        return ValueReader(is_shipped=self.is_shipped).read(facts) if facts else None

    @property
    def values_line(self) -> str:
        return summarize_arguments(self.arguments, is_shipped=self.is_shipped)

    @property
    def is_running(self) -> bool:
        return self.outcome is not None and self.outcome.status == RUNNING


async def view_approvals(
    services: ConsoleServices, actor: Actor, approvals: list[Approval]
) -> list[ApprovalView]:
    """The actor must be allowed to see them."""
    if not approvals:
        return []
    previews = await services.previews.of_approvals(approvals, actor, current_language())
    await services.audit_log.catch_up()
    forms = await services.waiting_forms.of_approvals([one.id for one in approvals])
    calls = await services.approvals.calls_that_used(
        [_with_unknown_call(one, forms.get(one.id)) for one in approvals]
    )
    views: list[ApprovalView] = []
    for one in approvals:
        form, is_open = forms.get(one.id), one.status in ("pending", "approved")
        status = "expired" if is_open and one.is_expired else one.status
        is_kept = form is not None and services.waiting_forms.arguments_of(form) is not None
        outcome = _find_outcome(actor, one, calls.get(one.id), form)
        if outcome is None and is_kept and one.status in _GRANTED and not one.is_expired:
            outcome = Outcome(RUNNING)
        next_step = run_id = None
        if status == "approved" and not (outcome and outcome.status == RUNNING):
            next_step, run_id = await _find_next_step(services, actor, one, is_kept=is_kept)
        views.append(
            ApprovalView(
                id=one.id,
                principal=one.principal,
                person=one.person,
                tool=one.tool,
                summary=None if one.summary.startswith(f"Run {one.tool} with ") else one.summary,
                status=status,
                arguments=one.arguments,
                asked=iso(one.asked),
                expires=iso(one.expires),
                decided=iso(one.decided) if one.decided else None,
                decided_by=one.decided_by,
                withdrawn_by=one.withdrawn_by,
                reason=one.reason if one.status == "rejected" else None,
                standing_until=iso(one.standing_until)
                if one.standing_until and one.stands
                else None,
                may_decide=services.approvals.why_not_decide(actor, one) is None,
                may_withdraw=services.approvals.may_withdraw(actor, one),
                is_from_form=is_kept,
                is_shipped=services.is_shipped(one.tool),
                preview=previews.get(one.id),
                outcome=outcome,
                next_step=next_step,
                run_id=run_id,
            )
        )
    return views


async def find_approval(services: ConsoleServices, actor: Actor, id_: str) -> ApprovalView | None:
    approval = await services.approvals.find(actor, id_)
    return (await view_approvals(services, actor, [approval]))[0] if approval else None


async def find_approvals_of_run(
    services: ConsoleServices, actor: Actor, run: Run
) -> list[ApprovalView]:
    """Those that the run waits for."""
    if run.state != State.WAITING_APPROVAL:
        return []
    found = [await services.approvals.find(actor, id_) for id_ in run.approval_ids]
    return await view_approvals(services, actor, [approval for approval in found if approval])


def _with_unknown_call(approval: Approval, form: StoredForm | None) -> Approval:
    """A request that a standing approval covered has no call of its own. Its form names one."""
    failure = Result.from_server(form.result).error if form and form.result else None
    if approval.call_id or failure is None or form is None or form.tool != approval.tool:
        return approval
    return replace(approval, call_id=FailureDetails.of(failure).call_id)


def _find_outcome(
    actor: Actor, approval: Approval, call: CallRow | None, form: StoredForm | None
) -> Outcome | None:
    """The record comes first, because an unknown outcome is settled there."""
    if call:
        status, message, call_id = call["status"], call["answer"], call["id"]
    elif form and form.result is not None and approval.status in _GRANTED:
        failure, call_id = Result.from_server(form.result).error, None
        status, message = (failure.code.value, failure.message) if failure else (OK, None)
    else:
        return None
    is_reader = actor.may_see_records_of(approval.person)
    if status == OK or (status == Code.UNAVAILABLE and not is_reader):
        message = None
    settled = None
    if call and (is_disputed(call) or status == STOPPED or _is_settled_as_not_applied(call)):
        settled, message = call_state(call, None), None
    elif call and status == Code.APPROVAL_REQUIRED:
        settled, message = CallState(_("Approved; a step then needed its own"), "plain"), None
    return Outcome(status, message, call_id if is_reader else None, settled)


def _is_settled_as_not_applied(call: CallRow) -> bool:
    return call["status"] != OK and any(event["kind"] == "settled" for event in call["history"])


async def _find_next_step(
    services: ConsoleServices, actor: Actor, approval: Approval, *, is_kept: bool
) -> tuple[NextStep, str | None]:
    if actor.identity != (approval.principal, approval.person):
        return "wait", None
    if is_kept:
        return "send", None
    if run_ids := await services.agent.waiting_for(approval.id):
        return "resume", run_ids[0]
    if await services.approvals.is_for_a_step(approval):
        return "call_again", None
    if not await _is_needed(services, actor, approval):
        return "from_program", None
    if holds_masked_value(approval.arguments):
        return "retype", None
    return "from_program" if await _was_changed(services, actor, approval) else "send", None


async def _was_changed(services: ConsoleServices, actor: Actor, approval: Approval) -> bool:
    """Whether a hook changed the arguments. Sent from here, they would be another call."""
    if not services.policy().hooks.are_set:
        return False
    call = Call(Caller(actor), approval.tool, approval.arguments)
    fingerprint = await services.runtime.authorizer.fingerprint_of(call)
    return not await services.approvals.is_for(approval, fingerprint)


async def _is_needed(services: ConsoleServices, actor: Actor, approval: Approval) -> bool:
    """If not, nothing would stop the program that asked from making the call a second time."""
    standing = await services.approvals.standing(actor)
    if any((one.tool, one.person) == (approval.tool, approval.person) for one in standing):
        return False
    tool = services.runtime.catalogs.known(actor.person).tools.get(approval.tool)
    return tool is None or services.policy().needs_approval(tool)
