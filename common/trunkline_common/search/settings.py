"""The settings for the embedding model and the fusion method. This module is fast to import."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
OFF = "off"
MULTILINGUAL = "multilingual"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# A server reads these if no flag chooses its model. The host sets them from its registry.
MODEL_VARIABLE, URL_VARIABLE = "TRUNKLINE_EMBEDDINGS", "TRUNKLINE_EMBEDDINGS_URL"
KEY_VARIABLE = "TRUNKLINE_EMBEDDINGS_KEY"


class EmbeddingsEndpoint(BaseModel):
    """An OpenAI-compatible service. Requests go to `<base_url>/embeddings`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    base_url: str
    model: str
    api_key: str | None = Field(default=None, repr=False)


Embeddings = str | Path | EmbeddingsEndpoint
"""`OFF`, `MULTILINGUAL`, an `EmbeddingsEndpoint`, a folder, or a name on the Hugging Face hub.

A string is a folder if one exists by that name. A `Path` always is.
"""

Fusion = Literal["score", "rrf"]
