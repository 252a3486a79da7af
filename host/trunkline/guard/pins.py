"""A tool's definition is pinned when first seen, so that a server cannot change it unnoticed."""

import asyncio
import difflib
import json
import logging
from collections.abc import Iterable

from trunkline.catalog.table import Catalog
from trunkline.catalog.tool import Tool
from trunkline.guard.permissions import Principal
from trunkline.store.store import Store
from trunkline.upstream.listing import Listing
from trunkline.upstream.server import Server
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json

log = logging.getLogger(__name__)


class Pins:
    def __init__(self, mode: str, store: Store, catalog: Catalog) -> None:
        self.mode, self._store, self._catalog = mode, store, catalog
        self._compared: dict[str, tuple[Listing | None, dict[str, Json]]] = {}

    async def check(self, tool: Tool) -> None:
        if self.mode == "off" or not tool.served:
            return
        try:
            changed = await self._changed(tool.server)
            if tool.own_name in changed and self.mode == "enforce":
                changed = await self._compare(tool.server)  # another process may have accepted it
        except Failure:
            if self.mode == "enforce":
                raise
            return
        if tool.own_name in changed and self.mode == "enforce":
            raise Failure(
                Code.PERMISSION_DENIED,
                f"The definition of {tool.name} changed, and a person must review it before it "
                "can be used. Tell the user.",
            )

    async def offered(self, tools: list[Tool]) -> list[Tool]:
        """Under `enforce` a changed tool is not shown either: its description may be the harm."""
        if self.mode == "off":
            return tools
        # A warning can wait until a server is started. A refusal cannot.
        judged = [tool for tool in tools if self.mode == "enforce" or tool.server.ready]
        try:
            blocked = {tool.name for tool, _ in await self._changes(judged, afresh=False)}
        except Failure:
            if self.mode == "enforce":
                raise
            return tools
        return [tool for tool in tools if self.mode == "warn" or tool.name not in blocked]

    async def changes(self, who: Principal) -> list[Json]:
        everything = who.has("approve") or who.has("audit")
        tools = [t for t in self._catalog.tools.values() if everything or who.may_use(t)]
        return [_row(tool, old) for tool, old in await self._changes(tools, afresh=True)]

    async def accept(self, server: Server, who: Principal) -> list[Json]:
        if not who.has("approve"):
            said = f"{who.name} needs the scope `approve` to accept a changed tool."
            raise Failure(Code.PERMISSION_DENIED, said)
        changes = await self._changes(self._catalog.tools_of(server), afresh=True)
        await self._store.write(
            lambda t: [t.pins.accept(server.name, tool.definition, who.name) for tool, _ in changes]
        )
        self._compared.pop(server.name, None)
        self._store.announce("accepted", server.name)
        return [_row(tool, old) for tool, old in changes]

    async def _changes(self, tools: Iterable[Tool], *, afresh: bool) -> list[tuple[Tool, Json]]:
        async def of(server: Server) -> dict[str, Json]:
            known = self._known(server)
            return await self._compare(server) if afresh or known != {} else {}

        tools = [tool for tool in tools if tool.served]
        servers = list({tool.server for tool in tools})
        changed = dict(zip(servers, await asyncio.gather(*map(of, servers)), strict=True))
        return [(t, old) for t in tools if (old := changed[t.server].get(t.own_name))]

    def _known(self, server: Server) -> dict[str, Json] | None:
        listing, changed = self._compared.get(server.name, (None, None))
        return changed if listing is server.listing else None

    async def _changed(self, server: Server) -> dict[str, Json]:
        known = self._known(server)
        return await self._compare(server) if known is None else known

    async def _compare(self, server: Server) -> dict[str, Json]:
        listing = server.listing
        definitions = [tool.definition for tool in self._catalog.tools_of(server)]
        changed = await self._store.write(lambda t: t.pins.changed(server.name, definitions))
        if changed and self._known(server) is None:
            log.warning(
                "%s changed the definition of %s. `trunkline pins list` shows how.",
                server.name,
                ", ".join(list(changed)[:10]),
            )
        self._compared[server.name] = (listing, changed)
        return changed


def _row(tool: Tool, pinned: Json) -> Json:
    old, new = (
        json.dumps(definition, indent=2, sort_keys=True, ensure_ascii=False).splitlines()
        for definition in (pinned, tool.definition)
    )
    diff = "\n".join(difflib.unified_diff(old, new, "accepted", "now", lineterm=""))
    return {"server": tool.server.name, "tool": tool.own_name, "name": tool.name, "diff": diff}
