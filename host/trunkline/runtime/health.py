"""The health of each server, as `doctor` reports it, and of the store."""

import asyncio
from typing import Literal

from typing_extensions import TypedDict

from trunkline.catalog.catalog import Catalog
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
