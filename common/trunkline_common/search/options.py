"""The flags that choose a server's embedding model."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from trunkline_common.errors import UsageError

if TYPE_CHECKING:
    from trunkline_common.search.settings import Embeddings

KEY_VARIABLE = "TRUNKLINE_EMBEDDINGS_KEY"

EmbeddingsOption = Annotated[
    str | None,
    typer.Option(
        "--embeddings",
        metavar="MODEL",
        help="A Hugging Face model name, a folder, or off. Default: a small English model.",
    ),
]
EmbeddingsUrlOption = Annotated[
    str | None,
    typer.Option(
        "--embeddings-url",
        metavar="URL",
        help=f"An OpenAI-compatible endpoint that serves MODEL. Its key is ${KEY_VARIABLE}.",
    ),
]


def embeddings_from(model: str | None, url: str | None) -> "Embeddings":
    from trunkline_common.search.settings import DEFAULT_MODEL, OFF, EmbeddingsEndpoint

    if not url or model == OFF:
        return model or DEFAULT_MODEL
    if not model:
        raise UsageError("--embeddings-url needs the model's name. Add --embeddings MODEL.")
    return EmbeddingsEndpoint(
        base_url=url, model=model, api_key=os.environ.get(KEY_VARIABLE) or None
    )
