"""Screening a name against the current edition of every watchlist."""

import threading
from datetime import date
from typing import TYPE_CHECKING, Literal

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_suppliers.screening import store
from trunkline_suppliers.screening.entries import MAX_NAME_CHARS
from trunkline_suppliers.screening.results import Edition, Match, Screening

if TYPE_CHECKING:
    from trunkline_suppliers.screening.index import Index

PUBLISHED_STALE_DAYS = 30
OWN_STALE_DAYS = 365


class Screener:
    """One for a server, shared by its threads. A list is indexed when it is first searched."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._indexes: dict[str, Index] = {}

    def screen(
        self,
        conn: sa.Connection,
        name: str,
        kind: Literal["person", "company"] | None,
        limit: int = 10,
    ) -> Screening:
        """The best matches first. `conn` must see one snapshot throughout. This blocks."""
        if len(name) > MAX_NAME_CHARS:
            raise Failure(
                Code.INVALID_ARGUMENT, f"Give one name of at most {MAX_NAME_CHARS:,} characters."
            )
        lists = store.stored(conn)
        indexes = self._current(conn, lists)
        matches = [
            Match(
                name=hit.entry.name,
                score=round(hit.score, 2),
                list=each.name,
                explanation=hit.explanation,
                details=hit.entry.details,
            )
            for each in lists
            for hit in indexes[each.digest].search(name, kind, limit)
        ]
        matches.sort(key=lambda match: -match.score)
        return Screening(matches=matches[:limit], lists=[_edition(each) for each in lists])

    def _current(self, conn: sa.Connection, lists: list[store.Stored]) -> "dict[str, Index]":
        from trunkline_suppliers.screening.index import Index

        with self._lock:
            self._indexes = {
                each.digest: self._indexes.get(each.digest) or Index(store.entries(conn, each.name))
                for each in lists
            }
            return self._indexes


def _edition(stored: store.Stored) -> Edition:
    days = PUBLISHED_STALE_DAYS if stored.published else OWN_STALE_DAYS
    stale = (date.today() - stored.edition).days > days
    return Edition(name=stored.name, date=stored.edition, stale=stale)
