"""The health of each server, as `doctor` reports it, and of the store."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from typing_extensions import TypedDict

from trunkline.catalog.catalog import Catalog
from trunkline.catalog.tool import Tool
from trunkline.registry.loader import Registry
from trunkline.registry.server_names import check_server_exists
from trunkline.sources.errors import CredentialsRejected, Forbidden
from trunkline.sources.source import ToolSource
from trunkline.store.store import Store
from trunkline_common.errors import Failure


class ServerRow(TypedDict):
    """A server's health."""

    name: str
    status: Literal["up", "down", "needs credentials"]
    """The last is only about the person who asks."""
    protocol: str | None
    capabilities: list[str]
    tools: int
    error: str | None
    set_aside: dict[str, str]
    """The tools that cannot be used, each with the reason."""
    assumed_writes: list[str]
    """The tools whose effect nothing states."""


@dataclass(frozen=True)
class ServerReport:
    """One server's health, with its tools."""

    row: ServerRow
    tools: list[Tool]
    is_unauthorized: bool
    """Whether it answered HTTP 401, or needs a sign-in."""


async def check_server(registry: Registry, catalog: Catalog, name: str) -> ServerReport | None:
    """Starts only this server. None if it is switched off."""
    if (source := find_source(registry, catalog, name)) is None:
        return None
    await source.check()
    row, cause = _server_row(catalog, source), source.outage.cause if source.outage else None
    return ServerReport(
        row,
        tools=catalog.tools_of(source) if row["status"] == "up" else [],
        is_unauthorized=isinstance(cause, CredentialsRejected) and not isinstance(cause, Forbidden),
    )


def find_source(registry: Registry, catalog: Catalog, name: str) -> ToolSource | None:
    """None for a server that is switched off. Raises `UsageError` for an unknown name."""
    check_server_exists(name, registry.settings.servers)
    return catalog.sources.get(name)


async def check_servers(catalog: Catalog) -> list[ServerRow]:
    """Starts every server, and asks each that was running for its tools."""
    sources = catalog.sources.values()
    await asyncio.gather(*(source.check() for source in sources))
    return [_server_row(catalog, source) for source in sources]


async def is_store_reachable(store: Store) -> bool:
    try:
        async with asyncio.timeout(5):
            await store.read(lambda t: t.calls.get(""))
    except (Failure, TimeoutError):
        return False
    return True


def _server_row(catalog: Catalog, source: ToolSource) -> ServerRow:
    outage = source.outage
    listing = None if outage or source.refusal else source.listing
    tools = catalog.tools_of(source) if listing else []
    status, error = "up" if listing else "down", outage.reason if outage else None
    if source.refusal:
        status, error = "needs credentials", source.refusal.message
    if error and source.start_error and source.stderr_tail:
        error += f". Its stderr ends:\n{source.stderr_tail}"
    return {
        "name": source.name,
        "status": status,
        "protocol": listing.protocol if listing else None,
        "capabilities": sorted(listing.capabilities) if listing else [],
        "tools": len(tools),
        "error": error,
        "set_aside": catalog.set_aside(source),
        "assumed_writes": [tool.name for tool in tools if tool.stated_effect is None],
    }
