"""Lists with a header and a row for each party: the US consolidated list, OpenSanctions, and a
company's own."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.han import HAN
from trunkline_common.phrases import format_list
from trunkline_common.tables import Row, Table, plain_name
from trunkline_common.tables.columns import Columns
from trunkline_common.tables.grids import Grid, grids
from trunkline_common.tables.kinds import is_workbook
from trunkline_suppliers.cell_words import NO_ALIAS
from trunkline_suppliers.screening import name_columns, sheets
from trunkline_suppliers.screening.editions import date_in_text, date_in_title, strip_edition
from trunkline_suppliers.screening.entries import Entry, Watchlist, join_details, plain_text
from trunkline_suppliers.screening.name_columns import KINDS

# The US list writes a series as "A; B; and C".
_ALIAS_BREAK = re.compile(r"; and |[;；、|\n]")


def read(
    path: Path,
    layouts: Sequence[Grid],
    mapping: Mapping[str, str],
    encoding: str | None,
    sheet: str | None,
) -> list[Watchlist]:
    """Return a part of the list for each sheet that is read. `layouts` are the file's grids."""
    tables, notes = sheets.read_name_tables(path, layouts, mapping, encoding, sheet)
    parts = [_read_table(path, table, mapping, encoding, len(tables) > 1) for table in tables]
    parts[-1].notes.extend(notes)
    # Often only the first sheet states the date.
    oldest = min((part.edition for part in parts if part.edition), default=None)
    return [replace(part, edition=oldest) for part in parts]


def _read_table(
    path: Path,
    table: Table,
    mapping: Mapping[str, str],
    encoding: str | None,
    is_one_of_several: bool,
) -> Watchlist:
    if "name" not in mapping and "name6" in map(plain_name, table.header):
        raise UsageError(
            f"{path} has the name columns of the UK's list, but neither Unique ID nor Group ID. "
            "Import the file as it was published."
        )
    where = f"{path.name}, sheet {table.sheet}" if is_one_of_several else path.name
    columns = name_columns.choose_columns(table, mapping)
    blocks = name_columns.split_blocks(table, columns)
    entries: list[Entry] = []
    skipped: list[int] = []
    sources: set[str] = set()
    unknown: set[str] = set()
    last_seen = ""
    for row in table:
        check_width(path, row)
        views = [row._replace(columns=block) for block in blocks]
        _check_is_a_party(path, views[0])
        if not (found := [entry for view in views for entry in read_entries(view)]):
            skipped.append(row.line)
            continue
        entries += found
        sources.add(row.get("source"))
        last_seen = max(last_seen, row.get("last_seen"))
        if row.get("kind") and plain_name(row.get("kind")) not in KINDS:
            unknown.add(row.get("kind")[:40])
    _check_not_codes(path, table, entries)
    unread = name_columns.find_unread_columns(table, columns)
    notes = [
        f"{where}: {_describe_columns(table, columns)}.",
        *_notes(where, unread, skipped, unknown),
    ]
    edition = date_in_title(path, table)
    stem = strip_edition(path.stem)
    if name := _published_name(table, sources):
        check_last_row(path, table, encoding)
        edition = edition or date_in_text(path, last_seen)
        return Watchlist(name, entries, edition=edition, notes=notes, origin=stem.casefold())
    if "name" not in mapping and "last_name" not in mapping:
        _check_no_names_are_lost(where, table, columns, unread)
    entries = [_with_comma_series(entry) for entry in entries]
    place = [*path.resolve().parent.parts, stem, table.sheet or ""]
    origin = "/".join(filter(None, map(strip_edition, place))).casefold()
    return Watchlist(
        stem or "blacklist", entries, published=False, edition=edition, notes=notes, origin=origin
    )


def check_width(path: Path, row: Row) -> None:
    if row.overflows:
        raise TrunklineError(
            f"{path}, line {row.line}: the row has more cells than the header. "
            "Put quotes around a name that holds a comma."
        )


def check_last_row(path: Path, table: Table, encoding: str | None) -> None:
    """Refuse a download that was cut off inside a row. Publishers write every cell of each row."""
    with path.open("rb") as stream:
        stream.seek(-1, os.SEEK_END)
        if stream.read() in b"\r\n" or is_workbook(path):
            return
    for grid in grids(path, encoding, None):
        widths: list[int] = []
        # A grid with the wrong separator fails on quotes, or has rows narrower than the header.
        with suppress(TrunklineError):
            widths = [len(cells) for _, cells in grid.lines() if cells]
        if len(widths) > 2 and widths[-1] < len(table.header) <= widths[-2]:
            raise TrunklineError(f"{path} is cut off within its last row. Download it again.")


def _check_not_codes(path: Path, table: Table, entries: Sequence[Entry]) -> None:
    """A list of vendor numbers would match no name, and so clear them all."""
    codes = [entry.name for entry in entries if name_columns.is_code(entry.name)]
    if len(codes) > len(entries) / 2:
        raise UsageError(
            f"{path}: the column {table.column_name('name')!r} holds codes such as {codes[0]!r}, "
            "not names. Name the column of names with --map name=COLUMN."
        )


def _check_is_a_party(path: Path, row: Row) -> None:
    headings = [cell for cell in row.cells if plain_name(cell) in name_columns.HEADINGS]
    if len([cell for cell in headings if plain_name(cell) not in KINDS]) > 1:
        raise UsageError(
            f"{path}, line {row.line}: a table with another header starts here "
            f"({', '.join(headings)}). Save it as a file of its own."
        )
    if plain_name(row.get("name")) in KINDS:
        # A cell such as "Company" in a column of kinds was taken for the header.
        raise UsageError(
            f"{path}, line {row.line}: {row.get('name')!r} is a kind, not a name. "
            "Name the column of names with --map name=COLUMN."
        )


def _check_no_names_are_lost(
    where: str, table: Table, columns: Columns, unread: Sequence[name_columns.UnreadColumn]
) -> None:
    if lost := next((column for column in unread if column.holds_names), None):
        field = "name" if "name" in columns else "last_name"
        raise UsageError(
            f"{where}: {lost.heading!r} seems to hold names too, such as {lost.example!r}. "
            f"To list them, give --map 'other_party={lost.heading}'. To leave them out, "
            f"give --map '{field}={table.header[columns[field][0]]}'."
        )


def read_entries(row: Row) -> Iterator[Entry]:
    """A row may name several parties, and a person whose name is split over columns."""
    names, person = _read_names(row), _read_person(row)
    until = f"until {row.get('until')}" if row.get("until") else ""
    about = join_details(row.get("reference"), until, row.get("source"), row.get("reason"))
    aliases = tuple(alias for cell in row.all("aliases") for alias in _split_aliases(cell))
    if row.get("name") and row.get("name_2"):
        aliases = (row.get("name"), *aliases)
    if aliases and not names and not _words(person):  # Such as a party with only its Chinese name.
        names, aliases = [aliases[0]], aliases[1:]
    # Of several names, it is not known which one the kind describes.
    kind = KINDS.get(plain_name(row.get("kind"))) if len(names) < 2 else None
    for name in names:
        yield Entry(name, kind, aliases, about)
        aliases = ()
    if _words(person) and not any(set(_words(person)) <= set(_words(name)) for name in names):
        yield Entry(plain_text(person), "person" if names else kind, aliases, about)


def _read_names(row: Row) -> list[str]:
    first = " ".join(filter(None, map(row.get, ("name", "name_2"))))
    others = [cell.strip() for cell in (*row.all("name")[1:], *row.all("other_party"))]
    names = [first, *(each for each in others if plain_name(each) not in NO_ALIAS)]
    return list(dict.fromkeys(plain_text(name) for name in names if _words(name)))


def _read_person(row: Row) -> str:
    first, middle, last = map(row.get, ("first_name", "middle_name", "last_name"))
    if first and "last_name" not in row.columns:
        last = row.get("name")
    if re.fullmatch(f"[{HAN}]+", last + first):
        return last + first
    return " ".join(filter(None, (first, middle, last)))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _split_aliases(cell: str) -> list[str]:
    if cell.startswith("["):  # An array in a JSON file.
        with suppress(ValueError, RecursionError):
            cell = ";".join(map(str, json.loads(cell)))
    aliases = (plain_text(each).strip() for each in _ALIAS_BREAK.split(cell))
    return [alias for alias in aliases if plain_name(alias) not in NO_ALIAS]


def _with_comma_series(entry: Entry) -> Entry:
    """A comma in an own list's alias may separate two aliases, or be part of one name.

    An example of the second is "Tarn Velmor, Ana Maria". So the parts count only as weak aliases.
    """
    weak: list[str] = []
    for alias in entry.aliases:
        parts = [each.strip() for each in re.split("[,，]", alias)]
        if len(parts) > 1 and all(" " in each or not each.isascii() for each in parts):
            weak += parts
    return replace(entry, weak_aliases=tuple(weak))


def _describe_columns(table: Table, columns: Columns) -> str:
    return ", ".join(
        f"{field} from {' and '.join(repr(table.header[at]) for at in positions)}"
        for field, positions in columns.items()
    )


def _notes(
    where: str,
    unread: Sequence[name_columns.UnreadColumn],
    skipped: list[int],
    unknown_kinds: set[str],
) -> Iterator[str]:
    if unread:
        headings = ", ".join(dict.fromkeys(repr(column.heading[:40]) for column in unread))
        yield f"{where}: not read as names: {headings}."
    if skipped:
        lines = ", ".join(map(str, skipped))
        yield f"{where}, line {lines}: skipped, it has no name."
    if unknown_kinds:
        kinds = format_list(sorted(unknown_kinds), 10)
        yield f"{where}: screened as both person and company: {kinds}."


def _published_name(table: Table, sources: set[str]) -> str | None:
    header = set(map(plain_name, table.header))
    if {"source", "altnames", "programs"} <= header:
        return "US consolidated"
    if {"schema", "aliases", "dataset"} <= header:
        # Every one of its data sets downloads as targets.simple.csv.
        shared = {name for source in sources for name in source.split(";")}
        return f"OpenSanctions {shared.pop()}".strip() if len(shared) == 1 else "OpenSanctions"
    return None
