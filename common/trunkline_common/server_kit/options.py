"""The flags that the servers' commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_HOST = "127.0.0.1"

DbOption = Annotated[
    str, typer.Option("--db", metavar="PATH|URL", help="A SQLite file, or a postgresql:// URL.")
]
HttpOption = Annotated[
    int | None,
    typer.Option(
        "--http", metavar="PORT", min=0, max=65535, help="Serve HTTP at /mcp instead of stdio."
    ),
]
HostOption = Annotated[
    str,
    typer.Option(
        "--host",
        metavar="ADDRESS",
        help="The address to listen on. An address other than loopback needs --tokens.",
    ),
]
TokensOption = Annotated[
    Path | None,
    typer.Option(
        "--tokens",
        metavar="FILE",
        help="A YAML file that gives each HTTP caller a token, scopes and attributes.",
    ),
]
