"""The search for similar tickets: finding candidates, and returning the best with their endings."""

import threading
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.search.settings import Embeddings
from trunkline_common.server_kit.caller import Caller
from trunkline_tickets import access, internal, sample
from trunkline_tickets.endings import follow_references, read_ending
from trunkline_tickets.outcomes import classify_outcome
from trunkline_tickets.results import MatchGrade, Similar, SimilarTickets
from trunkline_tickets.rows import TicketRow, as_ticket_row
from trunkline_tickets.similar.evidence import Rarity, TermSet
from trunkline_tickets.similar.grades import Candidate, choose_best
from trunkline_tickets.similar.request import Request
from trunkline_tickets.tables import tickets
from trunkline_tickets.term_index import TermIndex

if TYPE_CHECKING:
    from trunkline_tickets.similar.vectors import TicketVectors

MAX_WAIT_SECONDS = 15
"""How long searches wait, in all, for one batch of new tickets to be embedded."""
_MODEL_DELAY_SECONDS = 0.5
"""A command that starts the server for one search, which words answer, has ended by then."""
_CANDIDATES = 30
_EXACT_CANDIDATES = 10
_FEW_PENDING = 10
"""Single writes leave this many tickets without a vector for a moment. No search waits for them."""


class SimilaritySearch:
    """Searches tickets by keywords and by meaning.

    The embedding model loads when a search needs it, or soon after the first search.
    """

    def __init__(self, database: Database, embeddings: Embeddings) -> None:
        self._database, self._embeddings = database, embeddings
        self._vectors: TicketVectors | None = None
        self._lock = threading.Lock()
        self._wait_until: float | None = None

    def find(self, caller: Caller, text: str, limit: int) -> SimilarTickets:
        """A strong match rests on words alone, so only a search without one waits for vectors."""
        vectors, request = self._start(), Request.of(text)
        found = self._search(vectors, caller, request, limit)
        is_answered = any(each.match == "strong" for each in found.tickets)
        if vectors.has_caught_up_once() and found.vectors_pending <= _FEW_PENDING:
            self._wait_until = None
        elif found.vectors_pending and not is_answered and self._wait(vectors):
            found = self._search(vectors, caller, request, limit)
        return found

    def close(self) -> None:
        if self._vectors:
            self._vectors.close()

    def _start(self) -> "TicketVectors":
        from trunkline_tickets.similar.vectors import TicketVectors

        with self._lock:
            if self._vectors is None:
                self._vectors = TicketVectors(self._database, self._embeddings)
                self._vectors.start(_MODEL_DELAY_SECONDS)
            else:
                self._vectors.end_delay()
            return self._vectors

    def _wait(self, vectors: "TicketVectors") -> bool:
        """Wait for the vectors that are being made. Return False if the time was already used."""
        vectors.end_delay()
        with self._lock:
            deadline = self._wait_until = self._wait_until or time.monotonic() + MAX_WAIT_SECONDS
        has_time = time.monotonic() < deadline
        while time.monotonic() < deadline and vectors.is_working():
            time.sleep(0.05)
        return has_time

    def _search(
        self, vectors: "TicketVectors", caller: Caller, request: Request, limit: int
    ) -> SimilarTickets:
        with self._database.read() as conn:
            caller = internal.skip_needless_filter(conn, caller)
            index = internal.choose_index(conn, caller)
            conditions = access.visibility_conditions(caller)
            visible = sa.select(tickets.c.id).where(*conditions)
            within = visible if conditions else None
            pending = vectors.count_pending(conn, visible)
            cosines = vectors.find(conn, index, request.searches, within, max(_CANDIDATES, limit))
            ids = list(dict.fromkeys([*cosines, *_find_exact(conn, index, request, within)]))
            rows = conn.execute(tickets.select().where(tickets.c.id.in_(ids))).mappings()
            records = {row["id"]: as_ticket_row(row) for row in rows}
            terms = index.read_terms(conn, ids)
            candidates = [_to_candidate(records[id], terms[id], cosines.get(id)) for id in ids]
            best = choose_best(request, candidates, Rarity(conn, index), limit)
            found = [_build_result(conn, caller, records[each.id], each.grade) for each in best]
            shown = {each.id for each in best if each.grade != "weak"}
            return SimilarTickets(
                tickets=found,
                confident=any(ticket.close for ticket in found),
                sample=not shown.isdisjoint(sample.find_ids(conn)),
                vectors_pending=pending,
            )


def _find_exact(
    conn: sa.Connection, index: TermIndex, request: Request, within: sa.Select[int] | None
) -> list[int]:
    """Return tickets with the request's codes, which its other words may have outweighed."""
    searches = [sorted(terms) for terms in (request.codes, request.required) if terms]
    return [
        id
        for terms in searches
        for id in index.rank_with_all(conn, terms, within, _EXACT_CANDIDATES)
    ]


def _to_candidate(record: TicketRow, terms: Mapping[str, str], cosine: float | None) -> Candidate:
    is_fixed = classify_outcome(record, ()) == "fixed"
    return Candidate(record["id"], record["title"], is_fixed, TermSet(terms), cosine or 0)


def _build_result(
    conn: sa.Connection, caller: Caller, record: TicketRow, grade: MatchGrade
) -> Similar:
    ending, referenced = read_ending(record, access.read_comments(conn, caller, record))
    answered_in = follow_references(conn, caller, record, referenced)
    return Similar(**dict(ending), match=grade, close=grade != "weak", answered_in=answered_in)
