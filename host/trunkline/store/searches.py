"""The table of searches for tools: those that wait for a call, and those that are lessons."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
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

# These are built once, because every search runs some of them.
_IS_USE = sa.and_(
    calls.c.status.concat("") == OK,  # so that the index on the person is used
    calls.c.server != sa.bindparam("builtin_source"),
    calls.c.parent.is_(None)
    | sa.exists().where(
        _parent.c.id == calls.c.parent, _parent.c.tool == sa.bindparam("code_tool")
    ),
)
_HAS_NEW_USE = sa.exists().where(
    calls.c.person == _c.person,
    calls.c.started > _c.seen,
    calls.c.started <= _c.open_until,
    calls.c.client.is_not_distinct_from(_c.client),
    calls.c.run_id.is_not_distinct_from(_c.run_id),
    _IS_USE,
)
# SQLite uses the index for a range, and not for IS NOT NULL.
_FOLLOWED = searches.select().where(_c.open_until > datetime(1970, 1, 1, tzinfo=UTC), _HAS_NEW_USE)
_USES = (
    sa.select(*calls.c["client", "run_id", "tool", "started"])
    .where(
        calls.c.person == sa.bindparam("person"),
        calls.c.started > sa.bindparam("after"),
        calls.c.client.is_not_distinct_from(sa.bindparam("client")),
        calls.c.run_id.is_not_distinct_from(sa.bindparam("run_id")),
        _IS_USE,
    )
    .order_by(calls.c.started)
    .limit(_MAX_USES)
)
_OF_PERSON = _c.person == sa.bindparam("person")
_PAST_NEWEST = sa.select(_c.id).order_by(_c.searched.desc()).offset(sa.bindparam("kept"))
_LESSONS = _PAST_NEWEST.where(_IS_LESSON)
_LESSONS_OF_PERSON = _LESSONS.where(_OF_PERSON)
_OPEN_OF_PERSON = _PAST_NEWEST.where(_OF_PERSON, _IS_OPEN)
_PAIRED_COLUMNS = ("seen", "open_until", "tools", "taught")
# Another process may have paired it with later calls in the meantime.
_SAVE = searches.update().where(
    _c.id == sa.bindparam("search"), _IS_OPEN, _c.seen <= sa.bindparam("seen_now")
)
_DELETE_EARLIER = searches.delete().where(
    _OF_PERSON, _IS_LESSON, _c.query == sa.bindparam("query"), _c.searched < sa.bindparam("before")
)
_DELETE_CLOSED = searches.delete().where(~_IS_OPEN, ~_IS_LESSON)


class SearchTable:
    """The queries on searches, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def add(self, search: StoredSearch) -> None:
        self._conn.execute(searches.insert(), asdict(search))
        if surplus := self._surplus(_OPEN_OF_PERSON, _MAX_OPEN_PER_PERSON, search.person):
            self._close(_c.id.in_(surplus))

    def open_with_uses(
        self, builtin_source: str, code_tool: str
    ) -> list[tuple[list[StoredSearch], list[ToolUse]]]:
        """For each person with new calls: their open searches, and those calls.

        The steps of a workflow are left out, because nobody chose them after a search.
        """
        names = {"builtin_source": builtin_source, "code_tool": code_tool}
        by_person: dict[str, list[StoredSearch]] = {}
        for search in sorted(self._read(_FOLLOWED, names), key=lambda one: one.searched):
            by_person.setdefault(search.person, []).append(search)
        return [(theirs, self._uses_after(theirs, names)) for theirs in by_person.values()]

    def save(self, changed: Sequence[StoredSearch]) -> None:
        """A lesson replaces the person's earlier one for the same query."""
        for search in changed:
            values = {name: getattr(search, name) for name in _PAIRED_COLUMNS}
            self._conn.execute(_SAVE, values | {"search": search.id, "seen_now": search.seen})
            if search.tools:
                same = {"person": search.person, "query": search.query, "before": search.searched}
                self._conn.execute(_DELETE_EARLIER, same)
        self._conn.execute(_DELETE_CLOSED)
        for person in {search.person for search in changed if search.tools}:
            if surplus := self._surplus(_LESSONS_OF_PERSON, MAX_LESSONS_PER_PERSON, person):
                self._delete(_c.id.in_(surplus))
        if surplus := self._surplus(_LESSONS, MAX_LESSONS):
            self._delete(_c.id.in_(surplus))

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
        self, theirs: Sequence[StoredSearch], names: Mapping[str, str]
    ) -> list[ToolUse]:
        uses: list[ToolUse] = []
        for client, run_id in {(one.client, one.run_id) for one in theirs}:
            after = min(one.seen for one in theirs if (one.client, one.run_id) == (client, run_id))
            scope = {"person": theirs[0].person, "client": client, "run_id": run_id, "after": after}
            uses += (ToolUse(*row) for row in self._conn.execute(_USES, {**scope, **names}))
        return uses

    def _read(
        self, query: sa.Select[Any], values: Mapping[str, str] | None = None
    ) -> list[StoredSearch]:
        rows: list[dict[str, Any]] = [*map(dict, self._conn.execute(query, values).mappings())]
        for row in rows:
            row["found"], row["tools"] = tuple(row["found"]), tuple(row["tools"])
        return [StoredSearch(**row) for row in rows]

    def _surplus(self, newest_first: sa.Select[Any], kept: int, person: str = "") -> list[str]:
        return list(self._conn.scalars(newest_first, {"person": person, "kept": kept}))

    def _close(self, which: sa.ColumnElement[bool]) -> None:
        self._delete(which & ~_IS_LESSON)
        self._conn.execute(searches.update().where(which), {"open_until": None})

    def _delete(self, which: sa.ColumnElement[bool]) -> None:
        self._conn.execute(searches.delete().where(which))
