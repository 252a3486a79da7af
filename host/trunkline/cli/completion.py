"""What a shell offers for the name of a server."""

import re

import typer

from trunkline_common.json_values import as_object

_NEEDS_NO_QUOTES = re.compile(r"\w[\w.-]*")


def complete_server(ctx: typer.Context, incomplete: str) -> list[str]:
    """The names under `servers`. Loading the included ones would make each Tab slow."""
    import yaml

    from trunkline.registry.locations import find_registry
    from trunkline_common.errors import UsageError

    try:
        content = find_registry(ctx.params.get("registry")).read_bytes()
        data = yaml.load(content, yaml.BaseLoader)
    except (UsageError, OSError, ValueError, RecursionError, yaml.YAMLError):
        return []
    # A shell inserts a name as it is, so one with `;` or `$(` would become a command.
    names = filter(_NEEDS_NO_QUOTES.fullmatch, as_object(as_object(data).get("servers")))
    return [name for name in names if name.startswith(incomplete)]
