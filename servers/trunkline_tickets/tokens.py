"""Splitting a text into the words that the keyword index makes its terms from."""

import re
import unicodedata
from functools import lru_cache

from trunkline_common.han import HAN, HANGUL, KANA_LETTERS
from trunkline_common.search import words

UNSPACED = KANA_LETTERS + HAN + HANGUL
"""The scripts that put no spaces between words, as the inside of a regex character class."""

_WORD = rf"[^\W_{UNSPACED}]+"
_TOKEN = re.compile(rf"[{UNSPACED}]+|{_WORD}(?:(?:-|_+|(?<=\d)\.(?=\d)){_WORD})*")
_CONTRACTION = re.compile(r"(?<=\w)['’](?:s|t|d|m|ll|re|ve)\b")
_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")


def split_tokens(text: str) -> list[str]:
    """Return words, compounds such as OPS-12, and whole runs of an unspaced script."""
    return _TOKEN.findall(_CONTRACTION.sub("", unicodedata.normalize("NFKC", text)))


def is_unspaced(token: str) -> bool:
    return _UNSPACED_CHARACTER.match(token) is not None


def has_unspaced(text: str) -> bool:
    return _UNSPACED_CHARACTER.search(text) is not None


@lru_cache(maxsize=2**14)
def is_stop_word(token: str) -> bool:
    """Whether a search ignores this token when the query has other words."""
    return len(words.query_terms(f"{token} 0")) == 1
