"""Finding a supplier by its id, its name, part of its name, or a misspelling."""

import re

import sqlalchemy as sa
from rapidfuzz import fuzz, process

from trunkline_common.server_kit.caller import Caller
from trunkline_suppliers import access
from trunkline_suppliers.results import Matches
from trunkline_suppliers.tables import fold, suppliers

_ALIKE = 82


def find(conn: sa.Connection, caller: Caller, name: str, limit: int) -> Matches:
    query = sa.select(suppliers.c.key, suppliers.c.folded_id, suppliers.c.name, suppliers.c.alias)
    rows = conn.execute(query.where(*access.limits(caller)).order_by(suppliers.c.name)).all()
    names = [(row.key, _words(each)) for row in rows for each in (row.name, row.alias) if each]
    wanted, folded = _words(name), fold(name)
    ranked = sorted(
        (rank, at) for at, (_, each) in enumerate(names) if (rank := _rank(wanted, each))
    )
    keys = [row.key for row in rows if row.folded_id == folded]
    keys += [names[at][0] for _, at in ranked]
    if not keys and len(wanted) > 3:
        texts = [each if len(each) * 2 > len(wanted) else "" for _, each in names]
        alike = process.extract(
            wanted, texts, scorer=fuzz.partial_ratio, score_cutoff=_ALIKE, limit=None
        )
        keys = [names[at][0] for _, _, at in alike]
    keys = list(dict.fromkeys(keys))
    found = conn.execute(suppliers.select().where(suppliers.c.key.in_(keys[:limit]))).all()
    matches = [access.shown(record) for record in sorted(found, key=lambda r: keys.index(r.key))]
    return Matches(matches=matches, total=len(keys))


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", " ", fold(text)).strip()


def _rank(wanted: str, name: str) -> int | None:
    """Lower is better. No name at all lists everyone."""
    if name == wanted:
        return 1
    if name.startswith(wanted):
        return 2
    if f" {wanted}" in name:
        return 3
    joined = name.replace(" ", "")
    return 4 if all(word in joined for word in wanted.split()) else None
