"""The flags that the servers' commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from trunkline_common.errors import UsageError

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


def require_store(db: str, what: str) -> None:
    """Refuse a mistyped `--db` in a command that would otherwise report an empty store."""
    # Path's own methods raise for a folder without permission, and for an unknown ~user.
    if "://" not in db and not os.path.exists(os.path.expanduser(db)):  # noqa: PTH110, PTH111
        raise UsageError(f"There is no {what} at {db}. Name it with --db.")
