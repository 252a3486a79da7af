"""Earlier tickets about the same trouble, and where the answer to each is."""

import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.errors import Failure
from trunkline_common.search import words
from trunkline_common.search.settings import Embeddings
from trunkline_common.server_kit.caller import Caller
from trunkline_tickets import access
from trunkline_tickets.endings import closing_comments, outcome_of, pointer
from trunkline_tickets.records import Record, comments_of
from trunkline_tickets.results import Comment, Ending, Similar, SimilarTickets
from trunkline_tickets.tables import changes, index, tickets

if TYPE_CHECKING:
    from trunkline_common.search.hybrid import HybridSearch, SearchMatch

_MOST_HOPS = 5
_COMMENT_CHARS = 600
_FIRST_WAIT_SECONDS = 15
_CLOSE_COSINE, _CLOSE_SHARE = 0.45, 0.5


class Similarity:
    """The model loads at the first search, so a desk that is never asked does without it."""

    def __init__(self, database: Database, embeddings: Embeddings) -> None:
        self._database, self._embeddings = database, embeddings
        self._search: HybridSearch | None = None
        self._starting, self._patient_until = threading.Lock(), 0.0

    def find(self, caller: Caller, text: str, limit: int) -> SimilarTickets:
        with self._starting:
            if self._search is None:
                self._search = self._new_search()
                self._search.start()
                self._patient_until = time.monotonic() + _FIRST_WAIT_SECONDS
        if not words.has_only_codes(text):  # those are left to the keywords anyway
            self._search.wait(max(self._patient_until - time.monotonic(), 0))
        with self._database.read() as conn:
            limits = access.limits(caller)
            within = sa.select(tickets.c.id).where(*limits) if limits else None
            matches = self._search.search(
                conn, _phrasings(text), within=within, limit=limit
            ).matches
            rows = conn.execute(tickets.select().where(tickets.c.id.in_([m.id for m in matches])))
            by_id = {row["id"]: dict(row) for row in rows.mappings()}
            found = [
                _similar(conn, caller, by_id[m.id], _close(text, by_id[m.id], m)) for m in matches
            ]
        return SimilarTickets(tickets=found, confident=any(ticket.close for ticket in found))

    def close(self) -> None:
        if self._search:
            self._search.close()

    def _new_search(self) -> "HybridSearch":
        from trunkline_common.search.embedder import Embedder
        from trunkline_common.search.hybrid import HybridSearch

        return HybridSearch(self._database, index, changes, _texts, Embedder(self._embeddings))


def _phrasings(text: str) -> list[str]:
    """The line that names the trouble gets a vote of its own, or a long trace would drown it."""
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) < 2:
        return [text]
    return [text, lines[-1] if lines[0].lstrip().startswith("Traceback") else lines[0]]


def _texts(conn: sa.Connection, ids: Sequence[int]) -> dict[int, str]:
    """The trouble as it was reported. Comments are left to the keywords."""
    head = sa.func.substr(tickets.c.description, 1, 400)
    rows = conn.execute(sa.select(tickets.c.id, tickets.c.title, head).where(tickets.c.id.in_(ids)))
    return {id_: f"{title}\n{description}" for id_, title, description in rows}


def _close(text: str, record: Record, match: "SearchMatch") -> bool:
    """By meaning, by a shared error code, or by most of the words."""
    cosines = [part.score for part in match.contributions if part.ranker == "meaning"]
    if any(cosine and cosine >= _CLOSE_COSINE for cosine in cosines):
        return True
    theirs = set(words.terms(f"{record['key']} {record['title']} {record['description'][:20_000]}"))
    codes = {code for code in words.codes(text) if len(code) > 5 and any(map(str.isalpha, code))}
    asked = set(words.query_terms(text))
    return bool(codes & theirs) or len(asked & theirs) >= _CLOSE_SHARE * max(len(asked), 1)


def _similar(conn: sa.Connection, caller: Caller, record: Record, close: bool) -> Similar:
    """A pointer leads on until a fix, a circle, or a ticket that the caller may not see."""
    first, see = _ending(conn, record)
    answer, seen = None, {record["id"]}
    while see and len(seen) <= _MOST_HOPS:
        try:
            record = access.ticket(conn, caller, access.cited_key(conn, caller, record, see))
        except Failure:
            break
        if record["id"] in seen:
            break
        seen.add(record["id"])
        answer, see = _ending(conn, record)
    return Similar(**dict(first), close=close, answered_in=answer)


def _ending(conn: sa.Connection, record: Record) -> tuple[Ending, str | None]:
    thread = comments_of(conn, record)
    outcome = outcome_of(record, thread)
    comments = [Comment.of(each, _clipped(each.body)) for each in closing_comments(thread)]
    ending = Ending.model_validate(record | {"outcome": outcome, "comments": comments})
    return ending, None if outcome == "fixed" else pointer(record, thread)


def _clipped(body: str) -> str:
    return body if len(body) <= _COMMENT_CHARS else body[:_COMMENT_CHARS] + "…"
