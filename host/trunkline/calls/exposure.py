"""Which tools a model is shown: all that it may use, or a few that find and run the others."""

import asyncio
import logging
import textwrap
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from typing_extensions import TypedDict

from trunkline.calls.call import AuthorizedCall
from trunkline.calls.resolver import check_source_is_up
from trunkline.catalog.builtin import FOR_SEARCH, READ_RESULT, RUN_CODE, SEARCH
from trunkline.catalog.catalog import LIST_WAIT_SECONDS
from trunkline.catalog.examples import ExampleFile
from trunkline.catalog.personal_catalog import Catalogs
from trunkline.catalog.search import ToolSearch
from trunkline.catalog.tool import Tool
from trunkline.guard.permissions import Actor, Principal
from trunkline.guard.pins import Pins
from trunkline.guard.policy import CurrentPolicy
from trunkline.registry.document import find_similar
from trunkline.registry.source_settings import Effect
from trunkline.sources.result import Result
from trunkline.sources.source import ToolSource
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, compact_json

if TYPE_CHECKING:
    from trunkline.calls.search_history import SearchHistory

log = logging.getLogger(__name__)

MAX_TOOLS, MAX_TOKENS = 40, 10_000
"""Above either, `expose: auto` shows the search tools instead."""
MAX_QUERY_CHARS = 20_000
_PROVIDER_MAX_TOOLS = 128
_BRIEF_WAIT_SECONDS = 3
_BRIEF_CHARS, _SERVER_LIST_CHARS, _INSTRUCTION_CHARS = 200, 900, 2000


class ToolRow(TypedDict):
    """A tool in a list for a person or a program."""

    name: str
    server: str
    tool: str
    """The server's own name for it."""
    effect: Effect
    scope: str
    description: str


class FoundTool(TypedDict):
    """A tool in the result of a search, with the start of its description."""

    name: str
    description: str
    effect: Effect


class SearchResult(TypedDict):
    """The tools that best fit a query, best first."""

    tools: list[FoundTool]
    confident: bool
    """False if none of them may fit."""


@dataclass(frozen=True)
class ToolsSoFar:
    """An actor's permitted tools that are known by now, and the servers that may have more.

    Only servers on which the actor has a scope are named.
    """

    tools: list[Tool]
    starting: list[str]
    down: list[str]
    """One that only lacks the person's own credentials is in neither list."""


@dataclass(frozen=True)
class _PermittedTools:
    table: Mapping[str, Tool]
    """The catalog's table that these were chosen from."""
    tools: list[Tool]

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(tool.name for tool in self.tools)

    @cached_property
    def varies_by_person(self) -> bool:
        return any(tool.only_for is not None for tool in self.tools)


class ToolExposure:
    """The tools that each actor may see, as a list or through search."""

    def __init__(
        self,
        policy: CurrentPolicy,
        catalogs: Catalogs,
        pins: Pins,
        new_history: Callable[[], "SearchHistory"],
    ) -> None:
        self._policy, self._catalogs, self._pins = policy, catalogs, pins
        self._permitted = WeakKeyDictionary[Principal, _PermittedTools]()
        self._search = ToolSearch(policy().registry, catalogs.searchable)
        self._new_history = new_history
        self._history: SearchHistory | None = None
        self._examples = ExampleFile()
        self._background: set[asyncio.Task[None]] = set()

    def note_reload(self) -> None:
        search = ToolSearch(self._policy().registry, self._catalogs.searchable)
        if search.settings != self._search.settings:
            self._start(self._search.close())
            self._search = search

    async def permitted(self, actor: Actor) -> list[Tool]:
        await self._pins.review_all(await self._catalogs.of(actor.person))
        return self._permitted_for(actor).tools

    async def permitted_now(self, actor: Actor) -> ToolsSoFar:
        """For a page. It starts the actor's servers, but waits only briefly for them."""
        catalog = await self._catalogs.of(actor.person)
        sources = [*filter(actor.principal.has_any_scope_on, catalog.sources.values())]
        await catalog.discover_briefly(sources, _BRIEF_WAIT_SECONDS)
        tools = await self.permitted(actor)
        return ToolsSoFar(
            tools,
            starting=[one.name for one in sources if not one.outage and one.listing is None],
            down=[one.name for one in sources if one.outage and not one.refusal],
        )

    def sources_of(self, actor: Actor) -> list[ToolSource]:
        """Those of which the actor may use a tool."""
        catalog = self._catalogs.known(actor.person)
        sources = catalog.sources.values()
        return [one for one in sources if any(map(actor.may_use, catalog.tools_of(one)))]

    def uses_search(self, tools: list[Tool]) -> bool:
        expose = self._policy().settings.expose
        if expose != "auto":
            return expose != "all"
        return len(tools) > MAX_TOOLS or sum(map(tokens_of, tools)) > MAX_TOKENS

    async def shown(
        self,
        actor: Actor,
        *,
        shortens: bool,
        prepare_search: bool = False,
        chosen: list[str] | None = None,
    ) -> list[Tool]:
        """`shortens` is for a front end that cuts long results, and so needs `read_result`.

        With `chosen`, those are shown and the others must be searched for.
        """
        tools, builtins = await self.permitted(actor), self._catalogs.shared.builtins
        if chosen is None and not self.uses_search(tools):
            extra = [builtins[READ_RESULT]] if tools and shortens else []
            if shortens and len(tools) >= _PROVIDER_MAX_TOOLS:
                message = "providers take %d tools at most. Set `expose: auto`."
                log.warning(message, _PROVIDER_MAX_TOOLS)
            return [*tools, *filter(actor.may_use, extra)]
        if prepare_search:
            self._start(self._prepare_search())
        search_tools = {name: builtins[name] for name in FOR_SEARCH}
        if RUN_CODE in builtins:
            search_tools[RUN_CODE] = builtins[RUN_CODE]
        search_tools[SEARCH] = _with_server_list(builtins[SEARCH], tools)
        return [
            *filter(actor.may_use, search_tools.values()),
            *(tool for tool in tools if tool.settings.always or tool.name in (chosen or ())),
        ]

    def instructions(self, actor: Actor) -> str | None:
        """Those of the servers that are known by now. No pin covers them, so none if enforced."""
        if self._policy().settings.pins == "enforce":
            return None
        texts = [
            f"{source.name}: {source.listing.instructions[:_INSTRUCTION_CHARS]}"
            for source in self.sources_of(actor)
            if source.listing and source.listing.instructions
        ]
        return "\n\n".join(texts)[: 5 * _INSTRUCTION_CHARS] or None

    async def search(
        self,
        actor: Actor,
        query: str,
        limit: int,
        *,
        wait: bool,
        learn: bool = False,
        run_id: str | None = None,
    ) -> SearchResult:
        """With `wait`, every source is listed and every tool is embedded first.

        With `learn`, the actor's next calls in that run, or outside any, may make it a lesson.
        """
        history = self._history_if_learning()
        lessons = await history.lessons(wait=wait) if history else ()
        examples = await self._examples.lessons(self._policy().registry)
        catalog = await self._catalogs.of(actor.person)
        await catalog.discover(None if wait else LIST_WAIT_SECONDS, retry=False)
        await self._pins.review_all(catalog)
        search, permitted = self._search, self._permitted_for(actor)
        allowed, names_by_key = permitted.names, dict[str, str]()
        if own := self._catalogs.known(actor.person).own_tools:
            keys = self._catalogs.add_to_search(own)
            names_by_key = {key: name for name, key in keys.items()}
            allowed = frozenset(keys.get(name, name) for name in allowed)
        await search.update(wait=wait)
        await search.teach(examples, lessons, wait=wait)
        found = await search.search(query, limit, allowed, actor.person)
        tools = [_found_tool(permitted.table[names_by_key.get(key, key)]) for key in found.names]
        if history:
            history.save_vectors(search.take_new_vectors())
            if learn:
                history.add(actor, run_id, query, [tool["name"] for tool in tools])
        return {"tools": tools, "confident": found.confident}

    async def check_examples(self) -> None:
        """Raises `UsageError` if `search.examples` cannot be read. `search` only warns of that."""
        await self._examples.check(self._policy().registry)

    async def search_tools(self, call: AuthorizedCall) -> Result:
        """The built-in tool of this name."""
        query, limit = call.arguments["query"], int(call.arguments.get("limit", 5))
        found = await self.search(
            call.actor, query, limit, wait=False, learn=True, run_id=call.caller.run_id
        )
        return Result.of(dict(found))

    async def describe_tools(self, call: AuthorizedCall) -> Result:
        """The built-in tool of this name. A forbidden tool is reported as if it did not exist."""
        catalog = await self._catalogs.of(call.actor.person)
        await catalog.discover(LIST_WAIT_SECONDS, retry=False)
        names = dict.fromkeys(call.arguments["names"])
        found = {name: catalog.tools.get(name) for name in names}
        # As for a call: a list may be from an earlier run, and a tool may have a second name.
        if unlisted := [name for name, tool in found.items() if tool is None]:
            late = await asyncio.gather(
                *(catalog.find(name, call.caller.channel) for name in unlisted)
            )
            found |= zip(unlisted, late, strict=True)
        await self._pins.review_all(catalog)
        current = {n: tool and catalog.current_version(tool) for n, tool in found.items()}
        usable = {
            n: tool for n, tool in current.items() if tool and self._may_show(call.actor, tool)
        }
        tools, unknown = list(usable.values()), [name for name in names if name not in usable]
        if not tools:
            for source in catalog.possible_owners(unknown[0]):
                if call.actor.principal.has_any_scope_on(source):
                    check_source_is_up(source, call.actor)
            close = find_similar(unknown[0], self._permitted_for(call.actor).names, 3)
            advice = f"The nearest are: {', '.join(close)}." if close else f"Use {SEARCH}."
            raise Failure(Code.UNKNOWN_TOOL, f"There is no tool {unknown[0][:100]!r}. {advice}")
        shape = _describe_for_code if RUN_CODE in catalog.builtins else describe
        described: Json = {"tools": await asyncio.to_thread(lambda: list(map(shape, tools)))}
        return Result.of(described | ({"unknown": unknown} if unknown else {}))

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        if self._history:
            await self._history.close()
        await self._search.close()

    def _history_if_learning(self) -> "SearchHistory | None":
        if not self._policy().settings.search.learn:
            return None
        self._history = self._history or self._new_history()
        return self._history

    async def _prepare_search(self) -> None:
        await asyncio.sleep(0.1)  # so that the list is sent first
        await self._search.update(wait=False)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)

    def _may_show(self, actor: Actor, tool: Tool) -> bool:
        return actor.may_use(tool) and self._pins.may_show(tool)

    def _permitted_for(self, actor: Actor) -> _PermittedTools:
        table, known = self._catalogs.shared.tools, self._permitted.get(actor.principal)
        if known is None or known.table is not table:
            may_use = actor.principal.may_use
            tools = [t for t in table.values() if may_use(t) and self._pins.may_show(t)]
            known = self._permitted[actor.principal] = _PermittedTools(table, tools)
        catalog = self._catalogs.known(actor.person)
        if not (own := catalog.own_tools) and not known.varies_by_person:
            return known
        tools = [tool for tool in known.tools if tool.name not in own]
        if known.varies_by_person:
            tools = list(filter(actor.may_use, tools))
        tools += [tool for tool in own.values() if self._may_show(actor, tool)]
        return _PermittedTools(catalog.tools, tools)


def describe(tool: Tool) -> Json:
    """The tool as a model reads it."""
    head = {"name": tool.name, "description": tool.description, "effect": tool.effect}
    return head | {"inputSchema": tool.portable.schema}


def _describe_for_code(tool: Tool) -> Json:
    from trunkline.catalog.signatures import python_signature

    head = {"name": tool.name, "description": tool.description, "effect": tool.effect}
    return head | {"signature": python_signature(tool)}


def tokens_of(tool: Tool) -> int:
    return len(compact_json(describe(tool)).encode(errors="replace")) // 4


def tool_row(tool: Tool) -> ToolRow:
    return {
        "name": tool.name,
        "server": tool.source.name,
        "tool": tool.own_name,
        "effect": tool.effect,
        "scope": tool.scope,
        "description": tool.description,
    }


def _found_tool(tool: Tool) -> FoundTool:
    text = " ".join(tool.description[: 10 * _BRIEF_CHARS].split())
    if len(text) > _BRIEF_CHARS:
        text = text[: _BRIEF_CHARS - 1] + "…"
    return {"name": tool.name, "description": text, "effect": tool.effect}


def _with_server_list(search: Tool, tools: list[Tool]) -> Tool:
    """A model that knows what kinds of tool there are knows when to search."""
    about = {tool.source.name: tool.source_settings.description for tool in tools}
    listed = "; ".join(f"{name} ({text})" if text else name for name, text in about.items())
    if len(listed) > _SERVER_LIST_CHARS:
        listed = textwrap.shorten(", ".join(about), _SERVER_LIST_CHARS, placeholder=" …")
    description = f"{search.description} Servers: {listed or 'none'}."
    return replace(search, definition=search.definition | {"description": description})
