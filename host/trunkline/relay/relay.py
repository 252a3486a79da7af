"""All servers as one, for a gateway's clients."""

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary

from trunkline.calls.call import Call, Caller
from trunkline.calls.result import Result
from trunkline.catalog.tool import Tool
from trunkline.guard.permissions import Principal
from trunkline.parts import Parts
from trunkline.relay.definitions import definition_of
from trunkline.relay.library import PATIENCE, Library
from trunkline.relay.skills import SkillDesk
from trunkline.upstream.server import Server
from trunkline_common.json_values import Json

_INSTRUCTION_CHARS = 2000


class Relay:
    def __init__(self, parts: Parts) -> None:
        self.parts, self.library = parts, Library(parts)
        self.skills = SkillDesk(parts)
        self._listeners: dict[object, tuple[str, Callable[[str], None]]] = {}
        self._definitions = {era: WeakKeyDictionary[Tool, Json]() for era in (True, False)}
        self._awaited: list[Server] = []
        parts.catalog.listeners.append(self._changed)

    async def tools(self, who: Principal, *, modern: bool) -> list[Json]:
        catalog = self.parts.catalog
        # This list will have what they first say, so that is no change to tell of.
        self._awaited += (unknown := [s for s in catalog.servers.values() if s.listing is None])
        try:
            await catalog.discover(PATIENCE)
        finally:
            for server in unknown:
                self._awaited.remove(server)
        tools = await self.parts.path.offer.shown(who, shortens=False, prepare=True)
        known = self._definitions[modern]
        return [known.get(t) or known.setdefault(t, definition_of(t, modern=modern)) for t in tools]

    async def call(self, params: Json, caller: Caller) -> Result:
        name = params["name"]
        call = Call(caller, name, params.get("arguments"), responses=params.get("inputResponses"))
        result = await self.parts.path.run(call)
        if tool := self.parts.catalog.tools.get(name):
            self.library.note_links(caller.principal.name, tool.server, result)
        return result

    def writes(self, name: str) -> bool:
        tool = self.parts.catalog.tools.get(name)
        return tool is not None and tool.writes

    def input_schema(self, name: str) -> Json | None:
        tool = self.parts.catalog.tools.get(name)
        return tool and tool.input_schema

    def instructions(self, who: Principal) -> str | None:
        """Those of the servers that are known by now. No pin covers them, so none if enforced."""
        if self.parts.registry.settings.pins == "enforce":
            return None
        said = [
            f"{server.name}: {server.listing.instructions[:_INSTRUCTION_CHARS]}"
            for server in self.parts.catalog.servers.values()
            if server.listing and server.listing.instructions
            if any(map(who.may_use, self.parts.catalog.tools_of(server)))
        ]
        return "\n\n".join(said)[: 5 * _INSTRUCTION_CHARS] or None

    async def roots_changed(self, principal: str) -> None:
        servers = self.parts.catalog.servers.values()
        await asyncio.gather(*(server.roots_changed(principal) for server in servers))

    def on_change(self, principal: str, listener: Callable[[str], None]) -> Callable[[], None]:
        """Tell the listener which kind of list changed. Returns the way to stop."""
        self._listeners[key := object()] = (principal, listener)
        return lambda: self._listeners.__delitem__(key)

    def hear(self, kind: str, subject: str) -> None:
        """News from the replicas that share the store."""
        self.parts.path.hear(kind, subject)
        if kind == "accepted" and (server := self.parts.catalog.servers.get(subject)):
            self._changed(server, "tools")

    def reloaded(self) -> None:
        self.library.lists.forget()
        for _, listener in self._listeners.values():
            for kind in ("tools", "prompts", "resources"):
                listener(kind)

    def _changed(self, server: Server, kind: str) -> None:
        if server in self._awaited:
            return
        if kind != "tools":
            self.library.lists.forget(server)
        for principal, listener in self._listeners.values():
            who = self.parts.principals.find(principal)
            if who and self._concerns(who, server, kind):
                listener(kind)

    def _concerns(self, who: Principal, server: Server, kind: str) -> bool:
        if who.has(f"{server.name}:read"):
            return True
        return kind == "tools" and any(map(who.may_use, self.parts.catalog.tools_of(server)))
