"""The options and arguments that commands share."""

from pathlib import Path
from typing import Annotated

import typer

from trunkline.cli.completion import complete_server

RegistryOption = Annotated[
    Path | None,
    typer.Option(
        "--registry",
        metavar="FILE",
        help="Default: $TRUNKLINE_REGISTRY, ./registry.yaml, then your config folder.",
    ),
]
PrincipalOption = Annotated[
    str,
    typer.Option("--as", metavar="PRINCIPAL", help="Act with the permissions of this principal."),
]
PersonOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Who acts in the principal. Default: its own name."),
]
KeyOption = Annotated[
    str | None,
    typer.Option(
        help="An idempotency key. A write that is repeated with it returns its first result."
    ),
]
YesOption = Annotated[
    bool, typer.Option("--yes", help="Approve your own calls without being asked.")
]
ProjectOption = Annotated[
    str | None, typer.Option(help="The project to work in. Its memories are used only there.")
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="PROVIDER:NAME",
        help="Use this model in place of models.main. PROVIDER is openai, anthropic or google.",
    ),
]
ServerArgument = Annotated[
    str,
    typer.Argument(
        metavar="SERVER", help="The server's name in the registry.", autocompletion=complete_server
    ),
]
IdArgument = Annotated[str, typer.Argument(metavar="ID")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
WholeResultOption = Annotated[bool, typer.Option("--json", help="Print the whole MCP result.")]
