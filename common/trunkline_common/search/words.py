"""Splitting text into the terms that a search compares.

A term contains only letters, digits and the characters of `JOINERS`. Stored indexes hold these
terms, so a change to them needs a migration.
"""

import re
import threading
import unicodedata
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, cast

import Stemmer

from trunkline_common.han import UNSPACED

JOINERS = "-._"

_SPACED_WORD = rf"[^\W_{UNSPACED}]+"
# A dot joins only digits (3.2.1), so that each name in a.b.SomeClass is a token of its own.
_TOKEN = re.compile(rf"([{UNSPACED}]+)|({_SPACED_WORD}(?:(?:-|_+|(?<=\d)\.(?=\d)){_SPACED_WORD})*)")
_JOINER = re.compile(f"[{JOINERS}]+")
_CAMEL_BOUNDARY = re.compile(
    r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
)
_INNER_CODE = re.compile(r"(?<![^-_])[A-Za-z][A-Za-z0-9]*-\d+(?![^-_])|(?<![^-])[^-_]+_[^-]+")
_CONTRACTION = re.compile(r"(?<=\w)['’](?:s|t|d|m|ll|re|ve)\b")
_ACCENT = re.compile("[\u0300-\u036f]")
_HEXADECIMAL = re.compile("0[xX]([0-9a-fA-F]{4,})")
_MAX_TERM_CHARS = 128
_MAX_CACHED_CHARS = 64

_STOP_WORD_TEXT = """
a about am an and any are as at be been but by can could did do does for from had has have how i
if in into is it its me my of on or our please should so than that the their them then there these
they this those to us was we were what when where which who why will with would you your
的 了 吗 呢 吧 是 在 和 请问 怎么 怎么办 为什么 如何
"""

_stem_word: Callable[[str], str] = cast(Any, Stemmer).Stemmer("english", 0).stemWord
_stemmer_lock = threading.Lock()


def terms(text: str) -> list[str]:
    """Return the terms of a document, with repeats.

    A compound such as ERR_TOKEN_EXPIRED or readFile gives itself and its words. Chinese gives
    each character and each pair of neighbours.
    """
    found: list[str] = []
    for chunk in unicodedata.normalize("NFKC", text).split():
        found += _cached_terms(chunk) if len(chunk) <= _MAX_CACHED_CHARS else _chunk_terms(chunk)
    return found


def query_terms(text: str, *, phrases: bool = False) -> list[str]:
    """Return the terms to search for, with repeats.

    Stop words count only when there is nothing else, and a Chinese character only where it
    stands alone. With `phrases`, the words of a code such as OPS-12 stay together, as "op 12".
    """
    found: list[str] = []
    for run, word in _significant_tokens(text):
        if run:
            found += _pairs(run) or [run]
        elif phrases and _is_code(word) and _JOINER.search(word):
            found += [*_compound_terms(word), " ".join(_piece_terms(word))]
        else:
            whole, *parts = _word_terms(word)
            found += [whole, *(part for part in parts if part not in _STOP_WORDS)]
    return found


def codes(text: str) -> list[str]:
    """Return the terms of the text's codes, such as OPS-12, E_FULL, 3.2.1 or 0x1F."""
    words = (word for _, word in _tokens(unicodedata.normalize("NFKC", text)))
    return [next(_word_terms(word)) for word in words if _is_code(word)]


def has_only_codes(text: str) -> bool:
    """Whether every word of the text is a code, apart from stop words."""
    return all(_is_code(word) for _, word in _significant_tokens(text))


def characters(text: str) -> list[str]:
    """Return the Chinese, Japanese and Korean characters of the text, each once."""
    runs = (run for run, _ in _tokens(unicodedata.normalize("NFKC", text)))
    return list(dict.fromkeys("".join(runs)))


def pieces(text: str) -> list[str]:
    """Return stemmed words and Chinese characters in order, for finding a phrase in a text."""
    found: list[str] = []
    for run, word in _tokens(unicodedata.normalize("NFKC", text)):
        if run:
            found.extend(run)
        else:
            found.extend(map(_stem, _JOINER.split(word)))
    return found


def split_tokens(text: str) -> list[str]:
    """Return words, compounds such as OPS-12, and whole runs of an unspaced script."""
    return [run or word for run, word in _tokens(unicodedata.normalize("NFKC", text))]


@lru_cache(maxsize=2**14)
def is_stop_word(text: str) -> bool:
    """Whether a search ignores all of this text when the query has other words."""
    return all(token.casefold() in _STOP_WORDS for token in split_tokens(text))


def split_identifier(name: str) -> str:
    """Split an identifier into words: getUser_ID gives "get User ID"."""
    return " ".join(_CAMEL_BOUNDARY.sub(" ", _JOINER.sub(" ", name)).split())


def _is_code(word: str) -> bool:
    return bool(re.search(r"[_\d]", word))


def _fold(word: str) -> str:
    folded = word.casefold()[:_MAX_TERM_CHARS]
    return folded if folded.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", folded))


def _stem(word: str) -> str:
    with _stemmer_lock:
        return _stem_word(_fold(word))


def _tokens(text: str) -> list[tuple[str, str]]:
    """Return (run of an unspaced script, word) pairs. One of the two is always empty."""
    return _TOKEN.findall(_CONTRACTION.sub("", text))


def _significant_tokens(text: str) -> list[tuple[str, str]]:
    """Return the tokens that are not stop words, or all tokens if there are no others."""
    tokens = _tokens(unicodedata.normalize("NFKC", text))
    return [token for token in tokens if "".join(token).casefold() not in _STOP_WORDS] or tokens


def _chunk_terms(chunk: str) -> tuple[str, ...]:
    found: list[str] = []
    for run, word in _tokens(chunk):
        found += [*run, *_pairs(run)] if run else _word_terms(word)
    return tuple(found)


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


def _word_terms(word: str) -> Iterator[str]:
    """Yield a word's terms. The first is the whole word."""
    if _JOINER.search(word):
        yield from _compound_terms(word)
    yield from _piece_terms(word)


def _compound_terms(word: str) -> Iterator[str]:
    """Yield the whole word, the codes inside it, and "wifi" for "wi-fi"."""
    yield _fold(word)
    yield from (_fold(code) for code in _INNER_CODE.findall(word) if code != word)
    if word.count("-") == 1 and not _is_code(word):
        yield _stem(word.replace("-", ""))


def _piece_terms(word: str) -> Iterator[str]:
    for piece in _JOINER.split(word):
        yield _stem(piece)
        if number := _HEXADECIMAL.fullmatch(piece):
            yield _stem(number[1])
        elif not piece.islower() and len(camel_parts := _CAMEL_BOUNDARY.split(piece)) > 1:
            yield from map(_stem, camel_parts)


_STOP_WORDS = frozenset(_STOP_WORD_TEXT.split())
_cached_terms = lru_cache(maxsize=2**17)(_chunk_terms)
