"""OFAC's CSV files. They have no header, and `-0-` stands for an empty cell.

The SDN list and the non-SDN list each come as four files: names, aliases, addresses, and the
remarks that did not fit beside a name. The layout does not say which list a file is of.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.tables import plain_name
from trunkline_common.tables.grids import MAX_ROWS_ABOVE_HEADER, Grid
from trunkline_suppliers.screening.editions import strip_edition
from trunkline_suppliers.screening.entries import (
    Entry,
    PartyKind,
    Watchlist,
    join_details,
    plain_text,
)

Part = Literal["names", "aliases", "addresses", "remarks"]

SDN = "OFAC SDN"
NON_SDN = "OFAC non-SDN"
MAX_REMARKS_CHARS = 1000

_EMPTY = "-0-"
_END_MARK = "\x1a"
_WIDTHS: dict[Part, int] = {"names": 12, "aliases": 5, "addresses": 6, "remarks": 2}
_KINDS: dict[str, PartyKind] = {
    plain_name(_EMPTY): "company",
    "individual": "person",
    "vessel": "other",
    "aircraft": "other",
}
_NAMED_NON_SDN = re.compile(r"(?<![a-z])cons(?![a-z])|cons.?(prim|alt)|non.?sdn", re.IGNORECASE)
_NAMED_REMARKS = re.compile(r"(sdn|cons).?comments", re.IGNORECASE)
_NON_SDN_PROGRAMME = re.compile(r"\b(NS-|CMIC|CAPTA|FSE-|561-)")
_SECTORAL_PROGRAMME = "UKRAINE-EO13662"
_WEAK_ALIAS = re.compile(r"\b[afn]\.k\.a\.,? '([^;]+?)'(?=;|\.?$)")
# Shorter files are extracts made by hand, which keep or lose the end mark by chance.
_MIN_ROWS_OF_A_DOWNLOAD = 100


@dataclass(frozen=True, slots=True)
class OfacFile:
    """One of a list's files, read."""

    path: Path
    part: Part
    rows: list[list[str]]
    end_mark: bool

    @property
    def numbers(self) -> set[str]:
        return {cells[0] for cells in self.rows}


def recognise(path: Path, layouts: Sequence[Grid]) -> OfacFile | None:
    """Return None for a file of another format. `layouts` are the file's grids."""
    for grid in layouts:
        if part := _detect_part(path, grid):
            return _read_file(path, part, grid)
    return None


def read(files: Sequence[OfacFile]) -> list[tuple[Path, Watchlist]]:
    """Each list that the files hold, with the path of its names."""
    lists: dict[str, list[OfacFile]] = {}
    for file in files:
        if file.part == "names":
            lists.setdefault(_list_of_names(file), []).append(file)
    if files and not lists:
        raise UsageError(
            f"{files[0].path} holds only {files[0].part}. Give sdn.csv or cons_prim.csv with it."
        )
    numbers = {name: {n for file in named for n in file.numbers} for name, named in lists.items()}
    for file in files:
        if file.part != "names":
            lists[_list_of_extra(file, numbers)].append(file)
    return [(each[0].path, _build_watchlist(name, each)) for name, each in lists.items()]


def _list_of_names(file: OfacFile) -> str:
    if _NAMED_NON_SDN.search(file.path.stem):
        return NON_SDN
    programmes = [cells[3] for cells in file.rows]
    # A few parties are on both lists, and have the programmes of both.
    if sum(1 for each in programmes if _NON_SDN_PROGRAMME.search(each)) > len(programmes) / 4:
        return NON_SDN
    if "sdn" in file.path.stem.lower():
        return SDN
    sectoral = sum(1 for each in programmes if _SECTORAL_PROGRAMME in each)
    return NON_SDN if sectoral > len(programmes) / 2 else SDN


def _list_of_extra(file: OfacFile, numbers: dict[str, set[str]]) -> str:
    """Return the list that has the entries which this file refers to."""
    by_name = NON_SDN if _NAMED_NON_SDN.search(file.path.stem) else SDN
    wanted = file.numbers
    return max(numbers, key=lambda name: (len(wanted & numbers[name]), name == by_name))


def _build_watchlist(name: str, files: Sequence[OfacFile]) -> Watchlist:
    _check_end_marks(files)
    rows = {cells[0]: cells for file in files if file.part == "names" for cells in file.rows}
    aliases: dict[str, list[str]] = {}
    remarks: dict[str, str] = {}
    notes: list[str] = []
    for file in files:
        if file.part == "addresses":
            notes.append(f"{file.path.name} holds addresses, which are not screened.")
        elif file.part == "remarks":
            remarks.update((number, text) for number, text in file.rows)
        elif unknown_numbers := file.numbers - rows.keys():
            raise TrunklineError(
                f"{file.path} has an alias of entry {min(unknown_numbers)}, which "
                f"{files[0].path.name} lacks. Download the list's files again, together."
            )
        elif file.part == "aliases":
            for number, _, _, alias, _ in file.rows:
                aliases.setdefault(number, []).append(alias)
    others = (
        ("alt.csv", "sdn_comments.csv") if name == SDN else ("cons_alt.csv", "cons_comments.csv")
    )
    if not aliases:
        notes.append(f"{name}: its aliases were not read. Give {others[0]} in the same command.")
    if not remarks and any(len(cells[-1]) >= MAX_REMARKS_CHARS for cells in rows.values()):
        notes.append(f"{name}: long remarks, with weak aliases, continue in {others[1]}. Add it.")
    entries = [
        Entry(
            listed,
            _KINDS.get(plain_name(kind)),
            tuple(dict.fromkeys(aliases.get(number, ()))),
            join_details(f"entry {number}", programmes.replace("] [", ", ")),
            tuple(_WEAK_ALIAS.findall(_whole_remark(remark, remarks.get(number, "")))),
        )
        for number, listed, kind, programmes, *_, remark in rows.values()
    ]
    origin = strip_edition(files[0].path.stem).casefold()
    end_mark = all(file.end_mark for file in files if file.part in ("names", "aliases"))
    return Watchlist(name, entries, notes=notes, origin=origin, end_mark=end_mark)


def _whole_remark(start: str, rest: str) -> str:
    """OFAC cuts at a fixed length, also within a word. Reading trims a space at the cut."""
    return start + " " + rest if len(start) == MAX_REMARKS_CHARS - 1 else start + rest


def _check_end_marks(files: Sequence[OfacFile]) -> None:
    long = [
        file
        for file in files
        if file.part in ("names", "aliases") and len(file.rows) >= _MIN_ROWS_OF_A_DOWNLOAD
    ]
    if any(file.end_mark for file in long):
        for file in long:
            if not file.end_mark:
                raise TrunklineError(
                    f"{file.path} lacks the end mark that OFAC's other file has, so it may be "
                    "cut off. Download the list's files again, together."
                )


def _read_file(path: Path, part: Part, grid: Grid) -> OfacFile:
    rows: list[list[str]] = []
    end_mark = False
    for line, cells in _filled_lines(grid):
        end_mark = cells == [_END_MARK]
        if cells[0].isdecimal() and len(cells) == _WIDTHS[part]:
            rows.append(cells)
        elif not end_mark and (rows or cells[0].isdecimal() or _EMPTY in cells):
            raise TrunklineError(
                f"{path}, line {line}: a row of OFAC's {part} has a number and "
                f"{_WIDTHS[part] - 1} more cells. The file may be cut off or edited."
            )
    return OfacFile(path, part, rows, end_mark)


def _filled_lines(grid: Grid) -> Iterator[tuple[int, list[str]]]:
    with closing(grid.lines()) as lines:
        for line, cells in lines:
            cells = [plain_text(cell).strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells


def _detect_part(path: Path, grid: Grid) -> Part | None:
    # A grid with the wrong separator fails on quotes.
    with suppress(TrunklineError):
        for _, cells in islice(_filled_lines(grid), MAX_ROWS_ABOVE_HEADER + 1):
            if part := _part_of_row(path, cells):
                return part
    return None


def _part_of_row(path: Path, cells: list[str]) -> Part | None:
    if not cells[0].isdecimal():
        return None
    if len(cells) == _WIDTHS["remarks"]:
        return "remarks" if _NAMED_REMARKS.search(path.stem) else None
    if _EMPTY not in cells:
        return None
    return next((part for part, width in _WIDTHS.items() if len(cells) == width), None)
