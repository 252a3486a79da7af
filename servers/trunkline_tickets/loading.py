"""Merging a tracker's tickets into the desk, and handing them out again."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any

import sqlalchemy as sa

from trunkline_tickets.imported import ImportedComment, ImportedLink, ImportedTicket
from trunkline_tickets.records import Record, comments_of, reindex, reserve_keys
from trunkline_tickets.stages import ENDED, fold_status, stage_of
from trunkline_tickets.tables import comments, fold, projects, tickets

_BATCH = 500
_TEXTS = ("key", "project", "title", "description", "status")
_NAMES = ("resolution", "priority", "reporter", "assignee")
_TIMES = ("created", "updated", "resolved")
_STATE = frozenset({"status", "folded_status", "stage", "resolution", "resolved"})
_MERGED = _STATE | {*_NAMES, "project", "title", "description", "labels", "created"}
_CLEARABLE = ("assignee", "labels")

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class LoadCounts:
    added: int
    updated: int
    unchanged: int


def load(conn: sa.Connection, incoming: Iterable[ImportedTicket]) -> LoadCounts:
    loader, remaining = _Loader(conn), iter(incoming)
    while batch := list(islice(remaining, _BATCH)):
        loader.take(batch)
    counts = loader.counts
    return LoadCounts(counts["added"], counts["updated"], counts["unchanged"])


def dump(conn: sa.Connection) -> Iterator[ImportedTicket]:
    with conn.execute(tickets.select().order_by(tickets.c.id)) as result:
        for rows in result.mappings().partitions(_BATCH):
            threads = comments_of(conn, [row["id"] for row in rows])
            for row in rows:
                yield ImportedTicket(
                    **{name: row[name] for name in (*_TEXTS, *_NAMES, *_TIMES)},
                    labels=tuple(row["labels"]),
                    links=tuple(ImportedLink(**link) for link in row["links"]),
                    comments=tuple(threads[row["id"]]),
                )


class _Loader:
    """One import. It writes a batch at a time, within the caller's transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self.counts: Counter[str] = Counter()
        self._conn = conn
        self._projects = {row.folded: row.name for row in conn.execute(projects.select())}
        self._seen: set[str] = set()

    def take(self, batch: list[ImportedTicket]) -> None:
        # A key that comes twice must find its first form stored, so it waits for a later round.
        while batch:
            firsts: dict[str, ImportedTicket] = {}
            repeats: list[ImportedTicket] = []
            for ticket in batch:
                if fold(ticket.key) in firsts:
                    repeats.append(ticket)
                else:
                    firsts[fold(ticket.key)] = ticket
            batch = self._write(list(firsts.values())) + repeats

    def _write(self, batch: list[ImportedTicket]) -> list[ImportedTicket]:
        """Returns, each under a key of its own, the tickets whose key another ticket has."""
        records = [self._record(ticket) for ticket in batch]
        stored = self._stored([record["folded_key"] for record in records])
        threads = comments_of(self._conn, [record["id"] for record in stored.values()])
        added: list[tuple[Record, list[ImportedComment]]] = []
        updated: list[tuple[Record, list[ImportedComment]]] = []
        displaced: list[ImportedTicket] = []
        for ticket, record in zip(batch, records, strict=True):
            old = stored.get(record["folded_key"])
            if old is None:
                added.append((record, _missing(ticket.comments, [])))
            elif _is_another(old, record):
                displaced.append(_rekeyed(ticket))
                continue
            else:
                changes = _changes(old, record, ticket, is_repeat=old["folded_key"] in self._seen)
                fresh = _missing(ticket.comments, threads[old["id"]])
                if changes or fresh:
                    updated.append((self._update(old, changes), fresh))
            self._seen.add(record["folded_key"])
        self._insert([record for record, _ in added])
        self._finish(added + updated)
        unchanged = len(batch) - len(added) - len(updated) - len(displaced)
        self.counts.update(added=len(added), updated=len(updated), unchanged=unchanged)
        return displaced

    def _record(self, ticket: ImportedTicket) -> Record:
        record: Record = {name: _storable(getattr(ticket, name)) for name in (*_TEXTS, *_NAMES)}
        has_ended = bool(ticket.resolved or ticket.resolution)
        status = record["status"] or ("resolved" if has_ended else "open")
        return record | {
            **{name: getattr(ticket, name) for name in _TIMES},
            "folded_key": fold(record["key"]),
            "project": self._project(record["project"]),
            "status": status,
            "folded_status": fold_status(status),
            "stage": stage_of(status, has_ended=has_ended),
            "labels": [_storable(label) for label in ticket.labels],
            "links": [
                {"kind": _storable(link.kind), "key": _storable(link.key)} for link in ticket.links
            ],
            "version": 1,
            "made_here": False,
            "edited": [],
            "tracker_updated": ticket.updated,
        }

    def _project(self, name: str) -> str:
        if fold(name) not in self._projects:
            self._conn.execute(projects.insert().values(folded=fold(name), name=name))
        return self._projects.setdefault(fold(name), name)

    def _stored(self, keys: list[str]) -> dict[str, Record]:
        rows = self._conn.execute(tickets.select().where(tickets.c.folded_key.in_(keys)))
        return {row["folded_key"]: dict(row) for row in rows.mappings()}

    def _insert(self, records: list[Record]) -> None:
        if not records:
            return
        self._conn.execute(tickets.insert(), records)
        by_key = {record["folded_key"]: record for record in records}
        ids = sa.select(tickets.c.folded_key, tickets.c.id).where(tickets.c.folded_key.in_(by_key))
        for key, id in self._conn.execute(ids):
            by_key[key]["id"] = id
        reserve_keys(self._conn, by_key)

    def _update(self, old: Record, changes: Record) -> Record:
        if changes:
            values = changes | {"version": old["version"] + 1}
            self._conn.execute(tickets.update().where(tickets.c.id == old["id"]), values)
        return old | changes

    def _finish(self, written: list[tuple[Record, list[ImportedComment]]]) -> None:
        rows = [
            {"ticket_id": record["id"], **asdict(comment)}
            for record, fresh in written
            for comment in fresh
        ]
        if rows:
            self._conn.execute(comments.insert(), rows)
        reindex(self._conn, [record for record, _ in written])


def _is_another(old: Record, new: Record) -> bool:
    """Two trackers, or a tracker and the desk, can each give out the same key."""
    if old["made_here"]:
        return old["created"] != new["created"]
    is_same_age = old["created"] is not None and old["created"] == new["created"]
    return old["project"] != new["project"] and not is_same_age


def _rekeyed(ticket: ImportedTicket) -> ImportedTicket:
    key = f"{ticket.key}@{ticket.project}"
    _log.warning("Another ticket has the key %r, so the imported one is %r.", ticket.key, key)
    return replace(ticket, key=key)


def _changes(old: Record, new: Record, ticket: ImportedTicket, *, is_repeat: bool) -> Record:
    """An older export changes nothing, and one with fewer columns erases nothing."""
    known, given = old["tracker_updated"], ticket.updated
    is_newer = bool(given and (not known or given > known))
    if (known and given and given < known) or (is_repeat and not is_newer):
        return {}
    offered = {name for name in _MERGED - _STATE if new[name]}
    if is_newer and known:
        offered.update(_CLEARABLE)
    if ticket.status:
        moved = new["folded_status"] != old["folded_status"]
        offered.update(name for name in _STATE if moved or new[name])
    edited = {*old["edited"], *(_STATE if "status" in old["edited"] else ())}
    changes = {name: new[name] for name in offered - edited if new[name] != old[name]}
    if "stage" in changes and new["stage"] not in ENDED:
        changes["resolution"] = new["resolution"]  # Also one that was written on the desk.
    if links := [link for link in new["links"] if link not in old["links"]]:
        changes["links"] = old["links"] + links
    if given and is_newer and not old["made_here"]:
        changes |= {"tracker_updated": given, "updated": max(given, old["updated"] or given)}
    return changes


def _missing(
    incoming: Iterable[ImportedComment], stored: list[ImportedComment]
) -> list[ImportedComment]:
    storable = (
        ImportedComment(_storable(c.body), _storable(c.author), c.created) for c in incoming
    )
    unmatched = Counter(stored)
    missing: list[ImportedComment] = []
    for comment in storable:
        unmatched[comment] -= 1
        if unmatched[comment] < 0:
            missing.append(comment)
    return missing


def _storable(text: str | None) -> Any:
    """JSON can spell half of a surrogate pair, which no database takes."""
    return text and text.encode(errors="replace").decode()
