"""The CSV report of a screening, for a spreadsheet."""

import csv
import re
import unicodedata
from collections.abc import Generator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import TextIO
from uuid import uuid4

from trunkline_common.errors import FileError
from trunkline_suppliers.results import Language
from trunkline_suppliers.screening.outcome import Evidence, describe_decider, describe_editions
from trunkline_suppliers.screening.results import Clearance, Match

_MATCH_COLUMNS = (
    "listed_name",
    "listed_alias",
    "list",
    "list_date",
    "score",
    "screened_name",
    "explanation",
    "details",
    "entry",
    "cleared",
)
_FORMULA_STARTS = ("=", "+", "-", "@")
# Where the list separator is a semicolon, Excel starts a new cell there, even inside quotes.
_FORMULA_AFTER_SEPARATOR = re.compile(r'([;\t\r\n][\s"]*)(?=[-=+@－＝＋＠])')


class Report:
    """A report that is being written. It has a row for each match, or for a name with none."""

    def __init__(self, stream: TextIO, place_column: str, language: Language) -> None:
        self._writer = csv.writer(stream)
        self._language: Language = language
        columns = [place_column, "name", "status", *_MATCH_COLUMNS, "summary", "lists", "screened"]
        self._writer.writerow(columns)

    def add(self, place: str, name: str, evidence: Evidence) -> None:
        """`place` is the name's line in its file, or a supplier's id."""
        lists = describe_editions(evidence.lists, self._language)
        ending = [evidence.summary(self._language), lists, str(date.today())]
        matches = [_describe_match(each, evidence, self._language) for each in evidence.matches]
        for match in matches or [[""] * len(_MATCH_COLUMNS)]:
            self._writer.writerow(map(_as_text, [place, name, evidence.status, *match, *ending]))


@contextmanager
def open_report(path: Path, place_column: str, language: Language) -> Generator[Report]:
    """The file is replaced only when the report is complete."""
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        # Without a byte-order mark, Excel does not read the file as UTF-8.
        with draft.open("x", encoding="utf-8-sig", errors="replace", newline="") as stream:
            yield Report(stream, place_column, language)
        draft.replace(path)
    except OSError as error:
        raise FileError(path, str(error.strerror), separator=": ") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _describe_match(match: Match, evidence: Evidence, language: Language) -> list[str]:
    edition = next(each for each in evidence.lists if each.name == match.list)
    return [
        match.name,
        match.alias or "",
        match.list,
        str(edition.date) if edition.age_known else "unknown",
        f"{match.score:.2f}",
        match.screened_name,
        match.explanation,
        match.details,
        match.entry,
        _describe_clearance(match.cleared, language) if match.cleared else "",
    ]


def _describe_clearance(clearance: Clearance, language: Language) -> str:
    day = clearance.at.astimezone().date()
    return f"{describe_decider(clearance, language)}, {day}: {clearance.reason}"


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    cell = _FORMULA_AFTER_SEPARATOR.sub(r"\1'", cell)
    is_formula = unicodedata.normalize("NFKC", cell).lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
