"""What the pages call a status, a tool and a field, and which colour a status has."""

import re
from typing import Literal

from trunkline.catalog.tool import Tool
from trunkline.console.i18n import N_, current_language, gettext, is_tool_text, translate_tool_text
from trunkline_common.han import HAN

Style = Literal["good", "wait", "busy", "plain", "bad"]
"""A CSS class that gives a colour."""

_BILINGUAL = re.compile(rf"(?s)(.*?)\s*[(（]([^()（）]*[{HAN}][^()（）]*)[)）](\W*)")
_FIELD_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+|[A-Z][a-z0-9]+)*")
_STATUSES: dict[str, tuple[str, Style]] = {
    # Calls
    "ok": (N_("OK"), "good"),
    "running": (N_("Running"), "busy"),
    "cancelled": (N_("Cancelled"), "plain"),
    "invalid_argument": (N_("Invalid input"), "bad"),
    "permission_denied": (N_("Not allowed"), "bad"),
    "unknown_tool": (N_("Unknown tool"), "bad"),
    "no_data": (N_("Not found"), "plain"),
    "conflict": (N_("Conflict"), "bad"),
    "timeout": (N_("Timed out"), "bad"),
    "unavailable": (N_("Unavailable"), "bad"),
    "downstream_error": (N_("Failed"), "bad"),
    "approval_required": (N_("Needs approval"), "wait"),
    "outcome_unknown": (N_("Outcome unknown"), "wait"),
    # Effects
    "read": (N_("Read"), "plain"),
    "write": (N_("Write"), "wait"),
    "destructive": (N_("Destructive"), "bad"),
    # Runs and their steps
    "init": (N_("Starting"), "busy"),
    "planning": (N_("Planning"), "busy"),
    "calling_tool": (N_("Calling a tool"), "busy"),
    "validating_result": (N_("Checking a result"), "busy"),
    "verifying": (N_("Checking the answer"), "busy"),
    "need_replan": (N_("Planning again"), "busy"),
    "waiting_approval": (N_("Needs approval"), "wait"),
    "waiting_input": (N_("Needs input"), "wait"),
    "finished": (N_("Finished"), "good"),
    "failed": (N_("Failed"), "bad"),
    "stopped": (N_("Stopped"), "plain"),
    "open": (N_("Not started"), "plain"),
    "partial": (N_("Some items failed"), "wait"),
    "skipped": (N_("Skipped"), "plain"),
    "blocked": (N_("Blocked"), "plain"),
    "not_run": (N_("Not run"), "plain"),
    "waiting": (N_("Waiting"), "wait"),
    "unknown": (N_("Unknown"), "wait"),
    # Approvals
    "pending": (N_("Waiting"), "wait"),
    "approved": (N_("Approved"), "good"),
    "rejected": (N_("Rejected"), "bad"),
    "withdrawn": (N_("Withdrawn"), "plain"),
    "expired": (N_("Expired"), "plain"),
    # Servers
    "up": (N_("Up"), "good"),
    "down": (N_("Down"), "bad"),
    "starting": (N_("Starting"), "busy"),
    "disabled": (N_("Disabled"), "plain"),
    "needs_credentials": (N_("Needs your sign-in"), "wait"),
}
_CAPABILITIES = {
    "tools": N_("tools"),
    "prompts": N_("prompts"),
    "resources": N_("resources"),
    "completions": N_("completions"),
    "logging": N_("logging"),
    "tasks": N_("tasks"),
    "extensions": N_("extensions"),
}


def status_label(status: str) -> str:
    known = _STATUSES.get(_normal(status))
    return gettext(known[0]) if known else humanize(status)


def status_style(status: str) -> Style:
    known = _STATUSES.get(_normal(status))
    return known[1] if known else "bad"


def capability_label(name: str) -> str:
    return gettext(_CAPABILITIES[name]) if name in _CAPABILITIES else name


def humanize(name: object) -> str:
    """`supplier_id` and `dryRun` as a person would write them."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]+", " ", str(name)).strip().capitalize()
    return re.sub(r"\b(id|ur[il])\b", lambda found: found[0].upper(), text, flags=re.I)


def field_label(name: object) -> str:
    """For the name of a server, a tool or a step."""
    return translate_tool_text(humanize(name))


def key_label(key: str, *, is_shipped: bool) -> str:
    """For a key of a tool's arguments or result. One that may be data, such as `DB_HOST`, stays.

    Only a shipped tool's keys are translated: in another tool, `close` may be a price.
    """
    if not _FIELD_NAME.fullmatch(key):
        return key
    return field_label(key) if is_shipped else humanize(key)


def is_shipped(tool: Tool | None) -> bool:
    """Whether it is one of Trunkline's own tools, whose conventions the console knows."""
    return tool is not None and is_tool_text(str(tool.definition.get("description")))


def tool_title(name: str) -> str:
    """`tickets__create_ticket` is "Create ticket"."""
    return field_label(name.partition("__")[2] or name)


def tool_text(text: str) -> str:
    """A title or a description. Of one such as "Supplier (供应商)", the reader's half."""
    if (translated := translate_tool_text(text)) != text:
        return translated
    if found := _BILINGUAL.fullmatch(text):
        english, chinese, punctuation = found.groups()
        return chinese if current_language() == "zh" else english + punctuation
    return text


def _normal(status: str) -> str:
    return status.lower().replace(" ", "_")
