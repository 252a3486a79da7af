"""Replacing one passage of a text, and leaving every other character as it was."""

import io
import re
from collections.abc import Sequence
from itertools import chain, islice, repeat

from trunkline_common.errors import Code, Failure

_LINE_END = re.compile(r"\r\n|\r|\n")


def apply_edit(text: str, old: str, new: str, label: str) -> str:
    """Replace `old`, which must match once: exactly, or else ignoring each line's indent."""
    normalized, old, new = (
        _normalize_newlines(text),
        _normalize_newlines(old),
        _normalize_newlines(new),
    )
    start = _find_once(normalized, old, label)
    if start is None:
        start, old, new = _match_loosely(normalized, old, new, label)
    # The common prefix and suffix stay untouched, with their own line ends.
    prefix, suffix = common_prefix_and_suffix(old, new)
    begin = _original_offset(text, normalized, start + prefix)
    end = _original_offset(text, normalized, start + len(old) - suffix)
    replaced_ends: list[str] = _LINE_END.findall(text, begin, end)
    line_ends = chain(
        replaced_ends, repeat(replaced_ends[-1] if replaced_ends else _line_end_near(text, begin))
    )
    inserted = re.sub("\n", lambda _: next(line_ends), new[prefix : len(new) - suffix])
    return text[:begin] + inserted + text[end:]


def common_prefix_and_suffix(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """Return the lengths of the common prefix, and of the common suffix after it."""
    start = _common_prefix(old, new)
    return start, _common_prefix(old[start:][::-1], new[start:][::-1])


def with_line_ends_of(original: str, text: str) -> str:
    """Give `text` the line end that all of `original` uses, unless `text` has a CR."""
    ends = set(_LINE_END.findall(original))
    return text.replace("\n", ends.pop()) if len(ends) == 1 and "\r" not in text else text


def _normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _common_prefix(old: Sequence[str], new: Sequence[str]) -> int:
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


def _match_loosely(normalized: str, old: str, new: str, label: str) -> tuple[int, str, str]:
    """Match whole lines, ignoring the white space around them.

    Return their position, their actual text, and `new` with the same indentation.
    """
    whole_lines = old.endswith("\n")
    lines, old_lines = normalized.split("\n"), old.removesuffix("\n").split("\n")
    stripped = _strip_lines(lines)
    found = _find_once(stripped, _strip_lines(old_lines), label) if old.strip() else None
    if found is None:
        message = f"{label} is not in the file. Nothing was changed. Read it and copy the passage."
        raise Failure(Code.CONFLICT, message)
    first = stripped.count("\n", 0, found)
    actual = lines[first : first + len(old_lines)]
    start = sum(map(len, lines[:first])) + first
    ending = "\n" if whole_lines and first + len(actual) < len(lines) else ""
    reindented = _reindent(new.split("\n"), old_lines, actual)
    return start, "\n".join(actual) + ending, "\n".join(reindented)


def _strip_lines(lines: list[str]) -> str:
    return "\n" + "\n".join(line.strip() for line in lines) + "\n"


def _reindent(new: list[str], old: list[str], actual: list[str]) -> list[str]:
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


def _original_offset(text: str, normalized: str, position: int) -> int:
    """Map a position in `normalized`, whose line ends are one character, to `text`."""
    if len(text) == len(normalized):
        return position
    lines = islice(io.StringIO(text, newline=""), normalized.count("\n", 0, position))
    return position + sum(1 for line in lines if line.endswith("\r\n"))


def _line_end_near(text: str, position: int) -> str:
    found = _LINE_END.search(text, position) or _LINE_END.search(text)
    return found[0] if found else "\n"
