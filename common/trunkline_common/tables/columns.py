"""Matching the columns of a header to the fields that a reader needs."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from trunkline_common.errors import UsageError
from trunkline_common.tables.units import split_unit

MAX_NAME_CHARS = 300

Columns = dict[str, tuple[int, ...]]
"""For each field's name, the indexes of its columns."""
Heading = tuple[str, ...]
"""The cells above one column, from the top. A header of two rows gives a group and a name."""

# pandas renames repeated columns to "Comment", "Comment.1".
_NOISE = re.compile(r"\.\d+$|[^\w#]|_")
# The column that sums up the others of its group. A total outranks a subtotal.
_TOTALS = (
    re.compile("[合总總][计計]|[总總][额額]|total|gesamt|summe"),
    re.compile("小[计計]|subtotal"),
)


@dataclass(frozen=True)
class Field:
    """Something that a reader looks for in a table, and the headers that mean it."""

    name: str
    aliases: tuple[str, ...] = ()
    """Headers that mean this field, the best first. The field's own name comes last."""
    required: bool = False
    gathers: bool = False
    """Whether it takes every column that matches an alias, and not only the best."""
    has_unit: bool = False
    """Whether its header may also give a unit, as `Amount (kEUR)` does."""

    @cached_property
    def plain_names(self) -> list[str]:
        return list(dict.fromkeys(map(plain_name, (*self.aliases, self.name))))


@lru_cache(maxsize=4096)
def plain_name(header: str) -> str:
    """Normalise a header: remove its case, character width, spacing and punctuation."""
    return _NOISE.sub("", unicodedata.normalize("NFKC", header).casefold())


def parse_map(pairs: Iterable[str], fields: Sequence[Field]) -> dict[str, str]:
    """Parse the values of `--map FIELD=COLUMN` into a column for each field."""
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


def match_columns(
    header: Sequence[Heading], fields: Sequence[Field], mapping: Mapping[str, str]
) -> Columns:
    """Find the columns of each field that the header has. A repeated column gives several."""
    known = {name for field in fields for name in field.plain_names}
    mapped = {name: _find_mapped(header, column.strip()) for name, column in mapping.items()}
    taken = places_in(mapped)
    places: dict[str, list[int]] = {}
    places_with_unit: dict[str, list[int]] = {}
    money_names = [name for field in fields if field.has_unit for name in field.plain_names]
    totals = _group_totals(header, money_names)
    for place, heading in enumerate(header):
        if not heading or place in taken or len(heading[-1]) > MAX_NAME_CHARS:
            continue
        for name in _candidate_names(heading, is_total=place in totals):
            if name == heading[-1] and _is_other_amount(heading, money_names):
                break
            if plain_name(name) in known:
                places.setdefault(plain_name(name), []).append(place)
                break
            if money_names and (without_unit := plain_name(split_unit(name)[0])) in known:
                # Of the same amount in several currencies, the first will do.
                places_with_unit.setdefault(without_unit, [place])
                break
    columns: Columns = {}
    for field in fields:
        if field.name in mapping:
            found = [mapped[field.name]]
        else:
            sources = (places, places_with_unit) if field.has_unit else (places,)
            found = [each[name] for each in sources for name in field.plain_names if name in each]
        if not field.gathers:
            found = found[:1]
        if chosen := sorted(place for group in found for place in group):
            columns[field.name] = tuple(chosen)
    return columns


def missing_fields(
    columns: Columns, fields: Sequence[Field], mapping: Mapping[str, str]
) -> list[str]:
    """Return the fields that are required or mapped, and have no column."""
    return [f.name for f in fields if (f.required or f.name in mapping) and f.name not in columns]


def places_in(columns: Mapping[str, Sequence[int]]) -> set[int]:
    """Return the indexes of all columns that some field uses."""
    return {place for places in columns.values() for place in places}


def _find_mapped(header: Sequence[Heading], column: str) -> list[int]:
    exact = [place for place, heading in enumerate(header) if " ".join(heading) == column]
    return exact or [
        place
        for place, heading in enumerate(header)
        if heading and plain_name(column) in map(plain_name, _candidate_names(heading))
    ]


def _group_totals(header: Sequence[Heading], money_names: Sequence[str]) -> set[int]:
    """Return the total column of each amount that is split over several columns."""
    totals: dict[Heading, int] = {}
    for total in _TOTALS:
        for place, heading in enumerate(header):
            if len(heading) < 2 or plain_name(split_unit(heading[-2])[0]) not in money_names:
                continue
            if total.fullmatch(plain_name(split_unit(heading[-1])[0])):
                totals.setdefault(heading[:-1], place)
    return set(totals.values())


def _candidate_names(heading: Heading, *, is_total: bool = False) -> list[str]:
    """Return a column's names, the most exact first. Amount over Gross is "Gross Amount"."""
    if len(heading) == 1:
        return list(heading)
    *_, group, name = heading
    if _is_remark(name):
        return [" ".join(heading), *_candidate_names(heading[:-1])]
    exact = [" ".join(heading), f"{group} {name}", f"{name} {group}"]
    return [*exact, *_candidate_names(heading[:-1])] if is_total else [*exact, name]


def _is_other_amount(heading: Heading, money_names: Sequence[str]) -> bool:
    """A bare "Amount" is the invoice's under "Invoice details", but not under "Tax"."""
    if len(heading) == 1:
        return False
    group, name = (plain_name(split_unit(part)[0]) for part in heading[-2:])
    qualifiers = [
        each.removesuffix(name) for each in money_names if each.endswith(name) and each != name
    ]
    related = not group or group in money_names or any(owner in group for owner in qualifiers)
    return name in money_names and bool(qualifiers) and not related


def _is_remark(cell: str) -> bool:
    """Whether the cell is a unit or a hint under a column's name."""
    return (cell[0] in "(（[" and cell[-1] in ")）]") or not split_unit(cell)[0].strip()
