"""`console`."""

from typing import Annotated

import typer

from trunkline.cli.options import Registry
from trunkline.cli.output import say
from trunkline.cli.running import until_signal


def console(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8700,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    registry: Registry = None,
    principal: Annotated[
        str, typer.Option("--as", metavar="PRINCIPAL", help="Whom the printed link signs in.")
    ] = "local",
) -> None:
    """Serve the web console: chat, forms, approvals and the record."""
    from trunkline.console.server import serve

    until_signal(lambda: serve(registry, principal, host, port, say))
