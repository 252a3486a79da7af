"""What a search knows of a tool, and the text that each ranker reads in it."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from trunkline_common.search import words

_MAX_CHARS = 4000
_MAX_SCHEMAS = 200


@dataclass(frozen=True, slots=True)
class Card:
    name: str
    """As exposed, and unique."""
    own_name: str
    server: str
    description: str
    schema: Mapping[str, Any]
    server_description: str = ""
    keywords: tuple[str, ...] = ()


def weighted_terms(card: Card) -> dict[str, float]:
    names, notes, choices = _arguments(card.schema)
    fields = (
        (card.own_name, 2),
        (" ".join(card.keywords), 3),
        (card.server, 1),
        (card.server_description, 0.5),
        (card.description, 1),
        (names, 0.5),
        (notes, 0.5),
        (choices, 0.5),
    )
    counts: defaultdict[str, float] = defaultdict(float)
    for text, weight in fields:
        for term in words.terms(text[:_MAX_CHARS]):
            counts[term] += weight
    return counts


def summary(card: Card) -> str:
    """The text to embed."""
    return f"{words.spelled_out(card.own_name)}: {card.description}"


def _arguments(schema: Mapping[str, Any]) -> tuple[str, str, str]:
    """The names, the descriptions and the allowed values, outermost first."""
    names: list[str] = []
    notes: list[str] = []
    choices: list[str] = []
    for part in _schemas(schema):
        names += _mapping(part.get("properties"))
        if isinstance(note := part.get("description"), str):
            notes.append(note)
        choices += (value for value in _list(part.get("enum")) if isinstance(value, str))
    return " ".join(names), " ".join(notes), " ".join(choices)


def _schemas(schema: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    waiting: deque[Any] = deque([schema])
    for _ in range(_MAX_SCHEMAS):
        if not waiting:
            return
        yield (part := _mapping(waiting.popleft()))
        for key in part.keys() & {"items"}:
            waiting.append(part[key])
        for key in ("properties", "$defs", "definitions"):
            waiting += _mapping(part.get(key)).values()
        for key in ("anyOf", "oneOf", "allOf"):
            waiting += _list(part.get(key))


def _mapping(value: object) -> Mapping[str, Any]:
    return cast(Mapping[str, Any], value) if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else []
