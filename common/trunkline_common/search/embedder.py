"""Turning text into vectors. They have length 1, so a dot product is a cosine."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from itertools import combinations
from statistics import median
from typing import Protocol, TypeVar

import numpy as np

from trunkline_common.search import model_files
from trunkline_common.search.model_files import ModelError, RateLimitError
from trunkline_common.search.settings import OFF, Embeddings, EmbeddingsEndpoint
from trunkline_common.search.vector_cache import Vector, VectorCache, round_as_stored
from trunkline_common.terminal import printable

logger = logging.getLogger(__name__)

T = TypeVar("T")

MAX_CHARS = 2000
"""Only the start of a text is embedded."""

SHORT_WAIT_SECONDS, LONG_WAIT_SECONDS = 5, 70
"""How long to wait for a busy endpoint: while a user waits, and in the background.

Most quotas are counted by the minute.
"""
MAX_BACKOFF_SECONDS = 900

_BATCH_SIZE = 32
_BACKOFF_SECONDS = 30
_UNRELATED_TEXTS = (
    "Simmer the onions until they are soft.",
    "The court dismissed the appeal.",
    "Replace the bicycle's rear tyre.",
    "Glaciers carved this valley.",
    "She tuned the violin before the concert.",
)


class _Model(Protocol):
    """The interface of a local model and of a remote one."""

    identity: str

    def can_read(self, text: str) -> bool: ...
    def query(self, text: str) -> Vector | None: ...
    def documents(self, texts: Sequence[str], wait_seconds: float) -> Iterable[Vector | None]: ...


class Embedder:
    """An embedding model with a cache. It is thread-safe, and does no work until `load`.

    If the model is missing or fails, nothing is raised. One warning is logged, the methods return
    None, and the caller searches by keywords.
    """

    def __init__(self, setting: Embeddings) -> None:
        self._setting = setting
        self._loaded: tuple[_Model, VectorCache] | None = None
        self._load_lock = threading.Lock()
        self._closed = threading.Event()
        self._close_model: Callable[[], None] = lambda: None
        self._has_tried_loading = setting == OFF
        self._has_warned = False
        self._refused: set[str] = set()
        self._backoff_until = 0.0
        self._dimensions: int | None = None
        self._baseline_cosine: float | None = None

    def load(self) -> bool:
        """Return whether there is a model. The first call blocks, and may download it."""
        with self._load_lock:
            if not self._has_tried_loading:
                self._has_tried_loading = True
                if model := self._run_in_thread(self._open_model):
                    self._loaded = model, VectorCache(model.identity)
        return self._loaded is not None

    @property
    def identity(self) -> str:
        """A key for the loaded model. Models with the same key give the same vectors."""
        return self._loaded[0].identity if self._loaded else ""

    def can_read(self, text: str) -> bool:
        """Whether the model supports the text's script, such as Chinese. False before `load`."""
        start = _truncate(text)
        return bool(self._loaded and start and self._loaded[0].can_read(start))

    @property
    def is_paused(self) -> bool:
        """Whether the model failed a moment ago, so that requests to it are paused."""
        return time.monotonic() < self._backoff_until

    def query(self, text: str) -> Vector | None:
        """Embed a query. None if the model is not loaded, is paused or cannot read the text."""
        if not (self._loaded and self.can_read(text)) or self.is_paused:
            return None
        try:
            vector = self._loaded[0].query(_truncate(text))
            return None if vector is None else self._normalize(vector)
        except Exception as error:
            self._record_failure(error)
            return None

    def documents(
        self, texts: Sequence[str], wait_seconds: float = SHORT_WAIT_SECONDS
    ) -> list[Vector | None] | None:
        """Return a vector for each text, or None for a text that is unreadable or refused.

        The whole result is None if there is no model, it failed, or `close` was called. Vectors are
        cached by content, so those made before that are kept. `wait_seconds` limits the pauses for
        each request.
        """
        if not self._loaded or self.is_paused:
            return None
        model, cache = self._loaded
        truncated = [_truncate(text) for text in texts]
        readable = [start for start in dict.fromkeys(truncated) if start and model.can_read(start)]
        known = cache.get(readable)
        missing = [start for start in readable if start not in known and start not in self._refused]
        for at in range(0, len(missing), _BATCH_SIZE):
            batch = missing[at : at + _BATCH_SIZE]
            embedded = self._run_in_thread(partial(self._embed, model, cache, batch, wait_seconds))
            if embedded is None:
                return None
            known |= embedded
        if known and self._dimensions is None:
            self._dimensions = len(next(iter(known.values())))
        return [known.get(start) for start in truncated]

    def nearest(self, query: str, texts: Sequence[str]) -> int | None:
        """Return the index of the text that is closest in meaning. None if it cannot be told."""
        if (asked := self.query(query)) is None:
            return None
        vectors = enumerate(self.documents(texts) or ())
        cosines = {at: float(vector @ asked) for at, vector in vectors if vector is not None}
        return max(cosines, key=cosines.__getitem__, default=None)

    def cached_vectors(self, texts: Sequence[str]) -> list[Vector | None]:
        """Return the vectors that are in the cache, without calling the model."""
        truncated = [_truncate(text) for text in texts]
        known = self._loaded[1].get(truncated) if self._loaded else {}
        return [known.get(start) for start in truncated]

    def calibrate(self, wait_seconds: float = SHORT_WAIT_SECONDS) -> None:
        """Measure, once, the cosine that the model gives to unrelated texts."""
        if self._baseline_cosine is None:
            rows = self.documents(_UNRELATED_TEXTS, wait_seconds) or ()
            vectors = [row for row in rows if row is not None]
            if pairs := [float(a @ b) for a, b in combinations(vectors, 2)]:
                self._baseline_cosine = min(max(median(pairs), 0), 0.95)

    @property
    def baseline(self) -> float:
        """The cosine that `calibrate` measured, or 0."""
        return self._baseline_cosine or 0

    def rescale_cosine(self, cosine: float) -> float:
        """Rescale a cosine so that unrelated texts get 0 and equal texts get 1.

        Call `calibrate` first. Some models give unrelated texts a cosine of 0.7.
        """
        return (cosine - self.baseline) / (1 - self.baseline)

    def close(self) -> None:
        """Make a running `load` or `documents` return soon."""
        self._closed.set()
        self._close_model()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def _open_model(self) -> _Model:
        if isinstance(self._setting, EmbeddingsEndpoint):
            from trunkline_common.search.remote_model import RemoteModel

            remote = RemoteModel(self._setting)
            self._close_model = remote.close
            return remote
        from trunkline_common.search.local_model import LocalModel

        folder = model_files.find_local(self._setting) or model_files.download(str(self._setting))
        return LocalModel(folder)

    def _embed(
        self, model: _Model, cache: VectorCache, texts: Sequence[str], wait_seconds: float
    ) -> dict[str, Vector]:
        embedded: dict[str, Vector] = {}
        try:
            for text, vector in zip(texts, model.documents(texts, wait_seconds), strict=True):
                if vector is not None:
                    embedded[text] = round_as_stored(self._normalize(vector))
                    continue
                if not self._refused:
                    logger.warning("The endpoint refuses some texts. Only keywords find those.")
                self._refused.add(text)
        finally:
            cache.put(embedded)
        return embedded

    def _run_in_thread(self, work: Callable[[], T]) -> T | None:
        """A download or a request cannot be interrupted, so `close` abandons its thread."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        if self.closed:
            return None
        worker = threading.Thread(target=run, name="embedder", daemon=True)
        worker.start()
        while not wait([outcome], timeout=0.1).done:
            if self.closed:
                # Native code must not be running while the interpreter shuts down.
                worker.join(2)
                return None
        if error := outcome.exception():
            self._record_failure(error)
            return None
        return outcome.result()

    def _normalize(self, vector: Vector) -> Vector:
        self._dimensions = self._dimensions or len(vector)
        if len(vector) != self._dimensions:
            raise ModelError(f"its vectors changed size, from {self._dimensions} to {len(vector)}")
        return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)

    def _record_failure(self, error: BaseException) -> None:
        retry_after = error.seconds if isinstance(error, RateLimitError) else None
        self._backoff_until = time.monotonic() + min(
            retry_after or _BACKOFF_SECONDS, MAX_BACKOFF_SECONDS
        )
        if not self._has_warned and not self.closed:
            self._has_warned = True
            name = (
                self._setting.model
                if isinstance(self._setting, EmbeddingsEndpoint)
                else self._setting
            )
            reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            message = f"Searching by keywords only. The embedding model {name} failed: {reason}."
            logger.warning("%s", printable(message))


def _truncate(text: str) -> str:
    """Also replace lone surrogates, which JSON can contain and a tokenizer rejects."""
    return text.strip()[:MAX_CHARS].encode(errors="replace").decode()
