"""`eval`: scores on labelled cases."""

from pathlib import Path
from typing import Annotated

import typer

from trunkline.cli.options import As, AsJson, Registry
from trunkline.cli.output import print_fields, print_json, print_rows
from trunkline.cli.running import with_host
from trunkline_common.command import new_app

app = new_app("Score the host on your own labelled cases.")


@app.command()
def search(
    file: Annotated[Path, typer.Argument(help="JSON Lines, CSV or XLSX of query and relevant.")],
    registry: Registry = None,
    principal: As = "local",
    as_json: AsJson = False,
) -> None:
    """Score tool search, and list its misses."""
    from trunkline.evaluation.search import evaluate

    scores = with_host(registry, lambda host: evaluate(host, file, principal))
    if as_json:
        return print_json(scores)
    misses = scores.pop("misses")
    print_fields(scores, as_json=False)
    print()
    return print_rows(misses, ["line", "missing", "found", "query"], False, empty="No misses.")
