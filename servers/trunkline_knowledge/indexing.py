"""Keeping the store like the folders that it was made from."""

import logging
import os
import re
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.progress import track
from trunkline_common.serving.caller import DELEGATE
from trunkline_common.terminal import printable
from trunkline_knowledge import formats, storing
from trunkline_knowledge.storing import ReadFile, Source
from trunkline_knowledge.tables import collections, files, sources
from trunkline_knowledge.walk import walk

logger = logging.getLogger(__name__)

DEFAULT_COLLECTION, DEFAULT_SCOPE = "general", "read"
WATCH_SECONDS = 2.0

_NAME = re.compile(r"[\w.-]{1,64}")
_FILES_AT_ONCE, _PASSAGES_AT_ONCE = 200, 2000


@dataclass(slots=True)
class Report:
    """Counts of files."""

    read: int = 0
    unchanged: int = 0
    unreadable: int = 0
    removed: int = 0
    problems: list[str] = field(default_factory=list[str])


class Indexer:
    def __init__(self, database: Database) -> None:
        self._db = database

    def sources(self) -> list[Source]:
        with self._db.read() as conn:
            return _sources(conn)

    def add(
        self, paths: Sequence[Path], collection: str | None = None, scope: str | None = None
    ) -> list[Source]:
        """Remember these paths. Unless told, each stays in the collection that it is already in."""
        scope = scope and scope.removeprefix("knowledge:")
        _check(paths, collection, scope)
        added: list[Source] = []
        with self._db.write() as conn:
            known = _sources(conn)
            for path in dict.fromkeys(path.resolve() for path in paths):
                around = [each for each in known if path.is_relative_to(each.path)]
                nearest = max(around, key=lambda each: len(each.path.parts), default=None)
                name = collection or (nearest.collection if nearest else DEFAULT_COLLECTION)
                _set_scope(conn, name, scope)
                conn.execute(sources.delete().where(sources.c.path == str(path)))
                conn.execute(sources.insert().values(path=str(path), collection=name))
                added.append(Source(path, name))
                if nearest and nearest.collection != name:
                    _drop_under(conn, nearest, path)
        return added

    def forget(self, paths: Sequence[Path]) -> int:
        """Remove sources and all that came from them. Returns how many files that was."""
        count = 0
        with self._db.write() as conn:
            known = [str(source.path) for source in _sources(conn)]
            for path in (str(path.resolve()) for path in paths):
                if path not in known:
                    listed = ", ".join(known) or "nothing"
                    raise UsageError(f"{path} was not given to index. These were: {listed}.")
                held = conn.scalars(sa.select(files.c.path).where(files.c.source == path)).all()
                storing.drop(conn, held)
                conn.execute(sources.delete().where(sources.c.path == path))
                count += len(held)
        return count

    def sync(self, chosen: Sequence[Source], stop: threading.Event | None = None) -> Report:
        """Read what changed, and drop what is gone. Work that was cut short is kept."""
        report = Report()
        known = self.sources()
        for source in chosen:
            self._sync(source, known, report, stop or threading.Event())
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
                problems = self.sync(self.sources(), stop).problems
            except TrunklineError as error:
                problems = [str(error)]
            for problem in problems:
                if problem not in told:
                    logger.warning("%s", printable(problem))
            told = set(problems)
            # A large folder is looked at less often, so that searches keep most of the time.
            stop.wait(max(seconds, min(60, 10 * (time.monotonic() - started))))

    def _sync(
        self, source: Source, known: Sequence[Source], report: Report, stop: threading.Event
    ) -> None:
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
        if gone:
            with self._db.write() as conn:
                storing.drop(conn, gone)
            report.removed += len(gone)
        if due:
            for batch in _batches(_read(source, due, stop)):
                with self._db.write() as conn:
                    # Another process may have moved these files to a collection with a scope.
                    if _differ(_sources(conn), known, source):
                        raise TrunklineError(f"{source.path} was moved meanwhile. Index it again.")
                    storing.store(conn, source, batch)
                report.read += sum(file.is_readable for file in batch)
                report.unreadable += sum(not file.is_readable for file in batch)
                report.problems += (f"{f.path}: {why}" for f in batch for why in f.problems)


def _read(source: Source, due: dict[str, str], stop: threading.Event) -> Iterator[ReadFile]:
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


def _drop_under(conn: sa.Connection, source: Source, top: Path) -> None:
    """Files that move to another collection lose their former readers at once."""
    held = conn.scalars(sa.select(files.c.path).where(files.c.source == str(source.path)))
    storing.drop(conn, [path for path in held if _is_under(path, [str(top)])])


def _check(paths: Sequence[Path], collection: str | None, scope: str | None) -> None:
    for flag, name in (("--collection", collection), ("--scope", scope)):
        if name is not None and (not _NAME.fullmatch(name) or name == DELEGATE):
            raise UsageError(f"{flag} {name!r} will not do. Give one word, such as finance.")
    if scope and not collection:
        raise UsageError("A scope belongs to a collection. Add --collection NAME.")
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a closed folder)
            raise UsageError(f"{path} does not exist. If it is gone for good, use `forget`.")


def _sources(conn: sa.Connection) -> list[Source]:
    rows = conn.execute(sources.select().order_by(sources.c.path))
    return [Source(Path(row.path), row.collection) for row in rows]


def _set_scope(conn: sa.Connection, name: str, scope: str | None) -> None:
    named = collections.c.name == name
    if conn.scalar(sa.select(collections.c.name).where(named)) is None:
        conn.execute(collections.insert().values(name=name, scope=scope or DEFAULT_SCOPE))
    elif scope:
        conn.execute(collections.update().where(named).values(scope=scope))
