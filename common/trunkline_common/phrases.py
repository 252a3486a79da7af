"""Phrases that messages share: a count with its noun, and a shortened list of names."""

from collections.abc import Collection
from itertools import islice


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return "1 file" or "1,200 files". Give `plural` for a noun that does not just add an s."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"


def format_list(names: Collection[str], limit: int, *, noun: str = "") -> str:
    """Return the first `limit` names and a count of the rest: "a, b and 3 more".

    `noun` is a plural that follows the count: "a, b and 3 more documents".
    """
    shown = ", ".join(islice(names, limit))
    if len(names) <= limit:
        return shown
    return f"{shown} and {len(names) - limit:,} more {noun}".rstrip()
