"""`install` and `uninstall`: the gateway's entry in an IDE's config file."""

from pathlib import Path
from typing import Annotated

import typer

from trunkline.cli.options import As, Registry
from trunkline.cli.output import say

Client = Annotated[
    str,
    typer.Argument(
        metavar="CLIENT",
        help="claude-desktop, claude-code, cursor, vscode, windsurf, zed, codex or gemini.",
    ),
]
Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Default: the client's file for this user."),
]


def install(
    client: Client,
    config: Config = None,
    move: Annotated[
        bool, typer.Option("--move", help="Put the client's own servers behind the gateway.")
    ] = False,
    registry: Registry = None,
    principal: As = "local",
) -> None:
    """Add the gateway to an IDE's config file, as the server `trunkline`."""
    from trunkline.registry.ide import installing

    for line in installing.install(client, config, registry, principal, move=move):
        say(line)


def uninstall(
    client: Client, config: Config = None, registry: Registry = None, principal: As = "local"
) -> None:
    """Take the gateway out of an IDE's config file, and put back the servers that it took over."""
    from trunkline.registry.ide import installing

    for line in installing.uninstall(client, config, registry):
        say(line)
