"""The commands `serve` and `console`."""

import sys
from typing import Annotated

import typer

from trunkline.cli.event_loop import run_until_signal
from trunkline.cli.options import PersonOption, RegistryOption
from trunkline.cli.output import print_message
from trunkline_common.errors import UsageError


def check_only(globs: list[str] | None) -> None:
    if globs and not all(map(str.strip, globs)):
        raise UsageError("--only needs the name of a tool, or a glob such as 'tickets__*'.")


def serve(
    http: Annotated[
        int | None,
        typer.Option(metavar="PORT", min=0, max=65535, help="Serve at /mcp on this port."),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    console: Annotated[
        bool, typer.Option("--console", help="With --http, serve the web console at /console too.")
    ] = False,
    registry: RegistryOption = None,
    principal: Annotated[
        str | None,
        typer.Option("--as", metavar="PRINCIPAL", help="The principal of the client on stdio."),
    ] = None,
    person: PersonOption = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Serve only the tools that match. It can be repeated."),
    ] = None,
) -> None:
    """Run the gateway: all servers as one MCP server, on stdio or with --http."""
    if http is not None and principal not in (None, "local"):
        raise UsageError("--as is for stdio. Over HTTP, each caller's token names the principal.")
    if http is not None and person is not None:
        raise UsageError("--person is for stdio. Over HTTP, each caller's token names the person.")
    if console and http is None:
        raise UsageError("--console needs --http PORT. `trunkline console` serves it alone.")
    if console and only:  # a worker or another console may finish what this console begins
        raise UsageError("--only cannot limit the console. Give its principals an `allow` list.")
    check_only(only)
    if http is None and sys.stdin.isatty():
        print_message("Waiting for an MCP client on stdin. `trunkline install CLIENT` sets one up.")
    from trunkline.gateway import server

    make_console = None
    if console and http is not None:
        from trunkline.console.server import console_factory

        make_console = console_factory(host, http, print_message)
    loop_factory = None
    if sys.platform != "win32":
        from uvloop import new_event_loop as loop_factory
    run_until_signal(
        lambda: server.serve(
            registry, principal or "local", person, host, http, make_console, only or None
        ),
        loop_factory,
    )


def console(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port. 0 picks a free one.")
    ] = 8700,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    registry: RegistryOption = None,
    principal: Annotated[
        str,
        typer.Option(
            "--as", metavar="PRINCIPAL", help="The principal that the printed link signs in."
        ),
    ] = "local",
    person: PersonOption = None,
) -> None:
    """Serve the web console: chat, forms, approvals and the record."""
    from trunkline.console.server import serve_console

    run_until_signal(lambda: serve_console(registry, principal, person, host, port, print_message))
