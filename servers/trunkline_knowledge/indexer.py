"""Keeping the store in sync with the folders and files that were indexed."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.errors import TrunklineError
from trunkline_common.progress import track
from trunkline_knowledge import formats, links, restrictions, sample, scans, sources, store
from trunkline_knowledge.assignment import CollectionAssigner, texts_by_scope
from trunkline_knowledge.restrictions import PUBLIC_SCOPE, RecordKind, RestrictionRecord
from trunkline_knowledge.scans import Scan
from trunkline_knowledge.sources import SyncTarget
from trunkline_knowledge.store import FileTexts, ParsedFile, Source
from trunkline_knowledge.tables import documents, files, glossaries
from trunkline_knowledge.walk import DiskListing, without_change_time

_FILES_PER_BATCH, _PASSAGES_PER_BATCH = 200, 2000


@dataclass(slots=True)
class SyncReport:
    """The outcome of a sync: counts of files, and messages for the user."""

    read: int = 0
    unchanged: int = 0
    unreadable: int = 0
    removed: int = 0
    problems: list[str] = field(default_factory=list[str])
    notes: list[str] = field(default_factory=list[str])
    """Who may read the paths that were just added."""
    restricted: list[str] = field(default_factory=list[str])
    """The paths that keep another scope than their source has, each with the reason."""
    mixes_sample: bool = False
    """Whether files were read, and the store now has both the sample and other documents."""

    def add_scan(self, found: Scan) -> None:
        """Count every file of a scan, except those that are still to be read."""
        self.problems += (f"{path}: {reason}" for path, reason in found.listing.skipped.items())
        self.unreadable += len(found.listing.skipped)
        self.removed += len(found.deleted)
        for row in found.stored:
            if found.listing.stamps.get(row.path) == row.stamp:
                if row.is_readable:
                    self.unchanged += 1
                else:
                    self.unreadable += 1
                self.problems += (f"{row.path}: {problem}" for problem in row.problems)


@dataclass(frozen=True, slots=True)
class _SourcePass:
    """One source that has been scanned, and whose changed files are not yet read."""

    target: SyncTarget
    scan: Scan
    dropped: dict[str, list[FileTexts]]


class Indexer:
    """The writer of the index: it adds, syncs and forgets sources."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self._has_saved_records = False

    def sources(self) -> list[SyncTarget]:
        with self._db.read() as conn:
            return [SyncTarget(source) for source in sources.load(conn)]

    def add(
        self, paths: Sequence[Path], collection: str | None = None, scope: str | None = None
    ) -> list[SyncTarget]:
        """Add these paths as sources. With no `collection`, each keeps the one that it has."""
        with self._db.write() as conn:
            return sources.add(conn, paths, collection, scope)

    def forget(self, paths: Sequence[Path]) -> SyncReport:
        """Remove sources and their documents. Their restrictions are kept."""
        with self._db.write() as conn:
            indexed = sources.indexed_paths(conn, paths)
            report = SyncReport(removed=sources.forget(conn, indexed))
            forgotten = set(map(str, indexed))
            report.restricted += (
                _restriction_note(each)
                for each in restrictions.load(conn, RecordKind.PATH)
                if each.path in forgotten
            )
        return report

    def seed(self, path: Path) -> SyncReport:
        """Index a path into an empty store. A sample that was removed does not come back."""
        with self._db.read() as conn:
            was_sample_removed = sample.was_removed(conn)
        if not was_sample_removed:
            return self.sync(self.add([path]))
        # The sample's folder may have been deleted too.
        if not os.path.exists(path):  # noqa: PTH110
            return SyncReport()
        targets = self.add([path])
        report = self.sync(targets)
        with self._db.write() as conn:
            sources.forget_if_empty(conn, [target.source.path for target in targets])
        return report

    def remove_sample(self) -> int:
        """Remove the sample's documents and glossary. Return the number of documents."""
        with self._db.write() as conn:
            keys, glossary_paths = sample.stored_documents(conn), sample.stored_glossaries(conn)
            paths = conn.scalars(sa.select(documents.c.file).where(documents.c.key.in_(keys))).all()
            holders = sa.select(files.c.source).where(files.c.path.in_([*paths, *glossary_paths]))
            restrictions.save_missing(conn)
            store.drop_documents(conn, sorted(keys))
            conn.execute(glossaries.delete().where(glossaries.c.file.in_(glossary_paths)))
            sources.forget_if_empty(conn, list(map(Path, conn.scalars(holders.distinct()))))
            sample.set_removed(conn, True)
        return len(keys)

    def sync(
        self,
        targets: Sequence[SyncTarget],
        stop: threading.Event | None = None,
        *,
        is_unattended: bool = False,
        restores_sample: bool = False,
    ) -> SyncReport:
        """Drop deleted files, then read changed ones. If it is stopped, finished work is kept.

        The files of a sample that was removed are left out, unless `restores_sample`.
        """
        report = SyncReport(notes=[note for target in targets for note in target.notes])
        # A store from an earlier release has no restriction records yet.
        if not self._has_saved_records:
            self._save_missing_records()
            self._has_saved_records = True
        with self._db.read() as conn:
            known, scopes = sources.load(conn), restrictions.scopes(conn)
            report.problems += links.warnings(conn, {source.path for source in known})
        # Restricted sources are scanned last and read first. So a copy of a new restricted file is
        # recognised in the same sync.
        ordered = sorted(
            targets, key=lambda target: scopes[target.source.collection] == PUBLIC_SCOPE
        )
        source_paths = {str(source.path) for source in known}
        passes: list[_SourcePass] = []
        for target in reversed(ordered):
            found = scans.scan(self._db, target.source, source_paths, is_unattended)
            passes.append(_SourcePass(target, found, self._drop_deleted(target.source, found)))
            report.add_scan(found)
        for each in reversed(passes):
            if each.scan.changed:
                self._index_changed(each, known, report, stop or threading.Event(), restores_sample)
            with self._db.read() as conn:
                report.restricted += _restriction_notes(conn, each.target.source, each.scan.listing)
        if report.read:
            with self._db.read() as conn:
                report.mixes_sample = sample.is_mixed(conn)
        return report

    def _save_missing_records(self) -> None:
        """Write only if needed: the store may be read-only, or another process may be writing."""
        with self._db.read() as conn:
            if not restrictions.find_missing(conn):
                return
        with self._db.write() as conn:
            restrictions.save_missing(conn)

    def _drop_deleted(self, source: Source, found: Scan) -> dict[str, list[FileTexts]]:
        """Return the dropped texts if files changed, since those may be the same files renamed."""
        if not (found.deleted or found.folders):
            return {}
        with self._db.write() as conn:
            dropped = texts_by_scope(conn, found.deleted) if found.changed else {}
            store.drop(conn, found.deleted)
            if found.folders:
                scans.save_folders(conn, source, found.folders)
        return dropped

    def _index_changed(
        self,
        source_pass: _SourcePass,
        known: Sequence[Source],
        report: SyncReport,
        stop: threading.Event,
        restores_sample: bool,
    ) -> None:
        source, changed = source_pass.target.source, source_pass.scan.changed
        assigner = CollectionAssigner(self._db, source, source_pass.target.lifted)
        assigner.remember_dropped(source_pass.dropped)
        assigner.find_copied_folders(changed, [row.path for row in source_pass.scan.stored])
        restricted_stamps: set[str] = set()
        for batch in _batches(map(assigner.assign, _read_files(source, changed, report, stop))):
            self._store(source, known, assigner, batch, restores_sample)
            readable = [file for file in batch if file.is_readable]
            report.read += len(readable)
            report.unreadable += len(batch) - len(readable)
            report.problems += (
                f"{file.path}: {reason}" for file in batch for reason in file.problems
            )
            for file in readable:
                if assigner.scopes[file.collection] != PUBLIC_SCOPE:
                    restricted_stamps.add(without_change_time(file.stamp))
        if restricted_stamps:
            with self._db.write() as conn:
                report.removed += _drop_former_paths(conn, restricted_stamps)

    def _store(
        self,
        source: Source,
        known: Sequence[Source],
        assigner: CollectionAssigner,
        batch: list[ParsedFile],
        restores_sample: bool,
    ) -> None:
        with self._db.write() as conn:
            # Another process may have given these files another collection or scope.
            now, scopes = sources.load(conn), restrictions.scopes(conn)
            is_rescoped = not assigner.scopes.items() <= scopes.items()
            if is_rescoped or source not in now or _have_changed(now, known, source):
                raise TrunklineError(f"{source.path} was moved meanwhile. Index it again.")
            if sample.was_removed(conn):
                if not restores_sample:
                    batch = list(map(sample.leave_out, batch))
                elif any(map(sample.is_sample_file, batch)):
                    sample.set_removed(conn, False)
            store.save(conn, source, batch)
            restrictions.save(conn, assigner.take_records())


def _drop_former_paths(conn: sa.Connection, stamps: set[str]) -> int:
    """A file that was moved to a restricted folder must not stay public under its old path."""
    rows = conn.execute(sa.select(files.c.path, files.c.stamp))
    same_stamp = [row.path for row in rows if without_change_time(row.stamp) in stamps]
    moved = [path for path in same_stamp if not os.path.lexists(path)]
    store.drop(conn, moved)
    return len(moved)


def _restriction_notes(conn: sa.Connection, source: Source, listing: DiskListing) -> Iterator[str]:
    scope = restrictions.scopes(conn)[source.collection]
    for record in restrictions.load(conn, RecordKind.PATH, except_scope=scope):
        if record.path in listing.stamps or record.path in listing.folders:
            yield _restriction_note(record)


def _restriction_note(record: RestrictionRecord) -> str:
    return f"{record.path} stays restricted to knowledge:{record.scope}, because {record.value}."


def _read_files(
    source: Source, changed: dict[str, str], report: SyncReport, stop: threading.Event
) -> Iterator[ParsedFile]:
    for name in track(changed, "Reading", len(changed)):
        if stop.is_set():
            return
        try:
            contents = formats.read(Path(name))
        except OSError as error:
            # Its stored version stays, and the next sync tries again.
            report.problems.append(f"{name}: {error.strerror or error}")
            report.unreadable += 1
        else:
            yield ParsedFile.of(source, Path(name), changed[name], contents)


def _batches(read: Iterable[ParsedFile]) -> Iterator[list[ParsedFile]]:
    batch: list[ParsedFile] = []
    size = 0
    for file in read:
        batch.append(file)
        size += sum(len(entry.passages) for entry in file.entries)
        if len(batch) >= _FILES_PER_BATCH or size >= _PASSAGES_PER_BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _have_changed(now: Sequence[Source], before: Sequence[Source], within: Source) -> bool:
    """Whether a source was added, removed or changed inside `within`."""
    return any(each.path.is_relative_to(within.path) for each in set(now) ^ set(before))
