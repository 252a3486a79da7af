"""The `trunkline` command. Modules here import the host only when a command runs."""

from trunkline.cli import (
    agent,
    calling,
    cluster,
    console,
    evaluating,
    finding,
    ides,
    login,
    records,
    runs,
    serving,
    setup,
)
from trunkline_common.command import new_app, run

app = new_app("Put all your MCP servers behind one guarded line.")
for command in (
    setup.init,
    setup.doctor,
    calling.tools,
    finding.search,
    calling.route,
    calling.call,
    agent.ask,
    agent.chat,
    cluster.worker,
    cluster.copy,
    serving.serve,
    console.console,
    ides.install,
    ides.uninstall,
    login.login,
    setup.schema,
):
    app.command()(command)
for name in ("approvals", "calls", "pins"):
    app.add_typer(getattr(records, name), name=name)
for name in ("runs", "memory", "skills"):
    app.add_typer(getattr(runs, name), name=name)
app.add_typer(evaluating.app, name="eval")


def main() -> None:
    run(app)
