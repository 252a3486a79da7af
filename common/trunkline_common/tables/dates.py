"""Parsing dates in any usual format. The order in 01/02/2024 is decided for each column."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from enum import StrEnum
from functools import lru_cache
from pathlib import Path

from trunkline_common.errors import UsageError
from trunkline_common.tables.months import ENGLISH_MONTHS, day_period_names, months_named
from trunkline_common.tables.number_formats import serial_to_datetime

MAX_DATE_CHARS = 80
YEARS = range(1902, 2200)


class DateOrder(StrEnum):
    """The order of day, month and year in a date of digits."""

    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


class UnreadableDate(ValueError):
    """The error for one cell that holds no date. The rest of its column may be valid."""


_BLANKS = frozenset({"", "-", "--", "—", "n/a", "#n/a", "na", "nan", "nat", "null", "none", "无"})
_ORDERS = tuple(DateOrder)
# Day zero of Unix time, east and west of Greenwich, and of Excel for Mac.
_EPOCH_DAYS = (date(1970, 1, 1), date(1969, 12, 31), date(1904, 1, 1))

# SAP's 00.00.0000, an input mask such as __/__/____, Excel's day 0 of 1900, and all nines.
_NO_DATE = re.compile(
    r"[0_\s./:T-]+Z?|(0?0\W0?1|0?1\W0?0)\W(19)?00(\s.*)?|1900\W0?1\W0?0(\s.*)?|(99[./-]?){3,4}"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d|\d{8}(T|$)")
_ODATA = re.compile(r"/Date\((-?\d{1,15})([-+]\d{4})?\)/")
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/.年년] ?(\d\d?) ?[-/.月월] ?(\d\d?)(?!\d) ?[日号일.]?(.*)")
_MONTH = r"(?P<month>[^\W\d_]{2,}|\d\d?[月월])\.?"
_NAMED_MONTHS = (
    re.compile(
        r"(?:[^\W\d_][^\d,. ]+[,. ]+)?(?P<day>\d\d?)(?:er|st|nd|rd|th|º|o)?\.?[-/ ]?(?:de )?"
        rf"{_MONTH},?[-/ ]?(?:del? )?(?P<year>\d{{4}}|\d\d)(?!\d|:\d\d(?!:\d\d:))(?P<clock>.*)"
    ),
    re.compile(rf"{_MONTH}[-/ ](?P<day>\d\d?)(?:, ?|[-/ ])(?P<year>\d{{4}})(?P<clock>.*)"),
    re.compile(rf"(?P<year>\d{{4}})\.?[-/ ]{_MONTH}[-/ ](?P<day>\d\d?)(?!\d)\.?(?P<clock>.*)"),
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])(.*)")
_NUMBER = re.compile(r"\d+([.,]\d+)?")
_CLOCK = re.compile(r"(\d\d?)[:时点](\d\d?)分?(?::?(\d\d?)秒?)? ?([ap]m)?", re.IGNORECASE)
_CLOCK_WITH_WORDS = re.compile(r"(\D*)(\d\d?[:时点]\d\d?分?(?::?\d\d?秒?)?)(\D*)")
# What some languages put after the year and around the time: г., um, Uhr, à, a las.
_FILLER = re.compile(r"\b(?:[гr]\.|р\.|года|um|Uhr|à|às|a las|alle|om|kl\.?|at|в)(?!\w)|[(]\w[)]")
_WORD = re.compile(r"[A-Za-z]{3}")


class Dates:
    """A parser for the date cells of one file.

    `cells` gives (column, text) for all of them. It is called at most once, and only when a
    date does not show its own order.
    """

    def __init__(
        self,
        path: Path,
        cells: Callable[[], Iterable[tuple[str, str]]],
        order: DateOrder | None = None,
        zone: tzinfo = UTC,
    ) -> None:
        self._path, self._cells, self._order, self._zone = path, cells, order, zone
        self._possible_orders: dict[str, set[DateOrder]] | None = None
        self._languages: dict[str, set[str]] = {}

    def read(self, column: str, text: str) -> datetime | None:
        """Parse a cell, with a time zone. None for an empty cell, or an ERP's placeholder."""
        if (text := text.strip()).lower() in _BLANKS or _NO_DATE.fullmatch(text):
            return None
        readings = _parse_by_order(text, self._order)
        if by_language := _parse_by_language(text):
            moment = self._in_column_language(column, text, by_language)
        elif any(is_placeholder(each.date()) for each in readings.values()):
            return None
        elif len(set(readings.values())) > 1 or 0 < len(readings) < len(_ORDERS):
            moment = self._in_column_order(column, text, readings)
        else:
            moment = next(iter(readings.values()), None)
        if moment and is_placeholder(moment.date()):
            return None
        if moment is None or moment.year not in YEARS:
            raise UnreadableDate(f"{column} is {text[:MAX_DATE_CHARS]!r}")
        return moment if moment.tzinfo else moment.replace(tzinfo=self._zone)

    def _in_column_language(
        self, column: str, text: str, readings: dict[str, datetime]
    ) -> datetime:
        """A few names differ by language: listopad is November in Polish, October in Croatian."""
        if len(moments := set(readings.values())) > 1:
            if self._possible_orders is None:
                self._possible_orders = self._scan_columns()
            languages = self._languages.get(column, set[str]()) & readings.keys()
            moments = {readings[language] for language in languages} or moments
        if len(moments) > 1:
            days = " or ".join(sorted(str(each.date()) for each in moments))
            raise UsageError(
                f"{self._path}: column {column!r} is ambiguous: {text!r} could be {days}, "
                "by its language. Save the months as numbers."
            )
        return moments.pop()

    def _in_column_order(
        self, column: str, text: str, readings: dict[DateOrder, datetime]
    ) -> datetime | None:
        if self._possible_orders is None:
            self._possible_orders = self._scan_columns()
        orders = self._possible_orders.get(column, set(readings))
        if len(moments := {readings[order] for order in orders & readings.keys()}) == 1:
            return moments.pop()
        if self._order:
            return readings.get(self._order)
        reason = (
            f"{text!r} could be {' or '.join(sorted(str(each.date()) for each in moments))}"
            if moments
            else "some of its dates have the day first and some the month"
        )
        flags = " or ".join(f"--date-order {each}" for each in sorted(orders) or ("dmy", "mdy"))
        raise UsageError(f"{self._path}: column {column!r} is ambiguous: {reason}. Give {flags}.")

    def _scan_columns(self) -> dict[str, set[DateOrder]]:
        """Return the orders that fit all dates of each column, and record its languages."""
        possible: dict[str, set[DateOrder]] = {}
        for column, text in self._cells():
            if readings := _parse_by_order(text.strip(), self._order):
                possible.setdefault(column, set(_ORDERS)).intersection_update(readings)
            elif (named := _parse_by_language(text.strip())) and "en" not in named:
                self._languages.setdefault(column, set(named)).intersection_update(named)
        return possible


def is_placeholder(day: date) -> bool:
    """Whether this is some system's first or last day, which it writes for "none" or "never".

    Examples are 0001-01-01, 1753-01-01, 1899-12-30, 1900-01-02, 2154-12-31 and 4712-12-31.
    """
    at_new_year = (day.month, day.day) in ((12, 30), (12, 31), (1, 1), (1, 2))
    return day in _EPOCH_DAYS or day.year == 9999 or (at_new_year and not 1901 < day.year < 2100)


@lru_cache(maxsize=8192)
def _parse_by_language(text: str) -> dict[str, datetime]:
    """Parse a date with a month's name, in each language that has that name."""
    readings: dict[str, datetime] = {}
    text = " ".join(unicodedata.normalize("NFKC", text[: MAX_DATE_CHARS + 1]).split())
    if len(text) > MAX_DATE_CHARS:
        return readings
    for found in filter(None, (pattern.fullmatch(text) for pattern in _NAMED_MONTHS)):
        word = found["month"]
        months = {"zh": int(word[:-1])} if word[0].isdecimal() else months_named(word)
        for language, month in months.items():
            with suppress(ValueError, OverflowError):
                readings[language] = _make_datetime(
                    found["year"], month, found["day"], found["clock"]
                )
    return readings


@lru_cache(maxsize=8192)
def _parse_by_order(text: str, given_order: DateOrder | None) -> dict[DateOrder, datetime]:
    """Parse the text in each order that gives a valid date."""
    if len(text) > MAX_DATE_CHARS or _parse_by_language(text):
        return {}
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    readings: dict[DateOrder, datetime] = {}
    if not (found := _YEAR_LAST.fullmatch(text)):
        with suppress(ValueError, OverflowError):
            readings = dict.fromkeys(_ORDERS, _parse_unambiguous(text))
        return readings
    first, separator, second, third, clock = found.groups()
    parts = {DateOrder.DMY: (third, second, first), DateOrder.MDY: (third, first, second)}
    # 24-03-05 may start with its year. With slashes or dots, the user must say so.
    if len(first) == len(third) == 2 and (separator == "-" or given_order is DateOrder.YMD):
        parts[DateOrder.YMD] = (first, second, third)
    for order, (year, month, day) in parts.items():
        with suppress(ValueError, OverflowError):
            readings[order] = _make_datetime(year, int(month), day, clock)
    return readings


def _parse_unambiguous(text: str) -> datetime:
    """Parse a date whose order is clear. Common formats skip dateutil, which is slow."""
    if _ISO.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if found := _YEAR_FIRST.fullmatch(text):
        return _make_datetime(found[1], int(found[2]), found[3], found[4])
    if found := _ODATA.fullmatch(text):
        return serial_to_datetime(25_569 + int(found[1]) / 86_400_000).replace(tzinfo=UTC)
    if _NUMBER.fullmatch(text):
        return _from_number(float(text.replace(",", ".")))
    # dateutil would guess the order of bare numbers, and fill in what the text leaves out.
    moment = _parse_with_dateutil(text, datetime(2000, 1, 1))
    names_month = any(word.lower() in ENGLISH_MONTHS for word in _WORD.findall(text))
    if not names_month or moment != _parse_with_dateutil(text, datetime(2004, 3, 3)):
        raise ValueError(text)
    return moment


def _from_number(number: float) -> datetime:
    if 20_000 <= number < 80_000:
        return serial_to_datetime(number)
    for per_second in (1, 1000):
        if 5e8 <= number / per_second < 5e9:
            return datetime.fromtimestamp(number / per_second, UTC)
    raise ValueError(number)


def _make_datetime(year: str, month: int, day: str, clock: str) -> datetime:
    return datetime.combine(datetime(_full_year(year), month, int(day)), _parse_time(clock))


def _full_year(year: str) -> int:
    if len(year) == 4:
        return int(year)
    century = 2000 if int(year) < 69 else 1900
    return century + int(year)


@lru_cache(maxsize=4096)
def _parse_time(text: str) -> time:
    if not (text := _FILLER.sub("", text).strip().lstrip("T,.: ")):
        return time()
    if found := _CLOCK_WITH_WORDS.fullmatch(text):
        word = (found[1] + found[3]).strip().lower()
        if word not in ("", "am", "pm") and word in day_period_names():
            text = f"{found[2]} {day_period_names()[word]}"
    if found := _CLOCK.fullmatch(text):
        hour = int(found[1])
        if found[4] and hour <= 12:
            hour = hour % 12 + (12 if found[4].lower() == "pm" else 0)
        return time(hour, int(found[2]), int(found[3] or 0))
    moment = _parse_with_dateutil(text, datetime.min)
    if moment.date() != datetime.min.date():
        raise ValueError(text)
    return moment.timetz()


def _parse_with_dateutil(text: str, default: datetime) -> datetime:
    from dateutil.parser import parse

    # dateutil reads GMT+8 as POSIX does, eight hours behind; people mean ahead.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", text)
    return parse(text, default=default, tzinfos=_zone_offset)


def _zone_offset(name: str | None, seconds: int | None) -> int | None:
    """A zone's bare name is refused: CST is both Chicago and Shanghai."""
    if (name and seconds is None) or abs(seconds or 0) >= 86_400:
        raise ValueError(name)
    return seconds
