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
    entries = [_entry(one) for one in servers]
    ids = await store.write(lambda t: t.servers.identify(entries))
    for one in servers:
        if not one.identified:
            one.id, one.former_ids, one.identified = ids[one.name].id, ids[one.name].formers, True


def _entry(server: Server) -> ServerEntry:
    def written(*keys: str) -> str:
        return json.dumps(server.settings.model_dump(include=set(keys)), sort_keys=True)

    address = written("command", "args", "url")
    connection = written("command", "args", "url", "env", "cwd", "headers")
    plain = server.secrets.without_credentials
    # Four digits tell one account from another, and are too few to guess a password by.
    with_account = f"{digest(plain(connection))}/{digest(connection)[:4]}"
    return ServerEntry(server.name, server.prefix, with_account, digest(plain(address)))
