"""Which rows of `run_code` and of its calls belong in the report of a run's writes."""

from collections import Counter

from trunkline.catalog.builtin import BUILTIN_SOURCE, RUN_CODE
from trunkline.store.rows import CANCELLED, OK, CallRow, RunCall
from trunkline_common.json_values import digest


def find_superseded(calls: list[RunCall]) -> set[str]:
    """The rows of code that say nothing about what became of the run's writes.

    Of the calls of code, only the last that wrote counts: it may have stopped before its other
    writes. A write that was left unsent counts unless a later call was that write.
    """
    rows = [call.row for call in calls if call.row["effect"] != "read"]
    code_ids = {row["id"] for row in rows if is_code(row)}
    inner = [row for row in rows if row["parent"] in code_ids]
    if not inner:
        return code_ids
    writers = [row["parent"] for row in inner if row["status"] == OK]
    superseded, later = code_ids.difference(writers[-1:]), Counter[str]()
    for row in reversed(rows):
        write = digest([row["tool"], row["arguments"]])
        is_unsent = row["parent"] in code_ids and row["status"] == CANCELLED and not row["attempts"]
        if is_unsent and later[write]:
            later[write] -= 1
            superseded.add(row["id"])
        else:
            later[write] += 1
    return superseded


def is_code(row: CallRow) -> bool:
    return row["server"] == BUILTIN_SOURCE and row["tool"] == RUN_CODE
