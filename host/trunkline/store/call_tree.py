"""Calls under the calls that made them, and which of them to show when there are many."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from trunkline.store.rows import (
    CANCELLED,
    OK,
    RUNNING,
    UNKNOWN,
    CallOutline,
    CallRow,
    CallTree,
    TreeCallRow,
    events_disagree,
)
from trunkline_common.errors import Code

OutlineT = TypeVar("OutlineT", bound=CallOutline)

MAX_TREE_CALLS = 5000
"""The most that are read for one call."""
_UNKNOWN_RANK, _WAITING_RANK, _FAILED_RANK, _CANCELLED_RANK, _OK_RANK = range(5)
_RANKS = {
    UNKNOWN: _UNKNOWN_RANK,
    RUNNING: _WAITING_RANK,
    Code.APPROVAL_REQUIRED.value: _WAITING_RANK,
    CANCELLED: _CANCELLED_RANK,
    OK: _OK_RANK,
}


def attention_rank(call: CallOutline) -> int:
    """The lower it is, the more a reader needs to see the call."""
    if events_disagree(call["history"]):
        return _UNKNOWN_RANK
    return _RANKS.get(call["status"], _FAILED_RANK)


def choose_calls(calls: Sequence[OutlineT], limit: int) -> set[str]:
    """The ids of about `limit` calls. A chosen call's parents are chosen too.

    Calls that did not succeed come first, then outer calls, then writes, then the earliest.
    """
    parents = {call["id"]: call["parent"] for call in calls}
    ranked = sorted(
        _depth_first(calls),
        key=lambda one: (attention_rank(one[0]), one[1], one[0]["effect"] == "read"),
    )
    chosen: set[str] = set()
    for call, _ in ranked:
        if len(chosen) >= limit:
            break
        id_ = call["id"]
        while id_ is not None and id_ in parents and id_ not in chosen:
            chosen.add(id_)
            id_ = parents[id_]
    return chosen


def make_tree(calls: Sequence[CallOutline], shown: Mapping[str, CallRow]) -> CallTree:
    """`calls` are in the order of their start. Those that are not in `shown` are only counted."""
    rows: list[TreeCallRow] = [
        {**shown[call["id"]], "depth": depth}
        for call, depth in _depth_first(calls)
        if call["id"] in shown
    ]
    left_out = Counter(call["status"] for call in calls if call["id"] not in shown)
    return {"calls": rows, "left_out": dict(left_out)}


def tree_of(calls: Sequence[CallRow], limit: int | None) -> CallTree:
    """`calls` are in the order of their start. One whose parent is not among them is at the top."""
    chosen = choose_calls(calls, len(calls) if limit is None else limit)
    return make_tree(calls, {call["id"]: call for call in calls if call["id"] in chosen})


def _depth_first(calls: Sequence[OutlineT]) -> Iterator[tuple[OutlineT, int]]:
    ids = {call["id"] for call in calls}
    children: defaultdict[str | None, list[OutlineT]] = defaultdict(list)
    for call in calls:
        children[call["parent"] if call["parent"] in ids else None].append(call)
    waiting = [(call, 0) for call in reversed(children[None])]
    while waiting:
        call, depth = waiting.pop()
        yield call, depth
        waiting += [(child, depth + 1) for child in reversed(children.get(call["id"], []))]
