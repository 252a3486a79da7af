"""Times, durations and JSON as the pages show them."""

import json
import re
from datetime import UTC, datetime

from babel.dates import format_datetime
from markupsafe import Markup

from trunkline.console.i18n import _, current_locale

_INVISIBLE = re.compile(
    "[\x7f-\x9f\u00ad\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)


def format_duration(ms: float | None) -> str:
    if ms is None:
        return "–"
    if ms < 1000:
        return _("%(count)s ms", count=format(ms, ".1f" if 0 < ms < 10 else ".0f"))
    if ms < 120_000:
        return _("%(count)s s", count=format(ms / 1000, ".1f"))
    return _("%(count)s min", count=format(ms / 60_000, ",.0f"))


def time_element(time: str | datetime) -> Markup:
    """console.js converts it to the reader's time zone."""
    if isinstance(time, str):
        time = datetime.fromisoformat(time)
    shown = format_datetime(time, "medium", tzinfo=UTC, locale=current_locale())
    iso = time.isoformat(timespec="milliseconds")
    return Markup('<time datetime="{}">{} UTC</time>').format(iso, shown)


def escape_invisible(text: str) -> str:
    """Characters that would hide or reorder what a person approves are shown as escapes."""
    return _INVISIBLE.sub(lambda found: json.dumps(found[0])[1:-1], text)


def json_text(value: object, indent: int | None = 2) -> str:
    return escape_invisible(json.dumps(value, indent=indent, ensure_ascii=False))
