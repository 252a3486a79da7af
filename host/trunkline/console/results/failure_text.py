"""A failure for a person. Its message is written for a model, or for someone at a terminal."""

import re
from collections.abc import Iterable

from trunkline.catalog.tool import Tool
from trunkline.console.i18n import N_, gettext
from trunkline.console.labels import tool_title
from trunkline.guard.failures import without_advice
from trunkline_common.errors import Code

_SENTENCE_END = re.compile(r"(?<=[.!?])(?=\s+[A-Z`])|(?<=[。！？])")
_IDENTIFIER = re.compile(r"(?<![A-Za-z0-9_'\"“/.-])[A-Za-z][A-Za-z0-9-]*_[A-Za-z0-9_-]*[A-Za-z0-9]")
_FOR_OPERATORS = re.compile(
    r"\btrunkline(-[a-z]+)?[ _][a-z]|: it needs [\w-]+:\w+|`models\.\w+`"
    r"|\b([Tt]ell|[Aa]sk) the user\b"
)
_OTHER_SERVERS_WORDS = "The tool failed: "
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


def plain_message(message: str, tools: Iterable[Tool] = ()) -> str:
    """Without the sentences about a command, a scope or a setting. It may be empty.

    The audit log has only a failure's text, so that is all there is to work from. What another
    maker's server said is left as it is.
    """
    ours, _label, theirs = without_advice(message).partition(_OTHER_SERVERS_WORDS)
    sentences = _SENTENCE_END.split(without_tool_advice(ours, tools))
    kept = "".join(one for one in sentences if not _FOR_OPERATORS.search(one))
    return (kept + theirs).strip()


def without_tool_advice(text: str, tools: Iterable[Tool]) -> str:
    """Without the later sentences that send a model to one of these tools by its own name.

    Any other name of a tool becomes its title.
    """
    names = {tool.name: tool.own_name for tool in tools}
    own_names = set(names.values())

    def as_title(found: re.Match[str]) -> str:
        is_tool = found[0] in own_names or found[0] in names
        return f"“{tool_title(found[0])}”" if is_tool else found[0]

    first, *rest = _SENTENCE_END.split(text)
    kept = [one for one in rest if own_names.isdisjoint(_IDENTIFIER.findall(one))]
    return _IDENTIFIER.sub(as_title, "".join([first, *kept]))
