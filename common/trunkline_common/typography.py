"""Superscripts and struck-out words, written in plain text."""

from collections.abc import Iterable
from itertools import groupby

_SUPERSCRIPTS = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")


def raised(text: str) -> str:
    """Write digits and signs as superscripts, so that 10⁶ does not become 106."""
    return text.translate(_SUPERSCRIPTS)


def struck(text: str) -> str:
    """Mark text as struck out, as Markdown does."""
    return text.replace(text.strip(), f"~~{text.strip()}~~", 1) if text.strip() else text


def join_with_strikethrough(pieces: Iterable[tuple[str, bool]]) -> str:
    """Join (text, is_struck) pairs. Adjacent struck-out pieces share one pair of markers."""
    parts: list[str] = []
    for is_struck, group in groupby(pieces, key=lambda piece: piece[1]):
        text = "".join(each for each, _ in group)
        parts.append(struck(text) if is_struck else text)
    return "".join(parts)
