"""Recognising a text in a copy that was edited, shortened, extended or saved in another format.

A text is the set of hashes of its runs of four words. The smallest of them are a fair sample.
"""

import heapq
import re
import zlib
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Self

_RUN_WORDS = 4
_SAMPLE_SIZE = 64
_MIN_SHARED = 3
_MAX_HASH = 2**32

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3041-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}]")


def hashes_of(texts: Iterable[str]) -> set[int]:
    hashes: set[int] = set()
    for text in texts:
        words = _WORD.findall(text.casefold())
        if len(words) < _RUN_WORDS:
            runs = [" ".join(words) or text]
        else:
            runs = map(" ".join, zip(*(words[at:] for at in range(_RUN_WORDS)), strict=False))
        hashes.update(map(zlib.crc32, map(str.encode, runs)))
    return hashes


def digest_of(hashes: Set[int]) -> int:
    """Stands for the whole text. It is above every hash, so one set can hold both."""
    return len(hashes) * _MAX_HASH + sum(hashes) % _MAX_HASH


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """What is kept of a text: a digest of all its hashes, and a sample of them."""

    digest: int
    sample: frozenset[int]

    @classmethod
    def of(cls, hashes: Set[int]) -> Self:
        return cls(digest_of(hashes), frozenset(heapq.nsmallest(_SAMPLE_SIZE, hashes)))

    @classmethod
    def parse(cls, text: str) -> Self:
        digest, *sample = map(int, text.split())
        return cls(digest, frozenset(sample))

    def __str__(self) -> str:
        return " ".join(map(str, [self.digest, *sorted(self.sample)]))

    def matches(self, hashes: Set[int], ignored: Set[int] = frozenset()) -> bool:
        """Whether half of either text is in the other, counting nothing that is `ignored`."""
        if digest_of(hashes) == self.digest:
            return self.digest not in ignored
        ours = self.sample - ignored
        shared = len(ours & hashes)
        if not ours or shared < _MIN_SHARED:
            return False
        highest = max(self.sample) if len(self.sample) == _SAMPLE_SIZE else _MAX_HASH
        theirs = sum(each <= highest and each not in ignored for each in hashes)
        return 2 * shared >= min(len(ours), theirs)
