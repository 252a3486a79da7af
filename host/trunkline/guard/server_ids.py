"""Looking up each server's lasting id, which fingerprints and pins hold in place of its key."""

import json

from trunkline.catalog.table import Catalog
from trunkline.store.rows import ServerEntry
from trunkline.store.store import Store
from trunkline.upstream.server import Server
from trunkline_common.json_values import digest


async def identify_server(server: Server, catalog: Catalog, store: Store) -> None:
    """Set `server.id`. All servers are looked up together, so that no two get one id."""
    if server.identified:
        return
    servers = (catalog.servers | {server.name: server}).values()
    entries = [_entry(one, catalog) for one in servers]
    ids = await store.write(lambda t: t.servers.identify(entries))
    for one in servers:
        if not one.identified:
            one.id, one.identified = ids[one.name], True


def _entry(server: Server, catalog: Catalog) -> ServerEntry:
    reached_by = server.settings.model_dump(
        include={"command", "args", "env", "cwd", "url", "headers"}
    )
    # A new token does not make it another server, and a digest of a password can be guessed at.
    text = catalog.around.secrets.without_credentials(json.dumps(reached_by, sort_keys=True))
    return ServerEntry(server.name, server.prefix, digest(text))
