"""`ask` and `chat`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from trunkline.cli import asking
from trunkline.cli.options import As, AsJson, Project, Registry, Yes
from trunkline.cli.output import print_json, print_text, say, shortened
from trunkline.cli.running import with_lasting_host
from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.json_values import compact_json
from trunkline_common.terminal import printable

if TYPE_CHECKING:
    from trunkline.agent.events import RunEvent
    from trunkline.agent.runs import Run
    from trunkline.guard.approvals import Approver
    from trunkline.host import Host


Mode = Annotated[
    Literal["auto", "react", "plan"], typer.Option(help="auto tries the skills first.")
]
Conversation = Annotated[str | None, typer.Option(metavar="ID", help="Go on with this one.")]
_MOST_FILE_CHARS = 64 << 20


def _many(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=f"{help} May be repeated.")


def ask(
    text: Annotated[list[str], typer.Argument(help="What you want, in English or Chinese.")],
    mode: Mode = "auto",
    conversation: Conversation = None,
    constraint: Annotated[list[str] | None, _many("TEXT", "Told to the model each time.")] = None,
    require: Annotated[list[str] | None, _many("CEL", "A rule for this run's calls.")] = None,
    expect: Annotated[list[str] | None, _many("CEL", "Must hold of answer and calls.")] = None,
    file: Annotated[Path | None, typer.Option(help="A text file of any length.")] = None,
    project: Project = None,
    yes: Yes = False,
    detach: Annotated[bool, typer.Option("--detach", help="Hand it to the workers.")] = False,
    registry: Registry = None,
    principal: As = "local",
    as_json: AsJson = False,
) -> None:
    """Have the agent do a task. A known one needs no model."""
    if detach and yes:
        raise UsageError("--yes is for a person who stays. A detached run waits for approval.")
    document = file and _read(file)
    narrator = Narrator(streams=False) if sys.stderr.isatty() else None

    async def work(host: "Host") -> "Run":
        here = partial(host.ask, approve=approver(yes), on_event=narrator)
        return await (host.detach if detach else here)(
            " ".join(text),
            principal=principal,
            mode=mode,
            conversation=conversation,
            constraints=constraint or (),
            require=require or (),
            expect=expect or (),
            document=document,
            project=project,
        )

    run = with_lasting_host(registry, work)
    if not detach:
        conclude(run, as_json)
    elif as_json:
        print_json(run.as_json())
    else:
        print(run.id)
        say(f"Follow it with: trunkline runs show {run.id}")


def chat(
    mode: Mode = "auto",
    conversation: Conversation = None,
    project: Project = None,
    yes: Yes = False,
    registry: Registry = None,
    principal: As = "local",
) -> None:
    """Talk with the agent. Ctrl-D ends it."""

    async def work(host: "Host") -> None:
        talk = conversation
        while (line := await asking.read_line("> ")) and line.strip() not in ("/exit", "/quit"):
            if not line.strip():
                continue
            narrator = Narrator(streams=True)
            run = await host.ask(
                line,
                principal=principal,
                mode=mode,
                conversation=talk,
                project=project,
                approve=approver(yes),
                on_event=narrator,
            )
            talk = run.conversation
            narrator.finish(run.answer or run.question or run.reason or "")
            _warn(run)
        if talk:
            say(f"\nGo on later with: trunkline chat --conversation {talk}")

    with_lasting_host(registry, work)


def approver(yes: bool) -> "Approver | None":
    return asking.agree if yes else asking.approve if sys.stdin.isatty() else None


def conclude(run: "Run", as_json: bool) -> None:
    if as_json:
        print_json(run.as_json())
    elif run.answer is not None:
        print_text(run.answer)
    else:
        say(run.reason or "")
    if not as_json:
        _warn(run)
    if run.state != "FINISHED":
        raise typer.Exit(1 if run.state == "FAILED" else 3)


def _warn(run: "Run") -> None:
    for warning in run.warnings:
        if warning not in (run.answer or ""):
            say(f"Warning: {warning}")


class Narrator:
    """Calls go to stderr as they happen. If it streams, so does the text, to stdout."""

    def __init__(self, *, streams: bool) -> None:
        self._streams, self._streamed = streams, ""

    def __call__(self, event: "RunEvent") -> None:
        if event["type"] == "text" and self._streams:
            self._streamed += event["text"]
            print(printable(event["text"]), end="", flush=True)
        elif line := _line(event):
            if self._streamed:
                print(flush=True)
            self._streamed = ""
            say(f"  {line}")

    def finish(self, answer: str) -> None:
        shown = self._streamed.strip()
        rest = answer.removeprefix(shown) if answer.startswith(shown) else f"\n{answer}"
        print(printable(rest), flush=True)


def _line(event: "RunEvent") -> str | None:
    match event["type"]:
        case "call":
            given = event["arguments"]
            shown = shortened(given if isinstance(given, str) else compact_json(given), 100)
            return f"→ {event['tool']} {shown}"
        case "result" if event["status"] != "ok":
            return f"✗ {event['tool']}: {event['status']}"
        case "retract":
            return f"That answer is being corrected. {event['why']}"
        case "progress":
            return f"Read piece {event['done']} of {event['of']}"
        case _:
            return None


def _read(file: Path) -> str:
    from trunkline_common.text import open_text

    try:
        with open_text(file, None) as stream:
            text = stream.read(_MOST_FILE_CHARS + 1)
    except TrunklineError as error:
        raise UsageError(str(error)) from None
    if len(text) > _MOST_FILE_CHARS:
        raise UsageError(f"{file} has more than {_MOST_FILE_CHARS:,} characters.")
    return text
