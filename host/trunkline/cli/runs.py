"""`runs`, `memory` and `skills`: the agent's records."""

from datetime import datetime
from typing import Annotated

import typer

from trunkline.cli.agent import approver, conclude
from trunkline.cli.options import As, AsJson, Project, Registry, Yes
from trunkline.cli.output import print_json, print_rows, print_text, say, shortened
from trunkline.cli.records import Id
from trunkline.cli.running import with_host, with_lasting_host
from trunkline_common.command import new_app
from trunkline_common.json_values import Json

runs = new_app("List, show and resume the agent's runs.")
memory = new_app("What the agent remembers of you.")
skills = new_app("The skills of the registry.")

_BAR = 20


@runs.command("list")
def list_runs(
    state: Annotated[str | None, typer.Option(help="Such as WAITING_APPROVAL.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="The most rows.")] = 100,
    registry: Registry = None,
    principal: As = "local",
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    rows = with_host(
        registry, lambda host: host.runs(principal=principal, state=state, limit=limit)
    )
    for row in [] if as_json else rows:
        row["started"] = f"{datetime.fromisoformat(row['started']).astimezone():%F %T}"
    columns = ["id", "started", "principal", "state", "goal"]
    print_rows(rows, columns, as_json, empty="There are no runs. Start one with `trunkline ask`.")


@runs.command()
def show(
    id: Id, registry: Registry = None, principal: As = "local", as_json: AsJson = False
) -> None:
    """Draw a run's timeline, with the time and tokens of each step."""
    run = with_host(registry, lambda host: host.run_record(id, principal=principal))
    if as_json:
        return print_json(run.as_json())
    goal = shortened(run.goal, 500)
    print_text(f"{run.id}  {run.state}  {run.mode}  {run.conversation}\n{goal}\n")
    total, spent = max(sum(move["ms"] for move in run.transitions), 1), 0
    moves: list[Json] = []
    for move in run.transitions:
        bar = "·" * (spent * _BAR // total) + "█" * max(move["ms"] * _BAR // total, 1)
        moves.append({**move, "time": bar.ljust(_BAR, "·")[-_BAR:], "step": move["from"]})
        spent += move["ms"]
    print_rows(moves, ["step", "time", "ms", "tokens", "to", "why"], False, empty="")
    print()
    print_rows(
        run.calls, ["id", "tool", "status", "duration_ms", "arguments"], False, empty="No calls."
    )
    return print_text(f"\n{run.answer or run.reason or ''}")


@runs.command()
def resume(
    id: Id,
    reply: Annotated[str | None, typer.Argument(help="The answer to its question.")] = None,
    yes: Yes = False,
    registry: Registry = None,
    principal: As = "local",
    as_json: AsJson = False,
) -> None:
    """Go on with a run that waits, or whose process died."""
    run = with_lasting_host(
        registry, lambda host: host.resume(id, reply, principal=principal, approve=approver(yes))
    )
    conclude(run, as_json)


@runs.command()
def case(
    id: Id,
    tag: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    registry: Registry = None,
    principal: As = "local",
) -> None:
    """Print a run as a case for `eval tasks`. Append it to your file."""
    from trunkline.evaluation.tasks import case_of

    run = with_host(registry, lambda host: host.run_record(id, principal=principal))
    print_text(case_of(run, tag or []).model_dump_json(exclude_defaults=True))


@memory.command("list")
def list_memories(
    registry: Registry = None, principal: As = "local", as_json: AsJson = False
) -> None:
    """List your memories."""
    rows = with_host(registry, lambda host: host.memories(principal=principal))
    print_rows(rows, ["id", "project", "source", "text"], as_json, empty="Nothing is remembered.")


@memory.command()
def add(
    text: list[str], project: Project = None, registry: Registry = None, principal: As = "local"
) -> None:
    """Remember a preference or a convention."""
    words = " ".join(text)
    print(
        with_host(registry, lambda host: host.remember(words, project=project, principal=principal))
    )


@memory.command()
def forget(id: Id, registry: Registry = None, principal: As = "local") -> None:
    """Delete a memory."""
    with_host(registry, lambda host: host.forget(id, principal=principal))
    say(f"{id} is forgotten.")


@skills.command("list")
def list_skills(
    registry: Registry = None, principal: As = "local", as_json: AsJson = False
) -> None:
    """List the skills that a principal may use. `doctor` says why one is missing."""
    rows = with_host(registry, lambda host: host.skills(principal=principal))
    empty = "There are no skills. Name their folder under `skills` in the registry."
    print_rows(rows, ["name", "tool", "description"], as_json, empty=empty)
