"""`eval`: scores on labelled cases."""

from pathlib import Path
from typing import Annotated

import typer

from trunkline.cli import asking
from trunkline.cli.options import As, AsJson, Registry, Yes
from trunkline.cli.output import print_fields, print_json, print_rows
from trunkline.cli.running import with_host
from trunkline_common.command import new_app

app = new_app("Score the host on your own labelled cases.")


@app.command()
def search(
    file: Annotated[Path, typer.Argument(help="JSON Lines, CSV or XLSX of query and relevant.")],
    sheet: Annotated[str | None, typer.Option(help="Of a workbook with several.")] = None,
    registry: Registry = None,
    principal: As = "local",
    as_json: AsJson = False,
) -> None:
    """Score tool search, and list its misses."""
    from trunkline.evaluation.search import evaluate

    scores = with_host(registry, lambda host: evaluate(host, file, principal, sheet))
    if as_json:
        return print_json(scores)
    misses = scores.pop("misses")
    print_fields(scores, as_json=False)
    print()
    return print_rows(misses, ["line", "missing", "found", "query"], False, empty="No misses.")


@app.command()
def tasks(
    file: Annotated[Path, typer.Argument(help="JSON Lines of tasks and what is expected.")],
    compare: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An earlier result, saved with --json.")
    ] = None,
    yes: Yes = False,
    registry: Registry = None,
    principal: As = "local",
    as_json: AsJson = False,
) -> None:
    """Run each task for real, and score the agent."""
    from trunkline.evaluation.tasks import SCORES, compared, evaluate, read_result

    earlier, approve = compare and read_result(compare), asking.agree if yes else None
    result = with_host(registry, lambda host: evaluate(host, file, principal, approve))
    result = compared(result, earlier) if earlier else result
    if as_json:
        return print_json(result)
    for row in result["tags"]:
        row |= {k: f"{row[k]} ({change:+g})" for k, change in row.get("change", {}).items()}
    print_rows(result["tags"], ["tag", "cases", *SCORES], False, empty="")
    print()
    telling = [case for case in result["cases"] if not case["success"] or case.get("change")]
    columns = ["run", *["change"] * bool(earlier), "task", "why"]
    return print_rows(telling, columns, False, empty="Every task succeeded.")
