"""Recognising the made-up sample tickets.

They are known by their content, which `sample_tickets.tsv` lists: the key, the time of creation and
the title. So it does not matter which release stored them, or what their file was called.
"""

from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from trunkline_tickets.imported import ImportedTicket
from trunkline_tickets.rows import TicketRow
from trunkline_tickets.tables import fold, tickets


class _SampleTicket(NamedTuple):
    created: datetime
    title: str


def find_ids(conn: sa.Connection) -> set[int]:
    """Return the ids of the stored sample tickets, also of those that a user has changed."""
    c = tickets.c
    candidates = sa.select(c.id, c.folded_tracker_key, c.created, c.title, c.edited).where(
        c.folded_tracker_key.in_(_sample_tickets())
    )
    return {
        id
        for id, key, created, title, edited in conn.execute(candidates)
        if _is_listed(key, created, None if "title" in edited else title)
    }


def is_among(conn: sa.Connection, ids: sa.Select[int]) -> bool:
    """Whether a selection of the tickets table has a sample ticket."""
    if not (sample_ids := find_ids(conn)):
        return False
    return conn.scalar(ids.where(tickets.c.id.in_(sample_ids)).limit(1)) is not None


def is_sample_row(row: TicketRow) -> bool:
    title = None if "title" in row["edited"] else row["title"]
    return _is_listed(row["folded_tracker_key"] or "", row["created"], title)


def is_sample_ticket(ticket: ImportedTicket) -> bool:
    return _is_listed(fold(ticket.tracker_key or ticket.key), ticket.created, ticket.title)


def _is_listed(folded_key: str, created: datetime | None, title: str | None) -> bool:
    """`title` is None if it was edited in the store."""
    listed = _sample_tickets().get(folded_key)
    return listed is not None and created == listed.created and title in (None, listed.title)


@cache
def _sample_tickets() -> dict[str, _SampleTicket]:
    lines = Path(__file__).with_name("sample_tickets.tsv").read_text("utf-8").splitlines()
    return {
        fold(key): _SampleTicket(datetime.fromisoformat(created), title)
        for key, created, title in (line.split("\t") for line in lines)
    }
