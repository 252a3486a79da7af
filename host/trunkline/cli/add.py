"""The command `add`: its arguments. `server_addition.py` does the work."""

import re
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from trunkline.cli.options import RegistryOption
from trunkline_common.errors import UsageError

_COMMAND_WORDS = "trunkline.command_words"
_NAME_AND_PROGRAM = re.compile(r"\w[\w.-]* \w[\w-]*")

EPILOG = """\b
Examples:
  trunkline add time -- uvx mcp-server-time
  trunkline add crm https://crm.example.com/mcp
  trunkline add shop shop_tools.py
  trunkline add billing billing.yaml --url https://billing.example.com

'${VAR}' in any value is read from the environment or .env at each start. Write '$${VAR}' for
that text itself. A credential that you type is saved in .env, not in the registry.
"""


class AddCommand(TyperCommand):
    """A command that keeps the words after `--` apart from its own arguments."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            index = args.index("--")
            args, ctx.meta[_COMMAND_WORDS] = args[:index], args[index + 1 :]
        elif _NAME_AND_PROGRAM.fullmatch(" ".join(args[:2])) and not ctx.resilient_parsing:
            # The program's own flags would be reported as unknown options of `add`.
            raise UsageError("Put `--` before the command: trunkline add NAME -- COMMAND...")
        return super().parse_args(ctx, args)


def add(
    ctx: typer.Context,
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="The server's name, which starts its tools' names."),
    ],
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="URL | FILE | -- COMMAND",
            help="An MCP server, a .py file, or an OpenAPI document in .json or .yaml.",
        ),
    ] = None,
    env: Annotated[
        list[str] | None,
        typer.Option(
            "--env",
            "-e",
            metavar="NAME=VALUE",
            help="A variable for the command. NAME alone passes on your own. May be repeated.",
        ),
    ] = None,
    cwd: Annotated[
        str | None, typer.Option(metavar="DIR", help="The command's working folder.")
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option(
            "--header", "-H", metavar="'NAME: VALUE'", help="An HTTP header. May be repeated."
        ),
    ] = None,
    oauth: Annotated[bool, typer.Option("--oauth", help="The server needs a sign-in.")] = False,
    trust: Annotated[
        bool | None,
        typer.Option(
            "--trust/--no-trust",
            help="Whether to trust its annotations of which tools only read. Default for a URL: "
            "ask, or do not trust if there is no terminal.",
        ),
    ] = None,
    python: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="A Python file or module with @trunkline.tool functions."
        ),
    ] = None,
    openapi: Annotated[
        str | None, typer.Option(metavar="DOCUMENT", help="The file or URL of an OpenAPI document.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(
            "--url", metavar="URL", help="The API's address. Default: the document's own."
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GLOB", help="Keep only these tools, by their own names. May be repeated."
        ),
    ] = None,
    description: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What it is for. Search uses this.")
    ] = None,
    start_timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How long it may take to start. Default: 60."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Add it anyway if it does not work.")
    ] = False,
    inline_credentials: Annotated[
        bool,
        typer.Option(
            "--inline-credentials", help="Write credentials in the registry, not in .env."
        ),
    ] = False,
    registry: RegistryOption = None,
) -> None:
    """Try a server, add it to the registry, and show its tools."""
    from trunkline.cli.server_addition import ServerAddition
    from trunkline.registry.editing.new_entry import EntryOptions

    options = EntryOptions(
        targets=targets or (),
        command=ctx.meta.get(_COMMAND_WORDS, ()),
        python=python,
        openapi=openapi,
        url=url,
        env=env or (),
        headers=header or (),
        only=only or (),
        cwd=cwd,
        description=description,
        start_timeout=start_timeout,
        trusted=trust,
        oauth=oauth,
    )
    ServerAddition(registry, name, options).run(force=force, inline_credentials=inline_credentials)
