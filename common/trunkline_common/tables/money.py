"""Amounts in any usual spelling. Whether 1.234 is above a thousand is judged per column."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from trunkline_common.errors import UsageError

MAX_AMOUNT_CHARS = 60


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class UnreadableAmount(ValueError):
    """One cell is at fault, not its column."""


class Amount(NamedTuple):
    value: Decimal
    currency: str
    """An ISO 4217 code, a sign that several currencies share (`$`, `¥`), or empty."""


_BLANKS = frozenset({"", "-", "--", "—", "n/a", "#n/a", "na", "nan", "null", "none", "无"})
_NAMES = {"€": "EUR", "£": "GBP", "RMB": "CNY", "元": "CNY", "$": "$", "¥": "¥"}
_SHARED_SIGNS = {"$": re.compile(r"..D|MXN|BRL|ARS|CLP|COP"), "¥": re.compile("CNY|JPY")}
_SCALES = {"千": 10**3, "万": 10**4, "萬": 10**4, "百万": 10**6, "亿": 10**8}
_LOCALES = {DecimalMark.POINT: ("en", ","), DecimalMark.COMMA: ("de", ".")}

_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]{1,2})?")
_PARTS = re.compile(r"([^\d.,]*)([.,]?\d(?:[\d.,' ]*\d)?(?:E[-+]?\d\d?)?)(\D*)")
_SIGN = re.compile(r"[-()]|(?<![A-Z])CR\b")
_UNIT = re.compile(f"({'|'.join(_SCALES)})?(.*)")
# Thousands in threes, or in India's twos, all with the same separator.
_WHOLE = r"(\d*|[1-9]\d{{0,2}}([{group}' ])(\d{{2,3}}\2)*\d{{3}})({mark}\d+)?(E[-+]?\d+)?"
_SHAPES = {
    DecimalMark.POINT: re.compile(_WHOLE.format(group=",", mark=r"\.")),
    DecimalMark.COMMA: re.compile(_WHOLE.format(group=".", mark=",")),
}


class Amounts:
    """Reads the money cells of one file.

    `cells` gives (column, text) for all of them. It is called at most once, and only when an
    amount does not show its own decimal mark.
    """

    def __init__(
        self,
        path: Path,
        cells: Callable[[], Iterable[tuple[str, str]]],
        mark: DecimalMark | None = None,
    ) -> None:
        self._path, self._cells, self._mark = path, cells, mark
        self._shown: dict[str, set[DecimalMark]] | None = None

    def read(self, column: str, text: str) -> Amount | None:
        """None for an empty cell. `-5`, `5-`, `(5)` and `5 CR` are all below zero."""
        if self._mark is not DecimalMark.COMMA and _is_plain(text):
            return Amount(Decimal(text), "")
        if (text := text.strip()).lower() in _BLANKS:
            return None
        readings = _readings(text)
        if self._mark:
            amount = readings.get(self._mark)
        elif len(set(readings.values())) > 1:
            amount = readings[self._mark_of(column, text, readings)]
        else:
            amount = next(iter(readings.values()), None)
        if amount is None:
            raise UnreadableAmount(f"{column} is {text[:MAX_AMOUNT_CHARS]!r}")
        return amount

    def _mark_of(self, column: str, text: str, readings: dict[DecimalMark, Amount]) -> DecimalMark:
        if self._shown is None:
            self._shown = {}
            for name, cell in self._cells():
                if len(marks := _marks(cell.strip())) == 1:
                    self._shown.setdefault(name, set()).update(marks)
        if len(marks := self._shown.get(column, set[DecimalMark]())) == 1:
            return next(iter(marks))
        meanings = " or ".join(f"{each.value:f}" for each in sorted(readings.values()))
        raise UsageError(
            f"{self._path}: column {column!r} is ambiguous: {text!r} could be {meanings}. "
            "Give --decimal-mark point or --decimal-mark comma."
        )


@lru_cache(maxsize=256)
def read_unit(text: str) -> tuple[int, str] | None:
    """The factor and currency of a unit such as `usd`, `€` or `万元`; None if it is not one."""
    text = "".join(unicodedata.normalize("NFKC", text).upper().split())
    found = _UNIT.fullmatch(text)
    assert found
    scale, name = _SCALES.get(found[1], 1), found[2]
    currency = name and (_NAMES.get(name) or _currencies().get(name))
    return None if currency is None else (scale, currency)


def one_currency(first: str, second: str) -> str | None:
    """The currency that two statements agree on, such as `$` and `CAD`; None if they differ."""
    for vague, exact in ((first, second), (second, first)):
        if vague in ("", exact) or (vague in _SHARED_SIGNS and _SHARED_SIGNS[vague].match(exact)):
            return exact
    return None


@lru_cache(maxsize=1)
def _currencies() -> dict[str, str]:
    """Every ISO 4217 code, under itself, its sign and its English and Chinese names."""
    from babel import Locale
    from babel.numbers import list_currencies

    english, chinese = Locale("en"), Locale("zh")
    tables: list[Mapping[str, str]] = [chinese.currencies, english.currencies]
    tables += [english.currency_symbols, chinese.currency_symbols]
    names = {
        "".join(name.upper().split()): code for table in tables for code, name in table.items()
    }
    return names | {code: code for code in list_currencies()}


def _is_plain(text: str) -> bool:
    return len(text) <= MAX_AMOUNT_CHARS and bool(_PLAIN.fullmatch(text))


def _marks(text: str) -> set[DecimalMark]:
    if _is_plain(text):
        return {DecimalMark.POINT} if "." in text else set(DecimalMark)
    return set(_readings(text))


@lru_cache(maxsize=8192)
def _readings(text: str) -> dict[DecimalMark, Amount]:
    """What the text means with each decimal mark that makes an amount of it."""
    from babel.numbers import parse_decimal

    if len(text) > MAX_AMOUNT_CHARS:
        return {}
    text = unicodedata.normalize("NFKC", text).upper().removeprefix("'")
    if not (found := _PARTS.fullmatch(re.sub("[−–]", "-", text).replace("’", "'"))):
        return {}
    before, digits, after = found.groups()
    signs = "".join(_SIGN.findall(f"{before}0{after}"))
    first, last = (read_unit(_SIGN.sub("", side).strip("+ ")) for side in (before, after))
    if signs not in ("", "-", "()", "CR") or first is None or last is None or first[0] != 1:
        return {}
    if (currency := one_currency(first[1], last[1])) is None:
        return {}
    factor = -last[0] if signs else last[0]
    return {
        mark: Amount(parse_decimal(re.sub("[' ]", group, digits), locale) * factor, currency)
        for mark, (locale, group) in _LOCALES.items()
        if _SHAPES[mark].fullmatch(digits)
    }
