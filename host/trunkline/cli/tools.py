"""The commands `tools`, `search`, `route` and `call`."""

import json
import shutil
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from trunkline.cli import prompts
from trunkline.cli.event_loop import run_with_host, run_with_listing_host
from trunkline.cli.options import (
    JsonOption,
    KeyOption,
    PersonOption,
    PrincipalOption,
    RegistryOption,
    WholeResultOption,
    YesOption,
)
from trunkline.cli.output import print_json, print_message, print_rows, print_text
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json

MAX_MESSAGE_BYTES = 64 << 20

FreshOption = Annotated[
    bool, typer.Option("--fresh", help="Start every server, and use no cached list of tools.")
]


def tools(
    format: Annotated[
        Literal["openai", "responses", "anthropic", "gemini", "mcp"] | None,
        typer.Option(help="Print the tools as JSON, in this API's format."),
    ] = None,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
    fresh: FreshOption = False,
) -> None:
    """List the tools that a principal may use."""
    found = run_with_listing_host(
        registry,
        lambda host: host.tools(principal=principal, person=person, format=format),
        fresh=fresh,
    )
    empty = f"{principal} may use no tools. `trunkline doctor` shows the servers."
    print_rows(found, ["name", "effect", "description"], as_json or bool(format), empty=empty)


def route(
    file: Annotated[
        Path | None, typer.Argument(help="A message or a whole API response. Default: stdin.")
    ] = None,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    key: KeyOption = None,
    yes: YesOption = False,
) -> None:
    """Run the tool calls of a model's message, and print each result under its id."""
    reply, approve = _read_json(file), prompts.approve_all if yes else None
    print_json(
        run_with_host(
            registry,
            lambda host: host.route(
                reply, principal=principal, person=person, key=key, approve=approve
            ),
        )
    )


def call(
    tool: Annotated[str, typer.Argument(help="A name that `trunkline tools` lists.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(help="One JSON object, or key=value pairs.")
    ] = None,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    key: KeyOption = None,
    yes: YesOption = False,
    as_json: WholeResultOption = False,
) -> None:
    """Call one tool."""
    parsed = parse_pairs(arguments or [])
    approve = prompts.approve_all if yes else prompts.ask_approval
    result = run_with_host(
        registry,
        lambda host: host.call(
            tool,
            parsed,
            principal=principal,
            person=person,
            key=key,
            approve=approve,
            repeat=prompts.ask_repeat,
        ),
    )
    if as_json:
        print_json(result.raw)
    elif result.error and sys.stdout.isatty():
        print_message(f"{result.error.code}: {result.error.message}")
    elif sys.stdout.isatty():
        from trunkline.cli.result_view import format_result, has_unshown_data

        print_text(format_result(result, shutil.get_terminal_size().columns))
        if has_unshown_data(result):
            print_message("The result has more data. Add --json to see all of it.")
    else:
        print_text(result.text)
    if result.earlier_call:
        print_message(f"Not run again: this is the result of {result.earlier_call}.")
    if result.error:
        raise exit_for_failure(result.error)


def exit_for_failure(failure: Failure) -> typer.Exit:
    """Print the command that lets a failed call go on, if any, and return the exit to raise."""
    from trunkline.guard.failures import FailureDetails

    details = FailureDetails.of(failure)
    if id_ := details.approval_id:
        print_message(f"To approve it: trunkline approvals approve {id_}")
    if id_ := details.call_id:
        command = f"trunkline calls settle {id_} --applied (or --not-applied)"
        print_message(f"When you know whether it happened: {command}")
    return typer.Exit(3 if failure.code is Code.APPROVAL_REQUIRED else 1)


def _read_json(file: Path | None) -> object:
    from_stdin = file is None or str(file) == "-"
    source = "stdin" if from_stdin else file
    if from_stdin and sys.stdin.isatty():
        raise UsageError("Name a file, such as examples/calls.json, or pipe a message to stdin.")
    try:
        with sys.stdin.buffer if file is None or from_stdin else file.open("rb") as stream:
            content = stream.read(MAX_MESSAGE_BYTES + 1)
        if len(content) > MAX_MESSAGE_BYTES:
            raise UsageError(f"{source} is larger than {MAX_MESSAGE_BYTES >> 20} MB.")
        return json.loads(content)
    except OSError as error:
        raise UsageError(f"Cannot read {source}: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{source} is not Unicode text. Save it as UTF-8.") from None
    except ValueError as error:
        raise UsageError(f"{source} is not JSON: {error}.") from None
    except RecursionError:
        raise UsageError(f"{source} is nested too deeply.") from None


def parse_pairs(items: list[str]) -> Json | str:
    """Values stay text here. The guard decodes those for which the schema forbids a string."""
    if len(items) == 1 and items[0].lstrip().startswith("{"):
        return items[0]
    pairs: Json = {}
    for item in items:
        key, equals, value = item.partition("=")
        if not key or not equals:
            raise UsageError(f"{item!r} is not key=value. Give pairs, or one JSON object.")
        if key in pairs:
            raise UsageError(f"""{key} is given twice. Write a list as {key}='["a", "b"]'.""")
        pairs[key] = value
    return pairs


def search(
    query: Annotated[list[str], typer.Argument(help="The task, in your own words.")],
    limit: Annotated[int, typer.Option(min=1, help="The maximum number of tools.")] = 5,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
    fresh: FreshOption = False,
) -> None:
    """Find the tools that fit a task."""
    text = " ".join(query)
    found = run_with_listing_host(
        registry,
        lambda host: host.search(
            text, limit=limit, principal=principal, person=person, learn=False
        ),
        fresh=fresh,
    )
    print_rows(found["tools"], ["name", "effect", "description"], as_json, empty="No tool fits.")
    if found["tools"] and not found["confident"]:
        print_message("None of these tools fits the task well.")
