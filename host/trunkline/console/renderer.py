"""The templates and their filters. Everything is escaped, except a small subset of Markdown."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from trunkline.agent.runs import seems_abandoned
from trunkline.console import formats, i18n, labels
from trunkline.console.markdown import render_markdown
from trunkline.guard.failures import without_advice
from trunkline.web.access import CONSOLE_PATH
from trunkline_common.json_values import as_array, is_object


def render(template: str, **values: object) -> str:
    text = _TEMPLATES.get_template(template).render(values, language=i18n.current_language())
    return text.encode(errors="replace").decode()  # JSON can carry half a surrogate pair


def _table_columns(value: object) -> list[str]:
    """The keys of a list of objects, if it would make a readable table."""
    rows = as_array(value)
    if not all(map(is_object, rows)):
        return []
    keys = list(dict.fromkeys(key for row in rows for key in row))
    is_short = all(len(str(cell)) <= 80 for row in rows for cell in row.values())
    return keys if is_short and len(keys) <= 8 else []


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
    table_columns=_table_columns,
    without_advice=without_advice,
)
_TEMPLATES.globals.update(
    root=CONSOLE_PATH, languages=i18n.LANGUAGE_NAMES, seems_abandoned=seems_abandoned
)
