"""The table of searches for tools: those that wait for a call, and those that are lessons."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from trunkline.store.rows import OK
from trunkline.store.search_rows import StoredSearch, ToolUse
from trunkline.store.tables import calls, searches

MAX_LESSONS_PER_PERSON, MAX_LESSONS = 500, 5000
_MAX_OPEN_PER_PERSON = 20
_MAX_USES = 1000
_BATCH_ROWS = 500

_c = searches.c
_IS_LESSON, _IS_OPEN = _c.taught.is_not(None), _c.open_until.is_not(None)
_parent = calls.alias("parent")


class SearchTable:
    """The queries on searches, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def add(self, search: StoredSearch) -> None:
        self._conn.execute(searches.insert(), asdict(search))
        self._close(self._past_newest(_MAX_OPEN_PER_PERSON, _c.person == search.person, _IS_OPEN))

    def open_with_uses(
        self, builtin_source: str, code_tool: str
    ) -> list[tuple[list[StoredSearch], list[ToolUse]]]:
        """For each person with new calls: their open searches and those calls, oldest first.

        The steps of a workflow are left out, because nobody chose them after a search.
        """
        by_code = sa.exists().where(_parent.c.id == calls.c.parent, _parent.c.tool == code_tool)
        is_use = sa.and_(
            calls.c.status.concat("") == OK,  # so that the index on the person is used
            calls.c.server != builtin_source,
            calls.c.parent.is_(None) | by_code,
        )
        followed = sa.exists().where(
            calls.c.person == _c.person,
            calls.c.started > _c.seen,
            calls.c.started <= _c.open_until,
            calls.c.client.is_not_distinct_from(_c.client),
            calls.c.run_id.is_not_distinct_from(_c.run_id),
            is_use,
        )
        by_person: dict[str, list[StoredSearch]] = {}
        for search in self._read(searches.select().where(_IS_OPEN, followed).order_by(_c.searched)):
            by_person.setdefault(search.person, []).append(search)
        return [(theirs, self._uses_after(theirs, is_use)) for theirs in by_person.values()]

    def save(self, changed: Iterable[StoredSearch]) -> None:
        """A lesson replaces the person's earlier one for the same query."""
        for search in changed:
            row = searches.update().where(_c.id == search.id, _IS_OPEN, _c.seen <= search.seen)
            values = {"seen": search.seen, "open_until": search.open_until}
            self._conn.execute(row, values | {"tools": search.tools, "taught": search.taught})
            if search.tools:
                theirs = _c.person == search.person
                is_earlier = (_c.query == search.query) & (_c.searched < search.searched)
                self._delete(theirs & _IS_LESSON & is_earlier)
                self._delete(self._past_newest(MAX_LESSONS_PER_PERSON, theirs, _IS_LESSON))
        self._delete(~_IS_OPEN & ~_IS_LESSON)
        self._delete(self._past_newest(MAX_LESSONS, _IS_LESSON))

    def has_expired(self, open_before: datetime, searched_before: datetime | None) -> bool:
        is_expired = _c.open_until < open_before
        if searched_before:
            is_expired |= _c.searched < searched_before
        return self._conn.scalar(sa.select(_c.id).where(is_expired).limit(1)) is not None

    def expire(self, open_before: datetime, searched_before: datetime | None) -> None:
        self._close(_c.open_until < open_before)
        if searched_before:
            self.purge(searched_before)

    def purge(self, before: datetime) -> None:
        self._delete(_c.searched < before)

    def version(self) -> tuple[Any, ...]:
        """It changes when the lessons do."""
        summary = sa.select(sa.func.count(), sa.func.max(_c.taught)).where(_IS_LESSON)
        return tuple(self._conn.execute(summary).one())

    def lessons(self, known: Mapping[str, StoredSearch]) -> dict[str, StoredSearch]:
        """All, by id. Those that are as in `known` are not read again."""
        listed = self._conn.execute(sa.select(_c.id, _c.taught).where(_IS_LESSON)).all()
        found = {
            id_: old for id_, taught in listed if (old := known.get(id_)) and old.taught == taught
        }
        missing = [id_ for id_, _ in listed if id_ not in found]
        for start in range(0, len(missing), _BATCH_ROWS):
            batch = searches.select().where(_c.id.in_(missing[start : start + _BATCH_ROWS]))
            found |= {search.id: search for search in self._read(batch)}
        return found

    def set_vectors(self, vectors: Mapping[str, bytes]) -> None:
        for id_, vector in vectors.items():
            self._conn.execute(searches.update().where(_c.id == id_), {"vector": vector})

    def _uses_after(
        self, theirs: Sequence[StoredSearch], is_use: sa.ColumnElement[bool]
    ) -> list[ToolUse]:
        after_any = [
            (calls.c.started > one.seen)
            & calls.c.client.is_not_distinct_from(one.client)
            & calls.c.run_id.is_not_distinct_from(one.run_id)
            for one in theirs
        ]
        query = sa.select(*calls.c["client", "run_id", "tool", "started"]).where(
            calls.c.person == theirs[0].person,
            calls.c.started > min(one.seen for one in theirs),
            sa.or_(*after_any),
            is_use,
        )
        rows = self._conn.execute(query.order_by(calls.c.started).limit(_MAX_USES))
        return [ToolUse(*row) for row in rows]

    def _read(self, query: sa.Select[Any]) -> list[StoredSearch]:
        rows: list[dict[str, Any]] = [dict(row) for row in self._conn.execute(query).mappings()]
        for row in rows:
            row["found"], row["tools"] = tuple(row["found"]), tuple(row["tools"])
        return [StoredSearch(**row) for row in rows]

    def _past_newest(self, count: int, *among: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
        surplus = sa.select(_c.id).where(*among).order_by(_c.searched.desc()).offset(count)
        return _c.id.in_(self._conn.scalars(surplus).all())

    def _close(self, which: sa.ColumnElement[bool]) -> None:
        self._delete(which & ~_IS_LESSON)
        self._conn.execute(searches.update().where(which), {"open_until": None})

    def _delete(self, which: sa.ColumnElement[bool]) -> None:
        self._conn.execute(searches.delete().where(which))
