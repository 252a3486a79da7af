"""`serve`."""

import gc
import sys
from typing import Annotated

import typer

from trunkline.cli.options import Registry
from trunkline.cli.output import say
from trunkline.cli.running import until_signal
from trunkline_common.errors import UsageError


def serve(
    http: Annotated[
        int | None,
        typer.Option(metavar="PORT", min=0, max=65535, help="Serve at /mcp on this port."),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    console: Annotated[
        bool, typer.Option("--console", help="With --http, serve the web console at /console too.")
    ] = False,
    registry: Registry = None,
    principal: Annotated[
        str | None, typer.Option("--as", metavar="PRINCIPAL", help="The client's, on stdio.")
    ] = None,
) -> None:
    """Serve all servers as one MCP server, on stdio unless --http is given."""
    if http is not None and principal not in (None, "local"):
        raise UsageError("--as is for stdio. Over HTTP, each caller's token names the principal.")
    if console and http is None:
        raise UsageError("--console needs --http PORT. `trunkline console` serves it alone.")
    if http is None and sys.stdin.isatty():
        say("Waiting for an MCP client on stdin. `trunkline install CLIENT` sets one up.")
    gc.disable()  # until it serves: collecting garbage during imports finds none, slowly
    from trunkline.gateway import server

    mount = None
    if console and http is not None:
        from trunkline.console.server import beside_gateway

        mount = beside_gateway(host, http, say)
    loop_factory = None
    if sys.platform != "win32":
        from uvloop import new_event_loop as loop_factory
    until_signal(
        lambda: server.serve(registry, principal or "local", host, http, mount), loop_factory
    )
