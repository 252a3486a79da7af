"""The flags that choose a server's embedding model."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from trunkline_common.errors import UsageError

if TYPE_CHECKING:
    from trunkline_common.search.settings import Embeddings

EmbeddingsOption = Annotated[
    str | None,
    typer.Option(
        "--embeddings",
        metavar="MODEL",
        help="multilingual, a Hugging Face model name, a folder, or off. "
        "Default: $TRUNKLINE_EMBEDDINGS, or a small English model.",
    ),
]
EmbeddingsUrlOption = Annotated[
    str | None,
    typer.Option(
        "--embeddings-url",
        metavar="URL",
        help="An OpenAI-compatible endpoint that serves MODEL. "
        "Its key is $TRUNKLINE_EMBEDDINGS_KEY.",
    ),
]


def embeddings_from(model: str | None, url: str | None) -> "Embeddings":
    """Return the setting that the flags give. With neither flag, the environment gives it."""
    from trunkline_common.search import settings

    if not (model or url):
        model, url = os.environ.get(settings.MODEL_VARIABLE), os.environ.get(settings.URL_VARIABLE)
        if url and not model:
            raise UsageError(
                f"{settings.URL_VARIABLE} needs the model's name. Set {settings.MODEL_VARIABLE}."
            )
    if not url or model == settings.OFF:
        return model or settings.DEFAULT_MODEL
    if not model:
        raise UsageError("--embeddings-url needs the model's name. Add --embeddings MODEL.")
    api_key = os.environ.get(settings.KEY_VARIABLE) or None
    return settings.EmbeddingsEndpoint(base_url=url, model=model, api_key=api_key)
