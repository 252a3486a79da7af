"""Keeping the store like the folders that it was made from."""

import logging
import os
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.errors import TrunklineError
from trunkline_common.progress import track
from trunkline_common.terminal import printable
from trunkline_knowledge import formats, marks, sources, storing
from trunkline_knowledge.marks import PUBLIC_SCOPE, Kind, Mark
from trunkline_knowledge.placement import Placement
from trunkline_knowledge.sources import Named
from trunkline_knowledge.storing import ReadFile, Source
from trunkline_knowledge.tables import files
from trunkline_knowledge.walk import Listing, walk, without_change_time

logger = logging.getLogger(__name__)

WATCH_SECONDS = 2.0

_FILES_AT_ONCE, _PASSAGES_AT_ONCE = 200, 2000


@dataclass(slots=True)
class Report:
    """Counts of files."""

    read: int = 0
    unchanged: int = 0
    unreadable: int = 0
    removed: int = 0
    problems: list[str] = field(default_factory=list[str])
    notes: list[str] = field(default_factory=list[str])
    """Who may read what was named."""
    kept: list[str] = field(default_factory=list[str])
    """What has another scope than its source, and why."""


class Indexer:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._has_marks = False

    def sources(self) -> list[Named]:
        with self._db.read() as conn:
            return [Named(source) for source in sources.load(conn)]

    def add(
        self, paths: Sequence[Path], collection: str | None = None, scope: str | None = None
    ) -> list[Named]:
        """Remember these paths. Unless told, each stays in the collection that it is already in."""
        with self._db.write() as conn:
            return sources.add(conn, paths, collection, scope)

    def forget(self, paths: Sequence[Path]) -> Report:
        """Remove sources and all that came from them. What was restricted stays so."""
        with self._db.write() as conn:
            report = Report(removed=sources.forget(conn, paths))
            named = {str(path.resolve()) for path in paths}
            report.kept += (_kept(m) for m in marks.load(conn, Kind.PATH) if m.path in named)
        return report

    def sync(self, chosen: Sequence[Named], stop: threading.Event | None = None) -> Report:
        """Read what changed, and drop what is gone. Work that was cut short is kept."""
        report = Report(notes=[note for named in chosen for note in named.notes])
        if not self._has_marks:  # a store from an earlier release gets them here
            with self._db.write() as conn:
                marks.save_missing(conn)
            self._has_marks = True
        with self._db.read() as conn:
            known, scopes = sources.load(conn), marks.scopes(conn)
        # Restricted sources go first, so that a copy of a new file of theirs is recognised.
        for named in sorted(chosen, key=lambda n: scopes[n.source.collection] == PUBLIC_SCOPE):
            self._sync(named, known, report, stop or threading.Event())
        return report

    @contextmanager
    def watching(self, seconds: float = WATCH_SECONDS) -> Generator[None]:
        """Sync every source in a thread. It polls, since network drives send no events."""
        stop = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(stop, seconds), name="watch")
        watcher.start()
        try:
            yield
        finally:
            stop.set()
            watcher.join()

    def _watch(self, stop: threading.Event, seconds: float) -> None:
        told: set[str] = set()
        while not stop.is_set():
            started = time.monotonic()
            try:
                report = self.sync(self.sources(), stop)
                problems = report.problems + report.kept
            except TrunklineError as error:
                problems = [str(error)]
            for problem in problems:
                if problem not in told:
                    logger.warning("%s", printable(problem))
            told = set(problems)
            # A large folder is looked at less often, so that searches keep most of the time.
            stop.wait(max(seconds, min(60, 10 * (time.monotonic() - started))))

    def _sync(
        self, named: Named, known: Sequence[Source], report: Report, stop: threading.Event
    ) -> None:
        source = named.source
        with self._db.read() as conn:
            held = conn.execute(files.select().where(files.c.source == str(source.path))).all()
        listing = walk(source.path, {str(each.path) for each in known})
        report.problems += (f"{path}: {why}" for path, why in listing.skipped.items())
        report.unreadable += len(listing.skipped)
        due = dict(listing.stamps)
        gone: list[str] = []
        for row in held:
            if due.get(row.path) == row.stamp:
                del due[row.path]
                report.unchanged += row.is_readable
                report.unreadable += not row.is_readable
                report.problems += (f"{row.path}: {problem}" for problem in row.problems)
            elif row.path not in due and not _is_under(row.path, listing.closed):
                gone.append(row.path)
        if gone or due:
            self._apply(named, known, gone, due, [row.path for row in held], report, stop)
        with self._db.read() as conn:
            report.kept += _kept_in(conn, source, listing)

    def _apply(
        self,
        named: Named,
        known: Sequence[Source],
        gone: list[str],
        due: dict[str, str],
        held: list[str],
        report: Report,
        stop: threading.Event,
    ) -> None:
        placement = Placement(self._db, named.source, named.lifted)
        with self._db.write() as conn:
            placement.note_dropped(conn, gone if due else [])
            storing.drop(conn, gone)
        report.removed += len(gone)
        placement.find_copied_folders(due, held)
        restricted: set[str] = set()
        for batch in _batches(map(placement.place, _read(named.source, due, stop))):
            self._store(named.source, known, placement, batch)
            readable = [file for file in batch if file.is_readable]
            report.read += len(readable)
            report.unreadable += len(batch) - len(readable)
            report.problems += (f"{file.path}: {why}" for file in batch for why in file.problems)
            for file in readable:
                if placement.scopes[file.collection] != PUBLIC_SCOPE:
                    restricted.add(without_change_time(file.stamp))
        if restricted:
            with self._db.write() as conn:
                report.removed += _drop_former_paths(conn, restricted)

    def _store(
        self, source: Source, known: Sequence[Source], placement: Placement, batch: list[ReadFile]
    ) -> None:
        with self._db.write() as conn:
            # Another process may have given these files another collection or scope.
            now, scopes = sources.load(conn), marks.scopes(conn)
            is_rescoped = not placement.scopes.items() <= scopes.items()
            if is_rescoped or source not in now or _differ(now, known, source):
                raise TrunklineError(f"{source.path} was moved meanwhile. Index it again.")
            storing.store(conn, source, batch)
            marks.save(conn, placement.take_marks())


def _drop_former_paths(conn: sa.Connection, stamps: set[str]) -> int:
    """A file that was moved to a restricted folder must not stay public under its old path."""
    rows = conn.execute(sa.select(files.c.path, files.c.stamp))
    alike = [row.path for row in rows if without_change_time(row.stamp) in stamps]
    moved = [path for path in alike if not os.path.lexists(path)]
    storing.drop(conn, moved)
    return len(moved)


def _kept_in(conn: sa.Connection, source: Source, listing: Listing) -> Iterator[str]:
    scope = marks.scopes(conn)[source.collection]
    for mark in marks.load(conn, Kind.PATH, except_scope=scope):
        if mark.path in listing.stamps or mark.path in listing.folders:
            yield _kept(mark)


def _kept(mark: Mark) -> str:
    return f"{mark.path} stays restricted to knowledge:{mark.scope}, because {mark.value}."


def _read(source: Source, due: dict[str, str], stop: threading.Event) -> Iterator[ReadFile]:
    if not due:
        return
    for name in track(due, "Reading", len(due)):
        if stop.is_set():
            return
        yield ReadFile.of(source, Path(name), due[name], formats.read(Path(name)))


def _batches(read: Iterable[ReadFile]) -> Iterator[list[ReadFile]]:
    batch: list[ReadFile] = []
    size = 0
    for file in read:
        batch.append(file)
        size += sum(len(entry.passages) for entry in file.entries)
        if len(batch) >= _FILES_AT_ONCE or size >= _PASSAGES_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _differ(now: Sequence[Source], before: Sequence[Source], within: Source) -> bool:
    return any(each.path.is_relative_to(within.path) for each in set(now) ^ set(before))


def _is_under(path: str, tops: Sequence[str]) -> bool:
    return any(Path(path).is_relative_to(top) for top in tops)
