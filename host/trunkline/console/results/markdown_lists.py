"""Rewrites lists as people and models type them into lists that CommonMark reads the same way."""

import re
from dataclasses import dataclass
from itertools import groupby

from trunkline_common.han import HAN

# "1、2、3" is an enumeration within a sentence, and "1.5" is a number.
_ITEM = re.compile(
    r"(?:(?P<number>[0-9]{1,9})"
    rf"(?:[.)] +|[、）．] *(?![0-9]+[、）]|(?<=．)[0-9])|[.)](?=[{HAN}]))"
    r"|(?P<bullet>[-*+]) +)(?=\S)"
)
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")


@dataclass(frozen=True)
class _OpenItem:
    """A list item that later lines may belong to."""

    typed_indent: int
    text_indent: int
    """Where its text begins in the output."""


def normalize_lists(text: str) -> str:
    """An item is inside another if it is indented by two more spaces, whatever their markers."""
    return "\n".join(_normalize(re.split(r"\r\n?|\n", text)))


def _normalize(lines: list[str], depth: int = 0) -> list[str]:
    result: list[str] = []
    for is_quote, group in groupby(_ListRewriter().rewrite(lines), key=lambda pair: pair[1]):
        block = [line for line, _ in group]
        if is_quote and depth < 5:
            inner = _normalize([line[1:].removeprefix(" ") for line in block], depth + 1)
            block = [f"> {line}" for line in inner]
        result += block
    return result


class _ListRewriter:
    """Rewrites the lines of one level of quotation."""

    def __init__(self) -> None:
        self._open: list[_OpenItem] = []
        self._fence, self._fence_shift = "", 0

    def rewrite(self, lines: list[str]) -> list[tuple[str, bool]]:
        """Each new line, and whether it is part of a quotation."""
        result: list[tuple[str, bool]] = []
        for line, following in zip(lines, [*lines[1:], ""], strict=True):
            if self._fence:
                result.append((self._rewrite_code(line), False))
            else:
                rewritten = self._rewrite_line(line, following)
                result += [(one, one.startswith(">")) for one in rewritten]
        return result

    def _rewrite_code(self, line: str) -> str:
        if line.strip().startswith(self._fence) and not line.strip().strip(self._fence[0]):
            self._fence = ""
        return " " * self._fence_shift + line

    def _rewrite_line(self, line: str, following: str) -> list[str]:
        text = line.lstrip(" \t")
        if not text:
            return [""]
        indent, was_open = len(line.removesuffix(text).expandtabs(4)), len(self._open)
        while self._open and indent < self._open[-1].typed_indent + 2:
            self._open.pop()
        margin = self._open[-1].text_indent if self._open else 0
        if item := _ITEM.match(text):
            marker = f"{item['number']}. " if item["number"] else f"{item['bullet']} "
            self._open.append(_OpenItem(indent, margin + len(marker)))
            # Only a list that begins with 1 may follow a paragraph directly.
            needs_gap = len(self._open) > was_open and item["number"] not in (None, "1")
            rewritten = " " * margin + marker + text[item.end() :]
            return ["", rewritten] if needs_gap else [rewritten]
        if fence := _FENCE.match(text):
            self._fence, self._fence_shift = fence[0], max(margin - indent, 0)
        rewritten = " " * max(margin, indent) + text
        # CommonMark would add the sentence after a list to its last item.
        ends_list = was_open and not self._open and not _ITEM.match(following.lstrip())
        return ["", rewritten] if ends_list else [rewritten]
