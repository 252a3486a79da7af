"""Replacing one passage of a text, and leaving every other character as it was."""

import io
import re
from collections.abc import Sequence
from itertools import chain, islice, repeat

from trunkline_common.errors import Code, Failure

_LINE_END = re.compile(r"\r\n|\r|\n")


def apply_edit(text: str, old: str, new: str, label: str) -> str:
    """`old` must match once: exactly, or else as whole lines apart from the space around them."""
    plain, old, new = _with_newlines(text), _with_newlines(old), _with_newlines(new)
    start = _find_once(plain, old, label)
    if start is None:
        start, old, new = _match_loosely(plain, old, new, label)
    # What both versions share stays untouched, with whatever line ends it has.
    before, after = shared_ends(old, new)
    begin = _offset(text, plain, start + before)
    end = _offset(text, plain, start + len(old) - after)
    ends: list[str] = _LINE_END.findall(text, begin, end)
    supply = chain(ends, repeat(ends[-1] if ends else _line_end_near(text, begin)))
    inserted = re.sub("\n", lambda _: next(supply), new[before : len(new) - after])
    return text[:begin] + inserted + text[end:]


def shared_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items the two have in common at the start, and how many more at the end."""
    start = _shared_start(old, new)
    return start, _shared_start(old[start:][::-1], new[start:][::-1])


def with_line_ends_of(model: str, text: str) -> str:
    """`text` with the line end that `model` uses throughout, unless it brings ends of its own."""
    ends = set(_LINE_END.findall(model))
    return text.replace("\n", ends.pop()) if len(ends) == 1 and "\r" not in text else text


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _find_once(text: str, passage: str, label: str) -> int | None:
    start = text.find(passage)
    if start < 0:
        return None
    count, position = 0, start
    # Not `str.count`, which misses overlaps. The cap keeps a repetitive file from costing minutes.
    cap = max(10_000_000 // len(passage), 2)
    while position >= 0 and count < cap:
        count, position = count + 1, text.find(passage, position + 1)
    if count > 1:
        raise Failure(
            Code.CONFLICT,
            f"{label} matches {'over ' if position >= 0 else ''}{count} places. "
            "Nothing was changed. Add the lines around the one you mean.",
        )
    return start


def _match_loosely(plain: str, old: str, new: str, label: str) -> tuple[int, str, str]:
    """Where the lines of `old` are, how they read there, and `new` indented to fit."""
    whole_lines = old.endswith("\n")
    lines, old_lines = plain.split("\n"), old.removesuffix("\n").split("\n")
    stripped = _stripped(lines)
    found = _find_once(stripped, _stripped(old_lines), label) if old.strip() else None
    if found is None:
        message = f"{label} is not in the file. Nothing was changed. Read it and copy the passage."
        raise Failure(Code.CONFLICT, message)
    first = stripped.count("\n", 0, found)
    actual = lines[first : first + len(old_lines)]
    start = sum(map(len, lines[:first])) + first
    ending = "\n" if whole_lines and first + len(actual) < len(lines) else ""
    fitted = _reindented(new.split("\n"), old_lines, actual)
    return start, "\n".join(actual) + ending, "\n".join(fitted)


def _stripped(lines: list[str]) -> str:
    return "\n" + "\n".join(line.strip() for line in lines) + "\n"


def _reindented(new: list[str], old: list[str], actual: list[str]) -> list[str]:
    indents: dict[str, str] = {}
    for typed, real in zip(old, actual, strict=True):
        if typed.strip():
            indents.setdefault(_indent(typed), _indent(real))

    def fit(number: int, line: str) -> str:
        if line.strip() and old[number : number + 1] == [line]:
            return actual[number]
        known = [indent for indent in indents if line.startswith(indent)]
        if not line.strip() or not known:
            return line
        indent = max(known, key=len)
        return indents[indent] + line.removeprefix(indent)

    return [fit(number, line) for number, line in enumerate(new)]


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _offset(text: str, plain: str, position: int) -> int:
    """The place in `text` of a position in `plain`, whose line ends are one character each."""
    if len(text) == len(plain):
        return position
    lines = islice(io.StringIO(text, newline=""), plain.count("\n", 0, position))
    return position + sum(line.endswith("\r\n") for line in lines)


def _line_end_near(text: str, position: int) -> str:
    found = _LINE_END.search(text, position) or _LINE_END.search(text)
    return found[0] if found else "\n"
