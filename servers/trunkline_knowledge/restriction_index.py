"""Looking up the earlier restrictions of a path, an inode or a text."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

from trunkline_knowledge.fingerprints import Fingerprint, digest_of
from trunkline_knowledge.inodes import inode_of
from trunkline_knowledge.restrictions import RecordKind, Restriction, RestrictionRecord

Reasons = dict[Restriction, str]
"""The restrictions that apply, each with its reason."""


class RestrictionIndex:
    """Restriction records in memory, indexed by path, inode and text hash."""

    def __init__(self, records: Iterable[RestrictionRecord]) -> None:
        self._paths = defaultdict[str, list[RestrictionRecord]](list)
        self._inodes = defaultdict[str, list[RestrictionRecord]](list)
        self._texts: list[tuple[RestrictionRecord, Fingerprint]] = []
        self._texts_by_hash = defaultdict[int, list[int]](list)
        self.file_names: set[str] = set()
        for record in records:
            if record.kind is RecordKind.PATH:
                self._paths[fold_name(record.path)].append(record)
            elif record.kind is RecordKind.INODE:
                self._inodes[record.value].append(record)
            else:
                self._add_text(record)

    @property
    def hashes(self) -> Set[int]:
        """Every hash and digest in a restricted text's fingerprint."""
        return self._texts_by_hash.keys()

    def reasons_for(self, path: Path, source_path: Path | None) -> Reasons:
        """Match this path alone, by its name and its inode. `source_path` is its source."""
        reasons: Reasons = {}
        if self._inodes and (inode := inode_of(path)):
            for record in self._inodes.get(inode, ()):
                reasons[record.restriction] = f"it was {record.path}"
        for record in self._paths.get(fold_name(str(path)), ()):
            if record.path == str(path):
                reasons[record.restriction] = record.value
            elif path != source_path:  # A source was given its own collection when it was named.
                reason = f"its path differs from {record.path} only in letter case"
                reasons.setdefault(record.restriction, reason)
        return reasons

    def matching_texts(self, hashes: Set[int]) -> Iterator[tuple[RestrictionRecord, Fingerprint]]:
        known = [each for each in (*hashes, digest_of(hashes)) if each in self._texts_by_hash]
        for number in sorted({number for each in known for number in self._texts_by_hash[each]}):
            record, fingerprint = self._texts[number]
            if fingerprint.matches(hashes):
                yield record, fingerprint

    def _add_text(self, record: RestrictionRecord) -> None:
        fingerprint = Fingerprint.parse(record.value)
        for each in (fingerprint.digest, *fingerprint.sample):
            self._texts_by_hash[each].append(len(self._texts))
        self._texts.append((record, fingerprint))
        self.file_names.add(fold_name(Path(record.path).name))


def fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
