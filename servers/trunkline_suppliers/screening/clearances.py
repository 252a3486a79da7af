"""People's decisions that a name is not a listed party. An undone decision stays on record."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.caller import Caller
from trunkline_suppliers import access, state
from trunkline_suppliers.screening.entries import Entry
from trunkline_suppliers.screening.outcome import describe_decider
from trunkline_suppliers.screening.results import Clearance, ClearanceChange, Match
from trunkline_suppliers.tables import StoredRow, clearances, fold

Tenants = frozenset[str] | None
"""The tenants for which a name is screened. None is all of them."""

_IN_FORCE = clearances.select().where(clearances.c.undone.is_(None)).order_by(clearances.c.key)


def entry_id(list_name: str, entry: Entry) -> str:
    """An id that changes if the entry does. Stores hold these values, so they must never change."""
    content = [list_name.casefold(), entry.name, entry.kind, entry.details]
    text = json.dumps([*content, sorted(entry.aliases), sorted(entry.weak_aliases)])
    # The letter keeps a spreadsheet from reading the id as a number.
    return "m" + hashlib.sha256(text.encode()).hexdigest()[:15]


class Clearances:
    """The decisions that are in force."""

    def __init__(self, conn: sa.Connection) -> None:
        self._by_name: defaultdict[str, list[StoredRow]] = defaultdict(list)
        for row in conn.execute(_IN_FORCE):
            self._by_name[row.folded_name].append(row)

    def find(self, name: str, tenants: Tenants) -> dict[str, Clearance]:
        """Return, by entry, the decisions on this name that hold for all of these tenants."""
        rows = self._by_name.get(fold(name), ())
        cleared_for: defaultdict[str, set[str | None]] = defaultdict(set)
        for row in rows:
            cleared_for[row.entry].add(row.tenant)
        return {
            row.entry: Clearance(
                by=row.decided_by, asked_by=row.asked_by, at=row.decided, reason=row.reason
            )
            for row in rows
            if row.tenant is None
            or (tenants and row.tenant in tenants and tenants <= cleared_for[row.entry])
        }


def clear(
    conn: sa.Connection, caller: Caller, name: str, entry: str, reason: str, found: Sequence[Match]
) -> ClearanceChange:
    """`found` are the name's matches now, so that nobody clears an entry that they did not see."""
    if not (match := next((each for each in found if each.entry == entry), None)):
        raise Failure(
            Code.NO_DATA,
            f"{name!r} has no match with the entry {entry!r}. The list may have changed. "
            "Screen the name again, and give a match's screened_name and entry.",
        )
    if match.cleared:
        decider = describe_decider(match.cleared, "en")
        message = f"{decider} has already cleared this match. Nothing was changed."
        raise Failure(Code.CONFLICT, message)
    now, tenants = datetime.now(UTC), access.visible_tenants(caller)
    shared = {"name": name, "list": match.list, "listed_name": match.name, "entry": entry}
    shared["asked_by"] = caller.person
    values = {"folded_name": fold(name), "decided_by": caller.decided_by, "decided": now, **shared}
    owners = [None] if tenants is None else sorted(tenants)
    insert = clearances.insert().values(**values, reason=reason)
    conn.execute(insert, [{"tenant": each} for each in owners])
    state.mark_changed(conn, "decisions")
    return ClearanceChange(**shared, cleared=True, by=caller.decided_by, at=now, reason=reason)


def undo(
    conn: sa.Connection, caller: Caller, name: str, entry: str, reason: str
) -> ClearanceChange:
    now, tenants = datetime.now(UTC), access.visible_tenants(caller)
    rows = conn.execute(_IN_FORCE.filter_by(folded_name=fold(name), entry=entry)).all()
    if tenants is not None:
        if any(row.tenant is None for row in rows):
            message = f"This match was cleared for all tenants, so {caller.name} may not undo it."
            raise Failure(Code.PERMISSION_DENIED, f"{message} Do not retry; tell the user.")
        rows = [row for row in rows if row.tenant in tenants]
    if not rows:
        raise Failure(Code.NO_DATA, f"No match of {name!r} with the entry {entry!r} is cleared.")
    change = clearances.update().where(clearances.c.key.in_([row.key for row in rows]))
    people = {"undone_by": caller.decided_by, "undo_asked_by": caller.person}
    conn.execute(change.values(undone=now, undo_reason=reason, **people))
    state.mark_changed(conn, "decisions")
    return ClearanceChange(
        name=name,
        list=rows[0].list,
        listed_name=rows[0].listed_name,
        entry=entry,
        cleared=False,
        by=caller.decided_by,
        asked_by=caller.person,
        at=now,
        reason=reason,
    )
