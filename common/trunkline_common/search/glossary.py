"""Query expansion with an organisation's own terms, such as 数据权限 for RBAC."""

from collections.abc import Mapping, Sequence

from trunkline_common.search import words


class Glossary:
    """Groups of synonyms. Any name in a group finds the others, whatever its case or ending."""

    def __init__(self, entries: Mapping[str, Sequence[str]]) -> None:
        self._by_first_piece: dict[str, list[tuple[str, str, tuple[str, ...]]]] = {}
        for term, others in entries.items():
            names = (term, *others)
            for name in names:
                if pieces := words.pieces(name):
                    synonyms = tuple(other for other in names if other != name)
                    self._by_first_piece.setdefault(pieces[0], []).append(
                        (_as_phrase(pieces), name, synonyms)
                    )

    def names_in(self, query: str) -> dict[str, list[str]]:
        """Return each name that the query contains, with its other names."""
        if not self._by_first_piece:
            return {}
        pieces = words.pieces(query)
        phrase = _as_phrase(pieces)
        found: dict[str, list[str]] = {}
        for piece in dict.fromkeys(pieces):
            for term, name, synonyms in self._by_first_piece.get(piece, ()):
                if term in phrase:
                    found.setdefault(name, []).extend(synonyms)
        return found

    def synonyms_in(self, query: str) -> list[str]:
        """Return the other names of each term that the query contains."""
        found = self.names_in(query).values()
        return list(dict.fromkeys(name for synonyms in found for name in synonyms))

    def expand(self, query: str) -> str:
        """Return the query, followed by the synonyms of its terms."""
        return " ".join([query, *self.synonyms_in(query)])


def _as_phrase(pieces: Sequence[str]) -> str:
    return f" {' '.join(pieces)} "
