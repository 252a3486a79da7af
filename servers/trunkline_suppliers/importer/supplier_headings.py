"""A report with no supplier column, which names each supplier in a heading above its rows."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from trunkline_common.tables import Table
from trunkline_common.tables.headers import filled_cells

_MAX_CELLS = 4
_LABELLED = re.compile(
    r"(?P<label>(?:vendor|supplier|kreditor|供应商)(?: ?(?:name|名称|no\.?|number|id|编码))?|name)"
    r"(?:\s*[:：]\s*|\s\s+)(?P<value>\S+(?: \S+)*)",
    re.IGNORECASE,
)
# A report's title also repeats which suppliers it was run for.
_SELECTION = re.compile(r"all|全部|所有|\*|.* (to|bis|-|至) .*", re.IGNORECASE)
_CODE = re.compile(r"[A-Za-z-]{0,5}\d[\d.-]*")


class Heading(NamedTuple):
    """The supplier of the rows from this line on."""

    line: int
    name: str | None
    code: str | None


class SupplierHeadings:
    """The headings that name the suppliers of a report.

    SAP labels them, as in `Vendor  100001`. QuickBooks ends each block with "Total for" the name.
    """

    def __init__(self, table: Table) -> None:
        rows = chain(table.above, ((row.line, row.cells) for row in table))
        filled = ((line, filled_cells(cells)) for line, cells in rows)
        lines = list(_short_lines(filled))
        self._headings = list(_find_labelled(lines)) or list(_find_closed_by_totals(lines))

    def __bool__(self) -> bool:
        return bool(self._headings)

    def above(self, line: int) -> Heading:
        position = bisect_left(self._headings, line, key=lambda heading: heading.line)
        return self._headings[position - 1] if position else Heading(0, None, None)


def _short_lines(lines: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    """Those that may be a heading or its total."""
    for line, cells in lines:
        if len(cells) <= _MAX_CELLS or cells[0].lower().startswith("total"):
            yield line, cells


def _find_labelled(lines: list[tuple[int, list[str]]]) -> Iterator[Heading]:
    code: str | None = None
    for line, cells in lines:
        if not (found := _LABELLED.match("  ".join(cells))):
            continue
        if _SELECTION.fullmatch(value := found["value"]):
            continue
        if _CODE.fullmatch(value):
            code = value
            yield Heading(line, None, code)
        elif code or found["label"].lower() != "name":
            yield Heading(line, value, code)
            code = None


def _find_closed_by_totals(lines: list[tuple[int, list[str]]]) -> Iterator[Heading]:
    opened: dict[str, int] = {}
    last = 0
    for line, cells in lines:
        name = re.sub("(?i)^total (for )?", "", cells[0])
        if name != cells[0] and opened.get(name, 0) > last:
            yield Heading(opened[name], name, None)
            yield Heading(line, None, None)
            last = line
        elif len(cells) == 1:
            opened[cells[0]] = line
