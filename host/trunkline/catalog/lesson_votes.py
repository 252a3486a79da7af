"""Which lessons count for a person, and how they change a ranking."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from trunkline.catalog.lessons import Lesson
from trunkline_common.search.fusion import Scores

SAME_REQUEST = 0.7
"""The similarity from which two requests are taken to ask for the same."""

_WEIGHT = 1.4
_MAX_LIFTED = 2
_MIN_OTHER_PERSONS = 2


@dataclass(frozen=True, slots=True)
class Vote:
    """The lesson that speaks most for a tool."""

    lesson: Lesson
    similarity: float


def count_votes(
    similar: Iterable[tuple[Lesson, float]],
    person: str | None,
    rows_of: Callable[[str], list[int]],
) -> dict[int, Vote]:
    """By the tool's row in a view. `similar` has the most similar first.

    Only a tool's best lesson counts, so repetition adds nothing. The lessons of others count only
    when several persons agree. So nobody alone can steer another's search, or be seen through it.
    """
    votes: dict[int, Vote] = {}
    others: dict[int, set[str]] = {}
    for lesson, similarity in similar:
        for name in lesson.tools:
            for row in rows_of(name):
                if row in votes:
                    continue
                if lesson.person is not None and lesson.person != person:
                    others.setdefault(row, set()).add(lesson.person)
                    if len(others[row]) < _MIN_OTHER_PERSONS:
                        continue
                votes[row] = Vote(lesson, similarity)
    return votes


def lift(scores: Scores, votes: dict[int, Vote], protected: int | None) -> Scores:
    """Raise the tools that have votes. Only the same request passes the `protected` tool.

    Few are raised, since each pushes down the tools that nobody has used.
    """
    known, spread = np.nan_to_num(scores), spread_of(scores)
    raised = {row: known[row] + _WEIGHT * spread * vote.similarity for row, vote in votes.items()}
    same = [row for row, vote in votes.items() if vote.similarity >= SAME_REQUEST]
    best = sorted(raised, key=lambda row: -raised[row])[:_MAX_LIFTED]
    lifted = scores.copy()
    for row in (*best, *same):
        lifted[row] = raised[row]
    if protected is not None:
        lifted[protected] = np.nanmax(lifted) + 0.01 * spread
    for row in same:
        lifted[row] += 2 * _WEIGHT * spread
    return lifted


def spread_of(scores: Scores) -> float:
    """How far the best score is above the mean: a unit that suits any fusion and size of list."""
    known = np.nan_to_num(scores)
    return float(known.max() - known.mean()) or 1
