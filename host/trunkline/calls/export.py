"""The record as a stream, for a log system."""

import asyncio
import logging
from collections.abc import AsyncGenerator

from trunkline.calls.audit_log import AuditLog
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import CurrentPolicy
from trunkline.store.locks import EXPORT_LOCK
from trunkline.store.rows import ExportCursor, ExportedCallRow
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure, UsageError

log = logging.getLogger(__name__)

_PAGE_ROWS = 500
_POLL_SECONDS, _SKIPPED_SECONDS = 0.5, 0.02
_MAX_WAITS = 1000


class _SkippedCalls:
    """The calls that other hosts were changing when an export first reached the record's end."""

    def __init__(self) -> None:
        self._ids: frozenset[str] | None = None
        self._waits = 0

    async def wait(self, skipped: frozenset[str]) -> bool:
        """False if none is left. Later calls do not count, since a busy store always has some."""
        self._ids = skipped if self._ids is None else self._ids & skipped
        if not self._ids:
            return False
        if self._waits == _MAX_WAITS:
            raise Failure(
                Code.UNAVAILABLE,
                f"The export lacks {min(self._ids)}, which another host is still changing. "
                "Export again shortly, after the last cursor.",
            )
        self._waits += 1
        await asyncio.sleep(_SKIPPED_SECONDS)
        return True


class RecordExport:
    """Reads calls in the order in which they were stored or last changed."""

    def __init__(self, policy: CurrentPolicy, store: Store, audit_log: AuditLog) -> None:
        self._policy, self._store, self._audit_log = policy, store, audit_log

    async def rows(
        self, actor: Actor, after: str | None, *, follow: bool
    ) -> AsyncGenerator[ExportedCallRow]:
        """With `follow` it does not end, and it waits for a store that is down."""
        position = 0 if after is None else await self._position_of(after)
        owner, is_store_down = actor.owner_filter(), False
        while True:
            try:
                await self._audit_log.catch_up()
                has_more, skipped = True, _SkippedCalls()
                while has_more:
                    done = await self._store.write(lambda t: t.exports.number_calls(), EXPORT_LOCK)
                    end, has_more = done.end, done.has_more
                    self._check_access(actor, owner)
                    while position < end.position:
                        page = await self._page(owner, position, end)
                        self._check_access(actor, owner)
                        for number, row in page:
                            position = number
                            yield row
                        if len(page) < _PAGE_ROWS:
                            position = end.position
                    if not has_more and not follow:  # a follower gets them in its next round
                        has_more = await skipped.wait(done.skipped)
                is_store_down = False
            except Failure as failure:
                if not follow or failure.code is not Code.UNAVAILABLE:
                    raise
                if not is_store_down:
                    log.warning("the export waits for the store: %s", failure)
                is_store_down = True
            if not follow:
                return
            await asyncio.sleep(_POLL_SECONDS)

    def _check_access(self, actor: Actor, owner: str | None) -> None:
        if self._policy().current_actor(actor).owner_filter() not in (None, owner):
            raise Failure(Code.PERMISSION_DENIED, f"{actor.person} has lost the scope `audit`.")

    async def _position_of(self, text: str) -> int:
        cursor, end = ExportCursor.parse(text), await self._store.read(lambda t: t.exports.end())
        if cursor is None:
            raise UsageError(f"{text[:100]!r} is no cursor. Use the `cursor` of an exported call.")
        if end is None or cursor.store != end.store or cursor.position > end.position:
            raise UsageError(
                f"The cursor {text} is from another store, or from after this store's backup. "
                "Export without a cursor to get every call."
            )
        return cursor.position

    async def _page(
        self, owner: str | None, position: int, end: ExportCursor
    ) -> list[tuple[int, ExportedCallRow]]:
        found = await self._store.read(
            lambda t: t.calls.numbered(owner, position, end.position, _PAGE_ROWS)
        )
        return [
            (number, {**self._audit_log.shown(row), "cursor": str(ExportCursor(end.store, number))})
            for number, row in found
        ]
