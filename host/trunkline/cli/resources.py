"""The commands `resources` and `prompts`, for those of servers and of skills."""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trunkline.cli.event_loop import run_with_host
from trunkline.cli.options import (
    JsonOption,
    PersonOption,
    PrincipalOption,
    RegistryOption,
    WholeResultOption,
    YesOption,
)
from trunkline.cli.output import print_json, print_message, print_rows, print_text
from trunkline.cli.prompts import approve_all, ask_approval
from trunkline.cli.tools import exit_for_failure, parse_pairs
from trunkline_common.command import new_app
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json, as_array, as_object

if TYPE_CHECKING:
    from trunkline.calls.resource_rows import (
        PromptResult,
        PromptRow,
        ResourceRow,
        ResourceTemplateRow,
    )
    from trunkline.guard.questions import Approver
    from trunkline.host import Host
    from trunkline.sources.result import Result

resources = new_app("List and read the resources of servers and skills.")
prompts = new_app("List and get the prompts of servers and skills.")


@resources.command("list")
def list_resources(
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the resources that a principal may read."""

    async def work(host: "Host") -> "tuple[list[ResourceRow], list[ResourceTemplateRow]]":
        rows = await host.resources(principal=principal, person=person)
        if as_json:
            return rows, []
        return rows, await host.resource_templates(principal=principal, person=person)

    rows, patterns = run_with_host(registry, work)
    shown = rows if as_json else [{"description": None, **row} for row in rows]
    empty = f"No resource is listed for {principal}."
    print_rows(shown, ["uri", "name", "description"], as_json, empty=empty)
    if patterns:
        example = patterns[0]["uriTemplate"][:100]
        print_message(f"Others have a template, such as {example}: trunkline resources templates")


@resources.command()
def templates(
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the URI patterns of resources that are not listed one by one."""
    rows = run_with_host(
        registry, lambda host: host.resource_templates(principal=principal, person=person)
    )
    shown = rows if as_json else [{"description": None, "uri": r["uriTemplate"], **r} for r in rows]
    empty = f"No template is listed for {principal}."
    print_rows(shown, ["uri", "name", "description"], as_json, empty=empty)


@resources.command()
def read(
    uri: Annotated[str, typer.Argument(metavar="URI", help="From a list, or from a result.")],
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the content to this file. It may be binary."),
    ] = None,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    yes: YesOption = False,
    as_json: WholeResultOption = False,
) -> None:
    """Read one resource."""
    approve = approve_all if yes else ask_approval
    result = run_with_host(
        registry,
        lambda host: host.read_resource(uri, principal=principal, person=person, approve=approve),
    )
    if as_json:
        print_json(result.raw)
    if result.error:
        raise _report_failure(result.error)
    if output:
        _save(result, output)
    elif not as_json:
        _print_resource(result)


@prompts.command("list")
def list_prompts(
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the prompts that a principal may get. An argument in brackets is optional."""
    rows = run_with_host(registry, lambda host: host.prompts(principal=principal, person=person))
    shown = rows if as_json else list(map(_as_table_row, rows))
    empty = f"No prompt is listed for {principal}."
    print_rows(shown, ["name", "arguments", "description"], as_json, empty=empty)


@prompts.command()
def get(
    name: Annotated[str, typer.Argument(help="A name that `trunkline prompts list` shows.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(help="One JSON object, or key=value pairs.")
    ] = None,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    yes: YesOption = False,
    as_json: WholeResultOption = False,
) -> None:
    """Print the messages of one prompt."""
    parsed, approve = parse_pairs(arguments or []), approve_all if yes else ask_approval
    result = run_with_host(
        registry,
        lambda host: host.get_prompt(
            name, parsed, principal=principal, person=person, approve=approve
        ),
    )
    if as_json:
        print_json(result.raw)
    if result.error:
        raise _report_failure(result.error)
    if not as_json:
        print_text(_format_prompt(result))


async def fetch_prompt_text(
    host: "Host",
    name: str,
    arguments: list[str],
    principal: str,
    person: str | None,
    approve: "Approver | None",
) -> str:
    """For `ask --prompt`. Ends the command if there is no such text."""
    result = await host.get_prompt(
        name, parse_pairs(arguments), principal=principal, person=person, approve=approve
    )
    if result.error:
        raise _report_failure(result.error)
    return _format_prompt(result)


def _format_prompt(prompt: "PromptResult") -> str:
    """Its messages as one text. The roles are named unless the user alone speaks."""
    messages = prompt.messages
    if all(message["role"] == "user" for message in messages):
        return "\n\n".join(message["text"] for message in messages)
    return "\n\n".join(f"{message['role']}: {message['text']}" for message in messages)


def _report_failure(failure: Failure) -> typer.Exit:
    """Print why a read failed, and return the exit to raise."""
    print_message(f"{failure.code}: {failure.message}")
    return exit_for_failure(failure)


def _as_table_row(row: "PromptRow") -> Json:
    arguments = map(as_object, as_array(row.get("arguments")))
    names = [
        one.get("name") if one.get("required") else f"[{one.get('name')}]" for one in arguments
    ]
    return {"name": row["name"], "arguments": names, "description": row.get("description")}


def _print_resource(result: "Result") -> None:
    if sys.stdout.isatty():
        from trunkline.cli.result_view import format_result

        print_text(format_result(result, shutil.get_terminal_size().columns))
    else:
        print_text(result.text)
    if any(block.get("type") != "text" for block in result.content):
        print_message("To save binary content, add --output FILE.")


def _save(result: "Result", file: Path) -> None:
    from base64 import b64decode

    parts = list(map(as_object, as_array(result.raw.get("contents"))))
    if len(parts) != 1:
        raise UsageError(
            f"The resource has {len(parts)} parts, and --output takes one. Use --json."
        )
    try:
        if "text" in parts[0]:
            content = str(parts[0]["text"]).encode(errors="replace")
        else:
            content = b64decode("".join(str(parts[0].get("blob")).split()), validate=True)
    except ValueError:
        message = "The server's binary content is not valid base64."
        raise _report_failure(Failure(Code.DOWNSTREAM_ERROR, message)) from None
    try:
        file.write_bytes(content)
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}.") from None
    print_message(f"Wrote {len(content):,} bytes to {file}.")
