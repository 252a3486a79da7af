"""A text as words with their offsets. Case, width, accents and punctuation are removed."""

import copy
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from anyascii import anyascii

from trunkline_common.han import UNSPACED

_LETTER = rf"(?:[^\W_{UNSPACED}]|[\u0300-\u036f])"
# Each character of an unspaced script is a word, because no space marks where a name ends.
# An apostrophe is part of its word, except that of a possessive.
_TOKEN = re.compile(rf"[{UNSPACED}&＆]|{_LETTER}+(?:['’](?![sS](?!{_LETTER})){_LETTER}+)*")
_ASCII_WORD = re.compile("[a-z0-9]+")
_LATIN = re.compile("[\u00c0-\u024f]")
_CLOSING = {"(": ")", "（": "）", "[": "]", "“": "”", "«": "»"}

Words = tuple[str, ...]


class Token(NamedTuple):
    """One folded word, and its place in the text."""

    word: str
    start: int
    end: int


class Tokens:
    """A text and its words. A range of words is given as `first` and `stop`, as in a slice."""

    def __init__(self, text: str) -> None:
        self.text = text
        found = (Token(_fold(each[0]), *each.span()) for each in _TOKEN.finditer(text))
        self._tokens = [each for each in found if each.word]
        self.words: Words = tuple(each.word for each in self._tokens)

    def with_word(self, at: int, word: str) -> "Tokens":
        """A copy in which one word is read as another."""
        changed = copy.copy(self)
        changed.words = (*self.words[:at], word, *self.words[at + 1 :])
        return changed

    def written(self, first: int, stop: int) -> str:
        return self.text[self._tokens[first].start : self._tokens[stop - 1].end]

    def gap_before(self, at: int) -> str:
        """The text between this word and the one before. Empty at both ends of the text."""
        if not 0 < at < len(self._tokens):
            return ""
        return self.text[self._tokens[at - 1].end : self._tokens[at].start]

    def has_space_before(self, at: int) -> bool:
        return any(map(str.isspace, self.gap_before(at)))

    def offsets(self, first: int, stop: int) -> tuple[int, int]:
        """The range in characters, with the bracket that closes one inside it."""
        start, end = self._tokens[first].start, self._tokens[stop - 1].end
        for opening, closing in _CLOSING.items():
            if self.text.count(opening, start, end) > self.text.count(closing, start, end):
                for ending in (closing, f".{closing}"):
                    if self.text.startswith(ending, end):
                        end += len(ending)
        return start, end

    def cuts_a_code(self, first: int, stop: int) -> bool:
        """Whether the range is only a piece of a date, an amount or a code such as OPS-3."""
        return self._joins_a_number(first) or self._joins_a_number(stop)

    def _joins_a_number(self, at: int) -> bool:
        gap = unicodedata.normalize("NFKC", self.gap_before(at))
        if not gap:
            return False
        before, after = self.words[at - 1], self.words[at]
        if gap in ("-", "_"):
            return before.isascii() and after.isascii()
        are_digits = before[-1].isdigit() and after[0].isdigit()
        is_thousands = gap == "," and len(after) == 3 and len(before) <= 3
        return are_digits and (gap in (".", "/", ":") or is_thousands)


def split_words(text: str) -> Words:
    """The same as `Tokens(text).words`, and much faster for most names."""
    if text.isascii() and "'" not in text:
        return tuple(_ASCII_WORD.findall(text.lower().replace("&", " and ")))
    return Tokens(text).words


def with_and_without_and(words: Words) -> Sequence[Words]:
    """An ampersand is read as "and", but it is also punctuation that may be left out."""
    if "and" not in words:
        return (words,)
    return words, tuple(each for each in words if each != "and")


def _fold(word: str) -> str:
    if word in ("&", "＆"):
        return "and"
    if word.isascii():
        return word.lower().replace("'", "")
    letters = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", word).casefold())
    # Letters such as ø and ł have no accent to remove.
    letters = _LATIN.sub(lambda found: anyascii(found[0]).lower(), letters)
    return "".join(filter(str.isalnum, letters))
