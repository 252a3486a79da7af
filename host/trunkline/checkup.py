"""What `doctor` reports: each server's health, and settings that do nothing."""

from collections.abc import Iterator
from typing import get_args

from trunkline.catalog.table import Catalog
from trunkline.catalog.tool import Tool
from trunkline.guard.approvals import ASSUMED
from trunkline.guard.permissions import Globs
from trunkline.registry.document import Place, nearest, suggestion
from trunkline.registry.loader import Registry
from trunkline.registry.schema import Effect
from trunkline.skills.shelf import Shelf
from trunkline.store.store import Store
from trunkline.upstream.server import Server
from trunkline_common.errors import Failure
from trunkline_common.json_values import Json, as_object


def server_row(catalog: Catalog, server: Server) -> Json:
    listing = None if server.error else server.listing
    tools = catalog.tools_of(server) if listing else []
    error = server.error
    if error and server.last_words:
        error += f". Its stderr ends:\n{server.last_words}"
    return {
        "name": server.name,
        "status": "up" if listing else "down",
        "protocol": listing.protocol if listing else None,
        "capabilities": sorted(listing.capabilities) if listing else [],
        "tools": len(tools),
        "error": error,
        "set_aside": catalog.set_aside(server),
        "assumed_writes": [tool.name for tool in tools if tool.stated_effect is None],
    }


def idle_settings(registry: Registry, catalog: Catalog) -> Iterator[str]:
    """Settings that match no tool, and so guard nothing, and entries that are switched off."""
    names = [name for tool in catalog.tools.values() for name in tool.spellings]
    for place, glob in _tool_globs(registry):
        unknowable = any(server.error for server in catalog.owners(glob))
        if not unknowable and not Globs([glob]).match(*names):
            yield registry.document.problem(place, f"{glob} matches no tool.")
    for server in catalog.servers.values():
        listed = server.listing.tools if server.listing else []
        own = [str(as_object(definition).get("name")) for definition in listed]
        # Settings that came from an IDE's file may name a tool in several spellings.
        written = as_object(as_object(registry.document.data).get("servers")).get(server.name)
        if server.reads_caller and server.settings.url and _has_other_principals(registry, server):
            said = (
                "it is not told who calls, so each principal has the rights of the host's token "
                "there. Set `forward_principal`."
            )
            yield registry.document.problem(("servers", server.name), said)
        for name in as_object(as_object(written).get("tools")):
            if own and name not in own:
                said = f"the server has no such tool. {suggestion(name, own)}"
                yield registry.document.problem(("servers", server.name, "tools", name), said)
        for tool in catalog.tools_of(server):
            for key, said in _idle_tool_settings(tool):
                place = ("servers", server.name, "tools", tool.own_name, key)
                yield registry.document.problem(place, said)
    yield from (why for place, why in registry.disabled.items() if place[0] != "servers")


def _has_other_principals(registry: Registry, server: Server) -> bool:
    return server.settings.forward_principal is None and bool(registry.settings.principals)


async def store_faults(store: Store) -> list[str]:
    try:
        await store.write(lambda t: t.journal.expire_leases())
    except Failure as failure:
        return [f"{failure.message} Until that is put right, writes are refused."]
    return []


def skill_faults(shelf: Shelf, catalog: Catalog) -> Iterator[str]:
    yield from shelf.set_aside
    for skill in shelf.skills.values():
        yield from skill.faults
        for place, step in enumerate(skill.workflow.steps if skill.workflow else []):
            known = not step.tool or step.tool in catalog.tools or step.tool in catalog.builtins
            if (
                skill.document
                and not known
                and not any(s.error for s in catalog.owners(step.tool or ""))
            ):
                close = nearest(step.tool or "", catalog.tools)
                said = f"there is no tool {step.tool}." + "".join(
                    f" Did you mean `{n}`?" for n in close
                )
                yield skill.document.problem(("steps", place, "tool"), said)


def _idle_tool_settings(tool: Tool) -> Iterator[tuple[str, str]]:
    if tool.settings.idempotency_key and not tool.idempotency_key:
        yield "idempotency_key", "the tool has no such argument, so its calls are never retried."
    if tool.settings.status_tool and not tool.status_tool:
        yield "status_tool", "the server has no read tool of this name."
    if tool.settings.cache and tool.writes:
        yield "cache", "only a read is cached."


def _tool_globs(registry: Registry) -> Iterator[tuple[Place, str]]:
    for index, rule in enumerate(registry.settings.rules):
        for glob in rule.tools:
            yield ("rules", index, "tools"), glob
    for index, glob in enumerate(registry.settings.approve):
        if glob not in (*get_args(Effect), ASSUMED):
            yield ("approve", index), glob
    for name, principal in registry.settings.principals.items():
        for index, glob in enumerate(principal.deny):
            yield ("principals", name, "deny", index), glob
