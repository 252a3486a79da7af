"""`install` and `uninstall`: the gateway's entry in an IDE's config file."""

from pathlib import Path
from typing import Annotated

import typer

from trunkline.cli.options import As, Registry
from trunkline.cli.output import say

ClientArgument = Annotated[
    str,
    typer.Argument(
        metavar="CLIENT",
        help="claude-desktop, claude-code, cursor, vscode, windsurf, zed, codex or gemini.",
    ),
]
ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", help="The file to edit. Default: the client's user config."
    ),
]


def install(
    client: ClientArgument,
    config: ConfigOption = None,
    move: Annotated[
        bool, typer.Option("--move", help="Put the client's own servers behind the gateway.")
    ] = False,
    registry: Registry = None,
    principal: As = "local",
) -> None:
    """Add the gateway to an IDE's config file, as the server `trunkline`."""
    from trunkline.registry.ide import installer

    for line in installer.install(client, config, registry, principal, move=move):
        say(line)


def uninstall(
    client: ClientArgument,
    config: ConfigOption = None,
    registry: Registry = None,
    principal: As = "local",
) -> None:
    """Remove the gateway from an IDE's config file, and restore the servers that were moved."""
    from trunkline.registry.ide import installer

    for line in installer.uninstall(client, config, registry):
        say(line)
