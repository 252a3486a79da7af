"""An embedding model behind an OpenAI-compatible endpoint."""

from collections.abc import Sequence

import httpx2
import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from trunkline_common.search.model_files import NoModel
from trunkline_common.search.settings import Endpoint
from trunkline_common.search.vector_cache import Vector

_QUERY_SECONDS = 5
_BATCH_SECONDS = 120


class _Item(BaseModel):
    index: int = 0
    embedding: list[FiniteFloat]


class _Reply(BaseModel):
    data: list[_Item]


class RemoteModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self._url, self._model = endpoint.base_url.rstrip("/") + "/embeddings", endpoint.model
        headers = {"Authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}
        self._client = httpx2.Client(headers=headers)
        self.identity = f"{self._url} {self._model}"

    def reads(self, text: str) -> bool:
        """Its vocabulary cannot be seen, so whoever chose it is believed."""
        return True

    def query(self, text: str) -> Vector:
        return self._ask([text], _QUERY_SECONDS)[0]

    def documents(self, texts: Sequence[str]) -> list[Vector]:
        return self._ask(texts, _BATCH_SECONDS)

    def close(self) -> None:
        self._client.close()

    def _ask(self, texts: Sequence[str], seconds: float) -> list[Vector]:
        body = {"model": self._model, "input": list(texts), "encoding_format": "float"}
        try:
            # The error's own words are left out: they may quote the address or the key.
            response = self._client.post(self._url, json=body, timeout=seconds)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise NoModel(f"the endpoint did not answer: {type(error).__name__}") from error
        if not response.is_success:
            raise NoModel(f"the endpoint answered HTTP {response.status_code}")
        try:
            items = sorted(_Reply.model_validate_json(response.content).data, key=lambda i: i.index)
        except ValidationError as error:
            raise NoModel("the endpoint's answer is not a list of embeddings") from error
        sizes = {len(item.embedding) for item in items}
        if len(items) != len(texts) or len(sizes) != 1 or 0 in sizes:
            raise NoModel("the endpoint did not return one vector for each text")
        return [np.array(item.embedding, np.float32) for item in items]
