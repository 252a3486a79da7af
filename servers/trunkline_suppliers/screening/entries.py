"""A watchlist as it was read, whatever its format."""

from dataclasses import dataclass, field
from datetime import date
from typing import Literal

MAX_NAME_CHARS = 1000
MAX_DETAIL_CHARS = 300

Kind = Literal["person", "company", "other"]
"""`other` is a ship, an aircraft or the like."""


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    kind: Kind | None
    aliases: tuple[str, ...] = ()
    details: str = ""


@dataclass(frozen=True, slots=True)
class Watchlist:
    name: str
    entries: list[Entry]
    published: bool = True
    """False for a company's own list, which changes less often."""
    edition: date | None = None
    notes: list[str] = field(default_factory=list[str])


def details(*parts: str) -> str:
    text = " ".join("; ".join(filter(None, parts)).split())
    return text if len(text) <= MAX_DETAIL_CHARS else text[: MAX_DETAIL_CHARS - 1] + "…"
