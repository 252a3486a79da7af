"""A call as the pages show it: its state in a word or two, and its history in sentences."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from trunkline.catalog.builtin import RUN_CODE
from trunkline.catalog.workflow_tools import SKILLS_SOURCE
from trunkline.console.formats import escape_invisible, json_text
from trunkline.console.i18n import _
from trunkline.console.labels import Style, key_label, status_label, status_style, tool_title
from trunkline.store.rows import (
    CANCELLED,
    OK,
    RUNNING,
    STOPPED,
    UNKNOWN,
    CallApproval,
    CallDetailRow,
    CallEvent,
    CallRow,
    settlement_of,
)
from trunkline_common.errors import Code
from trunkline_common.json_values import is_object

_MAX_VALUES, _MAX_VALUE_CHARS = 6, 120
_REFUSED = (Code.APPROVAL_REQUIRED, Code.PERMISSION_DENIED)


@dataclass(frozen=True)
class CallState:
    """The badge of a call."""

    label: str
    style: Style


@dataclass(frozen=True)
class HistoryEntry:
    """A sentence in a call's history."""

    text: str
    at: str | None = None
    style: Style = "plain"
    call_id: str | None = None
    """Another call that it is about."""
    call_label: str = ""
    has_approval_link: bool = False


def call_state(call: CallRow, approval: CallApproval | None) -> CallState:
    """A status is what the caller was told. This also has what is known since."""
    status, relation, settlement = call["status"], call["relation"], settlement_of(call)
    if settlement == "disputed":
        if status == OK and call["history"][-1]["status"] != OK:
            return CallState(_("Answers disagree"), "bad")
        return CallState(_("Happened after all"), "wait")
    if relation in ("replayed", "joined"):
        return CallState(_("Not run again"), "plain")
    if relation == "held":
        return CallState(_("Held back"), "wait" if status == UNKNOWN else "plain")
    if settlement == "applied":
        return CallState(_("Happened"), "good")
    if settlement == "not applied":
        return CallState(_("Did not happen"), "plain")
    if relation == "resent" and status == OK:
        if call["history"] and call["history"][-1]["kind"] != "late_answer":  # perhaps never sent
            return CallState(_("Happened"), "good")
        return CallState(_("Sent again, done once"), "plain")
    if approval and status in _REFUSED and not call["attempts"]:
        if approval["status"] in ("rejected", "withdrawn", "expired"):
            return _state_of(approval["status"])
        if status == Code.APPROVAL_REQUIRED and approval["status"] != "pending":
            return CallState(_("Asked, then approved"), "plain")
    return _state_of(status)


def shows_failure(call: CallDetailRow) -> bool:
    """Whether its status and answer are an error that its history does not already explain."""
    if call["status"] in (OK, RUNNING, CANCELLED, STOPPED, UNKNOWN):
        return False
    if call["status"] == Code.APPROVAL_REQUIRED and call["approval"]:
        return False
    return not call["history"] or call["history"][-1]["kind"] != "settled"


def summarize_arguments(arguments: object, *, is_shipped: bool) -> str:
    """One line, for a list."""

    def shorten(value: object) -> str:
        text = value if isinstance(value, str) else json_text(value, None)
        return text if len(text) <= _MAX_VALUE_CHARS else f"{text[:_MAX_VALUE_CHARS]}…"

    if not is_object(arguments):
        return "" if arguments is None else escape_invisible(shorten(arguments))
    first = islice(arguments.items(), _MAX_VALUES)
    parts = [
        f"{key_label(shorten(name), is_shipped=is_shipped)}: {shorten(value)}"
        for name, value in first
    ]
    return escape_invisible(" · ".join(parts))


def tell_history(call: CallDetailRow) -> list[HistoryEntry]:
    """Oldest first."""
    entries = [
        HistoryEntry(_("%(person)s made this call.", person=call["person"]), call["started"]),
        *_tell_relation(call),
        *_tell_outcome(call),
    ]
    approval = call["approval"]
    if approval is None:
        return entries
    if call["status"] == Code.APPROVAL_REQUIRED:
        entries += _tell_request(approval)
    else:
        entries = _with_approval(entries, call, approval)
    if approval["status"] == "rejected" and approval["withdrawn_by"]:
        text = _("%(person)s undid the rejection.", person=approval["withdrawn_by"])
        entries.append(HistoryEntry(text, approval["withdrawn"], has_approval_link=True))
    return entries


def _state_of(status: str) -> CallState:
    return CallState(status_label(status), status_style(status))


def _tell_relation(call: CallRow) -> Iterator[HistoryEntry]:
    label = _("See the first call")
    match call["relation"]:
        case "replayed":
            text = _("It was not run again. It repeated an earlier call, and got that result.")
        case "joined":
            text = _(
                "It was not run again. An identical call was still running, "
                "and this one got its result."
            )
        case "held":
            text = _("It was not sent, because an identical call had got no answer.")
        case "resent":
            text = _(
                "An identical call had got no answer. This one was a new try of the same change, "
                "marked so that the server does it only once."
            )
        case "run_again":
            text = _(
                "An identical call had got no answer, and %(person)s chose to run it again.",
                person=call["person"],
            )
        case "continued":
            text = _("It continued an earlier call, and did not repeat the changes of that one.")
            label = _("See the earlier call")
        case "cached":
            text = _("It was not sent. It got the saved result of an identical call.")
        case None:
            return
    yield HistoryEntry(text, call_id=call["earlier_call"], call_label=label)


def _tell_outcome(call: CallDetailRow) -> Iterator[HistoryEntry]:
    status, relation = call["status"], call["relation"]
    if call["history"]:
        yield from map(_tell_event, call["history"])
    elif relation == "held":
        if status != UNKNOWN:
            yield HistoryEntry(_("That call has been settled since. This one was never sent."))
    elif status == STOPPED:
        yield HistoryEntry(_("It stopped without knowing whether a change had happened."))
        yield HistoryEntry(_("The outcome of each of its changes is known now."))
    elif status == UNKNOWN:
        yield HistoryEntry(_("It stopped at a change that had got no answer."), style="wait")
    elif status == RUNNING:
        yield HistoryEntry(_("It is running now."), style="busy")
    elif status == CANCELLED:
        yield HistoryEntry(_("It was cancelled."))
    elif status == Code.APPROVAL_REQUIRED:
        text = _("It needed an approval, so it stopped there.")
        is_stored = bool(call["approval"] and call["approval"]["expires"])
        yield HistoryEntry(text, has_approval_link=is_stored)
    elif status != OK:
        yield HistoryEntry(
            _("It ended with: %(status)s.", status=status_label(status)), style="bad"
        )
    elif relation not in ("replayed", "joined", "cached"):
        yield HistoryEntry(_describe_success(call), style="good")


def _describe_success(call: CallRow) -> str:
    """An optional step may have failed, and code may have caught a failure."""
    if call["server"] == SKILLS_SOURCE:
        return _("The skill finished.")
    return _("The code finished.") if call["tool"] == RUN_CODE else _("It succeeded.")


def _tell_event(event: CallEvent) -> HistoryEntry:
    by, is_applied = event["by"] or "", event["status"] == OK
    status = status_label(event["status"] or OK)
    style: Style = "good" if is_applied else "bad"
    match event["kind"]:
        case "no_answer":  # also after a crash, and for a new try that could not connect
            text, style = _("Its outcome was unknown, because no answer came."), "wait"
        case "host_stopped":
            text, style = _("Trunkline stopped before an answer came."), "wait"
        case "run_again":
            text, style = _("%(person)s chose to run it again, as a new call.", person=by), "plain"
        case "settled" if is_applied:
            text = _("%(person)s said that it happened.", person=by)
        case "settled":
            text, style = _("%(person)s said that it did not happen.", person=by), "plain"
        case "confirmed":
            text = _("The check “%(tool)s” confirmed that it happened.", tool=tool_title(by))
        case "other_try_answered" if is_applied:
            text = _("Another try of the same change was answered: it happened, once.")
        case "other_try_answered":
            text = _("Another try of the same change was answered: %(status)s.", status=status)
        case "late_answer" if is_applied:
            text = _("The server's answer came late: it happened.")
        case "late_answer":
            text = _("The server's answer came late: %(status)s.", status=status)
    return HistoryEntry(text, event["at"], style, event["call_id"], _("See that try"))


def _tell_request(approval: CallApproval) -> Iterator[HistoryEntry]:
    """What became of the request that a call made."""
    status = approval["status"]
    if status == "pending":
        yield HistoryEntry(_("The request is waiting for a decision."), style="wait")
    # A withdrawn decision may have been either a yes or a no.
    if approval["decided_by"] and (status != "withdrawn" or _was_granted(approval)):
        yield _tell_decision(approval)
    if approval["call_id"]:
        text = _("The call was then made again, with that approval.")
        yield HistoryEntry(text, call_id=approval["call_id"], call_label=_("See the call that ran"))
    elif status == "approved":
        yield HistoryEntry(_("It has not been sent yet."), style="wait")
    elif status == "expired" and approval["decided_by"]:
        yield HistoryEntry(_("The approval expired before it was used."), approval["expires"])
    elif status == "expired":
        yield HistoryEntry(_("The request expired before anyone decided."), approval["expires"])
    if status == "withdrawn":
        yield _tell_withdrawal(approval)


def _with_approval(
    entries: list[HistoryEntry], call: CallRow, approval: CallApproval
) -> list[HistoryEntry]:
    """For a call that did not wait. The decision came before it, or while it asked."""
    if approval["status"] == "withdrawn":
        entries = [*entries, _tell_withdrawal(approval)]
        if not _was_granted(approval):
            return entries
    if approval["decided"] is None:
        return entries
    decision, (made, *rest) = _tell_decision(approval), entries
    if approval["standing_until"] and approval["call_id"] != call["id"]:
        text = _("A standing approval by %(person)s covered it.", person=approval["decided_by"])
        return [made, HistoryEntry(text, style="good", has_approval_link=True), *rest]
    if approval["decided"] <= call["started"]:
        return [decision, made, *rest]
    if approval["status"] == "rejected" and call["status"] not in _REFUSED:
        return [*entries, decision]  # its approval was given back unused, and then rejected
    return [made, decision, *rest]


def _was_granted(approval: CallApproval) -> bool:
    return bool(approval["call_id"] or approval["standing_until"])


def _tell_decision(approval: CallApproval) -> HistoryEntry:
    person, reason = approval["decided_by"], approval["reason"]
    style: Style = "bad" if approval["status"] == "rejected" else "good"
    if reason:
        text = _("%(person)s rejected it. Reason: %(reason)s", person=person, reason=reason)
    elif approval["status"] == "rejected":
        text = _("%(person)s rejected it.", person=person)
    elif approval["status"] == "covered":
        text = _("A standing approval by %(person)s covered it.", person=person)
    elif approval["standing_until"]:
        text = _("%(person)s approved it, and gave a standing approval.", person=person)
    else:
        text = _("%(person)s approved it.", person=person)
    return HistoryEntry(text, approval["decided"], style, has_approval_link=True)


def _tell_withdrawal(approval: CallApproval) -> HistoryEntry:
    person = approval["withdrawn_by"]
    if approval["standing_until"]:
        text = _("%(person)s ended the standing approval.", person=person)
    else:
        text = _("%(person)s withdrew the request.", person=person)
    return HistoryEntry(text, approval["withdrawn"], has_approval_link=True)
