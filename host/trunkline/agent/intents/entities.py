"""The things that a request names, found by their shape."""

import re
from dataclasses import dataclass
from datetime import date
from enum import IntEnum
from typing import Any, Literal

from trunkline.agent.intents.dates import NUMBER_WORDS, find_periods

Shape = Literal["quote", "code", "key", "amount", "date", "mention", "name", "words", "phrase"]

_WORD_START, _WORD_END = r"(?<![A-Za-z0-9_])", r"(?![A-Za-z0-9_])"
_QUOTE = re.compile(
    r"\"([^\"]+)\"|“([^”]+)”|「([^」]+)」|`([^`]+)`|‘([^’]+)’|(?<![A-Za-z0-9])'([^']+)'(?![A-Za-z0-9])"
)
_CODE = re.compile(
    rf"{_WORD_START}(?:[A-Za-z][A-Za-z0-9]*(?:_[A-Za-z0-9]+)+|0[xX][0-9A-Fa-f]{{4,}}"
    r"|(?:[a-z]+\.)*(?:[A-Z][A-Za-z]+(?:Exception|Error)|(?:[A-Z][a-z]+){3,})"
    r"|(?:E(?:CONN|ADDR|HOST|NET|NO|TIMED|ACC)|SIG)[A-Z]{2,}|(?i:http) ?[45][0-9]{2}"
    r"|(?:(?<=[Ee]rror )|(?<=code )|(?<=错误码)|(?<=报错))[0-9]{3,}"
    rf"|[45][0-9]{{2}}(?= error| ?错误)){_WORD_END}"
)
_KEY = re.compile(
    rf"{_WORD_START}(?:[A-Za-z]+(?:[-/][A-Za-z]+)*(?:[-/#][0-9]"
    rf"|[0-9]{{3}})[A-Za-z0-9]*(?:[-/][A-Za-z0-9]+)*"
    rf"|#[0-9]+|[0-9]{{2,}}(?:[-/][A-Za-z0-9]+)+){_WORD_END}"
)
_AMOUNT = re.compile(
    rf"(?:[$¥€£] ?)?{_WORD_START}(-?(?:[0-9]{{1,3}}(?:,[0-9]{{3}}){{1,5}}"
    rf"|[0-9]{{1,18}})(?:\.[0-9]{{1,8}})?)"
    rf"(?: ?(k|万|千|million))?"
    rf"(?: ?(?:USD|CNY|RMB|EUR|GBP|dollars?|euros?|美?元|块|%))?{_WORD_END}",
    re.IGNORECASE,
)
_MULTIPLIERS = {"k": 1000, "千": 1000, "万": 10_000, "million": 1_000_000}
_NUMBER_WORD = re.compile(
    rf"{_WORD_START}(?:{'|'.join(word for word in NUMBER_WORDS if word.isascii())}){_WORD_END}"
    r"|[二三]?十[一二五]?|[两二三四五六七八九]",
    re.IGNORECASE,
)


class Certainty(IntEnum):
    """How sure it is that a part of a request is the value of an input."""

    GUESS = 0
    """Nothing else explains the words, or an ordinary word is also part of a known name."""
    LIKELY = 1
    """Its capitals, or its place in an example, say so."""
    CERTAIN = 2
    """A server knows it, or its shape leaves no doubt."""


@dataclass(frozen=True)
class Span:
    """A part of a request that may be the value of an input."""

    start: int
    end: int
    shape: Shape
    value: Any
    """None if the words do not settle it, and the user must be asked."""
    certainty: Certainty = Certainty.CERTAIN
    options: tuple[str, ...] = ()
    """The values that the words may mean, if `value` is None."""

    @property
    def is_certain(self) -> bool:
        return self.certainty is Certainty.CERTAIN

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end

    def contains(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end


def find_entities(text: str, today: date) -> list[Span]:
    """In the order of the text. Where two overlap, the more specific shape is kept."""
    dates = [Span(one.start, one.end, "date", one.period) for one in find_periods(text, today)]
    keys = [Span(*match.span(), "key", match[0]) for match in _KEY.finditer(text)]
    found = [Span(*match.span(), "code", match[0]) for match in _CODE.finditer(text)]
    found += [key for key in keys if not any(one.contains(key) for one in dates)]
    for match in _QUOTE.finditer(text):
        quote = Span(*match.span(), "quote", match[0][1:-1])
        found = [one for one in found if not (one.overlaps(quote) and one.value != quote.value)]
        found.append(quote)
    found += dates
    found += [Span(*m.span(), "amount", _parse_amount(m)) for m in _AMOUNT.finditer(text)]
    found += [
        Span(*match.span(), "amount", number, Certainty.GUESS)
        for match in _NUMBER_WORD.finditer(text)
        if (number := NUMBER_WORDS.get(match[0].lower()))
    ]
    kept: list[Span] = []
    for span in found:
        if not any(map(span.overlaps, kept)):
            kept.append(span)
    return sorted(kept, key=lambda span: span.start)


def _parse_amount(match: re.Match[str]) -> int | float:
    digits = match[1].replace(",", "")
    value = float(digits) if "." in digits else int(digits)
    value *= _MULTIPLIERS.get((match[2] or "").lower(), 1)
    return int(value) if value == int(value) else value
