"""`search`."""

from typing import Annotated

import typer

from trunkline.cli.options import As, AsJson, Registry
from trunkline.cli.output import print_rows, say
from trunkline.cli.running import with_host


def search(
    query: Annotated[list[str], typer.Argument(help="A task, in any words.")],
    limit: Annotated[int, typer.Option(min=1, help="The most tools.")] = 5,
    registry: Registry = None,
    principal: As = "local",
    as_json: AsJson = False,
) -> None:
    """Find the tools that fit a task."""
    text = " ".join(query)
    found = with_host(registry, lambda host: host.search(text, limit=limit, principal=principal))
    print_rows(found["tools"], ["name", "effect", "description"], as_json, empty="No tool fits.")
    if found["tools"] and not found["confident"]:
        say("None of these is close.")
