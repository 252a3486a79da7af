"""Order lines that differ only in their day of delivery: a corrected day, or a further line."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import count
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.errors import TrunklineError
from trunkline_suppliers.importing import storage
from trunkline_suppliers.importing.kinds import KINDS
from trunkline_suppliers.importing.options import Options, Values
from trunkline_suppliers.importing.report import Report, indented_list
from trunkline_suppliers.tables import PLACES, as_dict, deliveries, of_tenant

_KIND = KINDS["deliveries"]


@dataclass(slots=True)
class _Line:
    """The equal lines of one order, once the file's rows are stored."""

    overwritten: list[Values] = field(default_factory=list[Values])
    """As they were before."""
    rows: list[Values] = field(default_factory=list[Values])
    turns: dict[int, int] = field(default_factory=dict[int, int])
    """The fingerprints that have been tried for a further line."""


class DeliveryDates:
    """Settles the stored days of delivery that one file has overwritten.

    The day is no part of a line's identity, since a line is first imported with none.
    """

    def __init__(self, conn: sa.Connection, path: Path, options: Options, report: Report) -> None:
        self._conn, self._path, self._options, self._report = conn, path, options, report
        self._last_key = storage.newest_key(conn, _KIND)
        self._overwritten: list[Values] = []

    def see(self, batch: Sequence[Values]) -> None:
        """Call it before the batch is stored."""
        days = {each["fingerprint"]: each["delivered"] for each in batch if each["delivered"]}
        if self._last_key and days:
            column = deliveries.c.fingerprint
            stored = sa.select(column, deliveries.c.delivered).where(column.in_(days))
            differing = [f for f, day in self._conn.execute(stored) if day and day != days[f]]
            rows = self._conn.execute(deliveries.select().where(column.in_(differing)))
            self._overwritten += map(as_dict, rows)

    def apply(self, in_file: Container[int]) -> None:
        """`in_file` holds the fingerprints of the file's rows."""
        if not self._overwritten:
            return
        lines, doubtful = self._survey(in_file)
        lost = [(line, *pair) for line in lines for pair in self._lost(line, in_file)]
        choice, notes = self._options.changed_rows, list[str]()
        doubts = [_shown(old) for _, old, _ in lost if old["key"] in doubtful]
        if doubts and not choice and not self._options.skip_bad_rows:
            raise self._refusal(doubts)
        for line, old, new in lost:
            if choice == "replace" or (choice != "add" and old["key"] not in doubtful):
                notes.append(f"{self._path}: another day replaces that of {_shown(old)}.")
            elif choice == "add":
                self._add_again(line, old)
            else:
                self._put(old, new)
                self._report.counts["updated"] -= 1
                self._report.add_skipped(self._path, [new["line"]], "its day is not the stored one")
        self._report.add_some(notes, "days of delivery were replaced.")

    def _survey(self, in_file: Container[int]) -> tuple[Iterable[_Line], set[int]]:
        """The overwritten lines, and the keys of those that may belong to another period.

        That is so if the file has new rows, lacks stored ones, and does not reach the stored day.
        """
        lines: defaultdict[int, _Line] = defaultdict(_Line)
        for old in self._overwritten:
            lines[_fingerprint(old, {})].overwritten.append(old)
        near = {(old["supplier"], old["due"], old["amount"]) for old in self._overwritten}
        first, last, has_new, lacks_stored = date.max, date.min, False, False
        query = deliveries.select().where(of_tenant(deliveries, self._options.tenant))
        for row in self._conn.execute(query.execution_options(yield_per=storage.BATCH_ROWS)):
            if row.fingerprint in in_file:
                first, last = min(first, row.delivered or first), max(last, row.delivered or last)
                has_new = has_new or row.key > self._last_key
            else:
                lacks_stored = True
            is_near = (row.supplier, row.due, row.amount) in near
            if is_near and (line := lines.get(_fingerprint(values := as_dict(row), {}))):
                line.rows.append(values)
        outside = {old["key"] for old in self._overwritten if not first <= old["delivered"] <= last}
        return lines.values(), outside if has_new and lacks_stored else set()

    def _lost(self, line: _Line, in_file: Container[int]) -> Iterator[tuple[Values, Values]]:
        """Each overwritten row whose day the file lacks, and a row of the file with a new day.

        Equal lines are stored by their turn in the file, so their days may only have moved.
        """
        keys = {old["key"] for old in line.overwritten}
        written = [row for row in line.rows if row["key"] in keys or row["key"] > self._last_key]
        lost, gained = _unmatched(line.overwritten, written), _unmatched(written, line.overwritten)
        others = [row for row in line.rows if row["fingerprint"] not in in_file]
        unknown = _unmatched(gained, others)
        doubles = _unmatched(others, _unmatched(others, gained))
        for row, old in zip(doubles, lost, strict=False):
            self._put(old, row)
        lost = lost[len(doubles) :]
        moved = len(line.overwritten) - len(lost)
        self._report.counts.update(updated=-moved, unchanged=moved)
        return zip(lost, unknown, strict=False)

    def _put(self, values: Values, row: Values) -> None:
        """Gives a stored row these values."""
        place = {"key": row["key"], "fingerprint": row["fingerprint"]}
        self._conn.execute(deliveries.update().filter_by(key=row["key"]).values(values | place))

    def _add_again(self, line: _Line, old: Values) -> None:
        """Stores an overwritten row as the next of its equal lines."""
        taken = {row["fingerprint"] for row in line.rows}
        turns = (_fingerprint(old, line.turns) for _ in count())
        fingerprint = next(each for each in turns if each not in taken)
        values = {name: old[name] for name in old if name != "key"} | {"fingerprint": fingerprint}
        self._conn.execute(deliveries.insert().values(values))
        self._report.counts.update(updated=-1, added=1)

    def _refusal(self, doubts: Sequence[str]) -> TrunklineError:
        return TrunklineError(
            f"{self._path} has deliveries that differ from these stored ones only in their day, "
            f"so nothing was imported:\n{indented_list(doubts)}\nGive --changed-rows add if they "
            "are further deliveries, replace if they correct the day, or skip to keep what is "
            "stored."
        )


def _unmatched(rows: Iterable[Values], others: Iterable[Values]) -> list[Values]:
    """The rows that are left when each of the others takes one with its own day."""
    days, left = Counter(row["delivered"] for row in others), list[Values]()
    for row in rows:
        days[row["delivered"]] -= 1
        if days[row["delivered"]] < 0:
            left.append(row)
    return left


def _fingerprint(stored: Values, turns: dict[int, int]) -> int:
    """The store drops an amount's last zeros, which a fingerprint includes."""
    amount = None if stored["amount"] is None else round(stored["amount"], PLACES)
    return storage.fingerprint(_KIND, stored | {"amount": amount}, turns)


def _shown(row: Values) -> str:
    stored = f"from {row['file']}, line {row['line']}"
    return f"{row['reference'][:60]}, delivered on {row['delivered']}, {stored}"
