"""A cell's value as text."""

import math
from contextlib import suppress
from datetime import time
from decimal import Decimal
from typing import Self

from trunkline_common.tables.number_formats import (
    NumberFormat,
    Section,
    serial_to_datetime,
    to_decimal,
)


class Number(str):
    """The text of a cell that its file stores as a number, so that its decimal mark is known."""

    __slots__ = ("section", "value")
    value: Decimal
    section: Section | None
    """The number format that the cell is shown in."""

    def __new__(cls, value: Decimal, section: Section | None = None) -> Self:
        if section and section.is_code and value >= 0 and value == value.to_integral_value():
            text = section.format_number(value)
        else:
            text = f"{value:f}"
        number = super().__new__(cls, text)
        number.value, number.section = value, section
        return number

    def strip(self, chars: str | None = None, /) -> str:
        """Return this same object, so that trimming a cell does not lose its number."""
        return super().strip(chars) if chars else self


def number_cell(
    value: float, number_format: NumberFormat, *, as_shown: bool, from_1904: bool = False
) -> str:
    """Return the text of a number or date cell: as shown, or else in full and in ISO form."""
    if not math.isfinite(value):
        return str(value)
    section = number_format.section_for(value)
    if not section.is_date:
        return number_format.format(value) if as_shown else Number(to_decimal(value), section)
    with suppress(OverflowError):
        moment = serial_to_datetime(value, from_1904=from_1904)
        if as_shown or (value < 20_000 and not section.has_day):
            return section.format_datetime(moment, value).strip()
        return moment.date().isoformat() if moment.time() == time() else moment.isoformat()
    return Number(to_decimal(value))
