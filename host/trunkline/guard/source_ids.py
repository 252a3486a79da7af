"""Looking up each source's stored id, which fingerprints and pins hold instead of its name."""

from trunkline.catalog.catalog import Catalog
from trunkline.sources.source import ToolSource
from trunkline.store.rows import ServerEntry, StoredId
from trunkline.store.store import Store
from trunkline_common.json_values import digest


async def load_source_id(source: ToolSource, catalog: Catalog, store: Store) -> StoredId:
    """Set `source.stored_id`. All sources are looked up together, so that no two get one id."""
    source = source.base
    if source.stored_id:
        return source.stored_id
    sources = (catalog.all_sources | {source.name: source}).values()
    entries = [_entry(one) for one in sources]
    aliases = {one.name: one.aliases for one in sources if one.aliases}
    ids = await store.write(lambda t: t.servers.identify(entries, aliases))
    for one in sources:
        one.stored_id = one.stored_id or ids[one.name]
    return source.stored_id or ids[source.name]


def _entry(source: ToolSource) -> ServerEntry:
    location, without_credentials = source.location, source.shared.secrets().without_credentials
    # Four digits tell one account from another, and are too few to guess a password by.
    account = digest(location.connection)[:4]
    connection = f"{digest(without_credentials(location.connection))}/{account}"
    address = digest(without_credentials(location.address))
    return ServerEntry(source.name, source.prefix, connection, address)
