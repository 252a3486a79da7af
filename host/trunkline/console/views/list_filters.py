"""The filters of the Calls and Runs lists, as people type them."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from fnmatch import fnmatchcase
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from babel.core import get_global

from trunkline.console.i18n import _
from trunkline.console.labels import field_label, tool_title
from trunkline.console.page_request import PageRequest

_MINUTE = timedelta(minutes=1)
_MAX_TYPED_CHARS = 200


@dataclass(frozen=True)
class Period:
    """The time between a list's "From" and "To". Both ends are included."""

    since: datetime | None
    until: datetime | None
    """The first instant after it."""
    zone: str
    """The zone in which it was read."""
    errors: dict[str, str]
    """By the name of the field."""


def read_period(page: PageRequest) -> Period:
    zone = _find_zone(page.query_param("zone"))
    ends: dict[str, datetime] = {}
    errors: dict[str, str] = {}
    for name, find_end in (("from", _start_of), ("to", _end_of)):
        day, clock = page.query_param(name), page.query_param(f"{name}_time")
        try:
            if day or clock:
                minute = time.fromisoformat(clock).replace(second=0) if clock else None
                ends[name] = find_end(date.fromisoformat(day), minute, zone)
        except (ValueError, OverflowError):
            errors[name] = _("Give a date such as 2026-01-31. A time of day is optional.")
    since, until = ends.get("from"), ends.get("to")
    if since and until and since >= until:
        errors["to"] = _("The end is before the start.")
    return Period(since, until, str(zone), errors)


def name_test(typed: str) -> Callable[..., bool]:
    """A test of several names. A glob must fit one of them, and each other word be part of one."""
    typed = _fold(typed[:_MAX_TYPED_CHARS])
    if {"*", "?"} & set(typed):
        glob = typed.replace("[", "[[]")

        def fits_glob(*names: str) -> bool:
            return any(fnmatchcase(_fold(name), glob) for name in names)

        return fits_glob
    words = [word for word in re.split(r"[\s_]+", typed) if word] or [typed]

    def has_words(*names: str) -> bool:
        text = _fold(" ".join(names))
        return all(word in text for word in words)

    return has_words


def tool_test(typed: str) -> Callable[[str, str | None], bool]:
    """It also tries the tool's and the server's titles in the reader's language."""
    fits = name_test(typed)

    def fits_tool(tool: str, server: str | None) -> bool:
        of_server = (server, field_label(server)) if server else ()
        return fits(tool, tool.partition("__")[2], tool_title(tool), *of_server)

    return fits_tool


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _find_zone(name: str) -> tzinfo:
    """UTC if it is not known. Browsers use some old names, which a system may have left out."""
    aliases = [alias for alias, old in get_global("zone_aliases").items() if old == name]
    for one in (name, *aliases):
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(one)
    return UTC


def _start_of(day: date, minute: time | None, zone: tzinfo) -> datetime:
    """A time that the clocks skipped starts when they jumped."""
    local = datetime.combine(day, minute or time(), zone)
    while not _exists(local):
        local += _MINUTE
    return local.astimezone(UTC)


def _end_of(day: date, minute: time | None, zone: tzinfo) -> datetime:
    """A time that the clocks showed twice ends after the second."""
    if minute is None:
        return _start_of(day + timedelta(days=1), None, zone)
    local = datetime.combine(day, minute, zone).replace(fold=1)
    return local.astimezone(UTC) + _MINUTE if _exists(local) else _start_of(day, minute, zone)


def _exists(local: datetime) -> bool:
    return local.astimezone(UTC).astimezone(local.tzinfo).time() == local.time()
