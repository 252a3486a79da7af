"""A watchlist as it was read, whatever its format."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Literal

MAX_NAME_CHARS = 1000
MAX_DETAIL_CHARS = 300
MAX_DATE_AHEAD = timedelta(days=1)
"""How far a publisher's date may be ahead of ours."""

PartyKind = Literal["person", "company", "other"]
"""`other` is a ship, an aircraft or the like."""


@dataclass(frozen=True, slots=True)
class Entry:
    """One listed party."""

    name: str
    kind: PartyKind | None
    aliases: tuple[str, ...] = ()
    details: str = ""
    weak_aliases: tuple[str, ...] = ()
    """Those that the list itself calls too broad to identify anyone, such as nicknames."""

    @property
    def spellings(self) -> tuple[str, ...]:
        return self.name, *self.aliases, *self.weak_aliases


@dataclass(frozen=True, slots=True)
class Watchlist:
    """One edition of a list."""

    name: str
    entries: list[Entry]
    published: bool = True
    """False for a company's own list, which changes less often."""
    edition: date | None = None
    """None if nothing says how old it is."""
    notes: list[str] = field(default_factory=list[str])
    origin: str = ""
    """Where it was read from, in a form that its next edition is likely to share."""
    end_mark: bool = False
    """Its files ended in an end-of-file character, which a truncated download would lack."""


def plain_text(text: str) -> str:
    """Without NUL characters, and with plain spaces for no-break ones."""
    return text.replace("\0", "").replace("\xa0", " ")


def join_details(*parts: str) -> str:
    text = " ".join(plain_text("; ".join(filter(None, parts))).split())
    return text if len(text) <= MAX_DETAIL_CHARS else text[: MAX_DETAIL_CHARS - 1] + "…"
