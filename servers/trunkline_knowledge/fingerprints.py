"""Recognising a text in a copy that was edited, shortened, extended or saved in another format.

A text is represented by the hashes of its four-word shingles. The smallest hashes are a random
sample of them, as in MinHash.
"""

import heapq
import re
import zlib
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Self

from trunkline_common.han import KANA

_SHINGLE_WORDS = 4
_SAMPLE_SIZE = 64
_MIN_SHARED = 3
_MAX_HASH = 2**32

# Stored fingerprints were computed with this range, so it cannot become `han.HAN`, which also has
# the characters above U+FFFF.
_HAN_OF_STORED_FINGERPRINTS = "\u3400-\u9fff"
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = KANA + _HAN_OF_STORED_FINGERPRINTS
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}]")


def hashes_of(texts: Iterable[str]) -> set[int]:
    hashes: set[int] = set()
    for text in texts:
        words = _WORD.findall(text.casefold())
        if len(words) < _SHINGLE_WORDS:
            shingles = [" ".join(words) or text]
        else:
            shingles = map(
                " ".join, zip(*(words[at:] for at in range(_SHINGLE_WORDS)), strict=False)
            )
        hashes.update(map(zlib.crc32, map(str.encode, shingles)))
    return hashes


def digest_of(hashes: Set[int]) -> int:
    """Return one number for the whole text. It is above every hash, so a set can hold both."""
    return len(hashes) * _MAX_HASH + sum(hashes) % _MAX_HASH


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """The stored form of a text: a digest of all its hashes, and a sample of them."""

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
        theirs = sum(1 for each in hashes if each <= highest and each not in ignored)
        return 2 * shared >= min(len(ours), theirs)
