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
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
