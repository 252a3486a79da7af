"""OFAC's CSV files. They have no header, and `-0-` stands for an empty cell."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.tables.grids import Grid, grids
from trunkline_common.tables.table import MAX_ROWS_ABOVE_HEADER
from trunkline_suppliers.screening.entries import Entry, Kind, Watchlist, details

Part = Literal["names", "aliases", "addresses"]

_EMPTY = "-0-"
_END_OF_FILE = "\x1a"
_WIDTHS: dict[Part, int] = {"names": 12, "aliases": 5, "addresses": 6}
_KINDS: dict[str, Kind] = {
    _EMPTY: "company",
    "individual": "person",
    "vessel": "other",
    "aircraft": "other",
}


@dataclass(frozen=True, slots=True)
class File:
    path: Path
    part: Part
    grid: Grid
    first_line: int

    def rows(self) -> Iterator[list[str]]:
        for line, cells in _filled(self.grid):
            if line < self.first_line:
                continue
            if not cells[0].isdecimal() or len(cells) != _WIDTHS[self.part]:
                raise TrunklineError(
                    f"{self.path}, line {line}: a row of OFAC's {self.part} has a number and "
                    f"{_WIDTHS[self.part] - 1} more cells. The file may be cut off or edited."
                )
            yield cells


def recognise(path: Path, encoding: str | None, sheet: str | None) -> File | None:
    for grid in grids(path, encoding, sheet):
        # The wrong separator trips over quotes.
        with suppress(TrunklineError):
            for line, cells in islice(_filled(grid), MAX_ROWS_ABOVE_HEADER + 1):
                if part := _part(cells):
                    return File(path, part, grid, line)
    return None


def read(files: Sequence[File]) -> Watchlist:
    named = [file for file in files if file.part == "names"]
    if not named:
        raise UsageError(f"{files[0].path} holds only {files[0].part}. Give sdn.csv with it.")
    rows = {cells[0]: cells for file in named for cells in file.rows()}
    aliases: dict[str, list[str]] = {}
    notes: list[str] = []
    for file in files:
        if file.part == "addresses":
            notes.append(f"{file.path.name} holds addresses, which are not screened.")
        elif file.part == "aliases":
            for number, _, _, alias, _ in file.rows():
                if number not in rows:
                    raise TrunklineError(
                        f"{file.path}: the alias {alias!r} is of entry {number}, which "
                        f"{named[0].path.name} lacks. Download both files again, together."
                    )
                aliases.setdefault(number, []).append(alias)
    if not aliases:
        notes.append("No aliases were read. Give alt.csv in the same command.")
    entries = [
        Entry(
            name,
            _KINDS.get(kind.lower()),
            tuple(aliases.get(number, ())),
            details(f"entry {number}", programmes.replace("] [", ", ")),
        )
        for number, name, kind, programmes, *_ in rows.values()
    ]
    # OFAC's other lists come in the same layout, as cons_prim.csv.
    other = all(file.path.name.lower().startswith("cons_") for file in named)
    return Watchlist("OFAC non-SDN" if other else "OFAC SDN", entries, notes=notes)


def _filled(grid: Grid) -> Iterator[tuple[int, list[str]]]:
    with closing(grid.lines()) as lines:
        for line, cells in lines:
            cells = [cell.replace(_END_OF_FILE, "").strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells


def _part(cells: list[str]) -> Part | None:
    if not cells[0].isdecimal() or _EMPTY not in cells:
        return None
    return next((part for part, width in _WIDTHS.items() if len(cells) == width), None)
