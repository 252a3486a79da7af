"""Screening a name against the current edition of every watchlist."""

import threading
from datetime import date
from typing import Literal

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_suppliers.messages import format_message
from trunkline_suppliers.results import Language
from trunkline_suppliers.screening import store
from trunkline_suppliers.screening.entries import MAX_DATE_AHEAD, MAX_NAME_CHARS
from trunkline_suppliers.screening.index import WatchlistIndex
from trunkline_suppliers.screening.names import is_name
from trunkline_suppliers.screening.outcome import decide_outcome, sort_best_first
from trunkline_suppliers.screening.results import Edition, Match, Screening

MAX_PUBLISHED_AGE_DAYS = 30
MAX_OWN_AGE_DAYS = 365

_USUAL_SCRIPT_SHARE = 0.1


class Screener:
    """Screens names. It keeps an index of each list, built at first use and shared by threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._indexes: dict[str, WatchlistIndex] = {}

    def screen(
        self,
        conn: sa.Connection,
        name: str,
        kind: Literal["person", "company"] | None,
        limit: int = 10,
        language: Language = "en",
    ) -> Screening:
        """The best matches first. `conn` must see one snapshot throughout. This blocks."""
        if len(name) > MAX_NAME_CHARS:
            raise Failure(
                Code.INVALID_ARGUMENT, f"Give one name of at most {MAX_NAME_CHARS:,} characters."
            )
        lists = store.read_watchlists(conn)
        indexes = self._refresh_indexes(conn, lists)
        matches = [
            Match(
                name=hit.entry.name,
                score=round(hit.score, 2),
                list=each.name,
                alias=hit.alias,
                weak_alias=hit.weak,
                explanation=hit.explanation,
                details=hit.entry.details,
            )
            for each in lists
            for hit in indexes[each.digest].search(name, kind, limit)
        ]
        matches = sort_best_first(matches)[:limit]
        editions = [_describe_edition(each, indexes[each.digest], name) for each in lists]
        result = decide_outcome([name], matches, editions, language)
        summary = format_message(language, f"blacklist.{result.message_key}", **result.numbers)
        return Screening(status=result.status, matches=matches, summary=summary, lists=editions)

    def _refresh_indexes(
        self, conn: sa.Connection, lists: list[store.StoredWatchlist]
    ) -> dict[str, WatchlistIndex]:
        with self._lock:
            self._indexes = {
                each.digest: self._indexes.get(each.digest)
                or WatchlistIndex(store.read_entries(conn, each.name))
                for each in lists
            }
            return self._indexes


def _describe_edition(stored: store.StoredWatchlist, index: WatchlistIndex, name: str) -> Edition:
    days = MAX_PUBLISHED_AGE_DAYS if stored.published else MAX_OWN_AGE_DAYS
    age = date.today() - stored.edition
    age_known = stored.age_known and age >= -MAX_DATE_AHEAD
    # A company writes a party on its own list as it does elsewhere. A publisher adds the original
    # script to some entries only.
    share = index.share_in_script_of(name)
    has_script = share >= _USUAL_SCRIPT_SHARE if stored.published else share > 0
    return Edition(
        name=stored.name,
        date=stored.edition,
        age_known=age_known,
        stale=not age_known or age.days > days,
        comparable=has_script and is_name(name),
    )
