"""The geometry of a run's timeline, its graph of steps and a chart. The templates draw them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from graphlib import TopologicalSorter

from trunkline.agent.runs import Run, StepSummary
from trunkline.store.rows import TransitionRow, TreeCallRow

_NODE_WIDTH, _NODE_HEIGHT = 208, 62
_COLUMN_GAP, _ROW_GAP = 40, 14


@dataclass
class TimelineBar:
    """A bar in a timeline, for either a state or a call. Times are in milliseconds."""

    transition: TransitionRow | None
    call: TreeCallRow | None
    start: float
    ms: float
    order: float
    """The time that the bars are sorted by."""
    left: float = 0
    """In percent, like `width`."""
    width: float = 0


@dataclass(frozen=True)
class GraphNode:
    """A step of a plan or a skill, with its position in pixels."""

    id: str
    label: str
    after: list[str]
    status: str
    x: int
    y: int


@dataclass(frozen=True)
class StepGraph:
    """The steps of a run and their dependencies, laid out in columns."""

    nodes: list[GraphNode]
    edges: list[str]
    """SVG paths."""
    width: int
    height: int
    node_width: int = _NODE_WIDTH
    node_height: int = _NODE_HEIGHT


def layout_timeline(run: Run, calls: Sequence[TreeCallRow]) -> list[TimelineBar]:
    """A bar for each state and each call. The time that the run spent waiting is left out.

    Inner calls stay under the call that made them.
    """
    bars: list[TimelineBar] = []
    spans: list[tuple[float, float]] = []
    entered = 0.0
    for transition in run.transitions:
        end = _to_ms(transition["at"])
        start = end - transition["ms"]
        spans.append((start, end))
        bars.append(TimelineBar(transition, None, start, transition["ms"], order=entered))
        entered = end
    outer_start = 0.0
    for call in calls:
        start = _to_ms(call["started"])
        if call["depth"] == 0:
            outer_start = start
        bars.append(TimelineBar(None, call, start, call["duration_ms"] or 0, order=outer_start))

    def worked_until(time: float) -> float:
        return sum(max(0, min(time, end) - start) for start, end in spans)

    total = max([1, *(worked_until(bar.start) + bar.ms for bar in bars)])
    for bar in bars:
        bar.width = round(max(0.8, 100 * bar.ms / total), 2)
        bar.left = round(min(100 * worked_until(bar.start) / total, 100 - bar.width), 2)
    return sorted(bars, key=lambda bar: bar.order)


def layout_graph(steps: Sequence[StepSummary]) -> StepGraph | None:
    """For the result of `Agent.steps_of`. A step is to the right of all that it needs."""
    if not steps:
        return None
    after = {step["id"]: step["after"] for step in steps}
    columns: dict[str, int] = {}
    for id_ in TopologicalSorter[str](after).static_order():
        columns[id_] = max((columns[other] + 1 for other in after.get(id_, [])), default=0)
    nodes: dict[str, GraphNode] = {}
    rows_used = Counter[int]()
    for step in steps:
        id_ = step["id"]
        column = columns[id_]
        x = 1 + column * (_NODE_WIDTH + _COLUMN_GAP)
        y = 1 + rows_used[column] * (_NODE_HEIGHT + _ROW_GAP)
        nodes[id_] = GraphNode(id_, step["does"], step["after"], step["status"], x, y)
        rows_used[column] += 1
    return StepGraph(
        list(nodes.values()),
        [_edge(nodes[id_], node) for node in nodes.values() for id_ in node.after if id_ in nodes],
        width=max(node.x for node in nodes.values()) + _NODE_WIDTH + 1,
        height=max(node.y for node in nodes.values()) + _NODE_HEIGHT + 1,
    )


def axis_maximum(values: list[float | None]) -> int:
    """A round, even number that is at least as large as every value."""
    largest = max([2, *filter(None, values)])
    unit = 10 ** math.floor(math.log10(largest))
    return next(unit * step for step in (2, 4, 6, 8, 10) if unit * step >= largest)


def _edge(source: GraphNode, target: GraphNode) -> str:
    x1, y1 = source.x + _NODE_WIDTH, source.y + _NODE_HEIGHT // 2
    x2, y2 = target.x, target.y + _NODE_HEIGHT // 2
    bend = x2 - _COLUMN_GAP // 2
    return f"M{x1} {y1}H{x2 - _COLUMN_GAP}C{bend} {y1} {bend} {y2} {x2 - 6} {y2}h5m-5 -4l5 4l-5 4"


def _to_ms(iso: str) -> float:
    return datetime.fromisoformat(iso).timestamp() * 1000
