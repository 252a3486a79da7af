"""Running an import: read the files, add or correct their rows, and fill the report."""

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.errors import TrunklineError
from trunkline_common.phrases import format_count
from trunkline_common.progress import track
from trunkline_suppliers import coverage, deliveries, state
from trunkline_suppliers.importer import storage
from trunkline_suppliers.importer.approved_amounts import preserve_approved_amounts
from trunkline_suppliers.importer.corrections import Corrections
from trunkline_suppliers.importer.delivery_dates import DeliveryDates
from trunkline_suppliers.importer.kinds import RecordKind
from trunkline_suppliers.importer.options import BadRow, ColumnValues, ImportOptions, NotARecord
from trunkline_suppliers.importer.preview import describe_columns
from trunkline_suppliers.importer.record_file import RecordFile
from trunkline_suppliers.importer.report import MAX_NOTES_PER_TOPIC, ImportReport
from trunkline_suppliers.importer.supplier_resolver import SupplierResolver
from trunkline_suppliers.tables import belongs_to_tenant, imports, superseded


def load(
    conn: sa.Connection,
    kind: RecordKind,
    paths: Sequence[Path],
    options: ImportOptions,
    report: ImportReport,
) -> None:
    """Writes in the caller's transaction. `report` is filled as far as the import gets."""
    files = [RecordFile(path, kind, options) for path in paths]
    if options.dry_run:
        report.columns += [line for file in files for line in describe_columns(file)]
    importer = _Importer(conn, kind, options, report)
    with preserve_approved_amounts(conn, kind, options.tenant):
        if options.replace:
            importer.remove_earlier_rows()
        for file in files:
            importer.add(file)
    importer.finish()
    state.mark_changed(conn, "records")


class _Importer:
    """One command's files, all of one kind."""

    def __init__(
        self, conn: sa.Connection, kind: RecordKind, options: ImportOptions, report: ImportReport
    ) -> None:
        self._conn, self._kind, self._options, self._report = conn, kind, options, report
        self._suppliers = SupplierResolver(conn, options.tenant)
        self._earlier_files: list[dict[int, int]] = []
        self._records_read = 0

    def remove_earlier_rows(self) -> None:
        table, tenant = self._kind.table, self._options.tenant
        imported = (table.c.file.is_not(None), belongs_to_tenant(table, tenant))
        removed = self._conn.execute(table.delete().where(*imported)).rowcount
        replaced = superseded.delete().filter_by(kind=self._kind.name)
        self._conn.execute(replaced.where(belongs_to_tenant(superseded, tenant)))
        coverage.delete_exports(self._conn, self._kind.name, tenant)
        self._report.notes.append(f"Removed {format_count(removed, 'earlier row')}.")

    def add(self, file: RecordFile) -> None:
        conn, kind, report = self._conn, self._kind, self._report
        corrections = Corrections(conn, kind, file.path, self._options, report)
        is_deliveries = kind.name == "deliveries"
        dates = DeliveryDates(conn, file.path, self._options, report) if is_deliveries else None
        fingerprints: dict[int, int] = {}
        read_before = self._records_read
        rows = self._read_rows(file, fingerprints, corrections)
        if kind.name == "approvals":
            rows = iter(_oldest_first(list(rows)))
        export = coverage.ExportCoverage(kind.name, self._options.tenant)
        while batch := list(islice(rows, storage.BATCH_ROWS)):
            for values in batch:
                export.add_row(values)
            if dates:
                dates.add_batch(batch)
            storage.store_batch(conn, kind, batch, report.counts)
        if self._options.replace and not fingerprints:
            raise TrunklineError(
                f"{file.path} has no rows of {kind.name}, so --replace would only delete. "
                "Nothing was changed. Check the export's filter."
            )
        if self._records_read > read_before:
            self._suppliers.check_ids(file.path, accept=self._options.changed_rows == "replace")
            corrections.apply(fingerprints, ChainMap(*self._earlier_files))
        if dates:
            dates.apply(fingerprints)
        export.store(conn)
        source = {"tenant": self._options.tenant, "kind": kind.name, "file": file.path.name}
        conn.execute(imports.delete().filter_by(**source))
        conn.execute(imports.insert().values(**source, imported=datetime.now(UTC)))
        self._earlier_files.append(fingerprints)
        report.notes += file.remarks()

    def finish(self) -> None:
        if self._report.counts.skipped and not self._records_read:
            raise TrunklineError(f"No row could be read as one of {self._kind.name}.")
        if self._kind.name == "deliveries":
            deliveries.sum_by_day(self._conn, self._options.tenant)
        if self._kind.name != "suppliers":
            coverage.refresh(self._conn, self._kind.name, self._options.tenant)
        self._suppliers.report_names(self._report)

    def _read_rows(
        self, file: RecordFile, fingerprints: dict[int, int], corrections: Corrections
    ) -> Iterator[ColumnValues]:
        """Yield the rows to store.

        At the end, raise if some are unreadable and may not be skipped.
        """
        bad: list[tuple[int, BadRow]] = []
        skipped: defaultdict[str, list[int]] = defaultdict(list)
        for row in track(file.table, "Importing"):
            try:
                values = file.read(row) | {"file": file.path.name, "line": row.line}
                if self._kind.name == "suppliers":
                    self._suppliers.import_supplier(values, self._report.counts)
                    self._records_read += 1
                    continue
                self._identify(values, fingerprints, corrections)
            except NotARecord as what:
                skipped[f"it is {what}"].append(row.line)
            except BadRow as error:
                if self._options.skip_bad_rows:
                    skipped[str(error)].append(row.line)
                    continue
                bad.append((row.line, error))
                if len(bad) > MAX_NOTES_PER_TOPIC:
                    break
            else:
                yield values
        if bad:
            raise _bad_rows_error(file.path, bad)
        for why, lines in skipped.items():
            self._report.add_skipped(file.path, lines, why)

    def _identify(
        self, values: ColumnValues, fingerprints: dict[int, int], corrections: Corrections
    ) -> None:
        document = values["reference"] if "decision" in values else values.get("contract")
        values["supplier"] = self._suppliers.supplier_of(values, document)
        values["unconfirmed"] = False
        self._records_read += 1
        corrections.add_row(values)
        if values["cancelled"]:
            raise NotARecord("cancelled, rejected or reversed")
        values["fingerprint"] = storage.fingerprint(self._kind, values, fingerprints)


def _oldest_first(decisions: list[ColumnValues]) -> list[ColumnValues]:
    """Of one day's decisions, the one stored last is in force. A log may list the newest first."""
    moments = [each["moment"] for each in decisions if each["moment"]]
    if moments != sorted(moments) and moments == sorted(moments, reverse=True):
        decisions = decisions[::-1]
    return sorted(decisions, key=lambda each: each["moment"].timestamp() if each["moment"] else 0)


def _bad_rows_error(path: Path, bad: list[tuple[int, BadRow]]) -> TrunklineError:
    lines = [f"  line {line}: {error}" for line, error in bad[:MAX_NOTES_PER_TOPIC]]
    if len(bad) > MAX_NOTES_PER_TOPIC:
        lines.append("  and more")
    fields = [error.field for _, error in bad if error.field]
    remap = f", choose another column with --map {fields[0]}=COLUMN," if fields else ""
    return TrunklineError(
        "\n".join([f"{path} has rows that cannot be read, so nothing was imported:", *lines])
        + f"\nFix these rows{remap} or leave them out with --skip-bad-rows."
    )
