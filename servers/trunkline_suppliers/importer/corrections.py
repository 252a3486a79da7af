"""Replacing the stored rows that a file corrects or cancels, so that nothing counts twice."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import chain
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.errors import TrunklineError
from trunkline_suppliers.importer.comparison import FileComparison
from trunkline_suppliers.importer.kinds import RecordKind
from trunkline_suppliers.importer.options import ColumnValues, ImportOptions
from trunkline_suppliers.importer.report import ImportReport, indented_list
from trunkline_suppliers.importer.storage import RowEdits
from trunkline_suppliers.importer.versions import (
    COMPARERS,
    Change,
    DocumentRows,
    Likeness,
)
from trunkline_suppliers.messages import format_money
from trunkline_suppliers.tables import (
    DocumentKey,
    StoredRow,
    as_dict,
    document_key,
)


class Corrections:
    """Applies one file's corrections to the stored rows, or refuses those that are unclear.

    Create it before the file's rows are stored, pass each row to `add_row`, and call `apply` after
    they are stored.
    """

    def __init__(
        self,
        conn: sa.Connection,
        kind: RecordKind,
        path: Path,
        options: ImportOptions,
        report: ImportReport,
    ) -> None:
        self._conn, self._kind, self._path = conn, kind, path
        self._options, self._report = options, report
        self._comparison = FileComparison(conn, kind, path, options.tenant)
        self._cancelled: defaultdict[DocumentKey, list[ColumnValues]] = defaultdict(list)
        self._notes: list[str] = []
        self._edits = RowEdits()

    def add_row(self, values: ColumnValues) -> None:
        if not self._comparison.last_old_key or not self._kind.document:
            return
        key = (values["supplier"], document_key(values[self._kind.document]))
        self._comparison.add_row(key, values["day"])
        if values["cancelled"]:
            self._cancelled[key].append(values)

    def apply(self, in_file: Container[int], in_earlier_files: Container[int]) -> None:
        """The arguments hold the fingerprints of this file's rows and of this command's others."""
        has_added = self._comparison.has_new_rows()
        if has_added:
            self._merge_same_rows(in_file)
        # Only an invoice can be corrected by what a file leaves out.
        may_change = has_added or bool(self._cancelled) or self._kind.name == "invoices"
        if self._kind.name not in COMPARERS or not may_change:
            return
        documents, overlap = self._comparison.read_documents(in_file)
        for key, document in documents.items():
            self._cancel(key, document)
        changes = self._comparison.classify_changes(documents, overlap)
        outdated = self._comparison.find_outdated_rows()
        unclear = self._find_unclear(changes, outdated, in_earlier_files)
        choice = self._options.changed_rows
        if unclear and not choice and not self._options.skip_bad_rows:
            raise self._unclear_error(list(unclear.values()))
        if choice in (None, "skip"):
            added = (row for key in unclear if key in documents for row in documents[key].added)
            self._skip(chain(added, outdated))
        else:
            self._edits.restored += outdated
        for key, found in changes.items():
            if choice == "replace" or (choice != "add" and key not in unclear):
                self._replace([each for each in found if each.likeness >= Likeness.UNSURE])
        self._edits.write(self._conn, self._kind)
        self._report.add_notes(self._notes, "stored rows were corrected or removed.")

    def _merge_same_rows(self, in_file: Container[int]) -> None:
        """Keep one row where the file repeats a stored one under another fingerprint."""
        edits = RowEdits()
        for old, new in self._comparison.find_same_rows(in_file):
            edits.carry_over(self._kind, old, new)
            edits.deleted.append(old)
            self._report.counts.recount_as_updated()
        edits.write(self._conn, self._kind)

    def _cancel(self, key: DocumentKey, document: DocumentRows) -> None:
        """Remove the stored rows that the file cancels: those of the same day and amount.

        A voided invoice may have lost its amount. It then cancels all its rows of that day.
        """
        cancelled_rows = {
            (each["day"], each["amount"] or None) for each in self._cancelled.get(key, ())
        }
        if not cancelled_rows:
            return
        is_numbered_invoice = self._kind.name == "invoices" and bool(key[1])
        voided_days = {day for day, amount in cancelled_rows if is_numbered_invoice and not amount}
        removed = {
            row.key: row
            for row in document.absent
            if row.day in voided_days or (row.day, row.amount or None) in cancelled_rows
        }
        document.absent = [row for row in document.absent if row.key not in removed]
        for row in removed.values():
            self._remove(row, "is cancelled")

    def _find_unclear(
        self,
        changes: dict[DocumentKey, list[Change]],
        outdated: list[StoredRow],
        earlier: Container[int],
    ) -> dict[DocumentKey, str]:
        """For each document that the user must decide on, return a line that describes it."""
        unclear: dict[DocumentKey, str] = {}
        for key, found in changes.items():
            for old, new, likeness in found:
                # The order of the files in one command does not say which is newer.
                is_same_command = likeness == Likeness.SAME and old.fingerprint in earlier
                if key not in unclear and (
                    is_same_command or likeness in (Likeness.UNSURE, Likeness.DISPUTED)
                ):
                    stored = f"{self._describe(old)} from {old.file}, line {old.line}"
                    unclear[key] = f"line {new.line}: {self._describe(new)}, against {stored}"
        for row in outdated:
            why = "was corrected or cancelled by a later import"
            unclear[self._comparison.document_of(row)] = (
                f"line {row.line}: {self._describe(row)} {why}"
            )
        return unclear

    def _replace(self, changes: Sequence[Change]) -> None:
        counts, successors = self._report.counts, set[int]()
        for old, new, _ in changes:
            if new.key <= self._comparison.last_old_key or new.key in successors:
                self._remove(old, "is no longer in the file")
                continue
            successors.add(new.key)
            counts.recount_as_updated()
            self._edits.carry_over(self._kind, old, new)
            if self._differs_only_in_number(old, new):
                self._edits.deleted.append(old)
            else:
                self._edits.superseded.append(old)
                change = f"{self._describe(new)} replaces {self._describe(old)}"
                self._notes.append(f"{self._path}, line {new.line}: {change}.")

    def _remove(self, row: StoredRow, why: str) -> None:
        self._edits.superseded.append(row)
        self._report.counts.removed += 1
        self._notes.append(f"{self._path}: {self._describe(row)} {why}, and was removed.")

    def _differs_only_in_number(self, old: StoredRow, new: StoredRow) -> bool:
        """Only the spelling of its number changed, as when a spreadsheet drops leading zeros."""
        names = [name for name in self._kind.identity if name != self._kind.document]
        return all(getattr(old, name) == getattr(new, name) for name in names)

    def _skip(self, rows: Iterable[StoredRow]) -> None:
        skipped = sorted({row.key: row for row in rows}.values(), key=lambda row: row.line)
        self._edits.deleted += skipped
        self._report.counts.added -= len(skipped)
        lines = [row.line for row in skipped]
        self._report.add_skipped(self._path, lines, "it differs from what is stored")

    def _describe(self, row: StoredRow) -> str:
        values = as_dict(row)
        words = [(values[self._kind.document] or "the row")[:60]]
        if row.day:
            words.append(f"{'due' if self._kind.name == 'deliveries' else 'of'} {row.day}")
        if values.get("amount") is not None:
            words.append(f"for {format_money(row.amount, row.currency)}")
        if values.get("expires"):
            words.append(f"valid until {row.expires}")
        if values.get("description"):
            words.append(f"({row.description[:60]})")
        return " ".join(words)

    def _unclear_error(self, unclear: list[str]) -> TrunklineError:
        return TrunklineError(
            f"{self._path} has rows that may correct stored ones, or may be further rows, so "
            f"nothing was imported:\n{indented_list(unclear)}\nGive --changed-rows replace if this "
            "file is right, add to keep both, or skip to keep what is stored."
        )
