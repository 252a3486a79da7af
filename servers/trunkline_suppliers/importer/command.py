"""The `import` command. Readers and the store load only when it runs."""

import re
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from trunkline_common.errors import UsageError
from trunkline_common.server_kit.options import DbOption
from trunkline_common.terminal import printable
from trunkline_suppliers import DEFAULT_DB

if TYPE_CHECKING:
    import sqlalchemy as sa

    from trunkline_common.tables import Unit
    from trunkline_suppliers.importer.options import ImportOptions

KindName = Literal[
    "suppliers",
    "qualifications",
    "deliveries",
    "invoices",
    "contracts",
    "breaches",
    "approvals",
    "watchlist",
]

_SAMPLE_WARNING = (
    "Warning: this store holds the made-up sample, and what you import is mixed with it. Remove "
    "the sample with `trunkline-suppliers remove-sample` (and the same --db), or start a project "
    "without it: `trunkline init --empty`."
)


def import_command(
    kind: Annotated[KindName, typer.Argument(metavar="KIND", show_default=False)],
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", show_default=False)],
    db: DbOption = DEFAULT_DB,
    pairs: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="FIELD=COLUMN", help="The column that holds a field."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how each column is read, and store nothing.")
    ] = False,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None,
        typer.Option(help="How to read a column of dates such as 01/02/2024."),
    ] = None,
    decimal_mark: Annotated[
        Literal["point", "comma"] | None,
        typer.Option(help="How to read a column of amounts such as 1.234."),
    ] = None,
    currency: Annotated[str, typer.Option(help="The currency of amounts that name none.")] = "",
    unit: Annotated[
        str | None,
        typer.Option(help="The unit of the amounts: 万元, kEUR or 1. Default: as stated."),
    ] = None,
    invoices_are: Annotated[
        Literal["credit", "debit", "positive", "negative"] | None,
        typer.Option(help="The side or sign of an invoice, in a ledger that does not show it."),
    ] = None,
    changed_rows: Annotated[
        Literal["replace", "add", "skip"] | None,
        typer.Option(help="What to do with a row that may correct a stored one. Default: ask."),
    ] = None,
    tenant: Annotated[str, typer.Option(help="The company whose records these are.")] = "",
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="List unreadable rows, and import the rest.")
    ] = False,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace",
            help="First remove the tenant's imported rows of this kind. "
            "For a watchlist: accept an edition that is older or much shorter.",
        ),
    ] = False,
    encoding: Annotated[str | None, typer.Option(help="Default: detected.")] = None,
    sheet: Annotated[
        str | None, typer.Option(help="Default: the one with the right columns.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--list", metavar="NAME", help="A watchlist's name.")
    ] = None,
    edition: Annotated[
        str | None,
        typer.Option(
            "--date",
            metavar="YYYY-MM-DD|today",
            help="The date of a watchlist's edition. Without one it is stale.",
        ),
    ] = None,
) -> None:
    """Import CSV or XLSX files of one KIND: suppliers, qualifications, deliveries, invoices,
    contracts, breaches, approvals or watchlist."""
    from trunkline_common.tables import DateOrder, DecimalMark, parse_map
    from trunkline_suppliers.importer.kinds import KINDS
    from trunkline_suppliers.importer.options import ImportOptions
    from trunkline_suppliers.tables import fold

    if kind == "watchlist":
        from trunkline_suppliers.screening import lists, name_columns

        _reject_flags(kind, date_order=date_order, decimal_mark=decimal_mark, currency=currency)
        _reject_flags(kind, tenant=tenant, skip_bad_rows=skip_bad_rows, changed_rows=changed_rows)
        _reject_flags(kind, unit=unit, invoices_are=invoices_are)
        mapping = parse_map(pairs or (), name_columns.FIELDS)
        day = None if edition is None else _parse_day(edition)
        with _transaction(db, dry_run) as conn:
            lines = lists.load(
                conn,
                files,
                mapping,
                name=name,
                edition=day,
                encoding=encoding,
                sheet=sheet,
                dry_run=dry_run,
                force=replace,
            )
        _print_lines(lines)
        return
    _reject_flags(kind, list=name, date=edition, replace=replace and kind == "suppliers")
    if kind != "invoices":
        _reject_flags(kind, invoices_are=invoices_are)
    options = ImportOptions(
        mapping=parse_map(pairs or (), KINDS[kind].fields),
        tenant=fold(tenant),
        currency=_parse_currency(currency),
        unit=_parse_unit(unit) if unit else None,
        invoices_are=invoices_are,
        changed_rows=changed_rows,
        date_order=DateOrder(date_order) if date_order else None,
        decimal_mark=DecimalMark(decimal_mark) if decimal_mark else None,
        encoding=encoding,
        sheet=sheet,
        skip_bad_rows=skip_bad_rows,
        replace=replace,
        dry_run=dry_run,
    )
    _import_records(db, kind, files, options)


def _import_records(db: str, kind: str, files: list[Path], options: "ImportOptions") -> None:
    from trunkline_suppliers.importer.kinds import KINDS
    from trunkline_suppliers.importer.loader import load
    from trunkline_suppliers.importer.report import ImportReport

    report = ImportReport()
    try:
        with _transaction(db, options.dry_run) as conn:
            load(conn, KINDS[kind], files, options, report)
    finally:
        _print_lines(report.columns)
    _print_lines(report.notes, err=True)
    print(f"{report} (a dry run: nothing was stored)" if options.dry_run else report)


@contextmanager
def _transaction(db: str, dry_run: bool) -> Generator["sa.Connection"]:
    from trunkline_suppliers.status import holds_sample
    from trunkline_suppliers.store import SupplierStore

    with SupplierStore.open(db) as purchasing, purchasing.database.write() as conn:
        # This comes first, because the sample's ids may be why an import is refused.
        if holds_sample(conn):
            typer.echo(_SAMPLE_WARNING, err=True)
        yield conn
        if dry_run:
            conn.rollback()


def _parse_day(text: str) -> date:
    if text == "today":
        return date.today()
    try:
        return datetime.strptime(text, "%Y-%m-%d").date()
    except ValueError:
        raise UsageError(f"--date {text}: write YYYY-MM-DD, or today.") from None


def _parse_currency(text: str) -> str:
    from trunkline_common.tables.units import read_unit

    if (unit := read_unit(text)) is None or unit.scale != 1:
        raise UsageError(f"--currency {text}: give a code such as USD or CNY.")
    return unit.currency


def _parse_unit(text: str) -> "Unit":
    from trunkline_common.tables.units import Unit, read_unit

    if re.fullmatch("10{0,9}", text):
        return Unit(int(text))
    if (unit := read_unit(text)) is None:
        raise UsageError(f"--unit {text}: give one such as 万元, kEUR, thousands, 1000 or 1.")
    return unit


def _reject_flags(kind: str, **flags: object) -> None:
    for flag, value in flags.items():
        if value:
            raise UsageError(f"--{flag.replace('_', '-')} does not apply to {kind}.")


def _print_lines(lines: Iterable[str], *, err: bool = False) -> None:
    for line in lines:
        typer.echo(printable(line), err=err)
