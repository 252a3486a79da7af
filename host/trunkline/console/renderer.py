"""The templates and their filters. Everything is escaped, except a small subset of Markdown."""

from collections.abc import Callable, Iterable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from trunkline.agent.runs import seems_abandoned
from trunkline.catalog.tool import Tool
from trunkline.console import formats, i18n, labels
from trunkline.console.results.failure_text import explain_code, plain_message, without_tool_advice
from trunkline.console.results.markdown import render_markdown
from trunkline.console.results.values import word_label
from trunkline.console.services import services_of
from trunkline.guard.failures import without_advice
from trunkline.web.access import CONSOLE_PATH


def render(template: str, **values: object) -> str:
    text = _TEMPLATES.get_template(template).render(values, language=i18n.current_language())
    return text.encode(errors="replace").decode()  # JSON can carry half a surrogate pair


def _with_tools(reword: Callable[[str, Iterable[Tool]], str]) -> Callable[[Context, str], str]:
    """A filter that also gets the tools that a text may name."""

    @pass_context
    def apply(context: Context, text: str) -> str:
        person = context["page"].person if context["page"] else ""
        catalog = services_of(context["request"]).runtime.catalogs.known(person)
        return reword(text, catalog.tools.values())

    return apply


_TEMPLATES: Any = Environment(
    loader=PackageLoader("trunkline.console"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    extensions=["jinja2.ext.i18n"],
)
_TEMPLATES.install_gettext_callables(i18n.gettext, i18n.ngettext, newstyle=True)
_TEMPLATES.policies["ext.i18n.trimmed"] = True
_TEMPLATES.filters.update(
    capability_label=labels.capability_label,
    field_label=labels.field_label,
    humanize=labels.humanize,
    status_label=labels.status_label,
    status_style=labels.status_style,
    tool_text=labels.tool_text,
    tool_title=labels.tool_title,
    duration=formats.format_duration,
    escape_invisible=formats.escape_invisible,
    json=formats.json_text,
    number="{:,}".format,
    time=formats.time_element,
    markdown=render_markdown,
    explain_code=explain_code,
    plain_message=_with_tools(plain_message),
    without_tool_advice=_with_tools(without_tool_advice),
    word_label=word_label,
    without_advice=without_advice,
)
_TEMPLATES.globals.update(
    root=CONSOLE_PATH,
    languages=i18n.LANGUAGE_NAMES,
    seems_abandoned=seems_abandoned,
)
