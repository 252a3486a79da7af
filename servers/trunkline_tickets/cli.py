"""The `trunkline-tickets` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trunkline_common.command import new_app, run
from trunkline_common.search.options import EmbeddingsOption, EmbeddingsUrlOption, embeddings_from
from trunkline_common.server_kit.options import DEFAULT_HOST, HostOption, HttpOption, TokensOption
from trunkline_common.store_copy import copy_command
from trunkline_tickets.options import DEFAULT_DB, DbOption
from trunkline_tickets.transfer import export_command, import_command, import_files

if TYPE_CHECKING:
    from trunkline_common.search.index import KeywordIndex

app = new_app("A ticket desk that models use over MCP.")


@app.command()
def serve(
    db: DbOption = DEFAULT_DB,
    seed: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Import this first, if the desk is empty.")
    ] = None,
    embeddings: EmbeddingsOption = None,
    embeddings_url: EmbeddingsUrlOption = None,
    http: HttpOption = None,
    host: HostOption = DEFAULT_HOST,
    tokens: TokensOption = None,
) -> None:
    """Serve the desk, on stdio unless --http is given."""
    from trunkline_tickets.desk import Desk
    from trunkline_tickets.server import service_for

    with Desk.open(db, embeddings_from(embeddings, embeddings_url)) as desk:
        # Several processes may all find it empty. Imports take turns, and a repeat changes nothing.
        if seed and desk.is_empty():
            import_files(desk, [seed])
        service_for(desk).serve(http, host, tokens)


app.command("import")(import_command)
app.command("export")(export_command)


def _index() -> "KeywordIndex":
    from trunkline_tickets.tables import index

    return index


app.command()(copy_command("tickets", __file__, _index))


def main() -> None:
    run(app)
