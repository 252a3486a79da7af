"""The lines of a report that are not records: totals, balances, page headings and notes."""

import re
from collections import deque
from collections.abc import Callable
from decimal import Decimal

from trunkline_common.tables import Row, Table
from trunkline_common.tables.headers import filled_cells
from trunkline_suppliers.importer.kinds import RecordKind

# A subtotal of a higher level sums the rows since one of the earlier totals.
_MAX_TOTALS_REMEMBERED = 50
_MAX_LABEL_CHARS = 600

_TOTAL = r"(?:(grand|sub|page|report)[- ]?)?totals?|sum(me)?|gesamt(summe)?|zwischensumme|ergebnis"
_CHINESE_TOTAL = "[合总總小累共] *[计計]"
# No supplier, document or description is called like these.
_CERTAIN = re.compile(
    rf"(grand|sub)[- ]?totals?\b.*|([本当].)?{_CHINESE_TOTAL}([(（].*|[:：])?|übertrag|saldovortrag"
    r"|(opening|closing|beginning|ending) balance\b.*|balance forward"
    r"|(balance )?(b/f|c/f|(brought|carried) forward)"
    r"|[期年月][初末]余额|承[前上]页|过[次下]页|上[期年]结转",
    re.IGNORECASE,
)
_LIKELY = re.compile(
    rf"(.+ )?({_TOTAL})( ?[(:：].*| (for|of|für) .+)?|balance|saldo"
    rf"|.*({_CHINESE_TOTAL}|汇总|匯總)([(（:： ].*)?",
    re.IGNORECASE,
)
_BARE = re.compile(rf"({_TOTAL}|{_CHINESE_TOTAL})( ?[:：].*| \d+( \w+)?)?", re.IGNORECASE)
_POSSIBLE = re.compile(rf"({_TOTAL}) .+", re.IGNORECASE)
_NOTE = re.compile(
    r"[^\d:：]{1,25}(: |[:：]$|：).*|(page|seite) \d+( ?(of|von|/) ?\d+)?"
    r"|[第共] ?\d+ ?[页条家笔份].*|\(?\d+ (rows?|records?)\b.*"
    r"|(printed|exported|generated) (by|on|at)\b.*|\W*end of report\W*",
    re.IGNORECASE | re.DOTALL,
)
_FIGURE = re.compile(r"[-+(]?\D{0,4}\d[\d.,' ]*\D{0,4}|[A-Z]{3}")
_DIGITS = re.compile(r"\d+")


class TotalsDetector:
    """Distinguishes totals and notes from records. Pass it a file's rows in order."""

    def __init__(
        self, table: Table, kind: RecordKind, value_of: Callable[[Row], Decimal | None]
    ) -> None:
        """`value_of` reads a row's amount, and gives None if there is none to read."""
        self._kind, self._value_of = kind, value_of
        self._page_headings = {_without_numbers(cells) for _, cells in table.above} - {""}
        columns = table.columns
        self._dates = [columns[name][0] for name in kind.dated_by if name in columns]
        numbered = kind.name in ("invoices", "deliveries", "contracts", "approvals")
        self._number = columns[kind.document][0] if numbered and kind.document in columns else None
        texts = [
            c.field.name for c in kind.columns if c.cell_format not in ("money", "unit", "hint")
        ]
        self._texts = [columns[name][0] for name in texts if name in columns]
        self._sum = self._sum_before_supplier = Decimal(0)
        self._sums_at_totals = deque([self._sum], maxlen=_MAX_TOTALS_REMEMBERED)
        self._supplier: tuple[str | None, ...] = ()
        self._name_position = (
            columns["supplier"][0] if "supplier" in columns and table.is_printed else None
        )
        self._records = self._last_record_line = 0

    def add(self, supplier: tuple[str | None, ...], value: Decimal) -> None:
        """Counts a record's amount, so that a total with no label is known by its sum."""
        if supplier != self._supplier:
            self._supplier, self._sum_before_supplier = supplier, self._sum
        self._sum += value

    def is_total_or_note(self, row: Row) -> bool:
        cells = row.cells
        if row.continued:
            cells = ["" if at in row.continued else cell for at, cell in enumerate(cells)]
        number = "" if self._number is None else cells[self._number].strip()
        # The common case comes first, and costs little.
        is_plain = bool(number) and not _is_label(number) and self._is_dated(cells)
        if is_plain or not (self.is_note(row) or self._is_total(row, cells, number)):
            self._records, self._last_record_line = self._records + 1, row.line
            return False
        if self._sums_at_totals[-1] != self._sum:
            self._sums_at_totals.append(self._sum)
        return True

    def continues_name(self, row: Row) -> bool:
        """In a printed list, the line after a record has words in the supplier's column alone."""
        if self._name_position is None or row.line != self._last_record_line + 1:
            return False
        name = row.cells[self._name_position].strip()
        is_alone = bool(name) and name == "".join(row.cells).strip()
        return is_alone and not (_is_label(name) or _NOTE.fullmatch(name))

    def is_note(self, row: Row) -> bool:
        """The row is a page's heading, a line of signatures or a remark."""
        filled = filled_cells(row.cells)
        if _without_numbers(row.cells) in self._page_headings or all(map(_NOTE.fullmatch, filled)):
            return True
        # A record with another separator than the header's also fills one cell.
        is_record = len(re.findall(r"[;\t|,][^ ]", filled[0])) > 1 and bool(
            _DIGITS.search(filled[0])
        )
        return len(filled) == 1 and self._kind.name != "suppliers" and not is_record

    def _is_total(self, row: Row, cells: list[str], number: str) -> bool:
        filled = [text for cell in cells if 0 < len(text := cell.strip()) <= _MAX_LABEL_CHARS]
        texts = [text for at in self._texts if (text := cells[at].strip())]
        if not filled:
            return False
        if "amount" not in row.columns:
            # A supplier may be called Total, but a line of totals has only their count beside it.
            counts = [found[0] if found else None for found in map(_DIGITS.match, filled[1:])]
            if _CERTAIN.fullmatch(filled[0]):
                return all(counts)
            return bool(_BARE.fullmatch(filled[0])) and set(counts) <= {str(self._records)}
        dated = self._is_dated(cells)
        # SAP marks the level of a subtotal with stars.
        if filled[0].startswith("*") and not (dated and (number or filled[0].strip("*"))):
            return True
        if number:
            is_count = number.isdecimal() and bool(self._dates) and _is_label(filled[0])
            return _is_label(number) or is_count
        if any(map(_CERTAIN.fullmatch, filled)):
            return True
        if not dated:
            # A further line of the document above has no such texts either, but has an item.
            is_bare = not texts and (all(map(_FIGURE.fullmatch, filled)) or not self._value_of(row))
            return is_bare or any(map(_LIKELY.fullmatch, filled)) or self._adds_up(row)
        # "Total Acme" after Acme's rows is a total. "Total Energy" is the next supplier.
        names = tuple(filter(None, self._supplier))
        named = (text for text in filled if _POSSIBLE.fullmatch(text) and text.endswith(names))
        return (any(named) or any(map(_LIKELY.fullmatch, filled))) and self._adds_up(row)

    def _is_dated(self, cells: list[str]) -> bool:
        return any(_DIGITS.search(cells[at]) and not _is_label(cells[at]) for at in self._dates)

    def _adds_up(self, row: Row) -> bool:
        if not (value := self._value_of(row)):
            return False
        starts = (self._sum_before_supplier, *self._sums_at_totals)
        return any(abs(self._sum - start) == abs(value) for start in starts)


def _is_label(text: str) -> bool:
    # A fast path for most numbers and dates.
    if len(text) > _MAX_LABEL_CHARS or (
        text.isascii() and text[-1].isdecimal() and " " not in text
    ):
        return False
    text = text.strip()
    return any(label.fullmatch(text) for label in (_CERTAIN, _LIKELY, _POSSIBLE))


def _without_numbers(cells: list[str]) -> str:
    """A line without its numbers, since a page's heading differs in the number of the page."""
    return re.sub(r"[\d\s]+", "", "".join(cells))
