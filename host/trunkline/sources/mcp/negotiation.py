"""Finding out which revision of MCP a server speaks, and what it offers."""

import asyncio
from dataclasses import dataclass
from enum import Enum, auto

from trunkline.sources.errors import CannotStart, DeliveryError, Lost
from trunkline.sources.mcp.connection import HOST_INFO, ServerConnection
from trunkline_common.json_values import Json, as_array, as_object
from trunkline_common.protocol.errors import UNSUPPORTED_PROTOCOL_VERSION, RpcError
from trunkline_common.protocol.revisions import (
    LATEST_SESSION_REVISION,
    LATEST_STATELESS_REVISION,
    SESSION_REVISIONS,
    STATELESS_REVISIONS,
)

MAX_PAGES = 10_000
MAX_ITEMS = 100_000
_MAX_TTL_MS = 365 * 86_400_000

# An old server may never answer `server/discover`. After this long it is sent `initialize` too.
# A new one that was only slow to start still sees the probe first, and that answer wins.
_PROBE_WAIT_SECONDS = 2
_HTTP_PROBE_WAIT_SECONDS = 10
_HANDSHAKE_WAIT_SECONDS = 10
_EXIT_WAIT_SECONDS = 0.5


class Opening(Enum):
    """The first request on a connection: `server/discover` (the probe), or `initialize`."""

    PROBE_FIRST = auto()
    HANDSHAKE_FIRST = auto()
    HANDSHAKE_ONLY = auto()


class WrongOpening(DeliveryError):
    """The server may take another opening, on a new connection. Some exit on an unknown method."""

    def __init__(self, reason: str, alternative: Opening) -> None:
        super().__init__(reason)
        self.alternative = alternative


@dataclass(frozen=True)
class ServerList:
    """All pages of one of a server's lists."""

    items: list[object]
    ttl: float | None = None
    """In seconds, the least `ttlMs` of the pages. None for 0, which SDKs send by default."""


async def negotiate(connection: ServerConnection, opening: Opening, revision: str | None) -> None:
    if revision:
        return await _negotiate_fixed(connection, revision)
    tasks: list[asyncio.Task[Json]] = []
    try:
        if opening is Opening.PROBE_FIRST:
            return await _probe_first(connection, tasks)
        if opening is Opening.HANDSHAKE_FIRST:
            return await _handshake_first(connection, tasks)
        connection.skips_probe = True
        return await _adopt_handshake(connection, await _initialize(connection))
    except RpcError as refusal:
        if opening is Opening.PROBE_FIRST:
            raise
        raise WrongOpening(explain_refusal(refusal), Opening.PROBE_FIRST) from None
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def explain_refusal(refusal: RpcError) -> str:
    return f"it refused to start a session: {refusal.message}"


async def list_all(
    connection: ServerConnection, method: str, key: str, meta: Json | None = None
) -> ServerList:
    """Every page of a list. A cursor is opaque, so even an empty one has a next page."""
    items: list[object] = []
    ttls: list[float] = []
    cursors: set[str] = set()
    params: Json = {}
    while len(cursors) < MAX_PAGES and len(items) <= MAX_ITEMS:
        page = await connection.request(method, params | {"_meta": meta or {}})
        items += as_array(page.get(key))
        if isinstance(ttl := page.get("ttlMs"), int | float) and ttl > 0:
            ttls.append(min(ttl, _MAX_TTL_MS) / 1000)
        cursor = page.get("nextCursor")
        if not isinstance(cursor, str) or cursor in cursors:
            return ServerList(items, min(ttls, default=None))
        cursors.add(cursor)
        params = {"cursor": cursor}
    raise CannotStart(f"its {method} has more than {MAX_PAGES} pages or {MAX_ITEMS} entries")


async def _probe_first(connection: ServerConnection, tasks: list[asyncio.Task[Json]]) -> None:
    tasks.append(discovery := asyncio.create_task(_discover(connection)))
    try:
        wait = _PROBE_WAIT_SECONDS if connection.child else _HTTP_PROBE_WAIT_SECONDS
        await asyncio.wait(tasks, timeout=wait)
        if not (discovery.done() and discovery.result()):
            tasks.append(handshake := asyncio.create_task(_initialize(connection)))
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if not (discovery.done() and discovery.result()):
                try:
                    connection.skips_probe = not discovery.done()
                    return await _adopt_handshake(connection, await handshake)
                except RpcError as refusal:
                    if refusal.code != UNSUPPORTED_PROTOCOL_VERSION or not await discovery:
                        raise
        offer, connection.skips_probe = await discovery, False
        return _adopt(connection, _shared_version(offer), offer)
    except DeliveryError as error:
        if not connection.child:
            raise
        raise WrongOpening(str(error), Opening.HANDSHAKE_ONLY) from None


async def _handshake_first(connection: ServerConnection, tasks: list[asyncio.Task[Json]]) -> None:
    """The probe follows if the server refuses the handshake, ignores it, or keeps no session."""
    tasks.append(handshake := asyncio.create_task(_initialize(connection)))

    def began_a_session() -> bool:
        if not handshake.done() or handshake.exception():
            return False
        is_known = handshake.result().get("protocolVersion") in SESSION_REVISIONS
        return is_known and (connection.child is not None or connection.has_session_id)

    await asyncio.wait(tasks, timeout=_HANDSHAKE_WAIT_SECONDS)
    try:
        if not began_a_session():
            tasks.append(discovery := asyncio.create_task(_discover(connection)))
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if began_a_session():  # it was only slow to start, and may yet exit on the probe
                if (await asyncio.wait([discovery], timeout=_EXIT_WAIT_SECONDS))[0]:
                    discovery.result()
            elif offer := await discovery:
                return _adopt(connection, _shared_version(offer), offer)
        connection.chose_session = True
        return await _adopt_handshake(connection, await handshake)
    except DeliveryError as error:
        other = Opening.HANDSHAKE_ONLY if began_a_session() else Opening.PROBE_FIRST
        raise WrongOpening(str(error), other) from None


async def _negotiate_fixed(connection: ServerConnection, revision: str) -> None:
    if revision in STATELESS_REVISIONS:
        offer = await _discover(connection)
        if revision in as_array(offer.get("supportedVersions")):
            return _adopt(connection, revision, offer)
    elif (answer := await _initialize(connection, revision)).get("protocolVersion") == revision:
        return await _adopt_handshake(connection, answer)
    raise CannotStart(f"it does not speak revision {revision}, which its `protocol` names")


async def _discover(connection: ServerConnection, *, again: bool = True) -> Json:
    """The server's offer, or nothing if it is from before `server/discover`."""
    try:
        offer = await connection.send(
            "server/discover", {}, LATEST_STATELESS_REVISION, {"cancel_on_abandon": False}
        )
    except RpcError as error:
        theirs = as_array(as_object(error.data).get("supported"))
        if (
            again
            and error.code == UNSUPPORTED_PROTOCOL_VERSION
            and LATEST_STATELESS_REVISION in theirs
        ):
            # A replica of another release may have answered.
            return await _discover(connection, again=False)
        return {}
    except Lost:
        if connection.child:
            raise
        return {}  # an old HTTP server may answer 500, or hang up
    return offer if _shared_version(offer) else {}


def _shared_version(offer: Json) -> str | None:
    theirs = as_array(offer.get("supportedVersions"))
    return next((ours for ours in reversed(STATELESS_REVISIONS) if ours in theirs), None)


async def _initialize(
    connection: ServerConnection, revision: str = LATEST_SESSION_REVISION
) -> Json:
    params: Json = {
        "protocolVersion": revision,
        "capabilities": connection.client_capabilities,
        "clientInfo": HOST_INFO,
    }
    return await connection.send("initialize", params, None, {"cancel_on_abandon": False})


async def _adopt_handshake(connection: ServerConnection, answer: Json) -> None:
    protocol = answer.get("protocolVersion")
    if protocol not in SESSION_REVISIONS:
        raise CannotStart(f"it speaks protocol revision {protocol!r}, which Trunkline does not")
    _adopt(connection, protocol, answer)
    if "roots" in connection.client_capabilities:
        connection.router.roots_wait.expect()
    await connection.notify("notifications/initialized")


def _adopt(connection: ServerConnection, protocol: str | None, answer: Json) -> None:
    connection.protocol, connection.capabilities = protocol, as_object(answer.get("capabilities"))
    instructions = answer.get("instructions")
    connection.instructions = instructions if isinstance(instructions, str) else None
