"""Search over the catalog. Keywords follow a change at once, and vectors a little later."""

import asyncio
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING

from trunkline.catalog.examples import label_names
from trunkline.catalog.lessons import Lesson
from trunkline.catalog.tool import Tool
from trunkline.registry.loader import Registry

if TYPE_CHECKING:
    from trunkline.catalog.ranker import RankedTools, ToolRanker

log = logging.getLogger(__name__)

_LESSON_WAIT_SECONDS = 0.25


class ToolSearch:
    """A `ToolRanker` that is kept up to date with the catalog, off the event loop."""

    def __init__(self, registry: Registry, tools: Callable[[], Mapping[str, Tool]]) -> None:
        """`tools` gives each by its key: its name, and more if the name alone is not unique."""
        search = registry.settings.search
        self.settings = (registry.settings.embeddings, search.fusion, search.glossary)
        self._registry, self._tools = registry, tools
        self._ranker: ToolRanker | None = None
        self._table: Mapping[str, Tool] | None = None
        self._examples: Sequence[Lesson] = ()
        self._lessons: Sequence[Lesson] = ()
        self._updating = asyncio.Lock()
        self._embedding: Future[None] | None = None

    async def search(
        self, query: str, limit: int, allowed: frozenset[str], person: str
    ) -> "RankedTools":
        assert self._ranker, "`update` must be called first"
        return await asyncio.to_thread(self._ranker.search, query, limit, allowed, person)

    async def update(self, *, wait: bool) -> None:
        """With `wait`, until the vectors are there too."""
        async with self._updating:
            if (table := self._tools()) is not self._table:
                ranker = await asyncio.to_thread(self._update_keywords, list(table.items()))
                self._table, self._embedding = table, _embed(ranker, self._embedding, wait)
            elif self._ranker and self._is_idle and self._ranker.can_embed_more:
                self._embedding = _embed(self._ranker, None, wait)
        if wait and self._embedding and not self._embedding.done():
            await asyncio.wrap_future(self._embedding)

    async def teach(
        self, examples: Sequence[Lesson], lessons: Sequence[Lesson], *, wait: bool
    ) -> None:
        """Pass the same objects while they are unchanged. `wait` is as for `update`."""
        assert self._ranker, "`update` must be called first"
        if examples is self._examples and lessons is self._lessons:
            return
        async with self._updating:
            if examples is not self._examples or lessons is not self._lessons:
                await asyncio.to_thread(self._ranker.teach, [*examples, *lessons])
                self._examples, self._lessons = examples, lessons
                self._embedding = _embed(self._ranker, self._embedding, wait)
        if self._embedding:  # a new lesson takes a few milliseconds, and then counts in full
            timeout = None if wait else _LESSON_WAIT_SECONDS
            await asyncio.wait([asyncio.wrap_future(self._embedding)], timeout=timeout)

    def take_new_vectors(self) -> Mapping[Lesson, bytes]:
        return self._ranker.take_new_vectors() if self._ranker else {}

    async def close(self) -> None:
        if self._ranker and self._embedding:
            self._ranker.close()
            await asyncio.wait([asyncio.wrap_future(self._embedding)], timeout=5)

    @property
    def _is_idle(self) -> bool:
        return self._embedding is None or self._embedding.done()

    def _update_keywords(self, tools: list[tuple[str, Tool]]) -> "ToolRanker":
        from trunkline.catalog.card import ToolCard
        from trunkline.catalog.ranker import ToolRanker

        model, search = self._registry.embeddings(), self._registry.settings.search
        self._ranker = self._ranker or ToolRanker(
            model, fusion=search.fusion, glossary=search.glossary
        )
        self._ranker.update(
            ToolCard(
                name=tool.name,
                own_name=tool.short_name,
                server=tool.source.name,
                description=tool.description,
                schema=tool.portable.schema,
                server_description=tool.source_settings.description,
                keywords=tuple(tool.settings.keywords),
                title=str(tool.definition.get("title") or ""),
                variant=key.removeprefix(tool.name),
                effect=tool.stated_effect,
                other_names=label_names(tool),
            )
            for key, tool in tools
        )
        return self._ranker


def _embed(ranker: "ToolRanker", earlier: Future[None] | None, progress: bool) -> Future[None]:
    """In a thread that an exit need not wait for: it may be in the middle of a download."""
    done = Future[None]()
    done.set_running_or_notify_cancel()

    def work() -> None:
        try:
            if earlier:
                earlier.result()
            ranker.embed(progress)
        except Exception:
            log.warning("search continues with keywords: embedding the tools failed", exc_info=True)
        finally:
            done.set_result(None)

    threading.Thread(target=work, name="embedding", daemon=True).start()
    return done
