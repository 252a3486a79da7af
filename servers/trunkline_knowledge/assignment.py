"""Choosing each file's collection: that of its source, unless it has an earlier restriction."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_knowledge import formats, restrictions, store
from trunkline_knowledge.fingerprints import digest_of, hashes_of
from trunkline_knowledge.restriction_index import Reasons, RestrictionIndex, fold_name
from trunkline_knowledge.restrictions import (
    EXPLICIT_REASON,
    PUBLIC_SCOPE,
    RecordKind,
    Restriction,
    RestrictionRecord,
)
from trunkline_knowledge.store import FileTexts, ParsedFile, Source


class CollectionAssigner:
    """Assigns collections to the files of one source, during one sync.

    It also collects the new restriction records, which must be saved with the files.
    """

    def __init__(self, database: Database, source: Source, lifted: Set[Restriction]) -> None:
        self._db, self._source = database, source
        with database.read() as conn:
            self.scopes = restrictions.scopes(conn)
            known = restrictions.load(
                conn, *RecordKind, except_scope=self.scopes[source.collection]
            )
        self._index = RestrictionIndex(
            record
            for record in known
            if record.kind is not RecordKind.TEXT or record.restriction not in lifted
        )
        self._folders: dict[Path, Reasons] = {}
        self._new_records: list[RestrictionRecord] = []
        self._readable: dict[str, set[int]] = {}
        self._dropped = defaultdict[str, set[int]](set)

    def remember_dropped(self, dropped: Mapping[str, Sequence[FileTexts]]) -> None:
        """Remember the texts that just left the index, because they may only be renamed."""
        if self._index.hashes:
            for scope, texts in dropped.items():
                self._dropped[scope] |= self._known_hashes(texts)

    def find_copied_folders(self, changed: Iterable[str], stored: Collection[str]) -> None:
        """A new folder is a copy if half its files have a restricted file's name and text."""
        if not self._index.file_names:
            return
        old = {self._source.path, *(folder for path in stored for folder in Path(path).parents)}
        new = defaultdict[Path, list[Path]](list)
        for path in map(Path, changed):
            if path != self._source.path and path.parent not in old:
                new[path.parent].append(path)
        for folder, files in sorted(new.items()):
            same_name = [path for path in files if fold_name(path.name) in self._index.file_names]
            if 2 * len(same_name) < len(files):
                continue
            reasons = self._folder_reasons(folder)
            found = [self._text_reasons(self._hashes_in(path), reasons) for path in same_name]
            for restriction in sorted({each for one in found for each in one}):
                copies = sum(1 for one in found if restriction in one)
                if 2 * copies >= len(files):
                    own = {restriction: "it holds copies of restricted files"}
                    reasons = self._folders[folder] = self._add_reasons(reasons, folder, own)
                    self._record_inode(folder, reasons)

    def assign(self, file: ParsedFile) -> ParsedFile:
        """Return the file with its collection, or without contents if no collection is safe."""
        path = Path(file.path)
        reasons = self._path_reasons(path)
        hashes = hashes_of(file.texts) if reasons or self._index.hashes else set[int]()
        reasons = self._add_reasons(reasons, path, self._text_reasons(hashes, reasons))
        if not reasons:
            return file
        if (restriction := single_restriction(reasons, self.scopes)) is None:
            return replace(file, entries=[], glossary=None, problems=[_left_out_message(reasons)])
        self._record_inode(path, reasons)
        if hashes:
            self._new_records.append(restrictions.text_record(path, hashes, restriction))
        return replace(file, collection=restriction.collection)

    def take_records(self) -> list[RestrictionRecord]:
        taken, self._new_records = self._new_records, []
        return taken

    def _hashes_in(self, path: Path) -> set[int]:
        try:
            return hashes_of(ParsedFile.of(self._source, path, "", formats.read(path)).texts)
        except OSError:
            return set()

    def _folder_reasons(self, folder: Path) -> Reasons:
        if folder not in self._folders:
            self._folders[folder] = self._path_reasons(folder)
            self._record_inode(folder, self._folders[folder])
        return self._folders[folder]

    def _path_reasons(self, path: Path) -> Reasons:
        source_path, collection = self._source.path, self._source.collection
        if path != source_path:
            inherited = self._folder_reasons(path.parent)
        elif self.scopes[collection] != PUBLIC_SCOPE:
            inherited = {Restriction(collection, self.scopes[collection]): EXPLICIT_REASON}
        else:
            inherited = {}
        return self._add_reasons(inherited, path, self._index.reasons_for(path, source_path))

    def _text_reasons(self, hashes: Set[int], reasons: Reasons) -> Reasons:
        """Match by text, ignoring what the file's readers can already read, such as a form."""
        found: Reasons = {}
        scopes = {restriction.scope for restriction in reasons}
        for record, fingerprint in self._index.matching_texts(hashes):
            if record.scope in scopes or record.restriction in found:
                continue
            if fingerprint.matches(
                hashes, self._hashes_readable_with(min(scopes, default=PUBLIC_SCOPE))
            ):
                found[record.restriction] = f"it has text from {record.path}"
        return found

    def _add_reasons(self, reasons: Reasons, path: Path, own: Reasons) -> Reasons:
        """Add the restrictions whose scope is new to the path, and record that they start there."""
        scopes = {restriction.scope for restriction in reasons}
        new = {each: reason for each, reason in own.items() if each.scope not in scopes}
        self._new_records += (
            RestrictionRecord.of(RecordKind.PATH, reason, path, each)
            for each, reason in new.items()
        )
        return reasons | new

    def _record_inode(self, path: Path, reasons: Reasons) -> None:
        if restriction := single_restriction(reasons, self.scopes):
            self._new_records += restrictions.inode_records([path], restriction)

    def _hashes_readable_with(self, scope: str) -> set[int]:
        """This reads every passage that the scope allows, so call it only after a match."""
        if scope not in self._readable:
            open_to = [name for name, each in self.scopes.items() if each in (scope, PUBLIC_SCOPE)]
            with self._db.read() as conn:
                stored = self._known_hashes(store.texts_by_file(conn, None, open_to))
            self._readable[scope] = stored | self._dropped[scope] | self._dropped[PUBLIC_SCOPE]
        return self._readable[scope]

    def _known_hashes(self, files: Iterable[FileTexts]) -> set[int]:
        found: set[int] = set()
        for _, texts in files:
            hashes = hashes_of(texts)
            found.update(filter(self._index.hashes.__contains__, (*hashes, digest_of(hashes))))
        return found


def texts_by_scope(conn: sa.Connection, paths: Sequence[str]) -> dict[str, list[FileTexts]]:
    """Load texts for `remember_dropped`. None is needed if nothing was ever restricted."""
    found = defaultdict[str, list[FileTexts]](list)
    if restrictions.any_exist(conn):
        for collection, scope in restrictions.scopes(conn).items():
            for batch in store.batches(paths):
                found[scope] += store.texts_by_file(conn, batch, [collection])
    return found


def single_restriction(reasons: Reasons, scopes: Mapping[str, str]) -> Restriction | None:
    """Return the one restriction, if all have one scope that a collection of theirs still has."""
    if len({restriction.scope for restriction in reasons}) != 1:
        return None
    return next((each for each in reasons if scopes.get(each.collection) == each.scope), None)


def _left_out_message(reasons: Reasons) -> str:
    needs = " and ".join(f"knowledge:{each.scope} ({reason})" for each, reason in reasons.items())
    return f"is left out, because it needs {needs}; index it with --collection and --scope"
