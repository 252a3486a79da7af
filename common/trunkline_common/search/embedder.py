"""Text as vectors of length 1, so that a dot product is a cosine."""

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
from trunkline_common.search.model_files import NoModel, Throttled
from trunkline_common.search.settings import OFF, Embeddings, EmbeddingsEndpoint
from trunkline_common.search.vector_cache import Vector, VectorCache, rounded
from trunkline_common.terminal import printable

logger = logging.getLogger(__name__)

T = TypeVar("T")

MAX_CHARS = 2000
"""Only the start of a text is embedded."""

SHORT_WAIT_SECONDS, LONG_WAIT_SECONDS = 5, 70
"""For a busy endpoint: while a person waits, and otherwise. Most quotas are by the minute."""
MAX_REST_SECONDS = 900

_BATCH = 32
_REST_SECONDS = 30
_UNRELATED = (
    "Simmer the onions until they are soft.",
    "The court dismissed the appeal.",
    "Replace the bicycle's rear tyre.",
    "Glaciers carved this valley.",
    "She tuned the violin before the concert.",
)


class _Model(Protocol):
    identity: str

    def reads(self, text: str) -> bool: ...
    def query(self, text: str) -> Vector | None: ...
    def documents(self, texts: Sequence[str], wait_seconds: float) -> Iterable[Vector | None]: ...


class Embedder:
    """Safe to share between threads. Making one costs nothing: `load` does the work.

    A model that is missing or fails raises nothing. One warning is logged, the methods return
    None, and the caller searches by keywords.
    """

    def __init__(self, setting: Embeddings) -> None:
        self._setting = setting
        self._loaded: tuple[_Model, VectorCache] | None = None
        self._loading = threading.Lock()
        self._closed = threading.Event()
        self._release: Callable[[], None] = lambda: None
        self._tried = setting == OFF
        self._warned = False
        self._refused: set[str] = set()
        self._resting_until = 0.0
        self._size: int | None = None
        self._unrelated: float | None = None

    def load(self) -> bool:
        """Whether there is a model. The first call blocks, and downloads it if it is not cached."""
        with self._loading:
            if not self._tried:
                self._tried = True
                if model := self._attempt(self._open):
                    self._loaded = model, VectorCache(model.identity)
        return self._loaded is not None

    @property
    def identity(self) -> str:
        """Of the loaded model: equal for two that give the same vectors."""
        return self._loaded[0].identity if self._loaded else ""

    def reads(self, text: str) -> bool:
        """False before `load`, and for a script the model does not know, such as Chinese."""
        start = _start(text)
        return bool(self._loaded and start and self._loaded[0].reads(start))

    @property
    def is_resting(self) -> bool:
        """Whether the model failed a moment ago, and is not asked for now."""
        return time.monotonic() < self._resting_until

    def query(self, text: str) -> Vector | None:
        """None if the model is not loaded, cannot read the text, or failed a moment ago."""
        if not (self._loaded and self.reads(text)) or self.is_resting:
            return None
        try:
            vector = self._loaded[0].query(_start(text))
            return None if vector is None else self._unit(vector)
        except Exception as error:
            self._fail(error)
            return None

    def documents(
        self, texts: Sequence[str], wait_seconds: float = SHORT_WAIT_SECONDS
    ) -> list[Vector | None] | None:
        """A vector for each text, cached by content, or None for one that is unreadable or refused.

        The whole answer is None if there is no model, it failed, or `close` was called. What was
        done until then is in the cache. `wait_seconds` bounds the pauses for each request.
        """
        if not self._loaded or self.is_resting:
            return None
        model, cache = self._loaded
        starts = [_start(text) for text in texts]
        readable = [start for start in dict.fromkeys(starts) if start and model.reads(start)]
        known = cache.get(readable)
        missing = [start for start in readable if start not in known and start not in self._refused]
        for at in range(0, len(missing), _BATCH):
            batch = missing[at : at + _BATCH]
            fresh = self._attempt(partial(self._embed, model, cache, batch, wait_seconds))
            if fresh is None:
                return None
            known |= fresh
        if known and self._size is None:
            self._size = len(next(iter(known.values())))
        return [known.get(start) for start in starts]

    def cached(self, texts: Sequence[str]) -> list[Vector | None]:
        """The vectors that were made earlier. The model is not asked."""
        starts = [_start(text) for text in texts]
        known = self._loaded[1].get(starts) if self._loaded else {}
        return [known.get(start) for start in starts]

    def calibrate(self, wait_seconds: float = SHORT_WAIT_SECONDS) -> None:
        """Learn, once, what cosine the model gives texts that have nothing in common."""
        if self._unrelated is None:
            rows = self.documents(_UNRELATED, wait_seconds) or ()
            vectors = [row for row in rows if row is not None]
            if pairs := [float(a @ b) for a, b in combinations(vectors, 2)]:
                self._unrelated = min(max(median(pairs), 0), 0.95)

    def closeness(self, cosine: float) -> float:
        """After `calibrate`: 0 for unrelated texts, 1 for the same. Some models start at 0.7."""
        return (cosine - (self._unrelated or 0)) / (1 - (self._unrelated or 0))

    def close(self) -> None:
        """Makes a running `load` or `documents` return soon."""
        self._closed.set()
        self._release()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def _open(self) -> _Model:
        if isinstance(self._setting, EmbeddingsEndpoint):
            from trunkline_common.search.remote_model import RemoteModel

            remote = RemoteModel(self._setting)
            self._release = remote.close
            return remote
        from trunkline_common.search.onnx_model import OnnxModel

        folder = model_files.on_disk(self._setting) or model_files.download(str(self._setting))
        return OnnxModel(folder)

    def _embed(
        self, model: _Model, cache: VectorCache, texts: Sequence[str], wait_seconds: float
    ) -> dict[str, Vector]:
        fresh: dict[str, Vector] = {}
        try:
            for text, vector in zip(texts, model.documents(texts, wait_seconds), strict=True):
                if vector is not None:
                    fresh[text] = rounded(self._unit(vector))
                    continue
                if not self._refused:
                    logger.warning("The endpoint refuses some texts. Only keywords find those.")
                self._refused.add(text)
        finally:
            cache.put(fresh)
        return fresh

    def _attempt(self, work: Callable[[], T]) -> T | None:
        """A download or a request cannot be interrupted, so it gets a thread that may be left."""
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
            self._fail(error)
            return None
        return outcome.result()

    def _unit(self, vector: Vector) -> Vector:
        self._size = self._size or len(vector)
        if len(vector) != self._size:
            raise NoModel(f"its vectors changed size, from {self._size} to {len(vector)}")
        return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)

    def _fail(self, error: BaseException) -> None:
        asked = error.seconds if isinstance(error, Throttled) else None
        self._resting_until = time.monotonic() + min(asked or _REST_SECONDS, MAX_REST_SECONDS)
        if not self._warned and not self.closed:
            self._warned = True
            name = (
                self._setting.model
                if isinstance(self._setting, EmbeddingsEndpoint)
                else self._setting
            )
            reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            message = f"Searching by keywords only. The embedding model {name} failed: {reason}."
            logger.warning("%s", printable(message))


def _start(text: str) -> str:
    """Half a surrogate pair, which JSON can carry, would stop a tokenizer."""
    return text.strip()[:MAX_CHARS].encode(errors="replace").decode()
