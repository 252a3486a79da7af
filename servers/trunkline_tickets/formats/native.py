"""The desk's own formats: JSON Lines, and CSV for spreadsheets. Both import again."""

import csv
import json
from collections.abc import Iterable
from dataclasses import asdict, fields
from datetime import datetime
from typing import Any, TextIO

from trunkline_tickets.formats.draft import Draft, links_in, names_in, notes_in, text_at
from trunkline_tickets.imported import ImportedTicket

COLUMNS = [field.name for field in fields(ImportedTicket)]

_TEXT_COLUMNS = [name for name in COLUMNS if name not in ("labels", "comments", "links")]
_FORMULA_MARKS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def recognises(record: dict[str, Any]) -> bool:
    return record.keys() == set(COLUMNS)


def draft(record: dict[str, Any]) -> Draft:
    return Draft(
        **{name: text_at(record, name) for name in _TEXT_COLUMNS},
        labels=names_in(record.get("labels")),
        comments=notes_in(record.get("comments")),
        links=links_in(record.get("links")),
    )


def write_json_lines(tickets: Iterable[ImportedTicket], stream: TextIO) -> int:
    count = 0
    for ticket in tickets:
        stream.write(_json(asdict(ticket)) + "\n")
        count += 1
    return count


def write_csv(tickets: Iterable[ImportedTicket], stream: TextIO) -> int:
    # Excel reads UTF-8 only after a byte-order mark. Quoting every cell keeps one that holds
    # ";=" whole in a spreadsheet that splits at semicolons.
    stream.write("\ufeff")
    writer = csv.writer(stream, quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    count = 0
    for ticket in tickets:
        writer.writerow(map(_cell, asdict(ticket).values()))
        count += 1
    return count


def unguarded(cell: str) -> str:
    """A cell of `write_csv` without the apostrophe that kept it from being a formula."""
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell


def _cell(value: Any) -> str:
    if not value:
        return ""
    if isinstance(value, str):
        return f"'{value}" if _needs_guard(value) else value
    return value.isoformat() if isinstance(value, datetime) else _json(value)


def _needs_guard(text: str) -> bool:
    return text.startswith(("\t", "\r", "'")) or text.lstrip().startswith(_FORMULA_MARKS)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=datetime.isoformat)
