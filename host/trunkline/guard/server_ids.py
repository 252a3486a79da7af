"""Looking up each server's lasting id, which fingerprints and pins hold in place of its key."""

import json

from trunkline.catalog.table import Catalog
from trunkline.store.rows import ServerEntry
from trunkline.store.store import Store
from trunkline.upstream.listing import Listing
from trunkline.upstream.server import Server
from trunkline_common.json_values import as_object, digest


async def identify_server(
    server: Server, catalog: Catalog, store: Store, listing: Listing | None = None
) -> None:
    """Set `server.id`. All servers are looked up together, so that no two get one id."""
    if server.identified:
        return
    servers = (catalog.servers | {server.name: server}).values()
    entries = [_entry(one, catalog) for one in servers]
    listing = listing or server.listing
    tools = {str(as_object(tool).get("name")) for tool in listing.tools} if listing else set[str]()
    ids = await store.write(lambda t: t.servers.identify(entries, server.name, tools))
    for one in servers:
        if one.name in ids and not one.identified:
            one.id, one.identified = ids[one.name], True


def _entry(server: Server, catalog: Catalog) -> ServerEntry:
    def digest_of(*keys: str) -> str:
        # A new token does not make it another server, and a digest of a password can be guessed at.
        text = json.dumps(server.settings.model_dump(include=set(keys)), sort_keys=True)
        return digest(catalog.around.secrets.without_credentials(text))

    address = ("command", "args", "url")
    connection = digest_of(*address, "env", "cwd", "headers")
    return ServerEntry(server.name, server.prefix, connection, digest_of(*address))
