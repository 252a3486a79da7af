"""Stored rows that a file corrects or cancels. They are replaced, so that nothing counts twice."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import chain
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.errors import TrunklineError
from trunkline_suppliers.coverage import LATE_ENTRY_DAYS
from trunkline_suppliers.importing.kinds import Kind
from trunkline_suppliers.importing.options import Options, Values
from trunkline_suppliers.importing.report import Report, indented_list
from trunkline_suppliers.importing.storage import BATCH_ROWS, Edits, newest_key
from trunkline_suppliers.importing.versions import (
    LIKENESS,
    Change,
    Document,
    Likeness,
    changes_in,
    same_rows,
)
from trunkline_suppliers.tables import (
    DocumentKey,
    Record,
    as_dict,
    document_key,
    of_tenant,
    superseded,
)
from trunkline_suppliers.messages import money


@dataclass(slots=True)
class Overlap:
    """How a file's rows stand to the stored ones, which shows what kind of export it is."""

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
        """It shares no row with the store, and most of its others lie in the stored period."""
        return not self.repeated and self.lacking > changes and self.within - changes > self.later


class Corrections:
    """What one file changes in the stored rows.

    It is made before the file's rows are stored, shown each of them, and applied afterwards.
    """

    def __init__(
        self, conn: sa.Connection, kind: Kind, path: Path, options: Options, report: Report
    ) -> None:
        self._conn, self._kind, self._path = conn, kind, path
        self._options, self._report = options, report
        self._last_key = newest_key(conn, kind)
        self._documents: set[int] = set()
        self._cancelled: defaultdict[DocumentKey, list[Values]] = defaultdict(list)
        self._first_day, self._last_day = date.max, date.min
        self._notes: list[str] = []
        self._edits = Edits()

    def see(self, values: Values) -> None:
        if not self._last_key or not self._kind.document:
            return
        key = (values["supplier"], document_key(values[self._kind.document]))
        self._documents.add(hash(key))
        if values["cancelled"]:
            self._cancelled[key].append(values)
        if day := values["day"]:
            self._first_day, self._last_day = min(self._first_day, day), max(self._last_day, day)

    def apply(self, in_file: Container[int], in_earlier_files: Container[int]) -> None:
        """The arguments hold the fingerprints of this file's rows and of this command's others."""
        has_added = newest_key(self._conn, self._kind) > self._last_key
        if has_added and self._documents:
            self._match_again(in_file)
        # Only an invoice can be corrected by what a file leaves out.
        may_change = has_added or self._cancelled or self._kind.name == "invoices"
        if self._kind.name not in LIKENESS or not may_change:
            return
        documents, overlap = self._read_documents(in_file)
        for key, document in documents.items():
            self._cancel(key, document)
        changes, outdated = self._weighed_changes(documents, overlap), self._outdated()
        doubts = self._doubts(changes, outdated, in_earlier_files)
        choice = self._options.changed_rows
        if doubts and not choice and not self._options.skip_bad_rows:
            raise self._refusal(list(doubts.values()))
        if choice in (None, "skip"):
            added = (row for key in doubts if key in documents for row in documents[key].added)
            self._skip(chain(added, outdated))
        else:
            self._edits.restored += outdated
        for key, found in changes.items():
            if choice == "replace" or (choice != "add" and key not in doubts):
                self._replace([each for each in found if each.likeness >= Likeness.UNSURE])
        self._edits.write(self._conn, self._kind)
        self._report.add_some(self._notes, "stored rows were corrected or removed.")

    def _match_again(self, in_file: Container[int]) -> None:
        """A stored row that now comes with its number, or with another fingerprint, is that row."""
        keys, edits = self._kind.table.c.key, Edits()
        day = self._kind.table.c.day
        recent = self._rows(keys <= self._last_key, day.is_(None) | (day >= self._first_day))
        stored = (row for row in recent if row.fingerprint not in in_file)
        for old, new in same_rows(self._kind, stored, self._rows(keys > self._last_key)):
            edits.carry_over(self._kind, old, new)
            edits.deleted.append(old)
            self._report.counts.update(added=-1, updated=1)
        edits.write(self._conn, self._kind)

    def _read_documents(
        self, in_file: Container[int]
    ) -> tuple[dict[DocumentKey, Document], Overlap]:
        """The file's documents that differ from what is stored."""
        documents: defaultdict[DocumentKey, Document] = defaultdict(Document)
        overlap, kept_invoices, last_stored = Overlap(), set[int](), date.min
        if not self._documents:
            return {}, overlap
        keys = self._kind.table.c.key
        for row in self._rows(keys <= self._last_key):
            last_stored = max(last_stored, row.day or date.min)
            if row.fingerprint in in_file:
                overlap.repeated += 1
                if self._kind.name == "invoices":
                    kept_invoices.add(hash(self._key(row)))
                continue
            if self._covers(row):
                overlap.lacking += 1
            if hash(key := self._key(row)) in self._documents:
                documents[key].absent.append(row)
        for row in self._rows(keys > self._last_key):
            if row.day and (last_stored - row.day).days > LATE_ENTRY_DAYS:
                overlap.backdated += 1
            if row.day and row.day <= last_stored:
                overlap.within += 1
            else:
                overlap.later += 1
            if hash(key := self._key(row)) in kept_invoices:
                documents.setdefault(key, Document())
        for row in self._rows() if documents else ():
            if row.fingerprint in in_file and (document := documents.get(self._key(row))):
                (document.added if row.key > self._last_key else document.kept).append(row)
        return documents, overlap

    def _cancel(self, key: DocumentKey, document: Document) -> None:
        """A cancelled row stands for its own amount. A voided invoice may have lost that."""
        marks = {(each["day"], each["amount"] or None) for each in self._cancelled.get(key, ())}
        if not marks:
            return
        is_numbered_invoice = self._kind.name == "invoices" and bool(key[1])
        whole = {day for day, amount in marks if is_numbered_invoice and not amount}
        gone = {
            row.key: row
            for row in document.absent
            if row.day in whole or (row.day, row.amount or None) in marks
        }
        document.absent = [row for row in document.absent if row.key not in gone]
        for row in gone.values():
            self._remove(row, "is cancelled")

    def _weighed_changes(
        self, documents: dict[DocumentKey, Document], overlap: Overlap
    ) -> dict[DocumentKey, list[Change]]:
        """A new export that covers a stored row's day, and lacks the row, has corrected it."""
        changes: dict[DocumentKey, list[Change]] = {}
        for key, document in documents.items():
            # Nothing ties rows with no number together. A breach needs no contract.
            numbered = key[1] or self._kind.name == "breaches"
            if numbered and (found := changes_in(document, self._kind.name)):
                changes[key] = found
                overlap.repeated -= len(document.kept)
        count = sum(map(len, changes.values()))
        if overlap.is_new_export(count):
            return {key: list(map(self._in_new_export, found)) for key, found in changes.items()}
        if self._kind.name == "deliveries" and overlap.is_other_part(count):
            return {}
        if self._kind.name == "invoices" and overlap.may_be_other_part(count):
            # One invoice may be split between two cost centres, each with an export of its own.
            return {key: list(map(_at_most_unsure, found)) for key, found in changes.items()}
        return changes

    def _in_new_export(self, change: Change) -> Change:
        if change.likeness == Likeness.DISPUTED:
            return change
        # A line that came from another file may be the rest of an invoice that was split in two.
        is_ours = change.new.key > self._last_key or change.old.file == self._path.name
        if is_ours and self._covers(change.old):
            return change._replace(likeness=Likeness.SAME)
        return change

    def _covers(self, row: Record) -> bool:
        return not row.day or self._first_day <= row.day <= self._last_day

    def _doubts(
        self,
        changes: dict[DocumentKey, list[Change]],
        outdated: list[Record],
        earlier: Container[int],
    ) -> dict[DocumentKey, str]:
        """For each document that the user must decide on, why."""
        doubts: dict[DocumentKey, str] = {}
        for key, found in changes.items():
            for old, new, likeness in found:
                # The files of one command have no order that says which is the newer.
                together = likeness == Likeness.SAME and old.fingerprint in earlier
                if key not in doubts and (
                    together or likeness in (Likeness.UNSURE, Likeness.DISPUTED)
                ):
                    stored = f"{self._shown(old)} from {old.file}, line {old.line}"
                    doubts[key] = f"line {new.line}: {self._shown(new)}, against {stored}"
        for row in outdated:
            why = "was corrected or cancelled by a later import"
            doubts[self._key(row)] = f"line {row.line}: {self._shown(row)} {why}"
        return doubts

    def _replace(self, changes: Sequence[Change]) -> None:
        counts, successors = self._report.counts, set[int]()
        for old, new, _ in changes:
            if new.key <= self._last_key or new.key in successors:
                self._remove(old, "is no longer in the file")
                continue
            successors.add(new.key)
            counts.update(added=-1, updated=1)
            self._edits.carry_over(self._kind, old, new)
            if self._is_respelled(old, new):
                self._edits.deleted.append(old)
            else:
                self._edits.superseded.append(old)
                change = f"{self._shown(new)} replaces {self._shown(old)}"
                self._notes.append(f"{self._path}, line {new.line}: {change}.")

    def _remove(self, row: Record, why: str) -> None:
        self._edits.superseded.append(row)
        self._report.counts["removed"] += 1
        self._notes.append(f"{self._path}: {self._shown(row)} {why}, and was removed.")

    def _is_respelled(self, old: Record, new: Record) -> bool:
        """Only the spelling of its number changed, as when a spreadsheet drops leading zeros."""
        names = [name for name in self._kind.identity if name != self._kind.document]
        return all(getattr(old, name) == getattr(new, name) for name in names)

    def _skip(self, rows: Iterable[Record]) -> None:
        skipped = sorted({row.key: row for row in rows}.values(), key=lambda row: row.line)
        self._edits.deleted += skipped
        self._report.counts["added"] -= len(skipped)
        lines = [row.line for row in skipped]
        self._report.add_skipped(self._path, lines, "it differs from what is stored")

    def _outdated(self) -> list[Record]:
        """The file's new rows that an earlier import had replaced. It may be an older export."""
        table = self._kind.table
        replaced = sa.select(superseded.c.fingerprint).filter_by(kind=self._kind.name)
        return list(self._rows(table.c.key > self._last_key, table.c.fingerprint.in_(replaced)))

    def _rows(self, *conditions: sa.ColumnElement[bool]) -> Iterator[Record]:
        table = self._kind.table
        query = table.select().where(of_tenant(table, self._options.tenant), *conditions)
        query = query.order_by(table.c.key).execution_options(yield_per=BATCH_ROWS)
        with self._conn.execute(query) as rows:
            yield from rows

    def _key(self, row: Record) -> DocumentKey:
        return row.supplier, document_key(getattr(row, self._kind.document))

    def _shown(self, row: Record) -> str:
        values = as_dict(row)
        words = [(values[self._kind.document] or "the row")[:60]]
        if row.day:
            words.append(f"{'due' if self._kind.name == 'deliveries' else 'of'} {row.day}")
        if values.get("amount") is not None:
            words.append(f"for {money(row.amount, row.currency)}")
        if values.get("expires"):
            words.append(f"valid until {row.expires}")
        if values.get("description"):
            words.append(f"({row.description[:60]})")
        return " ".join(words)

    def _refusal(self, doubts: list[str]) -> TrunklineError:
        return TrunklineError(
            f"{self._path} has rows that may correct stored ones, or may be further rows, so "
            f"nothing was imported:\n{indented_list(doubts)}\nGive --changed-rows replace if this "
            "file is right, add to keep both, or skip to keep what is stored."
        )


def _at_most_unsure(change: Change) -> Change:
    is_sure = change.likeness == Likeness.SAME and change.old.amount != change.new.amount
    return change._replace(likeness=Likeness.UNSURE) if is_sure else change
