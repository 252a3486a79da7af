"""Recognising a name that is only the surname of a listed person. It can clear nobody."""

import re
from collections.abc import Sequence

from trunkline_suppliers.screening.entries import Entry
from trunkline_suppliers.screening.vocabulary import PARTICLES, TITLES
from trunkline_suppliers.tables import fold


class Surnames:
    """The surnames of one list's people: the words before a comma, or else the last word."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._people: dict[str, str] = {}
        for entry in entries:
            if entry.kind == "person":
                family, comma, _ = entry.name.partition(",")
                for word in _words(family) if comma else _words(family)[-1:]:
                    self._people.setdefault(word, entry.name)

    def find_person(self, name: str) -> str | None:
        """A listed person, if the name is one word, apart from titles such as "Mr"."""
        words = _words(name)
        while len(words) > 1 and words[0] in TITLES:
            del words[0]
        return self._people.get(words[0]) if len(words) == 1 else None


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+", fold(text)) if word not in PARTICLES]
