"""Text as the terms that a search compares.

A term holds only letters, digits and the characters of `JOINERS`, whatever the text held.
"""

import re
import threading
import unicodedata
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, cast

import Stemmer

JOINERS = "-._"

# Scripts that put no spaces between words, or glue particles to them: Han, kana and Hangul.
_DENSE = (
    "\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
)
_PLAIN = rf"[^\W_{_DENSE}]+"
# A dot joins only digits (3.2.1), so that each name in a.b.SomeClass is a token of its own.
_TOKEN = re.compile(rf"([{_DENSE}]+)|({_PLAIN}(?:(?:-|_+|(?<=\d)\.(?=\d)){_PLAIN})*)")
_JOINER = re.compile(f"[{JOINERS}]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_INNER_CODE = re.compile(r"(?<![^-_])[A-Za-z][A-Za-z0-9]*-\d+(?![^-_])|(?<![^-])[^-_]+_[^-]+")
_POSSESSIVE = re.compile(r"(?<=\w)['’]s\b")
_LONGEST_TERM = 128
_LONGEST_CACHED = 64

_FILLER = """
a about am an and any are as at be been but by can could did do does for from had has have how i
if in into is it its me my of on or our please should so than that the their them then there these
they this those to us was we were what when where which who why will with would you your
"""

_stem_word: Callable[[str], str] = cast(Any, Stemmer).Stemmer("english", 0).stemWord
_stemming = threading.Lock()


def terms(text: str) -> list[str]:
    """The terms of a document, with repeats.

    A compound such as ERR_TOKEN_EXPIRED or readFile gives itself and its words. Chinese gives
    each character and each pair of neighbours.
    """
    found: list[str] = []
    for chunk in unicodedata.normalize("NFKC", text).split():
        found += _cached_terms(chunk) if len(chunk) <= _LONGEST_CACHED else _chunk_terms(chunk)
    return found


def query_terms(text: str) -> list[str]:
    """The terms worth looking for, with repeats.

    Filler words count only when there is nothing else, and a Chinese character only where it
    stands alone.
    """
    tokens: list[tuple[str, str]] = _tokens(unicodedata.normalize("NFKC", text))
    telling = [token for token in tokens if token[1].casefold() not in _FILLER_WORDS]
    found: list[str] = []
    for run, word in telling or tokens:
        found += (_pairs(run) or [run]) if run else _word_terms(word)
    return found


def codes(text: str) -> list[str]:
    """The terms for what reads as a code in the text, such as OPS-12, E_FULL, 3.2.1 or 0x1F."""
    words = (word for _, word in _tokens(unicodedata.normalize("NFKC", text)))
    return [next(_word_terms(word)) for word in words if re.search(r"[_\d]", word)]


def _stem(word: str) -> str:
    with _stemming:
        return _stem_word(word.casefold()[:_LONGEST_TERM])


def _tokens(text: str) -> list[tuple[str, str]]:
    """Pairs of which one is empty: a run of dense script, and a word."""
    return _TOKEN.findall(_POSSESSIVE.sub("", text))


def _chunk_terms(chunk: str) -> tuple[str, ...]:
    found: list[str] = []
    for run, word in _tokens(chunk):
        found += [*run, *_pairs(run)] if run else _word_terms(word)
    return tuple(found)


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


def _word_terms(word: str) -> Iterator[str]:
    """The whole word comes first."""
    pieces = _JOINER.split(word)
    if len(pieces) > 1:
        inner = [code for code in _INNER_CODE.findall(word) if code != word]
        yield from (code.casefold()[:_LONGEST_TERM] for code in [word, *inner])
    for piece in pieces:
        yield _stem(piece)
        if not piece.islower() and len(humps := _HUMP.split(piece)) > 1:
            yield from map(_stem, humps)


_FILLER_WORDS = frozenset(_FILLER.split())
_cached_terms = lru_cache(maxsize=2**17)(_chunk_terms)
