"""Splitting a passage into sentences, list items, table rows and blocks of code."""

import re
from collections.abc import Iterator
from itertools import pairwise

Span = tuple[int, int]

_FENCE = re.compile(r"^ {0,3}(```|~~~).*?(?:^ {0,3}\1.*?$|\Z)", re.MULTILINE | re.DOTALL)
_ITEM = re.compile(r"\s*(?:[-*+•·▪◦☒☐]\s|\(?\w{1,2}[.)]\s|\d{1,2}、|（\w{1,3}）)")
_END = re.compile(
    r"[。！？][”’」）]*\s*|(?<!\be\.g)(?<!\bi\.e)(?<!\b[A-Z][a-z])(?<!\b[A-Z])"
    r"[.!?][\"'”’)]*\s+(?![a-z])|\s\.\s+"
)
_LINE = re.compile(r".*\S.*")
# A line that was wrapped is nearly as long as the longest one.
_WRAPPED_SHARE = 0.7
_MAX_HEADING_BYTES = 60


def sentence_spans(text: str) -> list[Span]:
    """Return the spans in order. Only white space lies between them."""
    spans: list[Span] = []
    start = 0
    for fence in _FENCE.finditer(text):
        spans += [*_prose_spans(text, start, fence.start()), fence.span()]
        start = fence.end()
    spans += _prose_spans(text, start, len(text))
    return [_trim(text, *span) for span in spans if text[span[0] : span[1]].strip()]


def is_list_item(sentence: str) -> bool:
    return _ITEM.match(sentence) is not None


def is_heading(sentence: str) -> bool:
    """Whether it is a short line with no full stop, in a text that does not mark its headings."""
    is_short_line = len(sentence.encode()) <= _MAX_HEADING_BYTES and "\n" not in sentence
    is_unfinished = sentence[-1].isalpha() or sentence[-1] in ":："
    return is_short_line and is_unfinished and "|" not in sentence and not is_list_item(sentence)


def _prose_spans(text: str, start: int, end: int) -> Iterator[Span]:
    for first, last in _blocks(text, start, end):
        # The dot of "1." ends no sentence.
        marker = _ITEM.match(text, first, last)
        ends = (
            found.end() for found in _END.finditer(text, marker.end() if marker else first, last)
        )
        yield from pairwise([first, *ends, last])


def _blocks(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield runs of lines that belong together, because they were only wrapped."""
    lines = list(_LINE.finditer(text, start, end))
    if not lines:
        return
    width = max(len(line[0]) for line in lines)
    first = lines[0].start()
    for line, following in pairwise(lines):
        if following.start() > line.end() + 1 or not _is_wrapped(line[0], following[0], width):
            yield first, line.end()
            first = following.start()
    yield first, lines[-1].end()


def _is_wrapped(line: str, following: str, width: int) -> bool:
    if is_list_item(following) or "|" in line:
        return False
    return following.lstrip()[0].islower() or len(line) >= _WRAPPED_SHARE * width


def _trim(text: str, start: int, end: int) -> Span:
    part = text[start:end]
    return end - len(part.lstrip()), start + len(part.rstrip())
