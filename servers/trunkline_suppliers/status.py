"""What the store holds, where it came from, and what is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import sqlalchemy as sa

from trunkline_common.phrases import format_list
from trunkline_common.server_kit.status import Loaded, ServerStatus
from trunkline_suppliers.overdue import Conditions
from trunkline_suppliers.sample import RECORD_COLUMNS, SampleRows, find_sample_rows
from trunkline_suppliers.screening import store
from trunkline_suppliers.tables import imports, suppliers

MAX_FILES_NAMED = 3
MIXED_WITH_SAMPLE = (
    "Your own data is mixed with the made-up sample in this store. Remove the sample with "
    "`trunkline-suppliers remove-sample`, or start a project without it: `trunkline init --empty`."
)


def read_status(conn: sa.Connection, visible: Conditions, sample: SampleRows) -> ServerStatus:
    lists = store.read_watchlists(conn)
    loaded = list(_describe_suppliers(conn, visible, sample.suppliers))
    for kind, (table, _) in RECORD_COLUMNS.items():
        loaded += _describe_records(conn, visible, kind, table, sample.records[kind])
    loaded += (_describe_list(conn, each) for each in lists)
    has_sample = any(each.sample for each in loaded)
    problems = [_describe_stale(each) for each in lists if each.is_stale]
    if has_sample and not all(each.sample for each in loaded):
        problems.insert(0, MIXED_WITH_SAMPLE)
    return ServerStatus(loaded=loaded, problems=problems, sample=has_sample)


def holds_sample(conn: sa.Connection) -> bool:
    lists = store.read_watchlists(conn)
    return any(store.is_sample(conn, each) for each in lists) or bool(
        find_sample_rows(conn).affected
    )


def _describe_suppliers(
    conn: sa.Connection, visible: Conditions, made_up: Collection[int]
) -> Iterator[Loaded]:
    """Suppliers have no source, because a file of any kind may add them."""
    rows = conn.execute(sa.select(suppliers.c.tenant, suppliers.c.key).where(*visible))
    counts = Counter((tenant, key in made_up) for tenant, key in rows)
    for (tenant, is_sample), count in sorted(counts.items()):
        what = _with_tenant("suppliers", tenant)
        yield Loaded(what=what, count=count, source=None, at=None, sample=is_sample)


def _describe_records(
    conn: sa.Connection, visible: Conditions, kind: str, table: sa.Table, made_up: Collection[int]
) -> Iterator[Loaded]:
    """Imported records only. An approval that was given through the server is not loaded data."""
    groups = (suppliers.c.tenant, table.c.file)
    in_sample = sa.func.count().filter(table.c.key.in_(made_up))
    query = sa.select(*groups, sa.func.count(), in_sample).join_from(table, suppliers)
    query = query.where(*visible, table.c.file.is_not(None)).group_by(*groups)
    by_file: defaultdict[tuple[str, bool], dict[str, int]] = defaultdict(dict)
    for tenant, file, count, sample_count in conn.execute(query):
        for is_sample, rows in ((True, sample_count), (False, count - sample_count)):
            if rows:
                by_file[tenant, is_sample][file] = rows
    times = {
        (row.tenant, row.file): row.imported
        for row in conn.execute(imports.select().filter_by(kind=kind))
    }
    for (tenant, is_sample), files in sorted(by_file.items()):
        yield Loaded(
            what=_with_tenant(kind, tenant),
            count=sum(files.values()),
            source=format_list(sorted(files), MAX_FILES_NAMED),
            at=max(filter(None, (times.get((tenant, file)) for file in files)), default=None),
            sample=is_sample,
        )


def _describe_list(conn: sa.Connection, stored: store.StoredWatchlist) -> Loaded:
    edition = stored.edition if stored.has_trusted_date else "age unknown"
    return Loaded(
        what=f"watchlist {stored.name} ({edition})",
        count=store.count_entries(conn, stored.name),
        source=stored.files,
        at=stored.imported,
        sample=store.is_sample(conn, stored),
    )


def _describe_stale(stored: store.StoredWatchlist) -> str:
    why = f"it is dated {stored.edition}" if stored.has_trusted_date else "its age is unknown"
    return (
        f"The watchlist {stored.name} is stale, because {why}. It cannot clear a name. "
        "Import a current edition: `trunkline-suppliers import watchlist FILE... --date DATE`."
    )


def _with_tenant(kind: str, tenant: str) -> str:
    return f"{kind} of {tenant}" if tenant else kind
