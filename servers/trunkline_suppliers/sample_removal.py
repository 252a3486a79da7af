"""Removing the made-up sample from a store, and nothing that a user put there."""

from collections.abc import Collection, Iterator, Mapping

import sqlalchemy as sa

from trunkline_common.phrases import format_count
from trunkline_suppliers import coverage, deliveries, state, tables
from trunkline_suppliers.rows import SupplierRow, fetch_rows
from trunkline_suppliers.sample import (
    MADE_UP_DETAILS,
    RECORD_COLUMNS,
    SampleRows,
    find_sample_rows,
    sample_suppliers,
)
from trunkline_suppliers.screening import store
from trunkline_suppliers.tables import belongs_to_tenant, suppliers


def remove_sample(conn: sa.Connection) -> list[str]:
    """Write in the caller's transaction, and return the lines to print."""
    sample = find_sample_rows(conn)
    query = suppliers.select().where(suppliers.c.key.in_(sample.affected)).order_by(suppliers.c.id)
    affected = fetch_rows(conn, SupplierRow, query)
    lists = [each.name for each in store.read_watchlists(conn) if store.is_sample(conn, each)]
    for name in lists:
        store.delete(conn, name)
    for tenant in {each.tenant for each in affected}:
        _remove_records(conn, sample, tenant)
    kept: list[str] = []
    for supplier in affected:
        own = _count_records(conn, supplier.key)
        if own or supplier.key not in sample.suppliers:
            _clear_made_up_details(conn, supplier)
            kept.append(_describe_kept(supplier, own))
        else:
            _remove_supplier(conn, supplier.key)
    state.mark_changed(conn, "records")
    state.mark_changed(conn, "sample_removed")
    if not (affected or lists):
        return ["The store holds no sample. It will not be seeded with it."]
    removed = [
        format_count(len(affected) - len(kept), "supplier"),
        format_count(sum(map(len, sample.records.values())), "record"),
        format_count(len(lists), "watchlist"),
    ]
    return [f"Removed the sample: {', '.join(removed)}.", *kept, _describe_rest(conn)]


def _remove_records(conn: sa.Connection, sample: SampleRows, tenant: str) -> None:
    for kind, (table, _) in RECORD_COLUMNS.items():
        made_up = (table.c.key.in_(sample.records[kind]), belongs_to_tenant(table, tenant))
        removed = conn.execute(table.delete().where(*made_up).returning(*table.c)).all()
        if not removed:
            continue
        files = sa.select(table.c.file).where(belongs_to_tenant(table, tenant)).distinct()
        remaining = [name for name in conn.scalars(files) if name]
        _forget_files(conn, kind, tenant, {row.file for row in removed} - set(remaining))
        if remaining:
            coverage.refresh(conn, kind, tenant)
            coverage.remove_export(conn, kind, tenant, removed)
        else:
            coverage.forget(conn, kind, tenant)
    deliveries.sum_by_day(conn, tenant)


def _forget_files(conn: sa.Connection, kind: str, tenant: str, files: Collection[str]) -> None:
    imports = tables.imports
    conn.execute(
        imports.delete().filter_by(tenant=tenant, kind=kind).where(imports.c.file.in_(files))
    )


def _count_records(conn: sa.Connection, supplier: int) -> dict[str, int]:
    counts = {
        kind: conn.scalar(sa.select(sa.func.count()).where(table.c.supplier == supplier))
        for kind, (table, _) in RECORD_COLUMNS.items()
    }
    return {kind: count for kind, count in counts.items() if count}


def _clear_made_up_details(conn: sa.Connection, supplier: SupplierRow) -> None:
    """A user's file that took over the sample's id left the cells that it did not have.

    A country or a category may be the user's own by chance, so it stays if the name changed.
    """
    made_up = sample_suppliers()[supplier.own_id]
    names = MADE_UP_DETAILS if supplier.name == made_up["name"] else ("alias", "bank_account")
    if changes := {name: None for name in names if getattr(supplier, name) == made_up[name]}:
        conn.execute(suppliers.update().filter_by(key=supplier.key).values(changes))


def _remove_supplier(conn: sa.Connection, key: int) -> None:
    for table in (tables.requests, tables.superseded, tables.exports):
        conn.execute(table.delete().filter_by(supplier=key))
    conn.execute(suppliers.delete().filter_by(key=key))


def _describe_kept(supplier: SupplierRow, own: Mapping[str, int]) -> str:
    counts = ", ".join(f"{kind}: {count:,}" for kind, count in own.items())
    why = f"it has records of yours ({counts})" if own else "a file of yours changed it"
    return (
        f"Kept {supplier.id} ({supplier.name}, {supplier.status}), because {why}. "
        "To correct its details, import a file of suppliers."
    )


def _describe_rest(conn: sa.Connection) -> str:
    parts = list(_count_rest(conn))
    return f"Kept what is yours: {', '.join(parts)}." if parts else "The store is now empty."


def _count_rest(conn: sa.Connection) -> Iterator[str]:
    def count(table: sa.Table) -> int:
        return conn.scalar(sa.select(sa.func.count()).select_from(table)) or 0

    counts = {
        "supplier": count(suppliers),
        "record": sum(count(table) for table, _ in RECORD_COLUMNS.values()),
        "watchlist": len(store.read_watchlists(conn)),
    }
    return (format_count(number, noun) for noun, number in counts.items() if number)
