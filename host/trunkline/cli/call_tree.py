"""Calls as a terminal shows them: a tree of inner calls, and the code that made them."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from trunkline.cli.output import print_rows, print_text

if TYPE_CHECKING:
    from trunkline.store.rows import CallRow, CallTree

AllCallsOption = Annotated[
    bool, typer.Option("--all", help="Show every inner call, however many there are.")
]
_MAX_SHOWN_CALLS = 50
_COLUMNS = ["id", "step", "tool", "status", "duration_ms", "arguments"]
_QUALIFIERS = {
    "replayed": "not run again",
    "joined": "not run again",
    "held": "not sent",
    "resent": "resent",
}
_SETTLEMENTS = {
    "disputed": "disputed",
    "applied": "settled",
    "not applied": "settled as not applied",
}


def describe_status(row: "CallRow") -> str:
    """With a word for what a reader of the status alone would get wrong."""
    from trunkline.store.rows import settlement_of

    settlement = settlement_of(row)
    qualifier = _SETTLEMENTS[settlement] if settlement else _QUALIFIERS.get(row["relation"] or "")
    return f"{row['status']} ({qualifier})" if qualifier else row["status"]


def print_code(lines: Sequence[str]) -> None:
    width = len(str(len(lines)))
    numbered = (f"{number:{width}} | {line}".rstrip() for number, line in enumerate(lines, 1))
    print_text("\n".join(["", "Code:", *numbered]))


def print_inner_calls(title: str, tree: "CallTree", *, show_all: bool) -> None:
    if tree["calls"]:
        print_text(f"\n{title}")
        print_call_tree(tree["calls"], show_all=show_all, unread=tree["left_out"])


def print_call_tree(
    calls: "Sequence[CallRow]", *, show_all: bool, unread: dict[str, int] | None = None
) -> None:
    """`unread` counts, by status, further calls that are not in `calls`."""
    from trunkline.store.call_tree import tree_of

    tree = tree_of(calls, None if show_all else _MAX_SHOWN_CALLS)
    rows = [
        {
            **call,
            "step": _step_of(call),
            "tool": _indent(call["depth"]) + call["tool"],
            "status": describe_status(call),
        }
        for call in tree["calls"]
    ]
    columns = [one for one in _COLUMNS if one != "step" or any(row["step"] for row in rows)]
    print_rows(rows, columns, False, empty="No calls.")
    if left_out := Counter(tree["left_out"]) + Counter[str](unread or {}):
        counts = ", ".join(f"{count:,} {status}" for status, count in left_out.most_common())
        advice = "`trunkline calls export` has them." if show_all else "Add --all to see them."
        print_text(f"Not shown: {left_out.total():,} more ({counts}). {advice}")
    ids = {call["id"] for call in calls}
    for call in tree["calls"]:
        if call["relation"] == "continued" and call["earlier_call"] not in ids:
            print_text(f"{call['id']} continued an earlier call: trunkline calls show {call['id']}")


def _step_of(call: "CallRow") -> str | None:
    """A model's own id for a call says nothing. That of a plan's item ends in its index."""
    id_ = call["tool_call_id"]
    return id_ if call["parent"] or (id_ or "").endswith("]") else None


def _indent(depth: int) -> str:
    """Not spaces, which a table's cell does not keep."""
    return "│ " * (depth - 1) + "├ " if depth else ""
