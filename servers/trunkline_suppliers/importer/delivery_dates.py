"""Order lines that differ only in their day of delivery: a corrected day, or a further line."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import count
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.errors import TrunklineError
from trunkline_suppliers.importer import storage
from trunkline_suppliers.importer.kinds import KINDS
from trunkline_suppliers.importer.options import ColumnValues, ImportOptions
from trunkline_suppliers.importer.report import ImportReport, indented_list
from trunkline_suppliers.tables import DECIMAL_PLACES, as_dict, belongs_to_tenant, deliveries

_KIND = KINDS["deliveries"]


@dataclass(slots=True)
class _EqualRows:
    """The equal lines of one order, once the file's rows are stored."""

    overwritten: list[ColumnValues] = field(default_factory=list[ColumnValues])
    """As they were before."""
    rows: list[ColumnValues] = field(default_factory=list[ColumnValues])
    occurrences: dict[int, int] = field(default_factory=dict[int, int])
    """The fingerprints that have been tried for a further line."""


class DeliveryDates:
    """Decides what happens to the stored delivery dates that one file has overwritten.

    The delivery date is not part of a line's identity, because an open line has none.
    """

    def __init__(
        self, conn: sa.Connection, path: Path, options: ImportOptions, report: ImportReport
    ) -> None:
        self._conn, self._path, self._options, self._report = conn, path, options, report
        self._last_key = storage.highest_key(conn, _KIND)
        self._overwritten: list[ColumnValues] = []

    def add_batch(self, batch: Sequence[ColumnValues]) -> None:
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
        groups, unclear_keys = self._group_overwritten(in_file)
        lost = [
            (group, *pair) for group in groups for pair in self._find_lost_dates(group, in_file)
        ]
        choice, notes = self._options.changed_rows, list[str]()
        unclear = [_describe(old) for _, old, _ in lost if old["key"] in unclear_keys]
        if unclear and not choice and not self._options.skip_bad_rows:
            raise self._unclear_error(unclear)
        for group, old, new in lost:
            if choice == "replace" or (choice != "add" and old["key"] not in unclear_keys):
                notes.append(f"{self._path}: a new date replaces that of {_describe(old)}.")
            elif choice == "add":
                self._add_again(group, old)
            else:
                self._overwrite(old, new)
                self._report.counts.updated -= 1
                self._report.add_skipped(self._path, [new["line"]], "its day is not the stored one")
        self._report.add_notes(notes, "days of delivery were replaced.")

    def _group_overwritten(self, in_file: Container[int]) -> tuple[Iterable[_EqualRows], set[int]]:
        """Return the overwritten lines, and the keys of those that may belong to another period.

        They may if the file has new rows, lacks stored ones, and does not cover the stored date.
        """
        groups: defaultdict[int, _EqualRows] = defaultdict(_EqualRows)
        for old in self._overwritten:
            groups[_fingerprint(old, {})].overwritten.append(old)
        near = {(old["supplier"], old["due"], old["amount"]) for old in self._overwritten}
        first, last, has_new, lacks_stored = date.max, date.min, False, False
        query = deliveries.select().where(belongs_to_tenant(deliveries, self._options.tenant))
        for row in self._conn.execute(query.execution_options(yield_per=storage.BATCH_ROWS)):
            if row.fingerprint in in_file:
                first, last = min(first, row.delivered or first), max(last, row.delivered or last)
                has_new = has_new or row.key > self._last_key
            else:
                lacks_stored = True
            is_near = (row.supplier, row.due, row.amount) in near
            if is_near and (group := groups.get(_fingerprint(values := as_dict(row), {}))):
                group.rows.append(values)
        outside = {old["key"] for old in self._overwritten if not first <= old["delivered"] <= last}
        return groups.values(), outside if has_new and lacks_stored else set()

    def _find_lost_dates(
        self, group: _EqualRows, in_file: Container[int]
    ) -> Iterator[tuple[ColumnValues, ColumnValues]]:
        """Pair each overwritten row whose date the file lacks with a row that has a new date.

        Equal lines are numbered by their order in the file, so their dates may only have swapped.
        """
        keys = {old["key"] for old in group.overwritten}
        written = [row for row in group.rows if row["key"] in keys or row["key"] > self._last_key]
        lost = _unmatched(group.overwritten, written)
        gained = _unmatched(written, group.overwritten)
        others = [row for row in group.rows if row["fingerprint"] not in in_file]
        unknown = _unmatched(gained, others)
        duplicates = _unmatched(others, _unmatched(others, gained))
        for row, old in zip(duplicates, lost, strict=False):
            self._overwrite(old, row)
        lost = lost[len(duplicates) :]
        moved = len(group.overwritten) - len(lost)
        self._report.counts.updated -= moved
        self._report.counts.unchanged += moved
        return zip(lost, unknown, strict=False)

    def _overwrite(self, values: ColumnValues, row: ColumnValues) -> None:
        """Gives a stored row these values."""
        identity = {"key": row["key"], "fingerprint": row["fingerprint"]}
        self._conn.execute(deliveries.update().filter_by(key=row["key"]).values(values | identity))

    def _add_again(self, group: _EqualRows, old: ColumnValues) -> None:
        """Stores an overwritten row as the next of its equal lines."""
        taken = {row["fingerprint"] for row in group.rows}
        candidates = (_fingerprint(old, group.occurrences) for _ in count())
        fingerprint = next(each for each in candidates if each not in taken)
        values = {name: old[name] for name in old if name != "key"} | {"fingerprint": fingerprint}
        self._conn.execute(deliveries.insert().values(values))
        self._report.counts.updated -= 1
        self._report.counts.added += 1

    def _unclear_error(self, unclear: Sequence[str]) -> TrunklineError:
        return TrunklineError(
            f"{self._path} has deliveries that differ from these stored ones only in their day, "
            f"so nothing was imported:\n{indented_list(unclear)}\nGive --changed-rows add if they "
            "are further deliveries, replace if they correct the day, or skip to keep what is "
            "stored."
        )


def _unmatched(rows: Iterable[ColumnValues], others: Iterable[ColumnValues]) -> list[ColumnValues]:
    """The rows that remain after each of `others` is paired with one of the same delivery date."""
    days, left = Counter(row["delivered"] for row in others), list[ColumnValues]()
    for row in rows:
        days[row["delivered"]] -= 1
        if days[row["delivered"]] < 0:
            left.append(row)
    return left


def _fingerprint(stored: ColumnValues, occurrences: dict[int, int]) -> int:
    """The store drops an amount's trailing zeros, which a fingerprint includes."""
    amount = None if stored["amount"] is None else round(stored["amount"], DECIMAL_PLACES)
    return storage.fingerprint(_KIND, stored | {"amount": amount}, occurrences)


def _describe(row: ColumnValues) -> str:
    stored = f"from {row['file']}, line {row['line']}"
    return f"{row['reference'][:60]}, delivered on {row['delivered']}, {stored}"
