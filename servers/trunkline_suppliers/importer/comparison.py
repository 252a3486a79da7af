"""Comparing the rows that a file has just added with those that were stored before."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import sqlalchemy as sa

from trunkline_suppliers.coverage import LATE_ENTRY_DAYS
from trunkline_suppliers.importer.kinds import RecordKind
from trunkline_suppliers.importer.storage import BATCH_ROWS, highest_key
from trunkline_suppliers.importer.versions import (
    Change,
    DocumentRows,
    Likeness,
    find_changes,
    pair_same_rows,
)
from trunkline_suppliers.tables import (
    DocumentKey,
    StoredRow,
    belongs_to_tenant,
    document_key,
    superseded,
)


@dataclass(slots=True)
class Overlap:
    """How a file's rows overlap with the stored ones. It shows what kind of export the file is."""

    repeated: int = 0
    lacking: int = 0
    """Stored rows of the file's period that it does not have."""
    backdated: int = 0
    """New rows that are dated well before the last stored one."""
    within: int = 0
    """New rows that are dated no later than the last stored one."""
    later: int = 0

    def is_new_export(self, changes: int) -> bool:
        """It repeats more rows than it changes, and lacks hardly any others."""
        return self.repeated >= changes and self.lacking - changes <= self.repeated / 10

    def is_other_part(self, changes: int) -> bool:
        """It has many other rows of a period that is already stored, as one plant's export has."""
        return self.backdated - changes >= max(10, changes)

    def may_be_other_part(self, changes: int) -> bool:
        """It shares no row with the store, and most of its other rows are in the stored period."""
        return not self.repeated and self.lacking > changes and self.within - changes > self.later


class FileComparison:
    """Finds the stored rows that one file may correct. It does not write.

    Create it before the file's rows are stored: it tells new rows from old ones by their keys.
    An `in_file` argument holds the fingerprints of the file's rows.
    """

    def __init__(self, conn: sa.Connection, kind: RecordKind, path: Path, tenant: str) -> None:
        self._conn, self._kind, self._path, self._tenant = conn, kind, path, tenant
        self.last_old_key = highest_key(conn, kind)
        self._is_old = kind.table.c.key <= self.last_old_key
        self._is_new = kind.table.c.key > self.last_old_key
        # Hashes of the file's document keys, which take less memory than the keys.
        self._documents: set[int] = set()
        self._first_day, self._last_day = date.max, date.min

    def add_row(self, document: DocumentKey, day: date | None) -> None:
        self._documents.add(hash(document))
        if day:
            self._first_day, self._last_day = min(self._first_day, day), max(self._last_day, day)

    def has_new_rows(self) -> bool:
        return highest_key(self._conn, self._kind) > self.last_old_key

    def document_of(self, row: StoredRow) -> DocumentKey:
        return row.supplier, document_key(getattr(row, self._kind.document))

    def find_same_rows(self, in_file: Container[int]) -> Iterator[tuple[StoredRow, StoredRow]]:
        """Pair each stored row with a new one that only adds its number or changes its spelling."""
        if not self._documents:
            return
        day = self._kind.table.c.day
        recent = self._rows(self._is_old, day.is_(None) | (day >= self._first_day))
        stored = (row for row in recent if row.fingerprint not in in_file)
        yield from pair_same_rows(self._kind, stored, self._rows(self._is_new))

    def find_outdated_rows(self) -> list[StoredRow]:
        """The file's new rows that an earlier import had replaced. It may be an older export."""
        replaced = sa.select(superseded.c.fingerprint).filter_by(kind=self._kind.name)
        return list(self._rows(self._is_new, self._kind.table.c.fingerprint.in_(replaced)))

    def read_documents(
        self, in_file: Container[int]
    ) -> tuple[dict[DocumentKey, DocumentRows], Overlap]:
        """Return the file's documents that differ from what is stored, and the overlap."""
        documents: defaultdict[DocumentKey, DocumentRows] = defaultdict(DocumentRows)
        overlap, kept_invoices, last_stored = Overlap(), set[int](), date.min
        if not self._documents:
            return {}, overlap
        for row in self._rows(self._is_old):
            last_stored = max(last_stored, row.day or date.min)
            if row.fingerprint in in_file:
                overlap.repeated += 1
                if self._kind.name == "invoices":
                    kept_invoices.add(hash(self.document_of(row)))
                continue
            if self._is_in_file_period(row):
                overlap.lacking += 1
            if hash(key := self.document_of(row)) in self._documents:
                documents[key].absent.append(row)
        for row in self._rows(self._is_new):
            if row.day and (last_stored - row.day).days > LATE_ENTRY_DAYS:
                overlap.backdated += 1
            if row.day and row.day <= last_stored:
                overlap.within += 1
            else:
                overlap.later += 1
            if hash(key := self.document_of(row)) in kept_invoices:
                documents.setdefault(key, DocumentRows())
        if not documents:
            return {}, overlap
        for row in self._rows():
            if row.fingerprint in in_file and (document := documents.get(self.document_of(row))):
                if row.key > self.last_old_key:
                    document.added.append(row)
                else:
                    document.kept.append(row)
        return documents, overlap

    def classify_changes(
        self, documents: dict[DocumentKey, DocumentRows], overlap: Overlap
    ) -> dict[DocumentKey, list[Change]]:
        """Find each document's changes. The kind of export decides how certain they are."""
        changes: dict[DocumentKey, list[Change]] = {}
        for (supplier, number), document in documents.items():
            # Rows with no number cannot be matched. A breach needs no contract number.
            can_match = bool(number) or self._kind.name == "breaches"
            if can_match and (found := find_changes(document, self._kind.name)):
                changes[supplier, number] = found
                overlap.repeated -= len(document.kept)
        count = sum(map(len, changes.values()))
        if overlap.is_new_export(count):
            return {key: list(map(self._confirm, found)) for key, found in changes.items()}
        if self._kind.name == "deliveries" and overlap.is_other_part(count):
            return {}
        if self._kind.name == "invoices" and overlap.may_be_other_part(count):
            # One invoice may be split between two cost centres, each with an export of its own.
            return {key: list(map(_at_most_unsure, found)) for key, found in changes.items()}
        return changes

    def _confirm(self, change: Change) -> Change:
        """A new export that covers a stored row's day, and lacks the row, has corrected it."""
        if change.likeness == Likeness.DISPUTED:
            return change
        # A line that came from another file may be the rest of an invoice that was split in two.
        is_this_file = change.new.key > self.last_old_key or change.old.file == self._path.name
        if is_this_file and self._is_in_file_period(change.old):
            return change._replace(likeness=Likeness.SAME)
        return change

    def _is_in_file_period(self, row: StoredRow) -> bool:
        return not row.day or self._first_day <= row.day <= self._last_day

    def _rows(self, *conditions: sa.ColumnElement[bool]) -> Iterator[StoredRow]:
        table = self._kind.table
        query = table.select().where(belongs_to_tenant(table, self._tenant), *conditions)
        query = query.order_by(table.c.key).execution_options(yield_per=BATCH_ROWS)
        with self._conn.execute(query) as rows:
            yield from rows


def _at_most_unsure(change: Change) -> Change:
    is_sure = change.likeness == Likeness.SAME and change.old.amount != change.new.amount
    return change._replace(likeness=Likeness.UNSURE) if is_sure else change
