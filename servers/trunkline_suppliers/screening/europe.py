"""The EU's and the UK's lists as CSV. A party has a row for each name, address and document."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trunkline_common.errors import TrunklineError
from trunkline_common.tables import DateOrder, Field, Row, Table, plain_name, read_table
from trunkline_common.tables.grids import Grid
from trunkline_common.tables.headers import find_headers
from trunkline_suppliers.screening.editions import date_in_text, date_in_title, strip_edition
from trunkline_suppliers.screening.entries import (
    Entry,
    PartyKind,
    Watchlist,
    join_details,
    plain_text,
)
from trunkline_suppliers.screening.tabular import check_last_row, check_width

# The UK has a company's name, or a person's family name, in "Name 6".
_GIVEN_NAMES = tuple(f"name {n}" for n in range(1, 6))
_FIELDS = (
    Field("party", ("entity logical id", "unique id", "group id"), required=True),
    Field("listed as", ("name alias whole name", "naal wholename", "name 6"), required=True),
    *map(Field, _GIVEN_NAMES),
    Field("first", ("name alias first name", "naal firstname")),
    Field("middle", ("name alias middle name", "naal middlename")),
    Field("last", ("name alias last name", "naal lastname")),
    Field("original", ("name non-latin script",)),
    Field("name type", ("alias type",)),
    Field("strength", ("alias strength", "alias quality")),
    Field("kind", ("entity subject type", "subject type", "designation type", "group type")),
    Field("programme", ("entity regulation programme", "programme", "regime name", "regime")),
    Field("reference", ("entity eu reference number", "eu ref num")),
    Field("generated", ("file generation date", "date file")),
)
_LISTS = {
    "entitylogicalid": "EU consolidated",
    "uniqueid": "UK sanctions",
    "groupid": "UK OFSI",
}
_KINDS: dict[str, PartyKind] = {
    "p": "person",
    "person": "person",
    "individual": "person",
    "e": "company",
    "enterprise": "company",
    "entity": "company",
    "ship": "other",
}


@dataclass(slots=True)
class _Party:
    kind: PartyKind | None
    details: str
    primary: list[str] = field(default_factory=list[str])
    others: list[str] = field(default_factory=list[str])
    weak: list[str] = field(default_factory=list[str])

    def add(self, row: Row) -> None:
        name = " ".join([*map(row.get, _GIVEN_NAMES), row.get("listed as")]).strip()
        name = name or " ".join(map(row.get, ("first", "middle", "last")))
        cleaned = (" ".join(plain_text(each).split()) for each in (name, row.get("original")))
        spellings = [each for each in cleaned if each]
        if plain_name(row.get("name type")) in ("primaryname", "primealias"):
            self.primary += spellings
        elif row.get("strength").lower().startswith("low"):
            self.weak += spellings
        else:
            self.others += spellings

    def to_entry(self) -> Entry:
        # The EU marks no name as the main one.
        others = sorted(self.others, key=lambda each: not each[0].isascii())
        strong = list(dict.fromkeys([*self.primary, *others])) or self.weak[:1] or [""]
        weak = tuple(each for each in dict.fromkeys(self.weak) if each not in strong)
        return Entry(strong[0], self.kind, tuple(strong[1:]), self.details, weak)


def read(
    path: Path, layouts: Sequence[Grid], encoding: str | None, sheet: str | None
) -> Watchlist | None:
    """Return None for a file of another format. `layouts` are the file's grids."""
    if not any(map(_has_party_column, layouts)):
        return None
    try:
        table = read_table(path, _FIELDS, encoding=encoding, sheet=sheet)
    except TrunklineError:
        return None
    if not (name := _LISTS.get(plain_name(table.column_name("party")))):
        return None
    parties, generated = _read_parties(path, table)
    check_last_row(path, table, encoding)
    edition = date_in_text(path, generated, DateOrder.DMY)
    return Watchlist(
        name,
        [party.to_entry() for party in parties],
        edition=edition or date_in_title(path, table, DateOrder.DMY),
        origin=strip_edition(path.stem).casefold(),
    )


def _has_party_column(grid: Grid) -> bool:
    """A check on a grid that is already parsed. `read_table` would parse a workbook again."""
    try:
        return any("party" in header.columns for header in find_headers(grid, _FIELDS, {}))
    except TrunklineError:
        return False


def _read_parties(path: Path, table: Table) -> tuple[list[_Party], str]:
    """The parties, and the day on which the file was made, if its rows give that."""
    parties: dict[str, _Party] = {}
    generated = ""
    for row in table:
        check_width(path, row)
        if not (key := row.get("party")):
            raise TrunklineError(
                f"{path}, line {row.line}: {table.column_name('party')} is empty. "
                "The file may be cut off or edited."
            )
        if key not in parties:
            about = join_details(row.get("reference") or key, row.get("programme"))
            parties[key] = _Party(_KINDS.get(plain_name(row.get("kind"))), about)
        parties[key].add(row)
        generated = generated or row.get("generated")
    return list(parties.values()), generated
