"""Dates in any usual spelling. Whether 01/02/2024 is in January is judged per column."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, tzinfo
from enum import StrEnum
from functools import lru_cache
from pathlib import Path

from trunkline_common.errors import UsageError

MAX_DATE_CHARS = 80


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


class UnreadableDate(ValueError):
    """One cell is at fault, not its column."""


_BLANKS = frozenset({"", "-", "--", "—", "n/a", "#n/a", "na", "nan", "nat", "null", "none", "无"})
_ENGLISH_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_CHINESE_MONTHS = "一月 二月 三月 四月 五月 六月 七月 八月 九月 十月 十一月 十二月"
_MONTHS = {
    name: number
    for names in (_ENGLISH_MONTHS.split(), _CHINESE_MONTHS.split())
    for number, name in enumerate(names, 1)
} | {f"{number}月": number for number in range(1, 13)}
_ORDERS = tuple(DateOrder)
_EXCEL_DAY_ZERO = datetime(1899, 12, 30)

_ISO = re.compile(r"\d{4}-\d\d-\d\d|(19|20)\d{6}(T|$)")
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/.年] ?(\d\d?) ?[-/.月] ?(\d\d?)(?!\d) ?[日号]?(.*)")
_NAMED_MONTH = re.compile(r"(\d\d?)[-/ ](\w{2,3})[-/ ](\d{4}|\d\d)(?![\d:])(.*)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])(.*)")
_NUMBER = re.compile(r"\d+([.,]\d+)?")
_CLOCK = re.compile(r"(\d\d?)[:时点](\d\d?)分?(?::?(\d\d?)秒?)? ?([ap]m)?", re.IGNORECASE)
_CHINESE_HALF_DAY = re.compile(r"(.*?) ?([上下])午 ?(.*)")
_WORD = re.compile(r"[A-Za-z]{3}")


class Dates:
    """Reads the date cells of one file.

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
        self._fitting: dict[str, set[DateOrder]] | None = None

    def read(self, column: str, text: str) -> datetime | None:
        """The moment, with a zone; None for an empty cell."""
        if (text := text.strip()).lower() in _BLANKS:
            return None
        readings = _readings(text, self._order)
        if len(set(readings.values())) > 1 or 0 < len(readings) < len(_ORDERS):
            moment = self._in_column_order(column, text, readings)
        else:
            moment = next(iter(readings.values()), None)
        # Years 1 and 9999 stand for "never", and overflow when moved to another zone.
        if moment is None or not 1000 <= moment.year < 9999:
            raise UnreadableDate(f"{column} is {text[:MAX_DATE_CHARS]!r}")
        return moment if moment.tzinfo else moment.replace(tzinfo=self._zone)

    def _in_column_order(
        self, column: str, text: str, readings: dict[DateOrder, datetime]
    ) -> datetime | None:
        if self._fitting is None:
            self._fitting = self._survey()
        orders = self._fitting.get(column, set(readings))
        if len(moments := {readings[order] for order in orders & readings.keys()}) == 1:
            return moments.pop()
        if self._order:
            return readings.get(self._order)
        why = (
            f"{text!r} could be {' or '.join(sorted(str(each.date()) for each in moments))}"
            if moments
            else "some of its dates have the day first and some the month"
        )
        flags = " or ".join(f"--date-order {each}" for each in sorted(orders) or ("dmy", "mdy"))
        raise UsageError(f"{self._path}: column {column!r} is ambiguous: {why}. Give {flags}.")

    def _survey(self) -> dict[str, set[DateOrder]]:
        """For each column, the orders in which all of its dates make sense."""
        fitting: dict[str, set[DateOrder]] = {}
        for column, text in self._cells():
            if readings := _readings(text.strip(), self._order):
                fitting.setdefault(column, set(_ORDERS)).intersection_update(readings)
        return fitting


@lru_cache(maxsize=8192)
def _readings(text: str, stated: DateOrder | None) -> dict[DateOrder, datetime]:
    """What the text means in each order that makes a date of it."""
    if len(text) > MAX_DATE_CHARS:
        return {}
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    readings: dict[DateOrder, datetime] = {}
    if not (found := _YEAR_LAST.fullmatch(text)):
        with suppress(ValueError, OverflowError):
            readings = dict.fromkeys(_ORDERS, _plain_date(text))
        return readings
    first, separator, second, third, clock = found.groups()
    parts = {DateOrder.DMY: (third, second, first), DateOrder.MDY: (third, first, second)}
    # 24-03-05 may well start with its year; with slashes or dots that has to be said.
    if len(first) == len(third) == 2 and (separator == "-" or stated is DateOrder.YMD):
        parts[DateOrder.YMD] = (first, second, third)
    for order, (year, month, day) in parts.items():
        with suppress(ValueError, OverflowError):
            readings[order] = _at(year, int(month), day, clock)
    return readings


def _plain_date(text: str) -> datetime:
    """A date that shows its own order. The common spellings skip dateutil, which is slow."""
    if _ISO.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if found := _YEAR_FIRST.fullmatch(text):
        return _at(found[1], int(found[2]), found[3], found[4])
    if (found := _NAMED_MONTH.fullmatch(text)) and found[2].lower() in _MONTHS:
        return _at(found[3], _MONTHS[found[2].lower()], found[1], found[4])
    if _NUMBER.fullmatch(text):
        return _from_number(float(text.replace(",", ".")))
    # dateutil would guess the order of bare numbers, and fill in what the text leaves out.
    moment = _by_dateutil(text, datetime(2000, 1, 1))
    names_month = any(word.lower() in _MONTHS for word in _WORD.findall(text))
    if not names_month or moment != _by_dateutil(text, datetime(2004, 3, 3)):
        raise ValueError(text)
    return moment


def _from_number(number: float) -> datetime:
    if 20_000 <= number < 80_000:
        return _EXCEL_DAY_ZERO + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 1000):
        if 5e8 <= number / per_second < 5e9:
            return datetime.fromtimestamp(number / per_second, UTC)
    raise ValueError(number)


def _at(year: str, month: int, day: str, clock: str) -> datetime:
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    return datetime.combine(datetime(century + int(year), month, int(day)), _time(clock))


@lru_cache(maxsize=4096)
def _time(text: str) -> time:
    if not (text := text.lstrip("T, ")):
        return time()
    if found := _CHINESE_HALF_DAY.fullmatch(text):
        text = f"{found[1]}{found[3]} {'am' if found[2] == '上' else 'pm'}"
    if found := _CLOCK.fullmatch(text):
        hour = int(found[1])
        if found[4] and hour <= 12:
            hour = hour % 12 + (12 if found[4].lower() == "pm" else 0)
        return time(hour, int(found[2]), int(found[3] or 0))
    moment = _by_dateutil(text, datetime.min)
    if moment.date() != datetime.min.date():
        raise ValueError(text)
    return moment.timetz()


def _by_dateutil(text: str, default: datetime) -> datetime:
    from dateutil.parser import parse

    # dateutil reads GMT+8 as POSIX does, eight hours behind; people mean ahead.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", text)
    return parse(text, default=default, tzinfos=_offset)


def _offset(name: str | None, seconds: int | None) -> int | None:
    """A zone's bare name is refused: CST is both Chicago and Shanghai."""
    if (name and seconds is None) or abs(seconds or 0) >= 86_400:
        raise ValueError(name)
    return seconds
