"""Lessons, indexed by their terms and vectors. It never changes, so a search needs no lock."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from trunkline.catalog.actions import RequestedAction, requested_action
from trunkline.catalog.lessons import MAX_LESSON_CHARS, Lesson
from trunkline.catalog.query_terms import weighted_terms
from trunkline.catalog.verbs import ANY
from trunkline_common.search.fusion import Scores
from trunkline_common.search.inverted_index import TermCounts
from trunkline_common.search.vector_cache import Vector
from trunkline_common.search.vector_table import cosines

_MEANING_SHARE = 0.7
# Below these similarities, two requests have nothing to do with each other.
_UNRELATED, _UNRELATED_BY_TERMS = 0.35, 0.2
_IF_ACTION_IS_UNSURE = 0.4
_STORED_TYPE = np.dtype("<f2")


@dataclass(frozen=True)
class IndexedLesson:
    """A lesson with what it is compared by."""

    lesson: Lesson
    terms: TermCounts
    vector: Vector | None = None
    is_embedded: bool = False
    """The model has seen it. It has no vector even so, if the model cannot read it."""

    @cached_property
    def action(self) -> RequestedAction:
        return requested_action(self.lesson.query)


class LessonIndex:
    """Finds the lessons that resemble a request."""

    def __init__(self, entries: Sequence[IndexedLesson] = ()) -> None:
        self.entries = entries
        self.unembedded = [entry.lesson for entry in entries if not entry.is_embedded]

    def with_lessons(self, lessons: Iterable[Lesson]) -> "LessonIndex":
        """The index for other lessons. A known one keeps its terms and its vector."""
        known = {entry.lesson: entry for entry in self.entries}
        return LessonIndex([known.get(lesson) or _entry(lesson) for lesson in lessons])

    def with_vectors(self, made: Mapping[Lesson, Vector | None]) -> "LessonIndex":
        return LessonIndex(
            [
                replace(entry, vector=made[entry.lesson], is_embedded=True)
                if not entry.is_embedded and entry.lesson in made
                else entry
                for entry in self.entries
            ]
        )

    def tools_taught_to(self, person: str | None) -> set[str]:
        """By the examples, and by the person's own use."""
        taught = self._tools_by_person
        return taught.get(None, set()) | taught.get(person, set())

    def similar(
        self, query: str, vector: Vector | None, baseline: float
    ) -> list[tuple[Lesson, float]]:
        """Each with its similarity, above 0 and at most 1, and the most similar first.

        `baseline` is the model's cosine for unrelated texts.
        """
        by_terms = self._term_cosines(_unit_terms(query))
        similarity = (by_terms - _UNRELATED_BY_TERMS) / (1 - _UNRELATED_BY_TERMS)
        if vector is not None and self._vectors is not None:
            meaning = (cosines(self._vectors, vector) - baseline) / (1 - baseline)
            both = _MEANING_SHARE * meaning + (1 - _MEANING_SHARE) * by_terms
            similarity = np.where(
                np.isnan(both), similarity, (both - _UNRELATED) / (1 - _UNRELATED)
            )
        related = np.flatnonzero(similarity > 0)
        rows: list[int] = related.tolist()
        action = requested_action(query)
        found = [
            (self.entries[at].lesson, min(value, limit))
            for at, value in zip(rows, similarity[related].tolist(), strict=True)
            if (limit := _max_similarity(action, self.entries[at].action))
        ]
        return sorted(found, key=lambda pair: -pair[1])

    def _term_cosines(self, terms: TermCounts) -> Scores:
        hashes, weights, rows = self._postings
        totals = np.zeros(len(self.entries), np.float32)
        starts, ends = hashes.searchsorted(terms.hashes), hashes.searchsorted(terms.hashes, "right")
        for weight, start, end in zip(terms.counts, starts, ends, strict=True):
            totals[rows[start:end]] += weight * weights[start:end]
        return totals

    @cached_property
    def _postings(self) -> tuple[NDArray[np.int64], Scores, NDArray[np.intp]]:
        """The hash, the weight and the lesson of each term, in the order of the hashes."""
        terms = [entry.terms for entry in self.entries]
        hashes = np.concatenate([one.hashes for one in terms])
        weights = np.concatenate([one.counts for one in terms])
        rows = np.repeat(np.arange(len(terms)), [len(one.hashes) for one in terms])
        order = np.argsort(hashes)
        return hashes[order], weights[order], rows[order]

    @cached_property
    def _vectors(self) -> Vector | None:
        """A row for each entry: NaN where it has no vector."""
        some = next((entry.vector for entry in self.entries if entry.vector is not None), None)
        if some is None:
            return None
        missing = np.full_like(some, np.nan)
        return np.array([missing if one.vector is None else one.vector for one in self.entries])

    @cached_property
    def _tools_by_person(self) -> dict[str | None, set[str]]:
        tools: dict[str | None, set[str]] = {}
        for entry in self.entries:
            tools.setdefault(entry.lesson.person, set()).update(entry.lesson.tools)
        return tools


def encode_vector(vector: Vector, model: str) -> bytes:
    return _model_tag(model) + vector.astype(_STORED_TYPE).tobytes()


def decode_vector(stored: bytes | None, model: str) -> Vector | None:
    """None unless this model made it."""
    if stored is None or not stored.startswith(tag := _model_tag(model)):
        return None
    return np.frombuffer(stored, _STORED_TYPE, offset=len(tag)).astype(np.float32)


def _model_tag(model: str) -> bytes:
    return hashlib.sha256(model.encode()).digest()[:8]


def _entry(lesson: Lesson) -> IndexedLesson:
    return IndexedLesson(lesson, _unit_terms(lesson.query))


def _unit_terms(query: str) -> TermCounts:
    terms = weighted_terms(query[:MAX_LESSON_CHARS])
    length = math.hypot(*terms.values())
    return TermCounts.of({term: weight / length for term, weight in terms.items()})


def _max_similarity(one: RequestedAction, other: RequestedAction) -> float:
    """To a model, "enable the alerts" and "disable the alerts" are almost the same."""
    if f"un{one.first_word}" in other.actions or f"un{other.first_word}" in one.actions:
        return 0
    if ANY in one.actions or ANY in other.actions:
        # "Delete the old log" and "the old log" may have one subject, and are not one request.
        return _IF_ACTION_IS_UNSURE if one.is_specific or other.is_specific else math.inf
    return math.inf if one.actions & other.actions else 0
