"""Data goes to stdout, and all else to stderr."""

import json
import sys
from collections.abc import Mapping, Sequence

from trunkline_common.json_values import is_array, is_object
from trunkline_common.terminal import printable

_MAX_CELL_CHARS = 200


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_text(text: str) -> None:
    print(printable(text) if sys.stdout.isatty() else text)


def print_json(value: object) -> None:
    unicode = (sys.stdout.encoding or "").lower() == "utf-8"
    print_text(json.dumps(value, ensure_ascii=not unicode, indent=2))


def shortened(text: str, length: int) -> str:
    """With a mark if it was cut."""
    return text if len(text) <= length else text[: length - 1] + "…"


def print_rows(
    rows: Sequence[Mapping[str, object]],
    columns: Sequence[str],
    as_json: bool,
    *,
    empty: str,
    whole: bool = False,
) -> None:
    """A table of some columns, or all of each row as JSON.

    Unless `whole`, long cells are cut with a mark, and the last column is cut to fit a terminal.
    """
    if as_json:
        return print_json(rows)
    if not rows:
        return say(empty)
    import shutil

    from rich.cells import cell_len, set_cell_size

    table = [[c.upper() for c in columns], *([_cell(row[c]) for c in columns] for row in rows)]
    if not whole:
        table = [[shortened(text, _MAX_CELL_CHARS) for text in line] for line in table]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    if sys.stdout.isatty() and not whole:
        room = shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths)
        widths[-1] = min(widths[-1], max(room, 20))
    for line in table:
        cells = [
            set_cell_size(text, width - 1) + "…" if cell_len(text) > width else text
            for text, width in zip(line, widths, strict=True)
        ]
        print("  ".join(map(set_cell_size, cells, widths)).rstrip())
    return None


def _cell(value: object) -> str:
    if is_array(value):
        value = ", ".join(map(str, value))
    elif is_object(value):
        value = json.dumps(value, ensure_ascii=False)
    return printable(" ".join(str("" if value is None else value).split()))


def print_fields(row: Mapping[str, object], as_json: bool) -> None:
    """One row, a field to a line, with nothing cut."""
    if as_json:
        return print_json(row)
    width = max(map(len, row))
    for key, value in row.items():
        if value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            print(f"{key:{width}}  {printable(text)}".replace("\n", "\n  " + " " * width))
    return None
