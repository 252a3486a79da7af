"""A failure for a person. Its message is written for a model, or for someone at a terminal."""

import re
from collections.abc import Iterable

from trunkline.catalog.tool import Tool
from trunkline.console.i18n import N_, gettext
from trunkline.console.labels import tool_title
from trunkline.guard.failures import without_advice
from trunkline_common.errors import Code

_SENTENCE_END = re.compile(r"(?<=[.!?])(?= +[A-Z`])|(?<=[。！？])")
_IDENTIFIER = re.compile(r"(?<![A-Za-z0-9_'\"“/.-])[A-Za-z][A-Za-z0-9]*_[A-Za-z0-9_-]*[A-Za-z0-9]")
_FOR_OTHERS = re.compile(r"\btrunkline(-[a-z]+)? [a-z]|\b(tell|ask) the user\b", re.IGNORECASE)
_EXPLANATIONS = {
    Code.UNKNOWN_TOOL: N_("This form no longer exists."),
    Code.PERMISSION_DENIED: N_("This is not permitted."),
    Code.INVALID_ARGUMENT: N_("A value was not accepted."),
    Code.APPROVAL_REQUIRED: N_("It has not run. It needs an approval first."),
    Code.NO_DATA: N_("Nothing was found."),
    Code.CONFLICT: N_("It does not fit the current state of the data."),
    Code.TIMEOUT: N_("No answer came in time. Ask for less, or try later."),
    Code.UNAVAILABLE: N_("The service cannot be reached or is busy. Try again later."),
    Code.DOWNSTREAM_ERROR: N_("The server reported an error."),
    Code.OUTCOME_UNKNOWN: N_("No answer came, so it may or may not have happened."),
}


def explain_code(code: str) -> str:
    return gettext(_EXPLANATIONS[Code(code)]) if code in Code.__members__ else ""


def plain_message(message: str, tools: Iterable[Tool]) -> str:
    """Without the later sentences that tell a model to use a tool, or name a command.

    The first sentence gives the cause. There, a tool is called by its title.
    """
    names = {name for tool in tools for name in (tool.name, tool.own_name)}

    def is_for_others(sentence: str) -> bool:
        return bool(_FOR_OTHERS.search(sentence) or names & set(_IDENTIFIER.findall(sentence)))

    def as_title(found: re.Match[str]) -> str:
        return f"“{tool_title(found[0])}”" if found[0] in names else found[0]

    first, *rest = _SENTENCE_END.split(without_advice(message))
    kept = [sentence for sentence in rest if not is_for_others(sentence)]
    return "".join([_IDENTIFIER.sub(as_title, first), *kept])
