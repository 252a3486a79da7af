"""What a dry run shows: how each column of a file is read."""

from collections.abc import Callable, Iterator
from typing import Any

from trunkline_common.tables import Amount
from trunkline_suppliers.importer.record_file import RecordFile

_RARE_FIELDS = ("debit", "credit", "cancelled_on")


def describe_columns(file: RecordFile) -> Iterator[str]:
    """Yield each field with its column and first value, then what is missing or not read."""
    table = file.table
    yield f"{file.path}, sheet {table.sheet}:" if table.sheet else f"{file.path}:"
    for name, read in file.readers.items():
        text = next((text for row in table if (text := row.get(name))), "")
        shown = _example(text, read, secret=name == "bank_account") if text else "always empty"
        yield f"  {name} <- {table.column_name(name)}: {shown}"
    wanted = [column.field.name for column in file.kind.columns if column.cell_format != "hint"]
    if absent := [name for name in wanted if name not in (*table.columns, *_RARE_FIELDS)]:
        yield f"  No column for: {', '.join(absent)}"
    used = {positions[0] for positions in table.columns.values()}
    if unused := [name for at, name in enumerate(table.header) if name and at not in used]:
        yield f"  Not read: {', '.join(unused)}"


def _example(text: str, read: Callable[[str], Any], *, secret: bool) -> str:
    try:
        value = read(text)
    except ValueError:
        return f"{text[:60]!r} cannot be read"
    shown = f"{value.value} {value.currency}".strip() if isinstance(value, Amount) else str(value)
    return shown[:60] if secret or shown == text else f"{text[:60]!r} is {shown[:60]}"
