"""The `trunkline-suppliers` command."""

from pathlib import Path
from typing import Annotated

import typer

from trunkline_common.command import new_program, run
from trunkline_common.garbage import collect_garbage_rarely
from trunkline_common.server_kit.options import (
    DEFAULT_HOST,
    DbOption,
    HostOption,
    HttpOption,
    TokensOption,
)
from trunkline_common.store_copy import copy_command
from trunkline_common.terminal import printable
from trunkline_suppliers import DEFAULT_DB
from trunkline_suppliers.importer.command import import_command
from trunkline_suppliers.screen_command.command import screen_command

app = new_program(
    "trunkline-suppliers", "Supplier risk, contracts and payments, for models to use over MCP."
)


@app.command()
def serve(
    db: DbOption = DEFAULT_DB,
    seed: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Import its KIND.csv files, if the store is empty."),
    ] = None,
    thresholds: Annotated[
        Path | None, typer.Option(metavar="FILE", help="YAML: where a risk is medium or high.")
    ] = None,
    http: HttpOption = None,
    host: HostOption = DEFAULT_HOST,
    tokens: TokensOption = None,
) -> None:
    """Serve the records, on stdio unless --http is given."""
    from trunkline_suppliers.importer.seed import seed_if_empty
    from trunkline_suppliers.server import create_service
    from trunkline_suppliers.store import SupplierStore
    from trunkline_suppliers.thresholds import Thresholds

    with SupplierStore.open(db, Thresholds.load(thresholds) if thresholds else None) as store:
        if seed:
            seed_if_empty(store.database, seed)
        create_service(store).serve(http, host, tokens)


app.command("import")(import_command)
app.command("screen")(screen_command)


@app.command()
def status(
    db: DbOption = DEFAULT_DB,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the result of get_status.")
    ] = False,
) -> None:
    """Show what is loaded, from where and when, and what is stale."""
    from trunkline_common.server_kit.caller import LOCAL
    from trunkline_common.server_kit.status import format_status
    from trunkline_suppliers.store import SupplierStore

    with SupplierStore.open_existing(db) as store:
        found = store.status(LOCAL)
    print(found.model_dump_json() if as_json else format_status(found))


@app.command()
def remove_sample(db: DbOption = DEFAULT_DB) -> None:
    """Remove the made-up sample, and keep everything of your own."""
    from trunkline_suppliers import sample_removal
    from trunkline_suppliers.store import SupplierStore

    with SupplierStore.open_existing(db) as store, store.database.write() as conn:
        lines = sample_removal.remove_sample(conn)
    print(printable("\n".join(lines)))


@app.command()
def remove_watchlist(name: str, db: DbOption = DEFAULT_DB) -> None:
    """Stop screening against a list."""
    from trunkline_suppliers.screening import lists
    from trunkline_suppliers.store import SupplierStore

    with SupplierStore.open(db) as store, store.database.write() as conn:
        lists.remove(conn, name)


app.command()(copy_command("suppliers", __file__))


def main() -> None:
    collect_garbage_rarely()
    run(app)
