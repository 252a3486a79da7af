"""The things that a request names, found by their shape."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from trunkline.agent.intents.dates import find_periods

Shape = Literal["quote", "code", "key", "amount", "date", "name", "words"]

_WORD_START, _WORD_END = r"(?<![A-Za-z0-9_])", r"(?![A-Za-z0-9_])"
_QUOTE = re.compile(
    r"\"([^\"]+)\"|“([^”]+)”|「([^」]+)」|`([^`]+)`|‘([^’]+)’|(?<!\w)'([^']+)'(?!\w)"
)
_CODE = re.compile(
    rf"{_WORD_START}(?:[A-Za-z][A-Za-z0-9]*(?:_[A-Za-z0-9]+)+|0[xX][0-9A-Fa-f]{{4,}}"
    r"|(?:[a-z]+\.)*[A-Z][A-Za-z]+(?:Exception|Error|BackOff)|E(?:CONN|ADDR|HOST|NET|NO"
    r"|TIMED|ACC)[A-Z]+"
    rf"|SIG[A-Z]{{3,4}}|OOM[A-Za-z]*|(?i:http) ?[45][0-9]{{2}}"
    rf"|(?:(?<=[Ee]rror )|(?<=code )|(?<=错误码)|(?<=报错))[0-9]{{3,}}"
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
    rf"(?: ?(k|万|千|million))?(?: ?(?:USD|CNY|RMB|EUR|GBP|dollars?|euros?|美?元|块))?{_WORD_END}",
    re.IGNORECASE,
)
_MULTIPLIERS = {"k": 1000, "千": 1000, "万": 10_000, "million": 1_000_000}


@dataclass(frozen=True)
class Span:
    """A part of a request that may be the value of an input."""

    start: int
    end: int
    shape: Shape
    value: Any
    is_certain: bool = True
    """False for words that may be a name or a symptom only because nothing else explains them."""

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


def find_entities(text: str, today: date) -> list[Span]:
    """In the order of the text. Where two overlap, the more specific shape is kept."""
    found = [Span(*m.span(), "code", m[0]) for m in _CODE.finditer(text)]
    found += [Span(*m.span(), "key", m[0]) for m in _KEY.finditer(text) if not m[0][0].isdigit()]
    for match in _QUOTE.finditer(text):
        quote = Span(*match.span(), "quote", match[0][1:-1])
        found = [one for one in found if not (one.overlaps(quote) and one.value != quote.value)]
        found.append(quote)
    found += [Span(start, end, "date", period) for start, end, period in find_periods(text, today)]
    found += [Span(*m.span(), "key", m[0]) for m in _KEY.finditer(text)]
    found += [Span(*m.span(), "amount", _parse_amount(m)) for m in _AMOUNT.finditer(text)]
    kept: list[Span] = []
    for span in found:
        if not any(map(span.overlaps, kept)):
            kept.append(span)
    return sorted(kept, key=lambda span: span.start)


def blank_out(text: str, spans: list[Span]) -> str:
    """Replace the spans with NUL characters, so that every offset stays the same."""
    for span in spans:
        text = text[: span.start] + "\0" * (span.end - span.start) + text[span.end :]
    return text


def add_points(*criteria: tuple[int, bool]) -> int:
    """The sum of the points whose condition is true, for ranking spans."""
    return sum(points for points, is_met in criteria if is_met)


def _parse_amount(match: re.Match[str]) -> int | float:
    digits = match[1].replace(",", "")
    value = float(digits) if "." in digits else int(digits)
    value *= _MULTIPLIERS.get((match[2] or "").lower(), 1)
    return int(value) if value == int(value) else value
