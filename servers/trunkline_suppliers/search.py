"""Finding a supplier by its id, its name, part of its name, or a misspelling."""

import re

import sqlalchemy as sa
from rapidfuzz import fuzz, process

from trunkline_common.server_kit.caller import Caller
from trunkline_suppliers import access
from trunkline_suppliers.results import Matches
from trunkline_suppliers.rows import SupplierRow, fetch_rows
from trunkline_suppliers.tables import fold, suppliers

_MIN_SIMILARITY = 82


def find_suppliers(
    conn: sa.Connection, caller: Caller, name: str, limit: int, meant: int | None
) -> Matches:
    """`meant` is the key of the supplier that the name means. That one comes first."""
    query = sa.select(suppliers.c.key, suppliers.c.folded_id, suppliers.c.name, suppliers.c.alias)
    rows = conn.execute(
        query.where(*access.visibility_conditions(caller)).order_by(suppliers.c.name)
    ).all()
    names = [(row.key, _normalise(each)) for row in rows for each in (row.name, row.alias) if each]
    wanted, folded = _normalise(name), fold(name)
    ranked = sorted(
        (rank, at) for at, (_, each) in enumerate(names) if (rank := _rank(wanted, each))
    )
    keys = [] if meant is None else [meant]
    keys += [row.key for row in rows if row.folded_id == folded]
    keys += [names[at][0] for _, at in ranked]
    if not keys and len(wanted) > 3:
        texts = [each if len(each) * 2 > len(wanted) else "" for _, each in names]
        similar = process.extract(
            wanted, texts, scorer=fuzz.partial_ratio, score_cutoff=_MIN_SIMILARITY, limit=None
        )
        keys = [names[at][0] for _, _, at in similar]
    keys = list(dict.fromkeys(keys))
    query = suppliers.select().where(suppliers.c.key.in_(keys[:limit]))
    found = fetch_rows(conn, SupplierRow, query)
    matches = [
        access.to_result(record) for record in sorted(found, key=lambda r: keys.index(r.key))
    ]
    return Matches(matches=matches, total=len(keys), meant=None if meant is None else matches[0])


def _normalise(text: str) -> str:
    return re.sub(r"[\W_]+", " ", fold(text)).strip()


def _rank(wanted: str, name: str) -> int | None:
    """Lower is better, and None is no match. An empty `wanted` matches every name."""
    if name == wanted:
        return 1
    if name.startswith(wanted):
        return 2
    if f" {wanted}" in name:
        return 3
    joined = name.replace(" ", "")
    return 4 if all(word in joined for word in wanted.split()) else None
