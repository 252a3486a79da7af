"""Which column of a header holds which field."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from trunkline_common.errors import UsageError

Columns = dict[str, tuple[int, ...]]

# pandas tells repeated columns apart as "Comment", "Comment.1".
_NOISE = re.compile(r"\.\d+$|[^\w#]|_")


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    aliases: tuple[str, ...] = ()
    """Headers that mean this field, the best first. The field's own name comes last."""
    required: bool = False
    gathers: bool = False
    """Takes every column that an alias fits, not only the best."""


def plain_name(header: str) -> str:
    """A header without its case, width, spacing or punctuation."""
    return _NOISE.sub("", unicodedata.normalize("NFKC", header).casefold())


def parse_map(pairs: Iterable[str], fields: Sequence[Field]) -> dict[str, str]:
    """The values of `--map FIELD=COLUMN`, as field -> column."""
    names = {plain_name(field.name): field.name for field in fields}
    mapping: dict[str, str] = {}
    for pair in pairs:
        field, _, column = pair.partition("=")
        name = names.get(plain_name(field))
        if name is None or not column.strip():
            known = ", ".join(names.values())
            raise UsageError(f"--map {pair}: write FIELD=COLUMN, where FIELD is one of {known}.")
        if mapping.setdefault(name, column) != column:
            raise UsageError(f"--map gives {name} two columns: {mapping[name]} and {column}.")
    return mapping


def match(header: Sequence[str], fields: Sequence[Field], mapping: Mapping[str, str]) -> Columns:
    """The places of each field that the header has. A repeated column gives several."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(header):
        if name:
            places.setdefault(plain_name(name), []).append(place)
    taken = {plain_name(column) for column in mapping.values()}
    columns: Columns = {}
    for field in fields:
        if field.name in mapping:
            column = mapping[field.name].strip()
            exact = [place for place, name in enumerate(header) if name == column]
            found = [exact or places.get(plain_name(column), [])]
        else:
            names = dict.fromkeys(map(plain_name, (*field.aliases, field.name)))
            found = [places[name] for name in names if name in places and name not in taken]
        if chosen := sorted(p for group in (found if field.gathers else found[:1]) for p in group):
            columns[field.name] = tuple(chosen)
    return columns


def missing(columns: Columns, fields: Sequence[Field], mapping: Mapping[str, str]) -> list[str]:
    """The fields that are required or mapped, and have no column."""
    return [f.name for f in fields if (f.required or f.name in mapping) and f.name not in columns]
