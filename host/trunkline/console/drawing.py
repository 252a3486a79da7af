"""Where things go in a timeline, a graph of steps and a chart. The templates draw them."""

import math
from datetime import datetime
from graphlib import TopologicalSorter

from trunkline.agent.runs import Run
from trunkline_common.json_values import Json

_WIDE, _HIGH, _ACROSS, _DOWN = 208, 62, 40, 14


def timeline(run: Run) -> list[Json]:
    """Each state and each call, with its `left` and `width` in percent. Waits are cut out."""
    rows: list[Json] = []
    spans: list[tuple[float, float]] = []
    entered = 0.0
    for move in run.transitions:
        end = _ms(move["at"])
        spans.append((start := end - move["ms"], end))
        rows.append({"move": move, "call": None, "start": start, "ms": move["ms"], "turn": entered})
        entered = end
    for call in run.calls:
        start, ms = _ms(call["started"]), call["duration_ms"] or 0
        rows.append({"move": None, "call": call, "start": start, "ms": ms, "turn": start})

    def worked_until(moment: float) -> float:
        return sum(max(0, min(moment, end) - start) for start, end in spans)

    total = max([1, *(worked_until(row["start"]) + row["ms"] for row in rows)])
    for row in rows:
        row["width"] = round(max(0.8, 100 * row["ms"] / total), 2)
        row["left"] = round(min(100 * worked_until(row["start"]) / total, 100 - row["width"]), 2)
    return sorted(rows, key=lambda row: row["turn"])


def graph(steps: list[Json]) -> Json | None:
    """A step stands one column to the right of the last that it needs."""
    if not steps:
        return None
    after = {step["id"]: step["after"] for step in steps}
    column: dict[str, int] = {}
    for id_ in TopologicalSorter[str](after).static_order():
        column[id_] = max((column[other] + 1 for other in after.get(id_, [])), default=0)
    nodes: dict[str, Json] = {}
    for step in steps:
        place = column[step["id"]]
        above = sum(column[id_] == place for id_ in nodes)
        nodes[step["id"]] = step | {
            "x": 1 + place * (_WIDE + _ACROSS),
            "y": 1 + above * (_HIGH + _DOWN),
        }
    edges = [_edge(nodes[a], node) for node in nodes.values() for a in node["after"] if a in nodes]
    return {
        "nodes": list(nodes.values()),
        "edges": edges,
        "box": (_WIDE, _HIGH),
        "width": max(node["x"] for node in nodes.values()) + _WIDE + 1,
        "height": max(node["y"] for node in nodes.values()) + _HIGH + 1,
    }


def ceiling(values: list[float | None]) -> int:
    """A round, even number at or above them all, for the top of an axis."""
    most = max([2, *filter(None, values)])
    unit = 10 ** math.floor(math.log10(most))
    return next(unit * step for step in (2, 4, 6, 8, 10) if unit * step >= most)


def _edge(source: Json, target: Json) -> str:
    x1, y1 = source["x"] + _WIDE, source["y"] + _HIGH // 2
    x2, y2 = target["x"], target["y"] + _HIGH // 2
    bend = x2 - _ACROSS // 2
    return f"M{x1} {y1}H{x2 - _ACROSS}C{bend} {y1} {bend} {y2} {x2 - 6} {y2}h5m-5 -4l5 4l-5 4"


def _ms(iso: str) -> float:
    return datetime.fromisoformat(iso).timestamp() * 1000
