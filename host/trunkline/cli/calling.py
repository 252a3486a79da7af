"""`tools`, `route` and `call`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from trunkline.cli import asking
from trunkline.cli.options import As, AsJson, Key, Registry, Yes
from trunkline.cli.output import print_json, print_rows, print_text, say
from trunkline.cli.running import with_host
from trunkline_common.errors import Code, UsageError
from trunkline_common.json_values import Json

MAX_MESSAGE_BYTES = 64 << 20


def tools(
    format: Annotated[
        Literal["openai", "responses", "anthropic", "mcp"] | None,
        typer.Option(help="Print the JSON array that this API takes."),
    ] = None,
    registry: Registry = None,
    principal: As = "local",
    as_json: AsJson = False,
) -> None:
    """List the tools that a principal may use."""
    found = with_host(registry, lambda host: host.tools(principal=principal, format=format))
    empty = f"{principal} may use no tools. `trunkline doctor` shows the servers."
    print_rows(found, ["name", "effect", "description"], as_json or bool(format), empty=empty)


def route(
    file: Annotated[
        Path | None, typer.Argument(help="A message or a whole API response. Default: stdin.")
    ] = None,
    registry: Registry = None,
    principal: As = "local",
    key: Key = None,
    yes: Yes = False,
) -> None:
    """Run the tool calls of a model's message, and print each result under its id."""
    reply, approve = _read_json(file), asking.agree if yes else None
    print_json(
        with_host(
            registry, lambda host: host.route(reply, principal=principal, key=key, approve=approve)
        )
    )


def call(
    tool: Annotated[str, typer.Argument(help="A name that `trunkline tools` lists.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(help="One JSON object, or key=value pairs.")
    ] = None,
    registry: Registry = None,
    principal: As = "local",
    key: Key = None,
    yes: Yes = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole MCP result.")] = False,
) -> None:
    """Call one tool."""
    given = _read_pairs(arguments or [])
    approve = asking.agree if yes else asking.approve
    result = with_host(
        registry,
        lambda host: host.call(
            tool, given, principal=principal, key=key, approve=approve, repeat=asking.repeat
        ),
    )
    if as_json:
        print_json(result.raw)
    elif result.error and sys.stdout.isatty():
        say(f"{result.error.code}: {result.error.message}")
    elif sys.stdout.isatty() and result.data is not None and result.text.startswith("{"):
        print_json(result.data)
    else:
        print_text(result.text)
    if result.earlier_call:
        say(f"Not run again: this is the result of {result.earlier_call}.")
    if error := result.error:
        if id_ := error.details.get("approval_id"):
            say(f"To approve it: trunkline approvals approve {id_}")
        if id_ := error.details.get("call_id"):
            say(f"Once you know: trunkline calls settle {id_} --applied (or --not-applied)")
        raise typer.Exit(3 if error.code is Code.APPROVAL_REQUIRED else 1)


def _read_json(file: Path | None) -> object:
    from_stdin = file is None or str(file) == "-"
    source = "stdin" if from_stdin else file
    if from_stdin and sys.stdin.isatty():
        raise UsageError("Name a file, or pipe a message in. examples/calls.json is one.")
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


def _read_pairs(words: list[str]) -> Json | str:
    """Values stay text here. The guard decodes those for which the schema forbids a string."""
    if len(words) == 1 and words[0].lstrip().startswith("{"):
        return words[0]
    pairs: Json = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not key or not equals:
            raise UsageError(f"{word!r} is not key=value. Give pairs, or one JSON object.")
        if key in pairs:
            raise UsageError(f"""{key} is given twice. Write a list as {key}='["a", "b"]'.""")
        pairs[key] = value
    return pairs
