"""The commands `init` and `schema`, which create a registry and describe its keys."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from trunkline.cli.options import PrincipalOption, RegistryOption
from trunkline.cli.output import print_json, print_message
from trunkline.cli.prompts import confirm, is_interactive
from trunkline_common.json_values import Json

_FIRST_COMMANDS = ("trunkline doctor{flag}", "trunkline route examples/calls.json{flag}")
_FIRST_COMMANDS_IF_EMPTY = (
    "trunkline-tickets import EXPORT",
    "trunkline-knowledge index FOLDER",
    "trunkline-suppliers import deliveries FILE",
    'trunkline ask "How many tickets are unresolved?"{flag}',
)


def init(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Default: the current folder.")
    ] = None,
    registry: Annotated[
        Path | None, typer.Option("--registry", metavar="FILE", help="The file to write.")
    ] = None,
    empty: Annotated[
        bool, typer.Option("--empty", help="For your own records: empty stores, and no sample.")
    ] = False,
    principal: Annotated[str, typer.Option("--as", hidden=True)] = "local",
) -> None:
    """Write a working registry.yaml, with sample data of a fictional company."""
    from trunkline.registry.starter import write_starter

    path = (folder or Path()) / (registry or "registry.yaml")
    write_starter(path, with_sample=not empty)
    print_message(f"Wrote {path}." if empty else f"Wrote {path} and the sample data beside it.")
    _offer_includes(path)
    print_message("Try:\n")
    if path.parent != Path():
        print_message(f"  cd {shlex.quote(str(path.parent))}")
    flag = "" if path.name == "registry.yaml" else f" --registry {shlex.quote(path.name)}"
    for command in _FIRST_COMMANDS_IF_EMPTY if empty else _FIRST_COMMANDS:
        print_message(f"  {command.format(flag=flag)}")


def _offer_includes(registry: Path) -> None:
    from trunkline.registry.starter import find_ide_servers, format_includes

    found = find_ide_servers(registry.parent)
    if found and not is_interactive():
        lines = format_includes([{"path": path} for path in found])
        return print_message(
            f"To use the servers that your IDEs have, add this to the registry:\n\n{lines}"
        )
    chosen: list[Json] = []
    for path, entries in found.items():
        print_message(f"\n{path} has {', '.join(entry.name for entry in entries)}.")
        if not confirm("Include them?"):
            continue
        chosen.append({"path": path, "trust": []})
        for entry in entries:
            if "url" in entry.settings:
                print_message(
                    f"{entry.name} is remote. Unless it is trusted, all its tools count as writes."
                )
                if confirm("Trust its annotations of which tools only read?"):
                    chosen[-1]["trust"].append(entry.name)
    if chosen:
        with registry.open("a", encoding="utf-8") as stream:
            stream.write(f"\n# Servers from IDE config files.\n{format_includes(chosen)}")
    return None


def schema(registry: RegistryOption = None, principal: PrincipalOption = "local") -> None:
    """Print the JSON Schema of registry.yaml, for editors."""
    from trunkline.registry.schema import Settings

    print_json(Settings.model_json_schema())
