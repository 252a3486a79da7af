"""The `trunkline` command. Modules here import the host only when a command runs."""

import sys
from collections.abc import Callable

import typer

from trunkline.cli import (
    add,
    agent,
    cluster,
    doctor,
    evaluation,
    ides,
    login,
    logs,
    records,
    remove,
    resources,
    runs,
    secrets,
    serve,
    setup,
    tools,
)
from trunkline_common.command import new_program, run
from trunkline_common.garbage import collect_garbage_rarely

_COMMANDS: tuple[Callable[..., None], ...] = (
    setup.init,
    add.add,
    remove.remove,
    doctor.doctor,
    logs.logs,
    tools.tools,
    tools.search,
    tools.route,
    tools.call,
    agent.ask,
    agent.chat,
    cluster.worker,
    cluster.copy,
    serve.serve,
    serve.console,
    ides.install,
    ides.uninstall,
    login.login,
    setup.schema,
)
_GROUPS = {
    "resources": resources.resources,
    "prompts": resources.prompts,
    "approvals": records.approvals,
    "calls": records.calls,
    "pins": records.pins,
    "secrets": secrets.app,
    "runs": runs.runs,
    "memory": runs.memory,
    "skills": runs.skills,
    "eval": evaluation.app,
}


def main() -> None:
    collect_garbage_rarely()
    run(_build_app(sys.argv[1] if sys.argv[1:] else ""))


def _build_app(first_word: str) -> typer.Typer:
    """If the word names a command, only that is added: typer builds every one that it has."""
    app = new_program(
        "trunkline",
        "Use all your MCP servers through one host, with permissions, approvals and a record of "
        "calls.",
    )
    names = {*(command.__name__ for command in _COMMANDS), *_GROUPS}
    wanted = {first_word} if first_word in names else names
    for command in _COMMANDS:
        if command is add.add and "add" in wanted:
            app.command(cls=add.AddCommand, epilog=add.EPILOG)(command)
        elif command.__name__ in wanted:
            app.command()(command)
    for name, group in _GROUPS.items():
        if name in wanted:
            app.add_typer(group, name=name)
    return app
