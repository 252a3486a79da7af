"""The `trunkline` command. Modules here import the host only when a command runs."""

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

app = new_program(
    "trunkline",
    "Use all your MCP servers through one host, with permissions, approvals and a record of calls.",
)
app.command()(setup.init)
app.command(cls=add.AddCommand, epilog=add.EPILOG)(add.add)
for command in (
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
):
    app.command()(command)
app.add_typer(resources.resources, name="resources")
app.add_typer(resources.prompts, name="prompts")
app.add_typer(records.approvals, name="approvals")
app.add_typer(records.calls, name="calls")
app.add_typer(records.pins, name="pins")
app.add_typer(secrets.app, name="secrets")
app.add_typer(runs.runs, name="runs")
app.add_typer(runs.memory, name="memory")
app.add_typer(runs.skills, name="skills")
app.add_typer(evaluation.app, name="eval")


def main() -> None:
    collect_garbage_rarely()
    run(app)
