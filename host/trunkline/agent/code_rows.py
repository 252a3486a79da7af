"""Which rows of `run_code` and of its calls belong in the report of a run's writes."""

import re
from collections import Counter

from trunkline.catalog.builtin import BUILTIN_SOURCE, RUN_CODE
from trunkline.catalog.catalog import Catalog
from trunkline.store.rows import CANCELLED, OK, CallRow, RunCall
from trunkline_common.json_values import as_object, digest

_NAME = re.compile(r"[\w-]+")


def is_code(row: CallRow) -> bool:
    return row["server"] == BUILTIN_SOURCE and row["tool"] == RUN_CODE


def find_superseded(calls: list[RunCall], catalog: Catalog) -> set[str]:
    """The ids of the rows that say nothing about what became of the run's writes."""
    rows = [call.row for call in calls if call.row["effect"] != "read"]
    if not any(map(is_code, rows)):
        return set()
    return _superseded_code(rows, catalog) | _unsent_and_made_later(rows)


def _superseded_code(rows: list[CallRow], catalog: Catalog) -> set[str]:
    """Code that failed may not have reached its writes, so it counts if it names a write's tool.

    It does not if later code names that tool too, or a later call of the model's own used it.
    """
    superseded, used_later = set[str](), set[str]()
    for row in reversed(rows):
        if is_code(row):
            names = _NAME.findall(str(as_object(row["arguments"]).get("code")))
            tools = {
                name for name in names if name in catalog.tools and catalog.tools[name].is_write
            }
            if tools <= used_later:
                superseded.add(row["id"])
            used_later |= tools
        elif row["parent"] is None and row["status"] == OK:
            used_later.add(row["tool"])
    return superseded


def _unsent_and_made_later(rows: list[CallRow]) -> set[str]:
    """The writes that code left unsent when it stopped, and that a later call was."""
    code_ids = {row["id"] for row in rows if is_code(row)}
    superseded, later = set[str](), Counter[str]()
    for row in reversed(rows):
        write = digest([row["tool"], row["arguments"]])
        is_unsent = row["parent"] in code_ids and row["status"] == CANCELLED and not row["attempts"]
        if is_unsent and later[write]:
            later[write] -= 1
            superseded.add(row["id"])
        else:
            later[write] += 1
    return superseded
