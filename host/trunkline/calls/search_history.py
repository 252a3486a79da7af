"""Lessons from use. Searches are stored, and later paired with the calls in the record.

So a call costs nothing more, and it may reach another process than its search did.
"""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from trunkline.calls.audit_log import AuditLog, CallEnded
from trunkline.calls.client_names import stored_client_name
from trunkline.calls.search_pairing import WINDOW, pair
from trunkline.calls.truncation import cut_text
from trunkline.catalog.builtin import BUILTIN_SOURCE, RUN_CODE
from trunkline.catalog.lessons import MAX_LESSON_CHARS, Lesson
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import CurrentPolicy
from trunkline.store.locks import SEARCH_LOCK
from trunkline.store.rows import OK, new_id, now, storable
from trunkline.store.search_rows import StoredSearch, read_lessons_directly
from trunkline.store.store import Store
from trunkline_common.errors import Failure

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 1
_BRIEF_WAIT_SECONDS, _LONG_WAIT_SECONDS = 1, 5
_MAX_FOUND = 20
_LONGEST_CALL = timedelta(minutes=10)
"""A call is in the record only when it has ended."""


class SearchHistory:
    """The searches of all hosts on one store, and the lessons that came of them."""

    def __init__(self, policy: CurrentPolicy, store: Store, audit_log: AuditLog) -> None:
        self._policy, self._store, self._audit_log = policy, store, audit_log
        self._stored: Mapping[str, StoredSearch] = {}
        self._lessons: Mapping[str, Lesson] = {}
        self._current: Sequence[Lesson] = ()
        self._oldest: datetime | None = None
        self._version: object = None
        self._refreshing: asyncio.Task[None] | None = None
        self._next_refresh = 0.0
        self._has_new_calls = self._uses_store = self._has_warned = False
        audit_log.on_call_end(self._note_call)

    def add(self, actor: Actor, run_id: str | None, query: str, found: Sequence[str]) -> None:
        """Store a search, masked as the record is."""
        masks, time_now = self._policy().masks.of(actor.person), now()
        masked = cut_text(query, MAX_LESSON_CHARS, masks.for_record.text)
        search = StoredSearch(
            id=new_id("search"),
            person=actor.person,
            client=stored_client_name(actor.client, masks),
            run_id=run_id,
            query=storable(masked[:MAX_LESSON_CHARS]),
            searched=time_now,
            seen=time_now,
            open_until=time_now + WINDOW,
            found=tuple(found[:_MAX_FOUND]),
        )
        self._uses_store = True
        self._store.write_soon(lambda t: t.searches.add(search), SEARCH_LOCK)

    async def lessons(self, *, wait: bool) -> Sequence[Lesson]:
        """The same object while they are unchanged. A slow store delays a search only briefly."""
        before = self._forget_before()
        if before and self._oldest and self._oldest < before:  # also while the store is down
            self._keep(self._stored)
            self._next_refresh = 0.0
        is_due = self._has_new_calls or time.monotonic() >= self._next_refresh
        seconds = _LONG_WAIT_SECONDS if wait or not self._refreshing else _BRIEF_WAIT_SECONDS
        if self._refreshing is None or (is_due and self._refreshing.done()):
            self._refreshing = asyncio.create_task(self._refresh())
        if not self._refreshing.done():
            await asyncio.wait([self._refreshing], timeout=seconds)
        return self._current

    def save_vectors(self, vectors: Mapping[Lesson, bytes]) -> None:
        """So that the next process need not compute them."""
        if vectors:
            by_id = {id_: vectors[one] for id_, one in self._lessons.items() if one in vectors}
            self._store.write_soon(lambda t: t.searches.set_vectors(by_id), SEARCH_LOCK)

    async def close(self) -> None:
        if self._refreshing:
            await asyncio.wait([self._refreshing], timeout=_LONG_WAIT_SECONDS)
            self._refreshing.cancel()

    def _note_call(self, call: CallEnded) -> None:
        if call.status == OK and call.server != BUILTIN_SOURCE:
            self._has_new_calls = True

    async def _refresh(self) -> None:
        has_new_calls, self._has_new_calls = self._has_new_calls, False
        self._next_refresh = time.monotonic() + _REFRESH_SECONDS
        if not self._uses_store:
            file = self._policy().registry.store_file
            stored = await asyncio.to_thread(read_lessons_directly, file) if file else None
            if stored != {}:
                self._uses_store = True  # from now on, so that only changes are read
            if stored is not None:
                self._keep(stored)
                return
        try:
            try:
                if has_new_calls:
                    await self._audit_log.catch_up()
                await self._learn()
            finally:  # a store that cannot be written still has its lessons
                await self._load()
        except Failure as failure:
            if not self._has_warned:
                log.warning("search does not learn until the store is back: %s", failure)
            self._has_warned = True
        else:
            self._has_warned = False

    async def _learn(self) -> None:
        limits = now() - _LONGEST_CALL, self._forget_before()

        def read(t: "Transaction") -> tuple[list[StoredSearch], bool]:
            by_person = t.searches.open_with_uses(BUILTIN_SOURCE, RUN_CODE)
            paired = [search for theirs, uses in by_person for search in pair(theirs, uses)]
            return paired, t.searches.has_expired(*limits)

        def write(t: "Transaction") -> None:
            t.searches.save(changed)
            t.searches.expire(*limits)

        changed, has_expired = await self._store.read(read)
        if changed or has_expired:
            await self._store.write(write, SEARCH_LOCK)

    async def _load(self) -> None:
        def read(t: "Transaction") -> tuple[object, Mapping[str, StoredSearch] | None]:
            version = t.searches.version()
            return version, None if version == self._version else t.searches.lessons(self._stored)

        self._version, stored = await self._store.read(read)
        if stored is not None:
            self._keep(stored)

    def _keep(self, stored: Mapping[str, StoredSearch]) -> None:
        if not stored and not self._stored:
            return
        if before := self._forget_before():
            stored = {id_: search for id_, search in stored.items() if search.searched >= before}
        self._lessons = {
            id_: self._lessons[id_] if self._stored.get(id_) is search else _as_lesson(search)
            for id_, search in stored.items()
        }
        self._stored, self._current = stored, list(self._lessons.values())
        self._oldest = min((search.searched for search in stored.values()), default=None)

    def _forget_before(self) -> datetime | None:
        days = self._policy().settings.record.days
        return now() - timedelta(days) if days else None


def _as_lesson(search: StoredSearch) -> Lesson:
    is_certain = search.tools[0] in search.found
    return Lesson(search.query, search.tools, search.person, is_certain, search.vector)
