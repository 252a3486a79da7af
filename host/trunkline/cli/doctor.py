"""The command `doctor`, which checks the servers and the registry."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trunkline.cli.completion import complete_server
from trunkline.cli.event_loop import run_until_signal
from trunkline.cli.options import JsonOption, PersonOption, PrincipalOption, RegistryOption
from trunkline.cli.output import print_json, print_message, print_rows
from trunkline.cli.server_view import print_problems, print_tools

if TYPE_CHECKING:
    from trunkline.catalog.tool import Tool
    from trunkline.registry.loader import Registry
    from trunkline.runtime.health import ServerRow


@dataclass(frozen=True)
class _Findings:
    """All that `doctor` prints."""

    rows: "list[ServerRow]"
    tools: "list[Tool] | None"
    """Set if one server was named, and it is up."""
    switched_off: list[str]
    """A sentence for each server that is."""
    merged: list[str]
    """A sentence for each server that several IDEs have."""
    warnings: list[str]
    hook_error: str | None


def doctor(
    server: Annotated[
        str | None,
        typer.Argument(
            metavar="SERVER",
            help="Start only this server, and show its tools too.",
            autocompletion=complete_server,
        ),
    ] = None,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Start every server, and report problems with the servers or the registry."""
    found = run_until_signal(lambda: _examine(registry, server, person or principal))
    if as_json:
        print_json(found.rows)
    else:
        _print_servers(found)
    for note in (*found.switched_off, *found.merged):
        gap = "\n" if found.rows else ""
        print_message(f"{gap}{note}")
    for warning in found.warnings:
        print_message(f"\nWarning: {warning}")
    if found.hook_error:
        print_message(f"\nEvery call is refused, because a hook cannot load: {found.hook_error}")
    if found.hook_error or any(row["status"] == "down" for row in found.rows):
        raise typer.Exit(1)


async def _examine(path: Path | None, server: str | None, person: str) -> _Findings:
    from trunkline.host import Host
    from trunkline.runtime.health import check_server
    from trunkline.runtime.runtime import Runtime

    async with Runtime.open(path) as runtime:
        host, registry = Host(runtime), runtime.current_registry()
        entries, tools = registry.settings.servers, None
        if server is None:
            rows = await host.servers(person=person)
        elif report := await check_server(registry, await runtime.catalogs.of(person), server):
            rows = [report.row]
            tools = report.tools if report.row["status"] == "up" else None
        else:
            rows = []
        shown = [name for name in entries if server in (None, name)]
        return _Findings(
            rows,
            tools,
            [_describe_switched_off(registry, name) for name in shown if not entries[name].enabled],
            [note for name in shown if (note := _describe_merge(registry, name))],
            await host.warnings(server, person=person),
            await host.hook_error(),
        )


def _describe_switched_off(registry: "Registry", name: str) -> str:
    entry = registry.included.get(name)
    names = entry.switched_off_under if entry else []
    keys = ", ".join(f"`servers.{one}.enabled: false`" for one in names or [name])
    return f"{name} is switched off ({keys}), so it was not started."


def _describe_merge(registry: "Registry", name: str) -> str | None:
    first = registry.included.get(name)
    if first is None or not (first.twins or first.aliases):
        return None
    entries = [first, *first.twins]
    parts = [f"{entry.name} in {entry.origin.path}" for entry in entries]
    for alias in first.aliases:
        if all(entry.name != alias.name for entry in entries):
            state = "uninstalled" if alias.is_served else "not served"
            parts.append(f"{alias.name} ({state})")
    note = f"These are one server, which is listed as {name}: {', '.join(parts)}."
    if first.aliases and registry.settings.hooks:
        note += " To cover all of its names, a hook must test `call.names` or `call.servers`."
    return note


def _print_servers(found: _Findings) -> None:
    if found.rows or not found.switched_off:
        columns = ["name", "status", "protocol", "tools", "capabilities"]
        empty = "The registry names no servers. Add one with `trunkline add`."
        print_rows(found.rows, columns, as_json=False, empty=empty)
    if found.tools:
        print()
        print_tools(found.tools)
    for row in found.rows:
        print_problems(row)
