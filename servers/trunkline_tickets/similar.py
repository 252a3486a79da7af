"""Finding earlier tickets about the same problem, and the ticket that holds the answer to each."""

import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.search import words
from trunkline_common.search.settings import Embeddings
from trunkline_common.server_kit.caller import Caller
from trunkline_tickets import access
from trunkline_tickets.endings import follow_references, read_ending
from trunkline_tickets.results import Similar, SimilarTickets
from trunkline_tickets.rows import TicketRow, as_ticket_row, read_comments
from trunkline_tickets.tables import changes, index, tickets

if TYPE_CHECKING:
    from trunkline_common.search.hybrid import HybridSearch, SearchMatch

_MAX_REFERENCES_FOLLOWED = 5
_MAX_COMMENT_CHARS = 600
_FIRST_WAIT_SECONDS = 15
_CLOSE_COSINE, _CLOSE_SHARE = 0.45, 0.5


class SimilaritySearch:
    """Searches tickets by keywords and by meaning.

    The embedding model loads at the first search.
    """

    def __init__(self, database: Database, embeddings: Embeddings) -> None:
        self._database, self._embeddings = database, embeddings
        self._search: HybridSearch | None = None
        self._start_lock, self._wait_until = threading.Lock(), 0.0

    def find(self, caller: Caller, text: str, limit: int) -> SimilarTickets:
        with self._start_lock:
            if self._search is None:
                self._search = self._new_search()
                self._search.start()
                self._wait_until = time.monotonic() + _FIRST_WAIT_SECONDS
        if not words.has_only_codes(text):  # Codes are only searched by keyword.
            self._search.wait(max(self._wait_until - time.monotonic(), 0))
        with self._database.read() as conn:
            conditions = access.visibility_conditions(caller)
            within = sa.select(tickets.c.id).where(*conditions) if conditions else None
            matches = self._search.search(
                conn, _query_variants(text), within=within, limit=limit
            ).matches
            rows = conn.execute(tickets.select().where(tickets.c.id.in_([m.id for m in matches])))
            by_id = {row["id"]: as_ticket_row(row) for row in rows.mappings()}
            found = [
                _build_result(conn, caller, by_id[m.id], _is_close(text, by_id[m.id], m))
                for m in matches
            ]
        return SimilarTickets(tickets=found, confident=any(ticket.close for ticket in found))

    def close(self) -> None:
        if self._search:
            self._search.close()

    def _new_search(self) -> "HybridSearch":
        from trunkline_common.search.embedder import Embedder
        from trunkline_common.search.hybrid import HybridSearch

        return HybridSearch(
            self._database, index, changes, _read_texts_to_embed, Embedder(self._embeddings)
        )


def _query_variants(text: str) -> list[str]:
    """Also search for the line that names the error, which a long stack trace would outweigh."""
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) < 2:
        return [text]
    return [text, lines[-1] if lines[0].lstrip().startswith("Traceback") else lines[0]]


def _read_texts_to_embed(conn: sa.Connection, ids: Sequence[int]) -> dict[int, str]:
    """The title and the start of the description. Comments are only searched by keyword."""
    head = sa.func.substr(tickets.c.description, 1, 400)
    rows = conn.execute(sa.select(tickets.c.id, tickets.c.title, head).where(tickets.c.id.in_(ids)))
    return {id_: f"{title}\n{description}" for id_, title, description in rows}


def _is_close(text: str, record: TicketRow, match: "SearchMatch") -> bool:
    """By meaning, by a shared error code, or by most of the words."""
    cosines = [part.score for part in match.contributions if part.ranker == "meaning"]
    if any(cosine and cosine >= _CLOSE_COSINE for cosine in cosines):
        return True
    ticket_terms = set(
        words.terms(f"{record['key']} {record['title']} {record['description'][:20_000]}")
    )
    codes = {code for code in words.codes(text) if len(code) > 5 and any(map(str.isalpha, code))}
    query_words = set(words.query_terms(text))
    return bool(codes & ticket_terms) or len(query_words & ticket_terms) >= _CLOSE_SHARE * max(
        len(query_words), 1
    )


def _build_result(conn: sa.Connection, caller: Caller, record: TicketRow, close: bool) -> Similar:
    ending, referenced = read_ending(record, read_comments(conn, record))
    answered_in = follow_references(conn, caller, record, referenced)
    return Similar(**dict(ending), close=close, answered_in=answered_in)
