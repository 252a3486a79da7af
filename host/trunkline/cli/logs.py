"""The command `logs`, which prints what a server wrote to stderr."""

import shlex
import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

from trunkline.cli.options import PersonOption, PrincipalOption, RegistryOption, ServerArgument
from trunkline.cli.output import format_local_time, print_message

if TYPE_CHECKING:
    from trunkline.registry.loader import Registry
    from trunkline.sources.server_log import LogLine

_POLL_SECONDS = 0.2


def logs(
    server: ServerArgument,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing new lines, until Ctrl-C.")
    ] = False,
    lines: Annotated[
        int | None,
        typer.Option("--lines", "-n", min=0, metavar="N", help="Begin with the last N lines."),
    ] = None,
    timestamps: Annotated[
        bool, typer.Option("--timestamps", "-t", help="Print the time before each line.")
    ] = False,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
) -> None:
    """Print what a server wrote to stderr, in any process of this registry."""
    from trunkline.registry.loader import load_registry
    from trunkline.runtime.server_output import ServerOutput

    loaded = load_registry(registry)
    output = ServerOutput(loaded, server, principal, person)

    def show(found: "list[LogLine]") -> None:
        for line in found:
            stamp = f"{format_local_time(line.time.isoformat())}  " if timestamps else ""
            print(stamp + line.text)
        sys.stdout.flush()

    found = output.read_new()
    show(found if lines is None else found[max(len(found) - lines, 0) :])
    if output.has_lines_of_others:
        print_message(f"What {server} wrote for other persons is left out. See --person.")
    elif not found:
        print_message(_explain_no_output(loaded, server))
    while follow and _can_log(loaded, server):
        time.sleep(_POLL_SECONDS)
        show(output.read_new())


def _can_log(registry: "Registry", server: str) -> bool:
    """False for a source that runs elsewhere."""
    entry = registry.settings.servers.get(server)
    return entry is None or any(getattr(entry, key, None) for key in ("command", "python"))


def _explain_no_output(registry: "Registry", server: str) -> str:
    doctor = f"`trunkline doctor {shlex.quote(server)}`"
    if not _can_log(registry, server):
        return (
            f"{server} is remote, so its log is where it runs. {doctor} checks it, "
            "and `trunkline calls list` shows the calls."
        )
    if server not in registry.settings.enabled_servers:
        return f"{server} is switched off, and has no output from earlier runs."
    return f"{server} has no output yet. It has not run, or was silent. {doctor} starts it."
