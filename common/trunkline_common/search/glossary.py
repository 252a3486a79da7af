"""An organisation's own words, which no model can know: 数据权限 means RBAC here."""

from collections.abc import Mapping, Sequence

from trunkline_common.search import words


class Glossary:
    """A term and its other names all find each other, whatever their case or ending."""

    def __init__(self, entries: Mapping[str, Sequence[str]]) -> None:
        self._by_first: dict[str, list[tuple[str, tuple[str, ...]]]] = {}
        for term, others in entries.items():
            names = (term, *others)
            for name in names:
                if pieces := words.pieces(name):
                    rest = tuple(other for other in names if other != name)
                    self._by_first.setdefault(pieces[0], []).append((_spaced(pieces), rest))

    def additions(self, query: str) -> list[str]:
        """The other names of each term that the query holds."""
        if not self._by_first:
            return []
        pieces = words.pieces(query)
        asked = _spaced(pieces)
        entries = (entry for at in dict.fromkeys(pieces) for entry in self._by_first.get(at, ()))
        return list(dict.fromkeys(name for term, rest in entries if term in asked for name in rest))

    def expand(self, query: str) -> str:
        """The query, followed by its additions."""
        return " ".join([query, *self.additions(query)])


def _spaced(pieces: Sequence[str]) -> str:
    return f" {' '.join(pieces)} "
