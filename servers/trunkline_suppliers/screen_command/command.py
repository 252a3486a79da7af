"""The `screen` command. Readers and the store load only when it runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.progress import track
from trunkline_common.server_kit.options import DbOption
from trunkline_common.terminal import printable
from trunkline_suppliers import DEFAULT_DB

if TYPE_CHECKING:
    from trunkline_suppliers.screen_command.name_file import Party
    from trunkline_suppliers.screening.outcome import Evidence
    from trunkline_suppliers.screening.screener import NameKind, Watchlists

EXIT_MATCH = 3
EXIT_NOT_CLEARED = 4


def screen_command(
    out: Annotated[Path, typer.Option(metavar="REPORT.csv", help="Where to write the report.")],
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", show_default=False)] = None,
    db: DbOption = DEFAULT_DB,
    column: Annotated[
        str | None, typer.Option(help="The header of the names, or their column's number.")
    ] = None,
    kind: Annotated[
        Literal["person", "company"] | None, typer.Option(help="Default: both, and ships.")
    ] = None,
    tenant: Annotated[str, typer.Option(help="Use only its suppliers and cleared matches.")] = "",
    language: Annotated[Literal["en", "zh"], typer.Option(help="Of the summaries.")] = "en",
    encoding: Annotated[str | None, typer.Option(help="Default: detected.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Default: the one with names.")] = None,
) -> None:
    """Screen the names in FILE, or every supplier, and write a report.

    Exits with 0 if every name is clear, 3 if one has a match, and 4 if none has a match but some
    could not be cleared. 1 and 2 are errors.
    """
    from trunkline_common.server_kit.caller import LOCAL, Caller
    from trunkline_suppliers import access
    from trunkline_suppliers.screen_command.name_file import read_name_file
    from trunkline_suppliers.screen_command.report import open_report
    from trunkline_suppliers.screening.batch import summarise
    from trunkline_suppliers.screening.screener import Screener
    from trunkline_suppliers.store import SupplierStore

    _check_report_path(out, file, db)
    if not file and (column or kind or encoding or sheet):
        raise UsageError("--column, --kind, --encoding and --sheet apply only to a FILE.")
    names = read_name_file(file, column, encoding, sheet) if file else None
    for note in names.notes if names else ():
        typer.echo(printable(note), err=True)
    caller = Caller(LOCAL.name, attributes={"tenant": tenant}) if tenant else LOCAL
    screened: list[Evidence] = []
    with open_report(out, "line" if file else "supplier_id", language) as report:
        with SupplierStore.open_existing(db) as store, store.database.read() as conn:
            watchlists = Screener().load(conn)
            suppliers = [] if file else access.read_suppliers(conn, caller)
        if not watchlists.editions:
            raise TrunklineError("No watchlist is loaded. Load one with `import watchlist FILE`.")
        if names:
            tenants = access.visible_tenants(caller)
            for party in track(names.parties, "Screening", len(names.parties)):
                screened.append(_screen_party(watchlists, party, kind, tenants))
                report.add(str(party.line), "".join(party.names[:1]), screened[-1])
        elif suppliers:
            for supplier in track(suppliers, "Screening", len(suppliers)):
                screened.append(watchlists.screen_supplier(supplier))
                report.add(supplier.id, supplier.name, screened[-1])
        else:
            raise TrunklineError("No supplier is on file. Import some, or give a FILE of names.")
    print(printable(summarise(watchlists, screened, "names" if file else "suppliers", language)))
    typer.echo(printable(f"Wrote {out}."), err=True)
    raise typer.Exit(_exit_code(watchlists, screened))


def _screen_party(
    watchlists: "Watchlists",
    party: "Party",
    kind: "NameKind | None",
    tenants: frozenset[str] | None,
) -> "Evidence":
    from trunkline_suppliers.screening.entries import MAX_NAME_CHARS

    if any(len(name) > MAX_NAME_CHARS for name in party.names):
        raise TrunklineError(
            f"Line {party.line}: a name may have at most {MAX_NAME_CHARS:,} characters. "
            "Shorten it, or choose another column with --column."
        )
    return watchlists.screen_party(party.names or [""], kind, tenants)


def _check_report_path(out: Path, file: Path | None, db: str) -> None:
    if out.suffix.lower() != ".csv":
        raise UsageError(
            f"--out {out}: the report is a CSV file, so give a name that ends in .csv."
        )
    if any(out.resolve() == each.resolve() for each in (file, Path(db)) if each):
        raise UsageError(f"--out {out} would replace a file that this command reads.")


def _exit_code(watchlists: "Watchlists", screened: Sequence["Evidence"]) -> int:
    statuses = {each.status for each in screened}
    if "match" in statuses:
        return EXIT_MATCH
    has_real_list = not all(each.sample for each in watchlists.editions)
    return 0 if statuses == {"clear"} and has_real_list else EXIT_NOT_CLEARED
