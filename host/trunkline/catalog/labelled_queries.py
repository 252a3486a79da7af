"""A file of queries, each with its tools: the cases of `eval search`, or `search.examples`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from trunkline_common.errors import UsageError
from trunkline_common.json_values import is_array, is_object
from trunkline_common.tables import Field, is_json, plain_name, read_records, read_table

_FIELDS = (
    Field("query", ("question", "request", "task", "查询", "问题"), required=True),
    Field("relevant", ("tools", "tool", "expected", "工具"), required=True, gathers=True),
)


@dataclass(frozen=True, slots=True)
class LabelledQuery:
    """One row of the file."""

    line: int
    query: str
    labels: tuple[str, ...]
    """Names of tools, as they were written. Empty if no tool fits."""


def read_labelled_queries(path: Path, sheet: str | None = None) -> Iterator[LabelledQuery]:
    """A fault is a `TrunklineError` that names the file and the line."""
    for line, query, labels in _read_rows(path, sheet):
        if not isinstance(query, str) or not any(map(str.isalnum, query)):
            raise UsageError(f"{path}, line {line}: there is no query.")
        yield LabelledQuery(line, query, tuple(labels))


def _read_rows(path: Path, sheet: str | None) -> Iterator[tuple[int, object, list[str]]]:
    if not is_json(path):
        for row in read_table(path, _FIELDS, sheet=sheet):
            if row.overflows:
                raise UsageError(f"{path}, line {row.line}: it has more cells than the header.")
            yield row.line, row.get("query"), _split_labels(" ".join(row.all("relevant")))
        return
    for line, record in read_records(path):
        given = {plain_name(key): value for key, value in record.items()}
        query, labels = (
            next((given[key] for key in (field.name, *field.aliases) if key in given), None)
            for field in _FIELDS
        )
        if labels is None:
            raise UsageError(
                f"{path}, line {line}: there is no `relevant`. If no tool fits, give []."
            )
        yield line, query, _read_labels(labels)


def _read_labels(value: object) -> list[str]:
    if isinstance(value, str):
        return _split_labels(value)
    if is_array(value):
        return list(map(_label_as_text, value))
    return [_label_as_text(value)] if value else []


def _label_as_text(label: object) -> str:
    return f"{label.get('server')}__{label.get('name')}" if is_object(label) else str(label)


def _split_labels(text: str) -> list[str]:
    """It also reads `['a', 'b']`, which is how a data frame writes a list into a cell."""
    return re.findall(r"""[^\s,;|，；、\[\]'"]+""", text)
