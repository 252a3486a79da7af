"""Screening names against the current edition of every watchlist."""

import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_suppliers.results import Language
from trunkline_suppliers.rows import SupplierRow
from trunkline_suppliers.screening import store
from trunkline_suppliers.screening.clearances import Clearances, Tenants, entry_id
from trunkline_suppliers.screening.entries import MAX_NAME_CHARS
from trunkline_suppliers.screening.index import Hit, WatchlistIndex
from trunkline_suppliers.screening.names import is_name
from trunkline_suppliers.screening.outcome import Evidence, merge_editions, sort_best_first
from trunkline_suppliers.screening.results import Edition, Match, Screening
from trunkline_suppliers.screening.surnames import Surnames

DEFAULT_MATCHES = 10
MAX_MATCHES = 100

_USUAL_SCRIPT_SHARE = 0.1
_CACHED_SEARCHES = 100_000

NameKind = Literal["person", "company"]


class _Search(NamedTuple):
    """What one list holds for one name."""

    hits: Sequence[Hit]
    script_share: float
    is_name: bool


class _IndexedList:
    """The index of one edition of a list. It remembers its recent searches."""

    def __init__(self, conn: sa.Connection, stored: store.StoredWatchlist) -> None:
        entries = store.read_entries(conn, stored.name)
        index, self.surnames = WatchlistIndex(entries), Surnames(entries)

        @lru_cache(maxsize=_CACHED_SEARCHES)
        def search(name: str, kind: NameKind | None, limit: int) -> _Search:
            hits = index.search(name, kind, limit)
            return _Search(hits, index.share_in_script_of(name), is_name(name))

        self.search = search


class Watchlists:
    """The lists and cleared matches of one snapshot of the store."""

    def __init__(
        self,
        conn: sa.Connection,
        lists: Sequence[store.StoredWatchlist],
        indexes: Mapping[str, _IndexedList],
    ) -> None:
        self._lists = [(each, indexes[each.digest]) for each in lists]
        self._clearances = Clearances(conn)
        self.editions = [
            Edition(
                name=each.name,
                date=each.edition,
                age_known=each.has_trusted_date,
                stale=each.is_stale,
                comparable=True,
                sample=store.is_sample(conn, each),
            )
            for each in lists
        ]

    def screen(
        self,
        name: str,
        kind: NameKind | None = None,
        limit: int = DEFAULT_MATCHES,
        tenants: Tenants = None,
    ) -> Evidence:
        if len(name) > MAX_NAME_CHARS:
            raise Failure(
                Code.INVALID_ARGUMENT, f"Give one name of at most {MAX_NAME_CHARS:,} characters."
            )
        cleared = self._clearances.find(name, tenants)
        matches: list[Match] = []
        editions: list[Edition] = []
        has_words = False
        for (stored, index), edition in zip(self._lists, self.editions, strict=True):
            # Cleared matches must not take the places of others.
            hits, share, has_words = index.search(name, kind, limit + len(cleared))
            matches += (
                Match(
                    name=hit.entry.name,
                    score=round(hit.score, 2),
                    list=stored.name,
                    alias=hit.alias,
                    weak_alias=hit.weak,
                    explanation=hit.explanation,
                    details=hit.entry.details,
                    screened_name=name,
                    entry=(entry := entry_id(stored.name, hit.entry)),
                    cleared=cleared.get(entry),
                )
                for hit in hits
            )
            # A company writes a party on its own list as it does elsewhere. A publisher adds the
            # original script to some entries only.
            has_script = share >= _USUAL_SCRIPT_SHARE if stored.published else share > 0
            if has_script and has_words:
                editions.append(edition)
            else:
                editions.append(edition.model_copy(update={"comparable": False}))
        people = (index.surnames.find_person(name) for _, index in self._lists if kind != "company")
        namesake = next(filter(None, people), None)
        return Evidence(sort_best_first(matches)[:limit], editions, has_words, namesake=namesake)

    def all_matches(self, name: str, tenants: Tenants) -> list[Match]:
        """Every match that a screening of this name can show, whichever kind it gives."""
        kinds: tuple[NameKind | None, ...] = (None, "person", "company")
        return [m for kind in kinds for m in self.screen(name, kind, MAX_MATCHES, tenants).matches]

    def screen_party(
        self, names: Sequence[str], kind: NameKind | None = None, tenants: Tenants = None
    ) -> Evidence:
        """Screen the names of one party. It is enough if one can be compared with a list."""
        screened = [self.screen(name, kind, tenants=tenants) for name in names]
        best: dict[str, Match] = {}
        for match in sort_best_first(match for each in screened for match in each.matches):
            best.setdefault(match.entry, match)
        editions = merge_editions([each.lists for each in screened], any)
        return Evidence(list(best.values()), editions, any(each.has_words for each in screened))

    def screen_supplier(self, supplier: SupplierRow) -> Evidence:
        names = [name for name in (supplier.name, supplier.alias) if name]
        evidence = self.screen_party(names, tenants=frozenset({supplier.tenant}))
        # If the files gave only a supplier's id, that is stored as its name.
        return evidence._replace(has_only_an_id=supplier.name == supplier.own_id)


class Screener:
    """Keeps an index of each list, built at first use and shared by threads. Its methods block."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._indexes: dict[str, _IndexedList] = {}

    def load(self, conn: sa.Connection) -> Watchlists:
        """`conn` must see one snapshot throughout."""
        lists = store.read_watchlists(conn)
        with self._lock:
            indexes = self._indexes = {
                each.digest: self._indexes.get(each.digest) or _IndexedList(conn, each)
                for each in lists
            }
        return Watchlists(conn, lists, indexes)

    def screen(
        self,
        conn: sa.Connection,
        name: str,
        kind: NameKind | None,
        limit: int = DEFAULT_MATCHES,
        language: Language = "en",
        tenants: Tenants = None,
    ) -> Screening:
        evidence = self.load(conn).screen(name, kind, limit, tenants)
        return Screening(
            status=evidence.status,
            matches=evidence.matches,
            summary=evidence.summary(language),
            lists=evidence.lists,
        )
