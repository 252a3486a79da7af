"""The flags that commands share."""

from pathlib import Path
from typing import Annotated

import typer

Registry = Annotated[
    Path | None,
    typer.Option(
        "--registry",
        metavar="FILE",
        help="Default: $TRUNKLINE_REGISTRY, ./registry.yaml, then your config folder.",
    ),
]
As = Annotated[str, typer.Option("--as", metavar="PRINCIPAL", help="Whose permissions apply.")]
Key = Annotated[
    str | None,
    typer.Option(help="Run again with the same key, a write returns its first result."),
]
Yes = Annotated[bool, typer.Option("--yes", help="Approve your own calls beforehand.")]
Project = Annotated[str | None, typer.Option(help="Memories of a project hold only in it.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
