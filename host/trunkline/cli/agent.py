"""The commands `ask` and `chat`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from trunkline.cli import prompts
from trunkline.cli.event_loop import run_with_reloading_host
from trunkline.cli.options import (
    JsonOption,
    ModelOption,
    PersonOption,
    PrincipalOption,
    ProjectOption,
    RegistryOption,
    YesOption,
)
from trunkline.cli.output import print_json, print_message, print_text, shorten
from trunkline.cli.resources import fetch_prompt_text
from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.json_values import compact_json
from trunkline_common.terminal import printable

if TYPE_CHECKING:
    from trunkline.agent.events import RunEvent
    from trunkline.agent.runs import Run
    from trunkline.guard.questions import Approver
    from trunkline.host import Host


ModeOption = Annotated[
    Literal["auto", "react", "plan"],
    typer.Option(help="How the agent works. auto tries the skills first."),
]
ConversationOption = Annotated[
    str | None, typer.Option(metavar="ID", help="Continue this conversation.")
]
_MAX_FILE_CHARS = 64 << 20


def _repeatable(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=f"{help} May be repeated.")


def ask(
    text: Annotated[
        list[str] | None,
        typer.Argument(help="What you want, in English or Chinese. With --prompt, its arguments."),
    ] = None,
    prompt: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Use this prompt of a server or a skill as the request."),
    ] = None,
    mode: ModeOption = "auto",
    model: ModelOption = None,
    conversation: ConversationOption = None,
    constraint: Annotated[
        list[str] | None, _repeatable("TEXT", "An instruction that the model gets at every step.")
    ] = None,
    require: Annotated[
        list[str] | None, _repeatable("CEL", "A condition that each call of this run must meet.")
    ] = None,
    expect: Annotated[
        list[str] | None,
        _repeatable("CEL", "A condition that the answer and the calls must meet at the end."),
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            help="A text file to work on. It may be longer than the model can read at once."
        ),
    ] = None,
    project: ProjectOption = None,
    yes: YesOption = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="Let a worker run the task, and return at once.")
    ] = False,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Ask the agent to do a task. A task that a skill covers needs no model."""
    if detach and yes:
        raise UsageError("--yes cannot be used with --detach. A detached run waits for approval.")
    if not text and prompt is None:
        raise UsageError("Say what you want, or name a prompt with --prompt.")
    if prompt is not None and mode == "auto":  # a prompt is written for a model, not for a skill
        mode = "react"
    document = _read_document(file) if file else None
    printer = RunPrinter(streams=False) if sys.stderr.isatty() else None

    async def read_request(host: "Host") -> str:
        if prompt is None:
            return " ".join(text or [])
        approve = choose_approver(yes)
        return await fetch_prompt_text(host, prompt, text or [], principal, person, approve)

    async def work(host: "Host") -> "Run":
        start = host.detach
        if not detach:
            start = partial(host.ask, approve=choose_approver(yes), on_event=printer)
        run = await start(
            await read_request(host),
            principal=principal,
            person=person,
            mode=mode,
            model=model,
            conversation=conversation,
            constraints=constraint or (),
            require=require or (),
            expect=expect or (),
            document=document,
            project=project,
        )
        return run if detach or as_json else await _answer_at_terminal(host, run, yes)

    run = run_with_reloading_host(registry, work)
    if not detach:
        print_outcome(run, as_json)
    elif as_json:
        print_json(run.as_json())
    else:
        print(run.id)
        print_message(f"Follow it with: trunkline runs show {run.id}")


async def _answer_at_terminal(host: "Host", run: "Run", yes: bool) -> "Run":
    """A person at the terminal answers questions at once. An empty line leaves one open."""
    while run.question and prompts.is_interactive() and sys.stdout.isatty():
        print_message(run.question)
        if not (reply := (await prompts.read_line("> ")).strip()):
            break
        run = await host.ask(
            reply,
            principal=run.principal,
            person=run.person,
            conversation=run.conversation,
            approve=choose_approver(yes),
        )
    return run


def chat(
    mode: ModeOption = "auto",
    model: ModelOption = None,
    conversation: ConversationOption = None,
    project: ProjectOption = None,
    yes: YesOption = False,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
) -> None:
    """Chat with the agent. Press Ctrl-D to end."""

    async def work(host: "Host") -> None:
        conversation_id = conversation
        while (line := await prompts.read_line("> ")) and line.strip() not in ("/exit", "/quit"):
            if not line.strip():
                continue
            printer = RunPrinter(streams=True)
            run = await host.ask(
                line,
                principal=principal,
                person=person,
                mode=mode,
                model=model,
                conversation=conversation_id,
                project=project,
                approve=choose_approver(yes),
                on_event=printer,
            )
            conversation_id = run.conversation
            printer.finish(run.answer or run.question or run.reason or "")
            _print_warnings(run)
        if conversation_id:
            print_message(f"\nContinue later with: trunkline chat --conversation {conversation_id}")

    run_with_reloading_host(registry, work)


def choose_approver(yes: bool) -> "Approver | None":
    if yes:
        return prompts.approve_all
    return prompts.ask_approval if sys.stdin.isatty() else None


def print_outcome(run: "Run", as_json: bool) -> None:
    """Print the answer, or the reason why there is none. Exits unless the run finished."""
    if as_json:
        print_json(run.as_json())
    elif run.answer is not None:
        print_text(run.answer)
    elif run.declined:
        print_text(run.reason or "")
    else:
        print_message(run.reason or "")
    if not as_json:
        _print_warnings(run)
    if run.state != "FINISHED":
        raise typer.Exit(1 if run.state == "FAILED" else 3)


def _print_warnings(run: "Run") -> None:
    for warning in run.warnings:
        if warning not in (run.answer or ""):
            print_message(f"Warning: {warning}")


class RunPrinter:
    """An event listener that prints calls to stderr. If it `streams`, text goes to stdout."""

    def __init__(self, *, streams: bool) -> None:
        self._streams, self._streamed = streams, ""

    def __call__(self, event: "RunEvent") -> None:
        if event["type"] == "text" and self._streams:
            self._streamed += event["text"]
            print(printable(event["text"]), end="", flush=True)
        elif line := _describe_event(event):
            if self._streamed:
                print(flush=True)
            self._streamed = ""
            print_message(f"  {line}")

    def finish(self, answer: str) -> None:
        shown = self._streamed.strip()
        rest = answer.removeprefix(shown) if answer.startswith(shown) else f"\n{answer}"
        print(printable(rest), flush=True)


def _describe_event(event: "RunEvent") -> str | None:
    match event["type"]:
        case "call":
            arguments = event["arguments"]
            text = arguments if isinstance(arguments, str) else compact_json(arguments)
            return f"→ {event['tool']} {shorten(text, 100)}"
        case "result" if event["status"] != "ok":
            return f"✗ {event['tool']}: {event['status']}"
        case "retract":
            return f"That answer is being corrected. {event['why']}"
        case "progress":
            return f"Read part {event['done']} of {event['of']}"
        case _:
            return None


def _read_document(file: Path) -> str:
    from trunkline_common.text import open_text

    try:
        with open_text(file, None) as stream:
            text = stream.read(_MAX_FILE_CHARS + 1)
    except TrunklineError as error:
        raise UsageError(str(error)) from None
    if len(text) > _MAX_FILE_CHARS:
        raise UsageError(f"{file} has more than {_MAX_FILE_CHARS:,} characters.")
    return text
