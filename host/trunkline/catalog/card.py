"""The text of a tool that a search reads, by keywords and by meaning."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from trunkline.catalog.chinese_glossary import translations
from trunkline_common.search import words

_MAX_CHARS = 4000
_MAX_SCHEMAS = 200


@dataclass(frozen=True, slots=True)
class ToolCard:
    """The fields of one tool that a search uses."""

    name: str
    """As exposed."""
    own_name: str
    server: str
    description: str
    schema: Mapping[str, Any]
    server_description: str = ""
    keywords: tuple[str, ...] = ()
    title: str = ""
    variant: str = ""
    """Separates the definitions that different persons get under one name."""
    effect: str | None = None
    """None unless the registry or a trusted annotation states it."""
    other_names: tuple[str, ...] = ()
    """The names by which a lesson may refer to it, besides `name`."""

    @property
    def key(self) -> str:
        """Unique. A search is given these, and returns them."""
        return self.name + self.variant


class ArgumentTexts(NamedTuple):
    """The words of a tool's arguments, outermost first."""

    names: str
    descriptions: str
    choices: str


def weighted_terms(card: ToolCard) -> dict[str, float]:
    names, notes, choices = argument_texts(card.schema)
    fields = (
        (card.own_name, 2),
        (" ".join(card.keywords), 3),
        (card.server, 2),
        (card.server_description, 0.5),
        (card.description, 1),
        (translations(card.description[:_MAX_CHARS]), 0.7),
        (names, 0.7),
        (notes, 0.35),
        (choices, 1),
    )
    counts: defaultdict[str, float] = defaultdict(float)
    for text, weight in fields:
        for term in words.terms(text[:_MAX_CHARS]):
            counts[term] += weight
    return counts


def summary(card: ToolCard) -> str:
    """The text to embed: what the tool does, then a little of what it takes."""
    names, notes, choices = argument_texts(card.schema)
    parts = (
        f"{words.split_identifier(card.own_name)}:",
        ", ".join(card.keywords)[:200],
        card.description[:400],
        card.server_description[:150],
        words.split_identifier(names[:_MAX_CHARS])[:150],
        choices[:100],
        notes[:250],
    )
    return " ".join(part for part in parts if part)


def argument_texts(schema: Mapping[str, Any]) -> ArgumentTexts:
    names: list[str] = []
    notes: list[str] = []
    choices: list[str] = []
    for part in _schemas(schema):
        names += _mapping(part.get("properties"))
        if isinstance(note := part.get("description"), str):
            notes.append(note)
        choices += (value for value in _list(part.get("enum")) if isinstance(value, str))
    return ArgumentTexts(" ".join(names), " ".join(notes), " ".join(choices))


def _schemas(schema: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    waiting: deque[Any] = deque([schema])
    for _ in range(_MAX_SCHEMAS):
        if not waiting:
            return
        yield (part := _mapping(waiting.popleft()))
        if "items" in part:
            waiting.append(part["items"])
        for key in ("properties", "$defs", "definitions"):
            waiting += _mapping(part.get(key)).values()
        for key in ("anyOf", "oneOf", "allOf"):
            waiting += _list(part.get(key))


def _mapping(value: object) -> Mapping[str, Any]:
    return cast(Mapping[str, Any], value) if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else []
