"""Scoring the tools for one text: a request, or a step of one. docs/ranking.md has the reasons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trunkline.catalog.actions import RequestedAction
from trunkline.catalog.lesson_index import LessonIndex
from trunkline.catalog.lesson_votes import SAME_REQUEST, Vote, count_votes, lift, spread_of
from trunkline.catalog.query_terms import weighted_terms
from trunkline.catalog.tool_index import IndexView, ToolIndex
from trunkline.catalog.verbs import ANY, READ
from trunkline_common.search import words
from trunkline_common.search.fusion import FusedScores, RankerScores, Scores, top_indexes
from trunkline_common.search.inverted_index import Selection
from trunkline_common.search.settings import Fusion
from trunkline_common.search.vector_cache import Vector
from trunkline_common.search.vector_table import cosines

# The weight of meaning for each fusion, where keywords weigh 1.
_MEANING_WEIGHTS = {"score": 2.5, "rrf": 1.0}
_TRANSLATED_MEANING_WEIGHTS = {"score": 0.7, "rrf": 0.02}
_SERVER_WEIGHT = 0.5
_NO_FIT_PENALTY = 0.1
_VERB_WEIGHT = 0.5
_MAX_JUDGED = 30
_MIN_TARGET_SHARE = 0.3
_MAX_SHORT_CHARS, _MAX_SHORT_CHINESE_CHARS = 40, 20
_SYNONYM_MEANING, _MEANING_TOLERANCE = 0.55, 0.1


@dataclass(frozen=True, slots=True)
class ToolQuery:
    """A text as it is compared with the tools."""

    text: str
    vector: Vector | None
    is_translated: bool
    """The model cannot read the text, so the vector is that of a rough translation."""
    actions: Sequence[RequestedAction]
    """One for each step."""


@dataclass(frozen=True, slots=True)
class ScoredTools:
    """The scores for one text."""

    scores: Scores
    """For each tool of a view. NaN for one that nothing found."""
    confident: bool


@dataclass(frozen=True, slots=True)
class ToolScorer:
    """Scores the tools that one person may use."""

    index: ToolIndex
    view: IndexView
    lessons: LessonIndex
    person: str | None
    fusion: Fusion
    baseline: float
    """The model's cosine for unrelated texts."""

    def score(self, query: ToolQuery) -> ScoredTools:
        terms = _verb_terms(query) | weighted_terms(query.text)
        keywords = self.index.keywords.postings.scores(terms, self.view.mask)
        meaning = self._meaning(query)
        scores = self._with_servers(self._fuse(query, keywords, meaning))
        step_fits = [self._fits(query, request, scores, meaning) for request in query.actions]
        fits: Selection = np.any(step_fits, axis=0)
        scores[~fits] -= _NO_FIT_PENALTY * spread_of(scores)
        # If the best tool fits, those beside it only add to the evidence for its subject.
        evidence = np.ones_like(fits) if fits[top_indexes(scores, 1)].any() else fits
        overlap = _overlap(keywords, evidence, sum(terms.values()))
        confident = _is_confident(query, overlap, meaning, evidence) and all(
            its_fits.any()
            for request, its_fits in zip(query.actions, step_fits, strict=True)
            if request.is_specific
        )
        if confident and all(_is_strict(query, request) for request in query.actions):
            # The verb is a rare word, and so favours a tool that has it with another target.
            best_fit = np.nanargmax(np.where(fits, scores, np.nan))
            scores[best_fit] = np.nanmax(scores) + 0.01 * spread_of(scores)
        scored = ScoredTools(scores, confident)
        return self._with_lessons(query, scored) if self.lessons.entries else scored

    def best_by_keywords(self, text: str) -> int | None:
        keywords = self.index.keywords.postings.scores(weighted_terms(text), self.view.mask)
        return int(keywords.argmax()) if keywords.any() else None

    def _meaning(self, query: ToolQuery) -> Scores | None:
        """0 for a tool that has nothing to do with the text, and at most 1."""
        if self.index.vectors is None or query.vector is None:
            return None
        found = cosines(self.index.vectors, query.vector)[self.view.mask]
        return None if np.isnan(found).all() else (found - self.baseline) / (1 - self.baseline)

    def _fuse(self, query: ToolQuery, keywords: Scores, meaning: Scores | None) -> Scores:
        rankings = [RankerScores("keywords", keywords)]
        if meaning is not None:
            weights = _TRANSLATED_MEANING_WEIGHTS if query.is_translated else _MEANING_WEIGHTS
            as_cosines = self.baseline + meaning * (1 - self.baseline)
            rankings.append(RankerScores("meaning", as_cosines, weights[self.fusion]))
        scores = FusedScores(rankings, self.fusion).scores
        if meaning is None:
            scores[keywords == 0] = np.nan
        return scores

    def _with_servers(self, scores: Scores) -> Scores:
        """A task tends to need several tools of one server, so each gains from its best."""
        tops = np.zeros(len(scores), np.float32)
        np.maximum.at(tops, self.view.servers, np.nan_to_num(scores))
        return (scores + _SERVER_WEIGHT * tops[self.view.servers]).astype(np.float32)

    def _can_do(self, row: int, query: ToolQuery) -> bool:
        return any(map(self.view.tools[row].actions.can_do, query.actions))

    def _fits(
        self, query: ToolQuery, request: RequestedAction, scores: Scores, meaning: Scores | None
    ) -> Selection:
        """Which tools do what a step asks. Only the best are judged, and the others are no fit."""
        best: list[int] = top_indexes(scores, _MAX_JUDGED).tolist()
        tools, fits = [self.view.tools[row].actions for row in best], np.zeros(len(scores), bool)
        head = request.head_among(frozenset[str]().union(*(tool.all_targets for tool in tools)))
        if _is_strict(query, request) and any(request.target_terms):
            is_close = _are_close(query, meaning, len(scores))
            has_target = [
                tool.acts_on(request, head, is_close=is_close[row])
                for row, tool in zip(best, tools, strict=True)
            ]
        else:
            has_target = self._mention_target(query, request, meaning)[best]
        has_own_tools = any(head & tool.name_terms & tool.named_targets for tool in tools)
        has_opposite = ANY in request.actions and any(tool.undoes(request) for tool in tools)
        for row, tool, is_on_target in zip(best, tools, has_target, strict=True):
            has_action = tool.has_verb_of(request) if has_opposite else tool.can_do(request)
            fits[row] = has_action and (
                is_on_target or tool.changes_part(request, has_own_tools=has_own_tools)
            )
        return fits

    def _mention_target(
        self, query: ToolQuery, request: RequestedAction, meaning: Scores | None
    ) -> Selection:
        """A tool that lists tickets has the verb of "list the files", and is no fit for it."""
        # "Find a place to eat" says more after its target than in it.
        if ANY in request.actions or request.rest or not _is_short(query):
            return np.ones(len(self.view.tools), bool)
        terms = weighted_terms(request.target)
        keywords = self.index.keywords.postings.scores(terms, self.view.mask)
        if meaning is not None and not query.is_translated and not keywords.any():
            return meaning >= np.nanmax(meaning) - _MEANING_TOLERANCE
        has_words = keywords >= _MIN_TARGET_SHARE * keywords.max()
        return has_words | _are_close(query, meaning, len(keywords))

    def _with_lessons(self, query: ToolQuery, scored: ScoredTools) -> ScoredTools:
        vector = None if query.is_translated else query.vector
        similar = self.lessons.similar(query.text, vector, self.baseline)
        votes = count_votes(similar, self.person, self.view.rows_of)
        if not votes:
            return scored
        # After "delete a file", a model lists the files. An example is taken at its word.
        wrong = {
            row for row, vote in votes.items() if _is_use(vote) and not self._can_do(row, query)
        }
        protected = self._first_if_unused(scored.scores) if scored.confident else None
        confident = scored.confident or any(
            self._gives_confidence(vote) and row not in wrong for row, vote in votes.items()
        )
        scores = lift(scored.scores, votes, protected)
        if scored.confident and wrong:  # they rise, but not above the tool that fits
            others = scores.copy()
            others[list(wrong)] = np.nan
            scores[top_indexes(others, 1)] = np.nanmax(scores) + 0.01 * spread_of(scores)
        return ScoredTools(scores, confident)

    def _gives_confidence(self, vote: Vote) -> bool:
        """The lessons of others never do, or `confident` would tell what they searched for."""
        is_own = vote.lesson.person in (None, self.person)
        return is_own and vote.similarity >= SAME_REQUEST and vote.lesson.is_certain

    def _first_if_unused(self, scores: Scores) -> int | None:
        first = int(top_indexes(scores, 1)[0])
        card, taught = self.view.tools[first].card, self.lessons.tools_taught_to(self.person)
        return first if taught.isdisjoint((card.name, *card.other_names)) else None


def _are_close(query: ToolQuery, meaning: Scores | None, count: int) -> Selection:
    """Which tools mean so nearly the same that they may have a synonym of the target."""
    if meaning is None or query.is_translated:
        return np.zeros(count, bool)
    return meaning >= _SYNONYM_MEANING


def _is_short(query: ToolQuery) -> bool:
    limit = _MAX_SHORT_CHARS if query.text.isascii() else _MAX_SHORT_CHINESE_CHARS
    return len(query.actions) == 1 and len(query.text) <= limit


def _is_strict(query: ToolQuery, request: RequestedAction) -> bool:
    """Whether a tool has to act on the request's target, and not only mention it."""
    return request.is_specific or (request.actions.isdisjoint({READ, ANY}) and _is_short(query))


def _verb_terms(query: ToolQuery) -> dict[str, float]:
    """Most tools have an action's usual name, so "erase" and 删掉 also look for "delete".

    The targets add the word "file" to a request that only has a file's name.
    """
    names = {name for request in query.actions if request.is_specific for name in request.actions}
    targets = [request.target for request in query.actions if request.is_specific]
    return dict.fromkeys(words.query_terms(" ".join([*sorted(names), *targets])), _VERB_WEIGHT)


def _is_use(vote: Vote) -> bool:
    return vote.lesson.person is not None


def _overlap(keywords: Scores, fits: Selection, query_weight: float) -> float:
    """The best keyword score, on a scale that holds for any size of list and length of request."""
    rarest = math.log1p((len(keywords) - 0.5) / 1.5)
    return float(keywords.max(where=fits, initial=0)) / rarest / math.sqrt(max(query_weight, 1))


def _is_confident(
    query: ToolQuery, overlap: float, meaning: Scores | None, fits: Selection
) -> bool:
    if meaning is None:
        return overlap > 0.45
    closest = float(np.nan_to_num(meaning).max(where=fits, initial=0))
    if query.is_translated:
        return closest > 0.4 or overlap > 0.7
    return closest + 0.3 * overlap > 0.43
