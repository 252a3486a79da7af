"""What a model is offered: all its tools, or a few that find and run the others."""

import asyncio
import logging
import textwrap
from collections.abc import Coroutine
from dataclasses import dataclass, replace
from typing import Any

from trunkline.calls.call import Cleared
from trunkline.calls.result import Result
from trunkline.catalog.builtin import FOR_SEARCH, READ_RESULT, SEARCH
from trunkline.catalog.index import Index
from trunkline.catalog.table import Catalog
from trunkline.catalog.tool import Tool
from trunkline.guard.permissions import Principal
from trunkline.guard.pins import Pins
from trunkline.registry.document import nearest
from trunkline.registry.loader import Registry
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, compact_json

log = logging.getLogger(__name__)

MOST_TOOLS, MOST_TOKENS = 40, 10_000
"""Past either, `expose: auto` turns to search."""
_PROVIDERS_MOST = 128
_BRIEF_CHARS, _SERVERS_CHARS = 200, 900
_PATIENCE = 25


@dataclass(frozen=True)
class _View:
    table: dict[str, Tool]
    tools: list[Tool]
    names: frozenset[str]


class Offer:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._index: Index | None = None
        self._background: set[asyncio.Task[None]] = set()

    def configure(self, registry: Registry, pins: Pins) -> None:
        self._expose, self._pins = registry.settings.expose, pins
        self._views: dict[Principal, _View] = {}
        index = Index(registry, self._catalog)
        if self._index is None or self._index.settings != index.settings:
            if self._index:
                self._spawn(self._index.close())
            self._index = index

    async def permitted(self, who: Principal) -> list[Tool]:
        await self._pins.catch_up()
        return self._view(who).tools

    def searches(self, tools: list[Tool]) -> bool:
        if self._expose != "auto":
            return self._expose == "search"
        return len(tools) > MOST_TOOLS or sum(map(tokens_of, tools)) > MOST_TOKENS

    async def shown(
        self,
        who: Principal,
        *,
        shortens: bool,
        prepare: bool = False,
        chosen: list[str] | None = None,
    ) -> list[Tool]:
        """`shortens` is for a face that cuts long results. `prepare` starts on the index.

        With `chosen`, those are shown and the others must be searched for.
        """
        tools, builtins = await self.permitted(who), self._catalog.builtins
        if chosen is None and not self.searches(tools):
            extra = [builtins[READ_RESULT]] if tools and shortens else []
            if shortens and len(tools) >= _PROVIDERS_MOST:
                log.warning("providers take %d tools at most. Set `expose: auto`.", _PROVIDERS_MOST)
            return [*tools, *filter(who.may_use, extra)]
        if prepare:
            self._spawn(self._prepare())
        ours = {name: builtins[name] for name in FOR_SEARCH} | {
            SEARCH: _naming_servers(builtins[SEARCH], tools)
        }
        return [
            *filter(who.may_use, ours.values()),
            *(t for t in tools if t.settings.always or t.name in (chosen or ())),
        ]

    async def search(self, who: Principal, query: str, limit: int, *, wait: bool) -> Json:
        assert self._index
        await self._catalog.discover(None if wait else _PATIENCE, retry=False)
        await self._pins.catch_up()
        index, view = self._index, self._view(who)
        await index.catch_up(wait=wait)
        found = await index.search(query, limit, view.names)
        tools = [_brief(view.table[name]) for name in found.names]
        return {"tools": tools, "confident": found.confident}

    async def search_tools(self, call: Cleared) -> Result:
        query, limit = call.arguments["query"], int(call.arguments.get("limit", 5))
        return Result.of(await self.search(call.caller.principal, query, limit, wait=False))

    async def describe_tools(self, call: Cleared) -> Result:
        """A tool that may not be used is answered for as one that does not exist."""
        await self._catalog.discover(_PATIENCE, retry=False)
        await self._pins.catch_up()
        view, names = self._view(call.caller.principal), dict.fromkeys(call.arguments["names"])
        tools = [view.table[name] for name in names if name in view.names]
        unknown = [name for name in names if name not in {tool.name for tool in tools}]
        if not tools:
            close = nearest(unknown[0], view.names.difference(names), 3)
            advice = f"The nearest are: {', '.join(close)}." if close else f"Use {SEARCH}."
            raise Failure(Code.UNKNOWN_TOOL, f"There is no tool {unknown[0][:100]!r}. {advice}")
        described: Json = {"tools": [describe(tool) for tool in tools]}
        return Result.of(described | ({"unknown": unknown} if unknown else {}))

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        if self._index:
            await self._index.close()

    async def _prepare(self) -> None:
        await asyncio.sleep(0.1)  # the list goes out first
        if self._index:
            await self._index.catch_up(wait=False)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)

    def _view(self, who: Principal) -> _View:
        table, view = self._catalog.tools, self._views.get(who)
        if view is None or view.table is not table:
            tools = [t for t in table.values() if who.may_use(t) and self._pins.offers(t)]
            view = self._views[who] = _View(table, tools, frozenset(tool.name for tool in tools))
        return view


def describe(tool: Tool) -> Json:
    head = {"name": tool.name, "description": tool.description, "effect": tool.effect}
    return head | {"inputSchema": tool.portable.schema}


def tokens_of(tool: Tool) -> int:
    return len(compact_json(describe(tool)).encode(errors="replace")) // 4


def _brief(tool: Tool) -> Json:
    text = " ".join(tool.description[: 10 * _BRIEF_CHARS].split())
    if len(text) > _BRIEF_CHARS:
        text = text[: _BRIEF_CHARS - 1] + "…"
    return {"name": tool.name, "description": text, "effect": tool.effect}


def _naming_servers(search: Tool, tools: list[Tool]) -> Tool:
    """A model that knows what kinds of tool there are knows when to search."""
    servers = list(dict.fromkeys(tool.server for tool in tools))
    about = "; ".join(
        f"{s.name} ({s.settings.description})" if s.settings.description else s.name
        for s in servers
    )
    if len(about) > _SERVERS_CHARS:
        about = textwrap.shorten(
            ", ".join(s.name for s in servers), _SERVERS_CHARS, placeholder=" …"
        )
    description = f"{search.description} Servers: {about or 'none'}."
    return replace(search, definition=search.definition | {"description": description})
