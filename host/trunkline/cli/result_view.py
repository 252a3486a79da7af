"""A tool's result as a person reads it in a terminal: text, labelled lines and tables."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from rich.cells import cell_len, chop_cells

from trunkline.sources.result import Result, block_text
from trunkline_common.json_values import is_array, is_object
from trunkline_common.terminal import printable

Row = Mapping[str, object]

_INDENT, _DETAIL_INDENT = "  ", "    "
_GAP, _FIELD_GAP = "  ", "   "
_HEADER_ROWS = 2
_MAX_FIELDS = 60
_MIN_WIDTH = 20
_MAX_LABEL_WIDTH = 24
_MIN_WRAPPED_COLUMN = 24
_MAX_ROW_LINES = 3
_MAX_DEPTH = 8
_NOTHING = "-"
# Chinese may break between any two characters, but not before its punctuation.
_WIDE = "\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff"
_WORD = re.compile(rf" *(?:[{_WIDE}][，。、；：？！）」”]*|[^ {_WIDE}]+)")


class _Number(str):
    """A JSON number as it was written. A float could change its digits."""


@dataclass(frozen=True, slots=True)
class _Column:
    """A field that takes one line in every row."""

    key: str
    label: str
    cells: Sequence[str]
    width: int
    is_numeric: bool

    @classmethod
    def of(cls, key: str, rows: Sequence[Row]) -> Self | None:
        values, label = [row.get(key) for row in rows], _one_line(key)
        cells = [text for value in values if (text := _inline(value)) is not None]
        if len(cells) < len(rows):
            return None
        is_numeric = any(values) and all(isinstance(value, _Number | None) for value in values)
        return cls(key, label, cells, max(map(cell_len, [label, *cells])), is_numeric)

    @property
    def is_constant(self) -> bool:
        return len(set(self.cells)) == 1

    def cell(self, number: int) -> str:
        """The first two rows are the label and its underline."""
        if number >= _HEADER_ROWS:
            return self.cells[number - _HEADER_ROWS]
        return "-" * self.width if number else self.label


def format_result(result: Result, width: int) -> str:
    """Show text as it is, and lay out JSON in `width` columns. Control characters are escaped."""
    width = max(width, _MIN_WIDTH)
    # A text that the data holds as a string, such as a JSON file's content, is only text.
    strings = {leaf for leaf in _leaves(result.data) if isinstance(leaf, str)}
    parts: list[str] = []
    for block in result.content:
        text = block_text(block)
        value = _parse(text) if block.get("type") == "text" and text not in strings else None
        if value is None:
            parts.append(printable(text.replace("\r\n", "\n")))
        else:
            parts += format_value(value, width)
    return "\n".join(parts)


def has_unshown_data(result: Result) -> bool:
    """Whether the structured result has a value that its content does not."""
    text = result.text
    shown = {leaf for block in result.content for leaf in _leaves(_parse(block_text(block)))}
    for leaf in _leaves(result.data):
        if leaf is not None and leaf not in shown:
            written = leaf if isinstance(leaf, str) else json.dumps(leaf)
            if written not in shown and written not in text:
                return True
    return False


def format_value(value: object, width: int, depth: int = 0) -> list[str]:
    if depth >= _MAX_DEPTH or width < _MIN_WIDTH // 2 or _is_scalar(value):
        return _wrap(_as_text(value), width)
    if is_object(value):
        return _format_object(value, width, depth)
    items = value if is_array(value) else []
    rows = [item for item in items if is_object(item) and item]
    if len(rows) == len(items) and (table := _format_rows(rows, width, depth)):
        return table
    return _format_items(items, width, depth)


def _leaves(value: object) -> Iterator[object]:
    pending = [value]
    while pending:
        item = pending.pop()
        if is_object(item):
            pending += item.values()
        elif is_array(item):
            pending += item
        else:
            yield item


def _parse(text: str) -> object:
    """Return the object or array that the text is, or None. Numbers keep their digits."""

    def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("a repeated key would lose a value")
        return found

    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(
            text, object_pairs_hook=without_repeats, parse_float=_Number, parse_int=_Number
        )
    except (ValueError, RecursionError):
        return None


def _format_object(fields: Row, width: int, depth: int) -> list[str]:
    labels = {key: _one_line(key) for key in fields}
    inline = {key: text for key in fields if (text := _inline(fields[key])) is not None}
    sizes = (cell_len(labels[key]) for key in inline)
    label_width = max((size for size in sizes if size <= _MAX_LABEL_WIDTH), default=0)
    lines: list[str] = []
    for key, value in fields.items():
        line = _pad(f"{labels[key]}:", label_width + 1) + f" {inline.get(key)}"
        if key in inline and cell_len(line) <= width:
            lines.append(line)
        else:
            lines += _wrap(f"{labels[key]}:", width)
            lines += _indent(format_value(value, width - len(_INDENT), depth + 1))
    return lines


def _format_items(items: Sequence[object], width: int, depth: int) -> list[str]:
    """Give each item a dash. Objects are set apart by empty lines."""
    lines: list[str] = []
    for item in items:
        first, *rest = format_value(item, width - len(_INDENT), depth + 1)
        if lines and is_object(item):
            lines.append("")
        lines += [f"- {first}", *_indent(rest)]
    return lines


def _format_rows(rows: Sequence[Row], width: int, depth: int) -> list[str] | None:
    """Return a table. What does not fit in its columns stands above it, or under each row."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    if len(keys) > _MAX_FIELDS:
        return None
    columns = [column for key in keys if (column := _Column.of(key, rows))]
    if len(columns) == len(keys) and (fitted := _fit_all(columns, width)):
        return [line for at in range(len(rows) + _HEADER_ROWS) for line in _format_row(fitted, at)]
    same = {each.key: rows[0].get(each.key) for each in columns if each.is_constant}
    varying = [each for each in columns if not each.is_constant]
    chosen = _fit_all(varying, width) or _fit_first(varying, width)
    if len(chosen) < 2:
        return None
    shown, inner = {*same, *(each.key for each in chosen)}, width - len(_DETAIL_INDENT)
    lines: list[str] = []
    if same:
        lines += ["In every row:", *_indent(_format_details(same, inner, depth))]
    lines += [line for at in range(_HEADER_ROWS) for line in _format_row(chosen, at)]
    for at, row in enumerate(rows, _HEADER_ROWS):
        rest = {key: value for key, value in row.items() if key not in shown}
        lines += _format_row(chosen, at)
        lines += _indent(_format_details(rest, inner, depth), _DETAIL_INDENT)
    return lines


def _fit_all(columns: Sequence[_Column], width: int) -> list[_Column]:
    """Return all columns if they fit, perhaps with the widest one wrapped. Otherwise none."""
    excess = sum(each.width + len(_GAP) for each in columns) - len(_GAP) - width
    if excess <= 0:
        return list(columns)
    widest = max(columns, key=lambda each: each.width)
    narrow = replace(widest, width=widest.width - excess)
    if narrow.width < _MIN_WRAPPED_COLUMN or not all(
        _may_wrap(text, narrow.width) for text in (narrow.label, *narrow.cells)
    ):
        return []
    return [narrow if each is widest else each for each in columns]


def _fit_first(columns: Sequence[_Column], width: int) -> list[_Column]:
    """Take each column that still fits. A result's first fields usually matter most."""
    chosen: list[_Column] = []
    for column in columns:
        if column.width <= width:
            chosen.append(column)
            width -= column.width + len(_GAP)
    return chosen


def _format_details(fields: Row, width: int, depth: int) -> list[str]:
    """Put several short fields on one line."""
    lines: list[str] = []
    has_room = False
    for key, value in fields.items():
        text = _inline(value)
        field = f"{_one_line(key)}: {text}"
        if text is None or cell_len(field) > width:
            lines += _format_object({key: value}, width, depth)
            has_room = False
        elif has_room and cell_len(joined := f"{lines[-1]}{_FIELD_GAP}{field}") <= width:
            lines[-1] = joined
        else:
            lines.append(field)
            has_room = True
    return lines


def _may_wrap(text: str, width: int) -> bool:
    """An id or a path must stay whole, so that it can be copied."""
    fits_by_word = all(cell_len(word.strip()) <= width for word in _WORD.findall(text))
    return fits_by_word and len(_wrap(text, width)) <= _MAX_ROW_LINES


def _format_row(columns: Sequence[_Column], number: int) -> Iterator[str]:
    wrapped = [_wrap(column.cell(number), column.width) for column in columns]
    for at in range(max(map(len, wrapped))):
        cells = (
            _pad(lines[at] if at < len(lines) else "", column.width, column.is_numeric)
            for column, lines in zip(columns, wrapped, strict=True)
        )
        yield _GAP.join(cells).rstrip(" ")


def _is_scalar(value: object) -> bool:
    return not ((is_object(value) or is_array(value)) and value)


def _inline(value: object) -> str | None:
    """Return the value as one line, or None if it needs more."""
    if _is_scalar(value):
        text = _as_text(value)
    elif is_array(value) and all(map(_is_scalar, value)):
        texts = list(map(_as_text, value))
        # A comma inside an item, or a sentence, would hide where the items end.
        if len(texts) > 1 and any("," in text or text.count(" ") > 3 for text in texts):
            return None
        text = ", ".join(texts)
    else:
        return None
    return None if "\n" in text else text


def _as_text(value: object) -> str:
    if value is None or value in ([], {}):
        return _NOTHING
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return printable(text.replace("\r\n", "\n")).expandtabs(4).strip("\n") or '""'


def _one_line(key: str) -> str:
    return printable(key).replace("\n", "\\n").replace("\t", "\\t")


def _wrap(text: str, width: int) -> list[str]:
    return [part for line in text.split("\n") for part in _wrap_line(line, max(width, 2))]


def _wrap_line(line: str, width: int) -> Iterator[str]:
    current, used = "", 0
    for word in _WORD.findall(line):
        if current and used + cell_len(word) > width:
            yield current
            current, used, word = "", 0, word.lstrip(" ")
        if cell_len(word) > width:
            *full, word = chop_cells(word, width)
            yield from full
        current, used = current + word, used + cell_len(word)
    yield current


def _indent(lines: Sequence[str], indent: str = _INDENT) -> list[str]:
    return [indent + line if line else "" for line in lines]


def _pad(text: str, width: int, to_the_right: bool = False) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if to_the_right else text + padding
