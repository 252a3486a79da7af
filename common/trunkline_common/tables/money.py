"""Parsing amounts of money in any usual format. The decimal mark is decided for each column."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from trunkline_common.errors import UsageError
from trunkline_common.tables.cells import Number
from trunkline_common.tables.units import common_currency, read_unit

MAX_AMOUNT_CHARS = 60


class DecimalMark(StrEnum):
    """The character before an amount's decimals."""

    POINT = "point"
    COMMA = "comma"


class UnreadableAmount(ValueError):
    """The error for one cell that holds no amount. The rest of its column may be valid."""


class Amount(NamedTuple):
    """A sum of money."""

    value: Decimal
    currency: str
    """An ISO 4217 code, a sign that several currencies share (`$`, `¥`), or empty."""


_BLANKS = frozenset({"", "-", "--", "—", "n/a", "#n/a", "na", "nan", "null", "none", "无"})
_LOCALES = {DecimalMark.POINT: ("en", ","), DecimalMark.COMMA: ("de", ".")}

_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]{1,2})?")
_PARTS = re.compile(r"([^\d.,]*)([.,]?\d(?:[\d.,' ]*\d)?(?:E[-+]?\d\d?)?)(\D*)")
_SIGN = re.compile(r"[-()<>]|(?<![A-Z])[CD]R\b\.?")
_NEGATIVE_SIGNS = ("-", "()", "<>", "CR")
# A German or Swiss round sum, such as 1.200,-.
_DASH_FOR_ZERO = re.compile(r"(?<=\d[.,])--?(?!\d)")
# Thousands in threes, or in India's twos, all with the same separator.
_DIGITS = r"(\d*|[1-9]\d{{0,2}}([{group}' ])(\d{{2,3}}\2)*\d{{3}})({mark}\d+)?(E[-+]?\d+)?"
_DIGITS_BY_MARK = {
    DecimalMark.POINT: re.compile(_DIGITS.format(group=",", mark=r"\.")),
    DecimalMark.COMMA: re.compile(_DIGITS.format(group=".", mark=",")),
}


class Amounts:
    """A parser for the money cells of one file.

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
        self._marks_by_column: dict[str, set[DecimalMark]] | None = None

    def read(self, column: str, text: str, scale: int = 1) -> Amount | None:
        """Parse a cell. None if it is empty. `-5`, `5-`, `(5)` and `5 CR` are all negative.

        `scale` is that of the column's unit. A cell that states its own, as `8.6万` does, keeps it.
        """
        if isinstance(text, Number):
            return _from_number_cell(text, scale)
        if self._mark is not DecimalMark.COMMA and _is_plain(text):
            return Amount(Decimal(text) * scale, "")
        if _is_blank(text := text.strip()):
            return None
        readings = _parse_by_mark(text)
        if self._mark:
            amount = readings.get(self._mark)
        elif len(set(readings.values())) > 1:
            amount = readings[self._mark_of(column, text, readings)]
        else:
            amount = next(iter(readings.values()), None)
        if amount is None:
            raise UnreadableAmount(f"{column} is {text[:MAX_AMOUNT_CHARS]!r}")
        return amount if _has_own_scale(text) else Amount(amount.value * scale, amount.currency)

    def _mark_of(self, column: str, text: str, readings: dict[DecimalMark, Amount]) -> DecimalMark:
        if self._marks_by_column is None:
            self._marks_by_column = {}
            for name, cell in self._cells():
                if (
                    not isinstance(cell, Number)
                    and len(marks := _possible_marks(cell.strip())) == 1
                ):
                    self._marks_by_column.setdefault(name, set()).update(marks)
        if len(marks := self._marks_by_column.get(column, set[DecimalMark]())) == 1:
            return next(iter(marks))
        meanings = " or ".join(f"{each.value:f}" for each in sorted(readings.values()))
        raise UsageError(
            f"{self._path}: column {column!r} is ambiguous: {text!r} could be {meanings}. "
            "Give --decimal-mark point or --decimal-mark comma."
        )


def _from_number_cell(number: Number, scale: int) -> Amount:
    """A cell's format may add a currency or a unit, or only show the true value in another unit."""
    section = number.section
    if section and section.rescales:
        return Amount(number.value, "")
    if section and section.literal_text:
        text = f"1 {section.literal_text}"
        if unit := _parse_by_mark(text).get(DecimalMark.POINT):
            factor = unit.value if _has_own_scale(text) else unit.value * scale
            value = abs(number.value) if factor < 0 else number.value
            return Amount(value * factor, unit.currency)
    return Amount(number.value * scale, "")


def _has_own_scale(text: str) -> bool:
    if found := _PARTS.fullmatch(text):
        unit = read_unit(_SIGN.sub("", found[3].upper()))
        return "元" in found[3] or bool(unit and unit.scale > 1)
    return False


def _is_blank(text: str) -> bool:
    """An accounting format shows zero as a dash beside the currency sign."""
    return text.lower() in _BLANKS or text.strip("$€£¥￥ ") == "-"


def _is_plain(text: str) -> bool:
    return len(text) <= MAX_AMOUNT_CHARS and bool(_PLAIN.fullmatch(text))


def _possible_marks(text: str) -> set[DecimalMark]:
    if _is_plain(text):
        return {DecimalMark.POINT} if "." in text else set(DecimalMark)
    return set(_parse_by_mark(text))


@lru_cache(maxsize=8192)
def _parse_by_mark(text: str) -> dict[DecimalMark, Amount]:
    """Parse the text with each decimal mark that gives a valid amount."""
    from babel.numbers import parse_decimal

    if len(text) > MAX_AMOUNT_CHARS:
        return {}
    text = unicodedata.normalize("NFKC", text).upper().removeprefix("'")
    text = re.sub("[−–—]", "-", text).replace("’", "'")
    if not (found := _PARTS.fullmatch(_DASH_FOR_ZERO.sub("00", text))):
        return {}
    before, digits, after = found.groups()
    signs = "".join(_SIGN.findall(f"{before}0{after}")).rstrip(".")
    first, last = (read_unit(_SIGN.sub("", side).strip("+ ")) for side in (before, after))
    if (
        signs not in ("", "DR", *_NEGATIVE_SIGNS)
        or first is None
        or last is None
        or first.scale != 1
    ):
        return {}
    if (currency := common_currency(first.currency, last.currency)) is None:
        return {}
    factor = -last.scale if signs in _NEGATIVE_SIGNS else last.scale
    return {
        mark: Amount(parse_decimal(re.sub("[' ]", group, digits), locale) * factor, currency)
        for mark, (locale, group) in _LOCALES.items()
        if _DIGITS_BY_MARK[mark].fullmatch(digits)
    }
