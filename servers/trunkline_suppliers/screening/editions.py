"""Reading the date of a list from its file. The file's modification time is not reliable."""

import re
from contextlib import suppress
from datetime import date
from pathlib import Path

from trunkline_common.errors import UsageError
from trunkline_common.tables import DateOrder, Dates, Table, UnreadableDate

_TITLE_DATE = re.compile(
    r"(?:\b(?:updated(?: on)?|report date|list date|as of)|^date|(?:更新|发布|^)(?:日期|时间)|截至)"
    r"[\s:：,;]*(.{5,40}?)[)）]?$",
    re.IGNORECASE,
)
_DAY_IN_NAME = re.compile(r"(?<!\d)(20\d\d)[-_.年]?(\d\d)[-_.月]?(\d\d)(?!\d)")
# What distinguishes one edition's file from the next: a date, "v2", or a browser's "(1)".
_EDITION_SUFFIX = re.compile(
    r"(19|20)\d\d([-_.年]?\d\d?){0,2}[月日年]?|(?<![a-z])v\d+|\(\d+\)", re.IGNORECASE
)


def strip_edition(name: str) -> str:
    """Return the part of a file's or folder's name that all editions share."""
    return _EDITION_SUFFIX.sub("", name).strip(" -_.")


def date_in_name(path: Path) -> date | None:
    if found := _DAY_IN_NAME.search(path.stem):
        with suppress(ValueError):
            return date(*map(int, found.groups()))
    return None


def date_in_title(path: Path, table: Table, order: DateOrder | None = None) -> date | None:
    """From a line such as `Last updated: 2026-03-02` above the header."""
    for _, cells in table.above:
        found = _TITLE_DATE.search(" ".join(cells).strip(" ,;\t"))
        if found and (day := date_in_text(path, found[1], order)):
            return day
    return None


def date_in_text(path: Path, text: str, order: DateOrder | None = None) -> date | None:
    """None also for a date that can be read in two ways."""
    if text.lower() == "today":
        return date.today()
    try:
        moment = Dates(path, list, order).read("date", text)
    except (UnreadableDate, UsageError):
        return None
    return moment.date() if moment else None
