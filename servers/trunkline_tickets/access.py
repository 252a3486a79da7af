"""What one caller may see. To them, another project and its tickets do not exist."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.caller import Caller
from trunkline_tickets.records import Record
from trunkline_tickets.stages import fold_case
from trunkline_tickets.tables import fold, projects, tickets

_MOST_NAMED = 50


def limits(caller: Caller) -> list[sa.ColumnElement[bool]]:
    """The conditions that a ticket must meet for this caller to see it."""
    if _granted(caller) is None:
        return []
    return [tickets.c.project.in_(_project_names(caller))]


def ticket(conn: sa.Connection, caller: Caller, key: str) -> Record:
    for has_key in _spellings(tickets.c.folded_key, key):
        query = tickets.select().where(has_key, *limits(caller)).order_by(tickets.c.id)
        if row := conn.execute(query).mappings().first():
            return dict(row)
    raise Failure(Code.NO_DATA, f"No ticket has the key {key!r}. Find it with search_tickets.")


def cited_key(conn: sa.Connection, caller: Caller, record: Record, key: str) -> str:
    """The desk's key for the ticket that `record` calls `key`, as its own tracker does."""
    sharing = tickets.select().where(tickets.c.folded_tracker_key == fold(key), *limits(caller))
    if record["made_here"] or not (rows := conn.execute(sharing).mappings().all()):
        return key
    if origin := record["origin"]:
        rows = [row for row in rows if row["origin"] in (origin, None)]
        if not rows:
            return f"{key}@{origin}"
    signs = ("origin", "source_file", "project")
    return min(rows, key=lambda row: ([row[s] != record[s] for s in signs], row["id"]))["key"]


def project(conn: sa.Connection, caller: Caller, name: str) -> str:
    """The desk's own spelling of a project's name."""
    for has_name in _spellings(projects.c.folded, name):
        if known := conn.scalar(_project_names(caller).where(has_name)):
            return known
    raise unknown("project", name, conn.scalars(_project_names(caller)).all())


def may_use(caller: Caller, project: str) -> bool:
    granted = _granted(caller)
    return granted is None or fold(project) in granted


def unknown(field: str, value: str, valid: Sequence[str]) -> Failure:
    named = ", ".join(sorted(valid)[:_MOST_NAMED])
    if len(valid) > _MOST_NAMED:
        named += f" and {len(valid) - _MOST_NAMED} more"
    advice = f"Use one of: {named}." if valid else "None is open to you; tell the user."
    return Failure(Code.INVALID_ARGUMENT, f"{field}: {value!r} is unknown. {advice}")


def _spellings(folded: sa.ColumnElement[str], name: str) -> Iterator[sa.ColumnElement[bool]]:
    """The name itself, and then with either Turkish i. Only the first can use an index."""
    yield folded == fold(name)
    if "i" in (plain := fold_case(name)):
        yield sa.func.replace(sa.func.replace(folded, "\u0131", "i"), "i\u0307", "i") == plain


def _project_names(caller: Caller) -> sa.Select[str]:
    names, granted = sa.select(projects.c.name), _granted(caller)
    return names if granted is None else names.where(projects.c.folded.in_(granted))


def _granted(caller: Caller) -> list[str] | None:
    """None for a caller with no limit. An attribute that is empty or null grants nothing."""
    if "projects" not in caller.attributes:
        return None
    value = caller.attributes["projects"]
    names = cast(list[Any], value) if isinstance(value, list) else [value]
    return [fold(str(name)) for name in names if name is not None]
