"""`init`, `doctor` and `schema`: getting a registry, and getting it right."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trunkline.cli.options import As, AsJson, Registry
from trunkline.cli.output import print_json, print_rows, say
from trunkline.cli.running import with_host
from trunkline_common.json_values import Json

if TYPE_CHECKING:
    from trunkline.host import Host
    from trunkline.runtime.health import ServerRow


def init(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Default: here.")] = None,
    registry: Annotated[
        Path | None, typer.Option("--registry", metavar="FILE", help="The file to write.")
    ] = None,
    principal: Annotated[str, typer.Option("--as", hidden=True)] = "local",
) -> None:
    """Write a working registry.yaml, with a made-up company to try it on."""
    from trunkline.registry.starter import write_starter

    path = (folder or Path()) / (registry or "registry.yaml")
    write_starter(path)
    say(f"Wrote {path} and the sample data beside it.")
    _offer_includes(path)
    say("Try:\n")
    if path.parent != Path():
        say(f"  cd {shlex.quote(str(path.parent))}")
    flag = "" if path.name == "registry.yaml" else f" --registry {shlex.quote(path.name)}"
    say(f"  trunkline doctor{flag}\n  trunkline route examples/calls.json{flag}")


def _offer_includes(registry: Path) -> None:
    from trunkline.registry.starter import find_ide_servers, format_includes

    found = find_ide_servers(registry.parent)
    if found and not (sys.stdin.isatty() and sys.stderr.isatty()):
        lines = format_includes([{"path": path} for path in found])
        return say(f"To use the servers that your IDEs have, add this to it:\n\n{lines}")
    chosen: list[Json] = []
    for path, entries in found.items():
        say(f"\n{path} has {', '.join(entry.name for entry in entries)}.")
        if not _agrees("Include them?"):
            continue
        chosen.append({"path": path, "trust": []})
        for entry in entries:
            if "url" in entry.settings:
                say(f"{entry.name} is remote. Unless it is trusted, all its tools count as writes.")
                if _agrees("Trust what it says of its tools?"):
                    chosen[-1]["trust"].append(entry.name)
    if chosen:
        with registry.open("a", encoding="utf-8") as stream:
            stream.write(f"\n# Servers from IDE config files.\n{format_includes(chosen)}")
    return None


def _agrees(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes", "是")


def doctor(registry: Registry = None, principal: As = "local", as_json: AsJson = False) -> None:
    """Start every server, and say what is wrong with it or with the registry."""

    async def examine(host: "Host") -> "tuple[list[ServerRow], list[str]]":
        return await host.servers(), await host.warnings()

    rows, warnings = with_host(registry, examine)
    columns = ["name", "status", "protocol", "tools", "capabilities"]
    print_rows(rows, columns, as_json, empty="The registry names no servers.")
    for row in [] if as_json else rows:
        if row["error"]:
            say(f"\n{row['name']} is down: {row['error']}")
        for tool, why in row["set_aside"].items():
            say(f"\n{row['name']}: the tool {tool} is set aside: {why}.")
        if assumed := row["assumed_writes"]:
            more = f" and {len(assumed) - 10} more" if len(assumed) > 10 else ""
            say(
                f"\n{row['name']}: assumed to write: {', '.join(assumed[:10])}{more}. Set each "
                "tool's `effect`, or `trusted: true` if the server annotates its tools honestly."
            )
    for warning in warnings:
        say(f"\nWarning: {warning}")
    if any(row["status"] == "down" for row in rows):
        raise typer.Exit(1)


def schema(registry: Registry = None, principal: As = "local") -> None:
    """Print the JSON Schema of registry.yaml, for editors."""
    from trunkline.registry.schema import Settings

    print_json(Settings.model_json_schema())
