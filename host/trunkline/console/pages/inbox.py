"""What waits for a person: approvals, approved calls that are not sent, and unknown outcomes."""

from dataclasses import dataclass

from starlette.responses import Response

from trunkline.console.i18n import _
from trunkline.console.page_request import PageRequest, page_route
from trunkline.console.results.values import Value, ValueReader
from trunkline.console.services import ConsoleServices
from trunkline.console.views.approval import view_approvals
from trunkline.store.rows import Approval, CallRow
from trunkline_common.errors import UsageError

_MAX_WAITING, _MAX_DECIDED = 100, 20


@dataclass(frozen=True)
class _Unknown:
    """A write that got no answer."""

    call: CallRow
    arguments: Value


async def show(page: PageRequest, services: ConsoleServices) -> Response:
    """inbox.js names the cards that it shows. They keep their places once they are decided."""
    actor, approvals = page.actor, services.approvals
    pending = (await approvals.newest(actor, pending=True))[::-1]
    requests = await _with_shown(page, services, "requests", pending[:_MAX_WAITING])
    listed = {one.id for one in requests}
    unused = [one for one in await approvals.unused(actor, _MAX_WAITING) if one.id not in listed]
    unsent = await _with_shown(page, services, "unsent", unused)
    listed |= {one.id for one in unsent}
    decided = await approvals.latest_decisions(actor, _MAX_DECIDED)
    unknown = await services.host.calls(**page.who, unsettled=True, limit=_MAX_WAITING + 1)
    return await page.render(
        "inbox.html",
        requests=await view_approvals(services, actor, requests),
        not_listed=max(len(pending) - _MAX_WAITING, 0),
        unsent=await view_approvals(services, actor, unsent),
        unknown=_unknown_cards(page, services, unknown),
        more_unknown=len(unknown) > _MAX_WAITING,
        expired=await services.waiting_forms.never_decided(actor, _MAX_DECIDED),
        standing=await view_approvals(services, actor, await approvals.standing(actor)),
        decided=await view_approvals(services, actor, [a for a in decided if a.id not in listed]),
    )


async def settle(page: PageRequest, services: ConsoleServices) -> Response:
    id_, choice = page.path_param("id"), page.form_value("choice")
    if choice not in ("applied", "not-applied"):
        raise UsageError(_("There is no such choice."))
    await services.host.settle(id_, applied=choice == "applied", **page.who)
    return page.redirect_with_notice(f"/calls/{id_}", _("Your answer is on record."))


async def _with_shown(
    page: PageRequest, services: ConsoleServices, section: str, current: list[Approval]
) -> list[Approval]:
    by_id = {one.id: one for one in current}
    shown: dict[str, Approval] = {}
    for id_ in _shown_ids(page, section):
        if one := by_id.get(id_) or await services.approvals.find_latest(page.actor, id_):
            shown[one.id] = one
    return list((shown | by_id).values())


def _unknown_cards(
    page: PageRequest, services: ConsoleServices, calls: list[CallRow]
) -> dict[str, _Unknown | None]:
    """None stands for one that was shown, and has been settled since."""
    current: dict[str, _Unknown] = {}
    for call in calls:
        reader = ValueReader(is_exact=True, is_shipped=services.is_shipped(call["tool"]))
        current[call["id"]] = _Unknown(call, reader.read(call["arguments"]))
    shown = _shown_ids(page, "unknown")
    if len(calls) > _MAX_WAITING:  # one that is missing may only be too old for the list
        shown = [id_ for id_ in shown if id_ in current]
    return {**dict.fromkeys(shown), **current}


def _shown_ids(page: PageRequest, section: str) -> list[str]:
    return page.query_param(section).split()[: 2 * _MAX_WAITING]


ROUTES = [page_route("/inbox", show), page_route("/calls/{id}/settle", settle, "POST")]
