"""How well tool search does on labelled queries."""

import statistics
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from typing_extensions import TypedDict

from trunkline.calls.exposure import MAX_QUERY_CHARS, ToolRow
from trunkline.catalog.labelled_queries import read_labelled_queries
from trunkline.host import Host
from trunkline.registry.document import find_similar
from trunkline_common.errors import UsageError
from trunkline_common.json_values import compact_json
from trunkline_common.progress import track

_DEPTH = 10


@dataclass(frozen=True)
class SearchCase:
    """A query, with the tools that a search should find for it."""

    line: int
    query: str
    relevant: frozenset[str]
    """Empty if no tool fits."""


class SearchMiss(TypedDict):
    """A case in which the search missed a relevant tool, or was confident although none fits."""

    line: int
    query: str
    missing: list[str]
    found: list[str]


class SearchScores(TypedDict):
    """The result of `eval search`. A mean over no cases is None."""

    queries: int
    recall_at_1: float | None
    recall_at_5: float | None
    recall_at_10: float | None
    mrr: float | None
    all_found: float | None
    confident_when_one_fits: float | None
    unsure_when_none_fits: float | None
    median_ms: float
    p95_ms: float
    tokens: int
    misses: list[SearchMiss]


@dataclass(frozen=True)
class _SearchTrial:
    """What the search gave for one case."""

    case: SearchCase
    found: list[str]
    confident: bool
    ms: float
    tokens: int

    def recall(self, depth: int) -> float:
        return len(self.case.relevant.intersection(self.found[:depth])) / len(self.case.relevant)

    @property
    def reciprocal_rank(self) -> float:
        return next(
            (1 / n for n, name in enumerate(self.found, 1) if name in self.case.relevant), 0
        )

    @property
    def is_miss(self) -> bool:
        return self.recall(_DEPTH) < 1 if self.case.relevant else self.confident


async def evaluate(
    host: Host, path: Path, principal: str, sheet: str | None = None, person: str | None = None
) -> SearchScores:
    cases = read_cases(path, await host.tools(principal=principal, person=person), sheet)
    search = partial(host.search, limit=_DEPTH, principal=principal, person=person, learn=False)
    await search(cases[0].query)  # this builds the index, which is not timed
    trials: list[_SearchTrial] = []
    for case in track(cases, "Searching"):
        started = time.perf_counter()
        answer = await search(case.query)
        ms, names = (time.perf_counter() - started) * 1000, [t["name"] for t in answer["tools"]]
        tokens = len(compact_json(answer | {"tools": answer["tools"][:5]}).encode()) // 4
        trials.append(_SearchTrial(case, names, answer["confident"], ms, tokens))
    return _scores(trials)


def _scores(trials: list[_SearchTrial]) -> SearchScores:
    fitting = [trial for trial in trials if trial.case.relevant]
    times = sorted(trial.ms for trial in trials)
    return {
        "queries": len(trials),
        "recall_at_1": _mean([t.recall(1) for t in fitting]),
        "recall_at_5": _mean([t.recall(5) for t in fitting]),
        "recall_at_10": _mean([t.recall(10) for t in fitting]),
        "mrr": _mean([t.reciprocal_rank for t in fitting]),
        "all_found": _share([not t.is_miss for t in fitting]),
        "confident_when_one_fits": _share([t.confident for t in fitting]),
        "unsure_when_none_fits": _share([not t.confident for t in trials if not t.case.relevant]),
        "median_ms": round(statistics.median(times), 1),
        "p95_ms": round(times[int(len(times) * 0.95)], 1),
        "tokens": round(statistics.mean(trial.tokens for trial in trials)),
        "misses": [
            {
                "line": t.case.line,
                "query": t.case.query,
                "missing": sorted(t.case.relevant.difference(t.found)),
                "found": t.found[:3],
            }
            for t in trials
            if t.is_miss
        ],
    }


def _mean(values: list[float]) -> float | None:
    return round(statistics.fmean(values), 3) if values else None


def _share(conditions: list[bool]) -> float | None:
    return round(conditions.count(True) / len(conditions), 3) if conditions else None


def read_cases(path: Path, tools: list[ToolRow], sheet: str | None = None) -> list[SearchCase]:
    """Any wrong label is an error, because it would otherwise be scored as a miss."""
    names: dict[str, set[str]] = {}
    for tool in tools:
        for spelling in (tool["tool"], f"{tool['server']}__{tool['tool']}"):
            names.setdefault(spelling, set()).add(tool["name"])
    names |= {tool["name"]: {tool["name"]} for tool in tools}
    cases: list[SearchCase] = []
    problems: list[str] = []
    for row in read_labelled_queries(path, sheet):
        for label in row.labels:
            if len(candidates := names.get(label, ())) != 1:
                hint = ", ".join(sorted(candidates) or find_similar(label, names))
                what = "could be several tools" if candidates else "is no permitted tool"
                advice = f" Try: {hint}" if hint else ""
                problems.append(f"{path}, line {row.line}: {label} {what}.{advice}")
        if len(problems) >= 20:
            break
        if not problems:
            relevant = frozenset(name for label in row.labels for name in names[label])
            cases.append(SearchCase(row.line, row.query[:MAX_QUERY_CHARS], relevant))
    if problems or not cases:
        raise UsageError("\n".join(problems) or f"{path} has no cases.")
    return cases
