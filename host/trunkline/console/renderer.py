"""The templates and their filters. Everything is escaped, except a small subset of Markdown."""

import json
import re
from datetime import datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from trunkline.agent.runs import seems_abandoned
from trunkline.guard.failures import without_advice
from trunkline.web.access import CONSOLE_PATH
from trunkline_common.json_values import as_array, is_object

# No HTML, links or images: a tool's or a model's text must not load or hide anything.
_MARKDOWN = MarkdownIt("zero", {"breaks": True}).enable(
    ["heading", "list", "table", "fence", "backticks", "emphasis", "newline", "blockquote"]
)
_INVISIBLE = re.compile(
    "[\x7f-\x9f\u00ad\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)
_STATUSES_BY_STYLE = {
    "good": "ok finished up approved spent covered",
    "wait": (
        "approval_required waiting_approval waiting_input waiting pending "
        "outcome_unknown unknown write needs_credentials"
    ),
    "busy": "running init planning calling_tool validating_result verifying need_replan",
    "plain": "read open skipped cancelled expired withdrawn no_data blocked not_run",
}
_LABELS = {
    "ok": "OK",
    "waiting_approval": "Needs approval",
    "waiting_input": "Needs input",
    "spent": "Approved and run",
    "init": "Starting",
}


def render(template: str, **values: object) -> str:
    text = _TEMPLATES.get_template(template).render(values)
    return text.encode(errors="replace").decode()  # JSON can carry half a surrogate pair


def humanize(name: object) -> str:
    """`supplier_id` and `dryRun` as a person would write them."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]+", " ", str(name)).strip().capitalize()
    return _LABELS.get(str(name).lower()) or re.sub(
        r"\b(id|ur[il])\b", lambda m: m[0].upper(), text, flags=re.I
    )


def _status_style(status: str) -> str:
    """The CSS class that gives a status its colour."""
    normal = status.lower().replace(" ", "_")
    return next(
        (name for name, statuses in _STATUSES_BY_STYLE.items() if normal in statuses.split()), "bad"
    )


def _format_duration(ms: float | None) -> str:
    if ms is None:
        return "–"
    if 0 < ms < 10:
        return f"{ms:.1f} ms"
    if ms < 1000:
        return f"{ms:.0f} ms"
    return f"{ms / 1000:.1f} s" if ms < 120_000 else f"{ms / 60_000:,.0f} min"


def _escape_invisible(text: str) -> str:
    """Characters that would hide or reorder what a person approves are shown as escapes."""
    return _INVISIBLE.sub(lambda found: json.dumps(found[0])[1:-1], text)


def _time_element(iso: str) -> Markup:
    """console.js converts it to the reader's time zone."""
    shown = f"{datetime.fromisoformat(iso):%b %d, %H:%M} UTC"
    return Markup('<time datetime="{}">{}</time>').format(iso, shown)


def _table_columns(value: object) -> list[str]:
    """The keys of a list of objects, if it would make a readable table."""
    rows = as_array(value)
    if not all(map(is_object, rows)):
        return []
    keys = list(dict.fromkeys(key for row in rows for key in row))
    is_short = all(len(str(cell)) <= 80 for row in rows for cell in row.values())
    return keys if is_short and len(keys) <= 8 else []


def _markdown(text: str) -> Markup:
    """Only `**` is emphasis: `__init__.py` and `2*3*4` must keep their characters."""
    tokens = _MARKDOWN.parse(text)
    for token in (child for block in tokens for child in block.children or []):
        if token.tag in ("em", "strong") and token.markup != "**":
            token.type, token.content = "text", token.markup
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _json_text(value: object, indent: int | None = 2) -> str:
    return _escape_invisible(json.dumps(value, indent=indent, ensure_ascii=False))


_TEMPLATES = Environment(
    loader=PackageLoader("trunkline.console"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FILTERS: dict[str, Any] = {
    "humanize": humanize,
    "status_style": _status_style,
    "duration": _format_duration,
    "escape_invisible": _escape_invisible,
    "time": _time_element,
    "table_columns": _table_columns,
    "markdown": _markdown,
    "without_advice": without_advice,
    "json": _json_text,
    "number": "{:,}".format,
}
_GLOBALS: dict[str, Any] = {"root": CONSOLE_PATH, "seems_abandoned": seems_abandoned}
_TEMPLATES.filters.update(_FILTERS)
_TEMPLATES.globals.update(_GLOBALS)
