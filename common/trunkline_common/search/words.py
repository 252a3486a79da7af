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
_CONTRACTION = re.compile(r"(?<=\w)['’](?:s|t|d|m|ll|re|ve)\b")
_ACCENT = re.compile("[\u0300-\u036f]")
_HEXADECIMAL = re.compile("0[xX]([0-9a-fA-F]{4,})")
_LONGEST_TERM = 128
_LONGEST_CACHED = 64

_FILLER = """
a about am an and any are as at be been but by can could did do does for from had has have how i
if in into is it its me my of on or our please should so than that the their them then there these
they this those to us was we were what when where which who why will with would you your
的 了 吗 呢 吧 是 在 和 请问 怎么 怎么办 为什么 如何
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


def query_terms(text: str, *, phrases: bool = False) -> list[str]:
    """The terms worth looking for, with repeats.

    Filler words count only when there is nothing else, and a Chinese character only where it
    stands alone. With `phrases`, the words of a code such as OPS-12 stay together, as "op 12".
    """
    found: list[str] = []
    for run, word in _telling_tokens(text):
        if run:
            found += _pairs(run) or [run]
        elif phrases and _is_code(word) and _JOINER.search(word):
            found += [*_compound_terms(word), " ".join(_piece_terms(word))]
        else:
            whole, *parts = _word_terms(word)
            found += [whole, *(part for part in parts if part not in _FILLER_WORDS)]
    return found


def codes(text: str) -> list[str]:
    """The terms for what reads as a code in the text, such as OPS-12, E_FULL, 3.2.1 or 0x1F."""
    words = (word for _, word in _tokens(unicodedata.normalize("NFKC", text)))
    return [next(_word_terms(word)) for word in words if _is_code(word)]


def has_only_codes(text: str) -> bool:
    """Filler words aside."""
    return all(_is_code(word) for _, word in _telling_tokens(text))


def characters(text: str) -> list[str]:
    """The Chinese, Japanese and Korean characters of the text, each once."""
    runs = (run for run, _ in _tokens(unicodedata.normalize("NFKC", text)))
    return list(dict.fromkeys("".join(runs)))


def pieces(text: str) -> list[str]:
    """Stemmed words and Chinese characters in their order, for finding a phrase in a text."""
    found: list[str] = []
    for run, word in _tokens(unicodedata.normalize("NFKC", text)):
        found += run or map(_stem, _JOINER.split(word))
    return found


def spelled_out(name: str) -> str:
    """An identifier as words: "get user ID" for getUser_ID."""
    return " ".join(_HUMP.sub(" ", _JOINER.sub(" ", name)).split())


def _is_code(word: str) -> bool:
    return bool(re.search(r"[_\d]", word))


def _fold(word: str) -> str:
    folded = word.casefold()[:_LONGEST_TERM]
    return folded if folded.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", folded))


def _stem(word: str) -> str:
    with _stemming:
        return _stem_word(_fold(word))


def _tokens(text: str) -> list[tuple[str, str]]:
    """Pairs of which one is empty: a run of dense script, and a word."""
    return _TOKEN.findall(_CONTRACTION.sub("", text))


def _telling_tokens(text: str) -> list[tuple[str, str]]:
    tokens = _tokens(unicodedata.normalize("NFKC", text))
    return [token for token in tokens if "".join(token).casefold() not in _FILLER_WORDS] or tokens


def _chunk_terms(chunk: str) -> tuple[str, ...]:
    found: list[str] = []
    for run, word in _tokens(chunk):
        found += [*run, *_pairs(run)] if run else _word_terms(word)
    return tuple(found)


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


def _word_terms(word: str) -> Iterator[str]:
    """The whole word comes first."""
    if _JOINER.search(word):
        yield from _compound_terms(word)
    yield from _piece_terms(word)


def _compound_terms(word: str) -> Iterator[str]:
    """The word, the codes inside it, and "wifi" for "wi-fi"."""
    yield _fold(word)
    yield from (_fold(code) for code in _INNER_CODE.findall(word) if code != word)
    if word.count("-") == 1 and not _is_code(word):
        yield _stem(word.replace("-", ""))


def _piece_terms(word: str) -> Iterator[str]:
    for piece in _JOINER.split(word):
        yield _stem(piece)
        if number := _HEXADECIMAL.fullmatch(piece):
            yield _stem(number[1])
        elif not piece.islower() and len(humps := _HUMP.split(piece)) > 1:
            yield from map(_stem, humps)


_FILLER_WORDS = frozenset(_FILLER.split())
_cached_terms = lru_cache(maxsize=2**17)(_chunk_terms)
