"""Finding the restrictions that a path, an inode or a text has from earlier."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

from trunkline_knowledge.fingerprints import Fingerprint, digest_of
from trunkline_knowledge.inodes import inode_of
from trunkline_knowledge.marks import Kind, Mark, Restriction

Reasons = dict[Restriction, str]
"""Restrictions, each with why it applies."""


class MarkIndex:
    """Marks, arranged for look-up."""

    def __init__(self, marks: Iterable[Mark]) -> None:
        self._paths = defaultdict[str, list[Mark]](list)
        self._inodes = defaultdict[str, list[Mark]](list)
        self._texts: list[tuple[Mark, Fingerprint]] = []
        self._texts_by_hash = defaultdict[int, list[int]](list)
        self.file_names: set[str] = set()
        for mark in marks:
            if mark.kind is Kind.PATH:
                self._paths[fold(mark.path)].append(mark)
            elif mark.kind is Kind.INODE:
                self._inodes[mark.value].append(mark)
            else:
                self._add_text(mark)

    @property
    def hashes(self) -> Set[int]:
        """Every hash and digest in a restricted text's fingerprint."""
        return self._texts_by_hash.keys()

    def at(self, path: Path, top: Path | None) -> Reasons:
        """For this path itself, by its name and by its inode. `top` is the source that has it."""
        reasons: Reasons = {}
        if self._inodes and (inode := inode_of(path)):
            for mark in self._inodes.get(inode, ()):
                reasons[mark.restriction] = f"it was {mark.path}"
        for mark in self._paths.get(fold(str(path)), ()):
            if mark.path == str(path):
                reasons[mark.restriction] = mark.value
            elif path != top:  # a source got its own collection when it was named
                reason = f"its path differs from {mark.path} only in letter case"
                reasons.setdefault(mark.restriction, reason)
        return reasons

    def texts_like(self, hashes: Set[int]) -> Iterator[tuple[Mark, Fingerprint]]:
        known = [each for each in (*hashes, digest_of(hashes)) if each in self._texts_by_hash]
        for number in sorted({number for each in known for number in self._texts_by_hash[each]}):
            mark, fingerprint = self._texts[number]
            if fingerprint.matches(hashes):
                yield mark, fingerprint

    def _add_text(self, mark: Mark) -> None:
        fingerprint = Fingerprint.parse(mark.value)
        for each in (fingerprint.digest, *fingerprint.sample):
            self._texts_by_hash[each].append(len(self._texts))
        self._texts.append((mark, fingerprint))
        self.file_names.add(fold(Path(mark.path).name))


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
