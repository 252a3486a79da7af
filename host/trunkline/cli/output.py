"""Printing. Data goes to stdout, and messages go to stderr."""

import json
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime

from trunkline_common.json_values import is_array, is_object
from trunkline_common.terminal import printable

_MAX_CELL_CHARS = 200


def print_message(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_text(text: str) -> None:
    print(printable(text) if sys.stdout.isatty() else text)


def print_json(value: object) -> None:
    is_utf8 = (sys.stdout.encoding or "").lower() == "utf-8"
    print_text(json.dumps(value, ensure_ascii=not is_utf8, indent=2))


def shorten(text: str, length: int) -> str:
    """Text that was cut ends with an ellipsis."""
    return text if len(text) <= length else text[: length - 1] + "…"


def format_local_time(iso: str) -> str:
    return f"{datetime.fromisoformat(iso).astimezone():%F %T}"


def print_rows(
    rows: Sequence[Mapping[str, object]],
    columns: Sequence[str],
    as_json: bool,
    *,
    empty: str,
    whole: bool = False,
) -> None:
    """Print a table of the given columns, or the whole rows as JSON.

    Unless `whole`, long cells are shortened, and the last column is cut to fit a terminal.
    """
    if as_json:
        return print_json(rows)
    if not rows:
        return print_message(empty)
    import shutil

    from rich.cells import cell_len, set_cell_size

    table = [
        [c.upper() for c in columns],
        *([_format_cell(row[c]) for c in columns] for row in rows),
    ]
    if not whole:
        table = [[shorten(text, _MAX_CELL_CHARS) for text in line] for line in table]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    if sys.stdout.isatty() and not whole:
        available = shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths)
        widths[-1] = min(widths[-1], max(available, 20))
    for line in table:
        cells = [
            set_cell_size(text, width - 1) + "…" if cell_len(text) > width else text
            for text, width in zip(line, widths, strict=True)
        ]
        print("  ".join(map(set_cell_size, cells, widths)).rstrip())
    return None


def _format_cell(value: object) -> str:
    if is_array(value):
        value = ", ".join(map(str, value))
    elif is_object(value):
        value = json.dumps(value, ensure_ascii=False)
    return printable(" ".join(str("" if value is None else value).split()))


def print_fields(row: Mapping[str, object], as_json: bool) -> None:
    """Print one row in full, with each field on its own line."""
    if as_json:
        return print_json(row)
    width = max(map(len, row))
    for key, value in row.items():
        if value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            print(f"{key:{width}}  {printable(text)}".replace("\n", "\n  " + " " * width))
    return None
