"""Finding out which era of the protocol a server speaks, and what it offers."""

import asyncio

from mcp import MCPError, types
from mcp.types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    LATEST_MODERN_VERSION,
    MODERN_PROTOCOL_VERSIONS,
)

from trunkline.upstream.faults import CannotStart, Fault, Lost
from trunkline.upstream.link import CLIENT_INFO, Link
from trunkline_common.json_values import Json, as_array, as_object

MAX_PAGES = 10_000
MAX_ITEMS = 100_000

# An old server may never answer `server/discover`. After this long it is sent `initialize` too.
# A new one that was only slow to start still sees the probe first, and that answer wins.
_PATIENCE_SECONDS = 2


class DiedOnProbe(Fault):
    """Some old servers exit when they see a method that they do not know."""


async def negotiate(link: Link, *, probe: bool, revision: str | None = None) -> None:
    if revision:
        return await _insist_on(link, revision)
    if not probe:
        link.shuns_probe = True
        return await _adopt_handshake(link, await _initialize(link))
    discovery = asyncio.create_task(_discover(link))
    tasks = [discovery]
    try:
        await asyncio.wait(tasks, timeout=_PATIENCE_SECONDS * (1 if link.child else 5))
        if not (discovery.done() and discovery.result()):
            tasks.append(handshake := asyncio.create_task(_initialize(link)))
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if not (discovery.done() and discovery.result()):
                try:
                    link.shuns_probe = not discovery.done()
                    return await _adopt_handshake(link, await handshake)
                except MCPError as refusal:
                    if refusal.code != types.UNSUPPORTED_PROTOCOL_VERSION or not await discovery:
                        raise
        offer, link.shuns_probe = await discovery, False
        _adopt(link, _shared_version(offer), offer)
    except Fault as fault:
        raise DiedOnProbe(str(fault)) if link.child else fault from None
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def list_all(link: Link, method: str, key: str, meta: Json | None = None) -> list[object]:
    """Every page of a list. A cursor is opaque, so even an empty one leads on."""
    items: list[object] = []
    cursors: set[str] = set()
    params: Json = {}
    while len(cursors) < MAX_PAGES and len(items) <= MAX_ITEMS:
        page = await link.request(method, params | {"_meta": meta or {}})
        items += as_array(page.get(key))
        cursor = page.get("nextCursor")
        if not isinstance(cursor, str) or cursor in cursors:
            return items
        cursors.add(cursor)
        params = {"cursor": cursor}
    raise CannotStart(f"its {method} goes on past {MAX_PAGES} pages or {MAX_ITEMS} entries")


async def _insist_on(link: Link, revision: str) -> None:
    if revision in MODERN_PROTOCOL_VERSIONS:
        offer = await _discover(link)
        if revision in as_array(offer.get("supportedVersions")):
            return _adopt(link, revision, offer)
    elif (answer := await _initialize(link, revision)).get("protocolVersion") == revision:
        return await _adopt_handshake(link, answer)
    raise CannotStart(f"it does not speak revision {revision}, which its `protocol` names")


async def _discover(link: Link, *, again: bool = True) -> Json:
    """The server's offer, or nothing if it is from before `server/discover`."""
    try:
        offer = await link.send(
            "server/discover", {}, LATEST_MODERN_VERSION, {"cancel_on_abandon": False}
        )
    except MCPError as error:
        theirs = as_array(as_object(error.data).get("supported"))
        if (
            again
            and error.code == types.UNSUPPORTED_PROTOCOL_VERSION
            and LATEST_MODERN_VERSION in theirs
        ):
            return await _discover(
                link, again=False
            )  # a replica of another release may have answered
        return {}
    except Lost:
        if link.child:
            raise
        return {}  # an old HTTP server may answer 500, or hang up
    return offer if _shared_version(offer) else {}


def _shared_version(offer: Json) -> str | None:
    theirs = as_array(offer.get("supportedVersions"))
    return next((ours for ours in reversed(MODERN_PROTOCOL_VERSIONS) if ours in theirs), None)


async def _initialize(link: Link, revision: str = LATEST_HANDSHAKE_VERSION) -> Json:
    params: Json = {
        "protocolVersion": revision,
        "capabilities": link.declared,
        "clientInfo": CLIENT_INFO,
    }
    return await link.send("initialize", params, None, {"cancel_on_abandon": False})


async def _adopt_handshake(link: Link, answer: Json) -> None:
    protocol = answer.get("protocolVersion")
    if protocol not in HANDSHAKE_PROTOCOL_VERSIONS:
        raise CannotStart(f"it speaks protocol revision {protocol!r}, which Trunkline does not")
    _adopt(link, protocol, answer)
    await link.notify("notifications/initialized")


def _adopt(link: Link, protocol: str | None, answer: Json) -> None:
    link.protocol, link.capabilities = protocol, as_object(answer.get("capabilities"))
    instructions = answer.get("instructions")
    link.instructions = instructions if isinstance(instructions, str) else None
