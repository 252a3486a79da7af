"""The commands `install` and `uninstall`, which edit an IDE's config file."""

from pathlib import Path
from typing import Annotated

import typer

from trunkline.cli.event_loop import run_until_signal
from trunkline.cli.options import PersonOption, PrincipalOption, RegistryOption
from trunkline.cli.output import print_message
from trunkline.cli.serve import check_only
from trunkline_common.errors import TrunklineError, UsageError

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
        bool, typer.Option("--move", help="Move the client's own servers behind the gateway.")
    ] = False,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GLOB", help="Give this IDE only the tools that match. It can be repeated."
        ),
    ] = None,
    all_tools: Annotated[
        bool, typer.Option("--all-tools", help="Remove the --only of an earlier install.")
    ] = False,
    registry: RegistryOption = None,
    principal: Annotated[
        str | None,
        typer.Option(
            "--as", metavar="PRINCIPAL", help="The IDE's principal. Default: as before, or local."
        ),
    ] = None,
    person: PersonOption = None,
) -> None:
    """Add the gateway to an IDE's config file, as the server `trunkline`."""
    from trunkline.guard.permissions import check_person_name
    from trunkline.registry import ide_installer

    if person is not None:
        check_person_name(person)
    check_only(only)
    if only and all_tools:
        raise UsageError("Give either --only or --all-tools.")
    globs: list[str] | None = [] if all_tools else only or None
    for line in ide_installer.install(
        client, config, registry, principal, move=move, person=person, only=globs
    ):
        print_message(line)
    if only:
        for warning in run_until_signal(lambda: _check_against_cached_lists(registry, only)):
            print_message(f"Warning: {warning}")


async def _check_against_cached_lists(registry: Path | None, globs: list[str]) -> list[str]:
    from trunkline.runtime.runtime import Runtime
    from trunkline.runtime.warnings import find_unmatched_only

    try:
        async with Runtime.open(registry, lazy=True) as runtime:
            return list(find_unmatched_only(runtime.catalog, globs))
    except TrunklineError as error:  # the gateway is installed, so the command has not failed
        return [str(error)]


def uninstall(
    client: ClientArgument,
    config: ConfigOption = None,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
) -> None:
    """Remove the gateway from an IDE's config file, and restore the servers that were moved."""
    from trunkline.registry import ide_installer

    for line in ide_installer.uninstall(client, config, registry):
        print_message(line)
