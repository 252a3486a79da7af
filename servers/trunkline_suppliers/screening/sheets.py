"""Which sheets of a workbook belong to a watchlist."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.tables import Table, read_table
from trunkline_common.tables.grids import Grid, grids
from trunkline_common.tables.kinds import is_workbook
from trunkline_suppliers.screening.name_columns import FIELDS, are_companies, is_party_title

_FIELDS_OF_PEOPLE = tuple(replace(each, required=each.name == "last_name") for each in FIELDS)


def read_name_tables(
    path: Path,
    layouts: Sequence[Grid],
    mapping: Mapping[str, str],
    encoding: str | None,
    wanted: str | None,
) -> tuple[list[Table], list[str]]:
    """Return the tables to read, and a note that names the other sheets.

    Several sheets are one list if each holds one kind of party. Other sheets may be an old edition,
    or parties that were cleared, so the user must choose.
    """
    if wanted and is_workbook(path):
        layouts = grids(path, encoding, None)  # The given ones are only the wanted sheet.
    sheets = {grid.sheet: grid for grid in layouts if grid.sheet}
    if wanted or len(sheets) < 2:
        tables = [_read_sheet(path, mapping, encoding, wanted)]
    else:
        tables = _read_all_sheets(path, mapping, encoding, sheets)
    others = [name for name in sheets if name not in [table.sheet for table in tables]]
    return tables, [f"{path.name}: sheets not read: {', '.join(others)}."] if others else []


def _read_all_sheets(
    path: Path, mapping: Mapping[str, str], encoding: str | None, sheets: Mapping[str, Grid]
) -> list[Table]:
    tables = {
        name: found for name in sheets if (found := _read_if_filled(path, mapping, encoding, name))
    }
    if not tables:
        return [_read_sheet(path, mapping, encoding, None)]
    unreadable = [
        name
        for name, grid in sheets.items()
        if name not in tables
        and (
            _seems_to_hold_names(name, grid)
            or (mapping and _read_if_filled(path, {}, encoding, name))
        )
    ]
    if unreadable or (len(tables) > 1 and not all(map(is_party_title, tables))):
        raise UsageError(
            f"{path}: several sheets seem to hold names ({', '.join([*tables, *unreadable])}). "
            "Import each one that is a watchlist with --sheet SHEET --list NAME."
        )
    return list(tables.values())


def _seems_to_hold_names(name: str, grid: Grid) -> bool:
    """Its title or its cells show parties, though it has no known header."""
    columns: dict[int, list[str]] = {}
    for _, cells in grid.lines():
        for position, cell in enumerate(cells):
            if cell:
                columns.setdefault(position, []).append(cell.strip())
    has_rows = any(len(cells) > 1 for cells in columns.values())
    return (is_party_title(name) and has_rows) or any(map(are_companies, columns.values()))


def _read_if_filled(
    path: Path, mapping: Mapping[str, str], encoding: str | None, sheet: str
) -> Table | None:
    """The sheet's table of names, if it has one with rows."""
    try:
        table = _read_sheet(path, mapping, encoding, sheet)
    except TrunklineError:
        return None
    return table if any(table) else None


def _read_sheet(
    path: Path, mapping: Mapping[str, str], encoding: str | None, sheet: str | None
) -> Table:
    try:
        return read_table(path, FIELDS, mapping, encoding=encoding, sheet=sheet)
    except UsageError:
        with suppress(UsageError):
            return read_table(path, _FIELDS_OF_PEOPLE, mapping, encoding=encoding, sheet=sheet)
        raise
