"""Reading a file of names to screen: a table with a column of names, or one name on each line."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.phrases import format_list
from trunkline_common.tables import Table, read_table
from trunkline_common.tables.grids import Grid, grids
from trunkline_common.tables.headers import filled_cells, has_content
from trunkline_common.tables.kinds import is_workbook
from trunkline_common.text import open_text
from trunkline_suppliers.importer.columns import SUPPLIER_REFERENCE
from trunkline_suppliers.screening import name_columns, tabular
from trunkline_suppliers.screening.entries import plain_text
from trunkline_suppliers.screening.legal_forms import forms_at_end
from trunkline_suppliers.screening.words import tokenize

_NAME, *_OTHER_FIELDS = name_columns.FIELDS
_HEADERS = (*_NAME.aliases, *SUPPLIER_REFERENCE[0].field.aliases, "names", "suppliers", "vendors")
_FIELDS = (replace(_NAME, aliases=_HEADERS), *_OTHER_FIELDS)
_FIELDS_OF_PEOPLE = tuple(replace(each, required=each.name == "last_name") for each in _FIELDS)
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
# A spreadsheet puts quotes around a cell that has a line break.
_LINE = re.compile(r'"(?:[^"\n]|"")*\n(?:[^"\n]|"")*"[,;]*(?:\n|$)|.*\n?')
_PADDING = " \t\r\n\u3000,;|"


@dataclass(frozen=True, slots=True)
class Party:
    """The name and aliases of one party in a file. A row without a name has none."""

    line: int
    names: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class NameFile:
    """The parties of a file, and notes on how it was read."""

    parties: list[Party]
    notes: list[str]


def read_name_file(
    path: Path, column: str | None, encoding: str | None, sheet: str | None
) -> NameFile:
    """`column` is a header, or the number of a column in a file without a header."""
    layouts = grids(path, encoding, sheet)
    if column and column.isdecimal():
        found = _read_numbered_column(path, _only_grid(path, layouts), int(column))
    else:
        try:
            table = _find_table(path, column, encoding, sheet)
        except TrunklineError as error:
            if column or (lines := _read_lines(path, layouts, encoding)) is None:
                raise _with_advice(error) from None
            found = NameFile(lines, ["No header was recognised, so every line is read as a name."])
        else:
            found = _read_table(path, table, column, encoding, sheet)
    if not any(each.names for each in found.parties):
        raise TrunklineError(f"{path} has no names.")
    return found


def _find_table(path: Path, column: str | None, encoding: str | None, sheet: str | None) -> Table:
    mapping = {"name": column} if column else None
    try:
        return read_table(path, _FIELDS, mapping, encoding=encoding, sheet=sheet)
    except UsageError:
        with suppress(UsageError):
            return read_table(path, _FIELDS_OF_PEOPLE, mapping, encoding=encoding, sheet=sheet)
        raise


def _read_table(
    path: Path, table: Table, column: str | None, encoding: str | None, sheet: str | None
) -> NameFile:
    columns = name_columns.choose_columns(table, {"name": column} if column else {})
    blocks = name_columns.split_blocks(table, columns)
    has_one_column = len(filled_cells(table.header)) == 1
    parties: list[Party] = []
    for row in table:
        if has_one_column:  # A comma in a name is often left without quotes.
            names = [(", ".join(filled_cells(row.cells)),)]
        else:
            tabular.check_width(path, row)
            views = (row._replace(columns=block) for block in blocks)
            names = [entry.spellings for view in views for entry in tabular.read_entries(view)]
        parties += (_make_party(row.line, each) for each in names or [()])
    if not column:
        _check_not_codes(path, parties)
    read = [at for name in ("name", "last_name", "aliases") for at in columns.get(name, ())]
    notes = [f"Names are read from {', '.join(repr(table.header[at]) for at in read)}."]
    notes += (
        f"Line {line} is above the header, and was not screened: {' '.join(cells).strip()[:80]}"
        for line, cells in table.above
    )
    if not has_one_column:
        notes += (
            f"The column {each.heading!r} was not screened, but seems to hold names too, such as "
            f"{each.example!r}. Screen it with --column."
            for each in name_columns.find_unread_columns(table, columns)
            if each.holds_names
        )
    if table.sheet and not sheet:
        sheets = [each.sheet for each in grids(path, encoding, None) if each.sheet != table.sheet]
        if others := list(filter(None, sheets)):
            notes.append(f"Sheets that were not screened: {', '.join(others)}.")
    return NameFile(parties, notes)


def _read_lines(path: Path, layouts: Sequence[Grid], encoding: str | None) -> list[Party] | None:
    """None if the file has several columns."""
    if is_workbook(path):
        rows = [(n, filled_cells(cells)) for n, cells in _only_grid(path, layouts).lines()]
        if any(len(cells) > 1 for _, cells in rows):
            return None
        return [_make_party(line, cells) for line, cells in rows if cells]
    if not layouts[0].separator:  # JSON records have keys, which are their header.
        return None
    with open_text(path, encoding) as stream:
        lines = list(_split_lines(re.sub(r"\r\n?", "\n", stream.read())))
    lines = [(n, text) for n, text in lines if has_content([text]) and text[:4].lower() != "sep="]
    if 2 * sum(1 for _, text in lines if _has_several_cells(text)) > len(lines):
        return None
    return [_make_party(line, [_unquote(text)]) for line, text in lines]


def _split_lines(text: str) -> Iterator[tuple[int, str]]:
    number = 1
    for line in _LINE.findall(text):
        yield number, line.replace("\n", " ").strip(_PADDING)
        number += line.count("\n")


def _has_several_cells(line: str) -> bool:
    """A comma in a name has a space or a legal form after it."""
    outside_quotes = _QUOTED.sub("_", line)
    first_words = (tokenize(each)[:1] for each in re.split(r"[,，](?=\S)", outside_quotes)[1:])
    return bool(re.search(r"[;；\t|]", outside_quotes)) or any(
        "".join(word) not in forms_at_end() for word in first_words
    )


def _unquote(line: str) -> str:
    found = _QUOTED.fullmatch(line)
    return found[1].replace('""', '"') if found else line


def _read_numbered_column(path: Path, grid: Grid, number: int) -> NameFile:
    rows = [(line, cells) for line, cells in grid.lines() if has_content(cells)]
    if not 1 <= number <= max((len(cells) for _, cells in rows), default=0):
        raise UsageError(f"--column {number}: {path} has no such column. The first is 1.")
    parties = [_make_party(line, cells[number - 1 : number]) for line, cells in rows]
    return NameFile(parties, [f"Names are read from column {number} of every line."])


def _only_grid(path: Path, layouts: Sequence[Grid]) -> Grid:
    """The sheet that is filled, or the separator that most lines have. Names have commas too."""
    sheets = [each for each in layouts if each.sheet and any(_filled_widths(each))]
    if len(sheets) > 1:
        names = format_list([str(each.sheet) for each in sheets], 10)
        raise UsageError(f"{path} has several sheets ({names}). Name one: --sheet.")

    def score(grid: Grid) -> tuple[int, bool]:
        return sum(width > 1 for width in _filled_widths(grid)), grid.separator not in (
            ",",
            "，",
            " ",
        )

    return max(sheets or layouts, key=score)


def _filled_widths(grid: Grid) -> Iterator[int]:
    # A wrong separator can cause a quoting error in a valid file.
    with suppress(TrunklineError):
        yield from (len(filled_cells(cells)) for _, cells in grid.lines())


def _make_party(line: int, names: Sequence[str]) -> Party:
    return Party(line, tuple(filter(None, (plain_text(each).strip() for each in names))))


def _check_not_codes(path: Path, parties: Sequence[Party]) -> None:
    """Vendor numbers match no list, and so would all be cleared."""
    names = [each.names[0] for each in parties if each.names]
    codes = list(filter(name_columns.is_code, names))
    if 2 * len(codes) > len(names):
        raise UsageError(
            f"{path}: the column of names holds codes such as {codes[0]!r}. "
            "Choose another with --column HEADER."
        )


def _with_advice(error: TrunklineError) -> TrunklineError:
    if isinstance(error, UsageError) and "has no column" in str(error):
        return UsageError(
            f"{error} Choose the column of names with --column HEADER, "
            "or with --column NUMBER if there is no header."
        )
    return error
