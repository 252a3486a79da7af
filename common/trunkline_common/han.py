"""The Unicode ranges of Chinese (Han) characters, and of the Japanese and Korean scripts.

Each range is the inside of a regex character class. Search indexes and fingerprints that users have
stored depend on these ranges, so a change to one needs a migration.
"""

import re
from functools import cache

HAN = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
"""The CJK unified ideographs and their extensions."""

KANA = "\u3041-\u30ff"
"""The hiragana and katakana blocks, with their punctuation such as the middle dot."""

KANA_LETTERS = "\u3041-\u3096\u30a1-\u30fa\u30fc"
"""Only the letters of `KANA`, and the mark for a long vowel."""

HANGUL = "\uac00-\ud7a3"
"""The Korean syllables."""

UNSPACED = KANA_LETTERS + HAN + HANGUL
"""The scripts that put no spaces between words, or attach particles to them."""


def has_han(text: str) -> bool:
    return _one_of(HAN).search(text) is not None


def count_han(text: str) -> int:
    return len(_one_of(HAN).findall(text))


def is_unspaced(token: str) -> bool:
    return _one_of(UNSPACED).match(token) is not None


def has_unspaced(text: str) -> bool:
    return _one_of(UNSPACED).search(text) is not None


@cache
def _one_of(characters: str) -> re.Pattern[str]:
    """Compiled on first use: ranges of this size take milliseconds."""
    return re.compile(f"[{characters}]")
