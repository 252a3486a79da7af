"""The `eval` commands, which score the host on labelled cases."""

from pathlib import Path
from typing import Annotated

import typer

from trunkline.cli import prompts
from trunkline.cli.event_loop import run_with_host
from trunkline.cli.options import (
    JsonOption,
    ModelOption,
    PersonOption,
    PrincipalOption,
    RegistryOption,
    YesOption,
)
from trunkline.cli.output import print_fields, print_json, print_rows
from trunkline_common.command import new_app

app = new_app("Score the host on your own labelled cases.")


@app.command()
def search(
    file: Annotated[
        Path,
        typer.Argument(help="A JSON Lines, CSV or XLSX file with the fields query and relevant."),
    ],
    sheet: Annotated[
        str | None, typer.Option(help="The sheet to read, if a workbook has several.")
    ] = None,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score tool search, and list its misses."""
    from trunkline.evaluation.search import evaluate

    scores = run_with_host(registry, lambda host: evaluate(host, file, principal, sheet, person))
    if as_json:
        return print_json(scores)
    misses = scores["misses"]
    print_fields({name: value for name, value in scores.items() if name != "misses"}, as_json=False)
    print()
    return print_rows(misses, ["line", "missing", "found", "query"], False, empty="No misses.")


@app.command()
def tasks(
    file: Annotated[
        Path, typer.Argument(help="A JSON Lines file of tasks and their expected results.")
    ],
    compare: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An earlier result, saved with --json.")
    ] = None,
    model: ModelOption = None,
    yes: YesOption = False,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run each task with real calls, and score the agent."""
    from trunkline.evaluation.tasks import SCORES, add_changes, evaluate, read_baseline

    earlier = read_baseline(compare) if compare else None
    approve = prompts.approve_all if yes else None
    result = run_with_host(
        registry, lambda host: evaluate(host, file, principal, approve, model, person)
    )
    result = add_changes(result, earlier) if earlier else result
    if as_json:
        return print_json(result)
    for row in result["tags"]:
        row |= {k: f"{row[k]} ({change:+g})" for k, change in row.get("change", {}).items()}
    print_rows(result["tags"], ["tag", "cases", *SCORES], False, empty="")
    print()
    notable = [case for case in result["cases"] if not case["success"] or case.get("change")]
    columns = ["run", "change", "task", "why"] if earlier else ["run", "task", "why"]
    return print_rows(notable, columns, False, empty="Every task succeeded.")
