"""The `trunkline-files` command."""

from pathlib import Path
from typing import Annotated

import typer

from trunkline_common.command import new_program, run
from trunkline_common.garbage import collect_garbage_rarely
from trunkline_common.server_kit.options import DEFAULT_HOST, HostOption, HttpOption, TokensOption
from trunkline_files.roots import Roots

app = new_program("trunkline-files", "An MCP server for the files in folders that you name.")


@app.command()
def serve(
    roots: Annotated[list[Path], typer.Argument(metavar="ROOT...", help="The folders to serve.")],
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Leave out the tools that change anything.")
    ] = False,
    http: HttpOption = None,
    host: HostOption = DEFAULT_HOST,
    tokens: TokensOption = None,
) -> None:
    """Serve the files under each ROOT, and nothing outside them."""
    allowed_roots = Roots(roots)

    from trunkline_files.server import build_service

    build_service(allowed_roots, read_only).serve(http, host, tokens)


def main() -> None:
    collect_garbage_rarely()
    run(app)
