"""The things that a request names, found by their shape."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from trunkline.agent.intents.dates import periods

Shape = Literal["quote", "code", "key", "amount", "date", "name", "words"]

_EDGE, _END = r"(?<![A-Za-z0-9_])", r"(?![A-Za-z0-9_])"
_QUOTE = re.compile(
    r"\"([^\"]+)\"|“([^”]+)”|「([^」]+)」|`([^`]+)`|‘([^’]+)’|(?<!\w)'([^']+)'(?!\w)"
)
_CODE = re.compile(
    rf"{_EDGE}(?:[A-Za-z][A-Za-z0-9]*(?:_[A-Za-z0-9]+)+|0[xX][0-9A-Fa-f]{{4,}}"
    r"|(?:[a-z]+\.)*[A-Z][A-Za-z]+(?:Exception|Error|BackOff)|E(?:CONN|ADDR|HOST|NET|NO"
    r"|TIMED|ACC)[A-Z]+"
    rf"|SIG[A-Z]{{3,4}}|OOM[A-Za-z]*|(?i:http) ?[45][0-9]{{2}}"
    rf"|(?:(?<=[Ee]rror )|(?<=code )|(?<=错误码)|(?<=报错))[0-9]{{3,}}"
    rf"|[45][0-9]{{2}}(?= error| ?错误)){_END}"
)
_KEY = re.compile(
    rf"{_EDGE}(?:[A-Za-z]+(?:[-/][A-Za-z]+)*(?:[-/#][0-9]"
    rf"|[0-9]{{3}})[A-Za-z0-9]*(?:[-/][A-Za-z0-9]+)*"
    rf"|#[0-9]+|[0-9]{{2,}}(?:[-/][A-Za-z0-9]+)+){_END}"
)
_AMOUNT = re.compile(
    rf"(?:[$¥€£] ?)?{_EDGE}(-?(?:[0-9]{{1,3}}(?:,[0-9]{{3}}){{1,5}}"
    rf"|[0-9]{{1,18}})(?:\.[0-9]{{1,8}})?)"
    rf"(?: ?(k|万|千|million))?(?: ?(?:USD|CNY|RMB|EUR|GBP|dollars?|euros?|美?元|块))?{_END}",
    re.IGNORECASE,
)
_TIMES = {"k": 1000, "千": 1000, "万": 10_000, "million": 1_000_000}


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    shape: Shape
    value: Any
    firm: bool = True
    """False for words that may be a name or a symptom only because nothing else explains them."""

    def touches(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


def shaped(text: str, today: date) -> list[Span]:
    """In the order of the text. Where two overlap, the surer shape wins."""
    found = [Span(*m.span(), "code", m[0]) for m in _CODE.finditer(text)]
    found += [Span(*m.span(), "key", m[0]) for m in _KEY.finditer(text) if not m[0][0].isdigit()]
    for match in _QUOTE.finditer(text):
        quote = Span(*match.span(), "quote", match[0][1:-1])
        found = [one for one in found if not (one.touches(quote) and one.value != quote.value)]
        found.append(quote)
    found += [Span(start, end, "date", period) for start, end, period in periods(text, today)]
    found += [Span(*m.span(), "key", m[0]) for m in _KEY.finditer(text)]
    found += [Span(*m.span(), "amount", _number(m)) for m in _AMOUNT.finditer(text)]
    kept: list[Span] = []
    for span in found:
        if not any(map(span.touches, kept)):
            kept.append(span)
    return sorted(kept, key=lambda span: span.start)


def blanked(text: str, spans: list[Span]) -> str:
    """Every place stays where it was."""
    for span in spans:
        text = text[: span.start] + "\0" * (span.end - span.start) + text[span.end :]
    return text


def _number(match: re.Match[str]) -> int | float:
    digits = match[1].replace(",", "")
    value = (float(digits) if "." in digits else int(digits)) * _TIMES.get(
        (match[2] or "").lower(), 1
    )
    return int(value) if value == int(value) else value
