"""Reading the short ways in which people write a ticket's key."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import islice

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_common.phrases import format_list
from trunkline_common.server_kit.caller import Caller
from trunkline_tickets import access
from trunkline_tickets.rows import TicketRow, key_prefix
from trunkline_tickets.tables import fold, tickets

_SHORT_KEY = re.compile(r"(?:(?P<prefix>.*?[^\W\d_]|.+?(?=[-# ]))[- ]?)?#?(?P<number>[0-9]{1,15})")
_BATCH_SIZE = 5000


class KeyResolver:
    """A lookup of written keys among the tickets that one caller may see.

    Beside the key itself, it reads "OPS 3" and "ops3" as OPS-3, "#3" and "3" as ticket 3 of any
    project, and "HADOOP-135" as the ticket with the key 135 in the project HADOOP.
    """

    def __init__(self, conn: sa.Connection, caller: Caller, projects: Sequence[str]) -> None:
        self._conn, self._caller = conn, caller
        self.projects_by_prefix = {fold(key_prefix(name)): name for name in projects}

    def resolve(self, written: Collection[str]) -> dict[str, list[str]]:
        """Return the stored keys that each folded text may mean. Only a number can have several."""
        readings = {text: self._readings(text) for text in written}
        stored = self._look_up({key for each in readings.values() for key, _ in each} | {*written})
        found: dict[str, list[str]] = defaultdict(list)
        for text in written:
            exact = stored.get(text) or stored.get(text.removeprefix("#"))
            if exact:
                found[text].append(exact[0])
                continue
            for key, project in readings[text]:
                if key in stored and project in (None, stored[key][1]):
                    found[text].append(stored[key][0])
        return dict(found)

    def _readings(self, text: str) -> list[tuple[str, str | None]]:
        """Return folded keys, each with the project that its ticket must be in, if any."""
        if not (parts := _SHORT_KEY.fullmatch(text)):
            return []
        prefix, number = parts["prefix"], parts["number"]
        if prefix is None:
            return [(number, None), *((f"{p}-{number}", None) for p in self.projects_by_prefix)]
        readings: list[tuple[str, str | None]] = [(f"{prefix}-{number}", None)]
        if project := self.projects_by_prefix.get(prefix):
            readings += [(number, project), (prefix + number, project)]
        return readings

    def _look_up(self, folded_keys: Collection[str]) -> dict[str, tuple[str, str]]:
        """Return the key and the project of each of these tickets that exists."""
        c, remaining = tickets.c, iter(folded_keys)
        visible = sa.select(c.folded_key, c.key, c.project).where(
            *access.visibility_conditions(self._caller)
        )
        stored: dict[str, tuple[str, str]] = {}
        while batch := list(islice(remaining, _BATCH_SIZE)):
            rows = self._conn.execute(visible.where(c.folded_key.in_(batch)))
            stored |= {row.folded_key: (row.key, row.project) for row in rows}
        return stored


def find_ticket(conn: sa.Connection, caller: Caller, written: str) -> TicketRow:
    """Return the ticket with this key, or the only one that a short form of a key can mean."""
    try:
        return access.get_ticket(conn, caller, written)
    except Failure:
        resolver = KeyResolver(conn, caller, access.visible_projects(conn, caller))
        if not (meant := resolver.resolve([fold(written)]).get(fold(written))):
            raise
    if len(meant) > 1:
        message = f"No ticket has the key {written!r}. It may mean: {format_list(meant, 10)}."
        raise Failure(Code.NO_DATA, message)
    return access.get_ticket(conn, caller, meant[0])
