"""The catalogue, kept searchable. Keywords follow a change at once, and vectors catch up."""

import asyncio
import logging
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING

from trunkline.catalog.table import Catalog
from trunkline.catalog.tool import Tool
from trunkline.registry.loader import Registry

if TYPE_CHECKING:
    from trunkline.catalog.finder import Finder, Found

log = logging.getLogger(__name__)


class Index:
    def __init__(self, registry: Registry, catalog: Catalog) -> None:
        self.settings = (registry.settings.embeddings, registry.settings.search)
        self._registry, self._catalog = registry, catalog
        self._finder: Finder | None = None
        self._table: dict[str, Tool] | None = None
        self._updating = asyncio.Lock()
        self._embedding: Future[None] | None = None

    async def search(self, query: str, limit: int, allowed: frozenset[str]) -> "Found":
        assert self._finder, "catch_up comes first"
        return await asyncio.to_thread(self._finder.search, query, limit, allowed)

    async def catch_up(self, *, wait: bool) -> None:
        """With `wait`, until the vectors are there too."""
        async with self._updating:
            if (table := self._catalog.tools) is not self._table:
                finder = await asyncio.to_thread(self._update, list(table.values()))
                self._table, self._embedding = table, _embed(finder, self._embedding, wait)
            elif self._finder and self._is_idle and self._finder.can_embed_more:
                self._embedding = _embed(self._finder, None, wait)
        if wait and self._embedding and not self._embedding.done():
            await asyncio.wrap_future(self._embedding)

    async def close(self) -> None:
        if self._finder and self._embedding:
            self._finder.close()
            await asyncio.wait([asyncio.wrap_future(self._embedding)], timeout=5)

    @property
    def _is_idle(self) -> bool:
        return self._embedding is None or self._embedding.done()

    def _update(self, tools: list[Tool]) -> "Finder":
        from trunkline.catalog.finder import Card, Finder

        model, search = self._registry.embeddings(), self._registry.settings.search
        self._finder = self._finder or Finder(model, fusion=search.fusion, glossary=search.glossary)
        self._finder.update(
            Card(
                name=tool.name,
                own_name=tool.own_name,
                server=tool.server.name,
                description=tool.description,
                schema=tool.portable.schema,
                server_description=tool.server.settings.description,
                keywords=tuple(tool.settings.keywords),
            )
            for tool in tools
        )
        return self._finder


def _embed(finder: "Finder", earlier: Future[None] | None, progress: bool) -> Future[None]:
    """In a thread that an exit need not wait for: it may be in the middle of a download."""
    done = Future[None]()
    done.set_running_or_notify_cancel()

    def work() -> None:
        try:
            if earlier:
                earlier.result()
            finder.embed(progress)
        except Exception:
            log.warning("search goes on with keywords: embedding the tools failed", exc_info=True)
        finally:
            done.set_result(None)

    threading.Thread(target=work, name="embedding", daemon=True).start()
    return done
