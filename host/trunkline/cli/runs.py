"""The `runs`, `memory` and `skills` commands, which show the agent's data."""

from typing import Annotated

import typer

from trunkline.cli.agent import choose_approver, print_outcome
from trunkline.cli.call_tree import AllCallsOption, print_call_tree
from trunkline.cli.event_loop import run_with_host, run_with_reloading_host
from trunkline.cli.options import (
    IdArgument,
    JsonOption,
    ModelOption,
    PersonOption,
    PrincipalOption,
    ProjectOption,
    RegistryOption,
    YesOption,
)
from trunkline.cli.output import (
    format_local_time,
    print_json,
    print_message,
    print_rows,
    print_text,
    shorten,
)
from trunkline_common.command import new_app
from trunkline_common.json_values import Json

runs = new_app("List, show and resume the agent's runs.")
memory = new_app("List and edit what the agent remembers about you.")
skills = new_app("List the skills of the registry, or copy a shipped one to edit it.")

_BAR_WIDTH = 20


@runs.command("list")
def list_runs(
    state: Annotated[
        str | None, typer.Option(help="Only this state, such as WAITING_APPROVAL.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="The maximum number of rows.")] = 100,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """List runs, newest first."""
    rows = run_with_host(
        registry,
        lambda host: host.runs(principal=principal, person=person, state=state, limit=limit),
    )
    if not as_json:
        for row in rows:
            row["started"] = format_local_time(row["started"])
    columns = ["id", "started", "person", "state", "goal"]
    print_rows(rows, columns, as_json, empty="There are no runs. Start one with `trunkline ask`.")


@runs.command()
def show(
    id: IdArgument,
    show_all: AllCallsOption = False,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a run's timeline, with the time and tokens of each step."""
    run = run_with_host(
        registry, lambda host: host.run_record(id, principal=principal, person=person)
    )
    if as_json:
        return print_json(run.as_json())
    goal = shorten(run.goal, 500)
    print_text(f"{run.id}  {run.state}  {run.mode}  {run.conversation}\n{goal}\n")
    for exchange in run.exchanges:
        print_text(f"{exchange.question}\n> {exchange.reply or '(not answered)'}\n")
    total, spent = max(sum(transition["ms"] for transition in run.transitions), 1), 0
    rows: list[Json] = []
    for transition in run.transitions:
        bar = "·" * (spent * _BAR_WIDTH // total) + "█" * max(
            transition["ms"] * _BAR_WIDTH // total, 1
        )
        rows.append(
            {
                **transition,
                "time": bar.ljust(_BAR_WIDTH, "·")[-_BAR_WIDTH:],
                "step": transition["from"],
            }
        )
        spent += transition["ms"]
    print_rows(rows, ["step", "time", "ms", "tokens", "to", "why"], False, empty="")
    print()
    print_call_tree(run.lookups + run.calls, show_all=show_all)
    return print_text(f"\n{run.answer or run.reason or ''}")


@runs.command()
def resume(
    id: IdArgument,
    reply: Annotated[str | None, typer.Argument(help="The answer to the run's question.")] = None,
    model: ModelOption = None,
    yes: YesOption = False,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Continue a run that is waiting, whose process died, or whose model was unavailable."""
    run = run_with_reloading_host(
        registry,
        lambda host: host.resume(
            id, reply, principal=principal, person=person, model=model, approve=choose_approver(yes)
        ),
    )
    print_outcome(run, as_json)


@runs.command()
def case(
    id: IdArgument,
    tag: Annotated[
        list[str] | None, typer.Option(help="A tag for the case. May be repeated.")
    ] = None,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
) -> None:
    """Print a run as a case for `eval tasks`. Append it to your file."""
    from trunkline.evaluation.tasks import make_case

    run = run_with_host(
        registry, lambda host: host.run_record(id, principal=principal, person=person)
    )
    print_text(make_case(run, tag or []).model_dump_json(exclude_defaults=True))


@memory.command("list")
def list_memories(
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """List your memories."""
    rows = run_with_host(registry, lambda host: host.memories(principal=principal, person=person))
    print_rows(rows, ["id", "project", "source", "text"], as_json, empty="There are no memories.")


@memory.command()
def add(
    text: list[str],
    project: ProjectOption = None,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
) -> None:
    """Remember a preference or a convention."""
    joined = " ".join(text)
    id_ = run_with_host(
        registry,
        lambda host: host.remember(joined, project=project, principal=principal, person=person),
    )
    print(id_)


@memory.command()
def forget(
    id: IdArgument,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
) -> None:
    """Delete a memory."""
    run_with_host(registry, lambda host: host.forget(id, principal=principal, person=person))
    print_message(f"Deleted {id}.")


@skills.command("list")
def list_skills(
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the skills that a principal may use. `doctor` says why one is missing."""
    rows = run_with_host(registry, lambda host: host.skills(principal=principal, person=person))
    empty = "There are no skills. Name their folder under `skills` in the registry."
    print_rows(rows, ["name", "tool", "shipped", "description"], as_json, empty=empty)


@skills.command("copy")
def copy_skill(
    name: Annotated[str, typer.Argument(help="A shipped skill, as `skills list` shows it.")],
    registry: RegistryOption = None,
) -> None:
    """Copy a shipped skill into your skills folder. Once you edit the copy, it is used instead."""
    from trunkline.registry.loader import load_registry
    from trunkline.skills.copies import copy_shipped_skill

    print_message(f"Wrote {copy_shipped_skill(name, load_registry(registry))}.")
