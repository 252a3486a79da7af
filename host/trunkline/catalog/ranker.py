"""Ranking tools for a request. docs/ranking.md gives the reasons for the numbers."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import MappingProxyType

from trunkline.catalog.actions import RequestedAction, requested_action
from trunkline.catalog.card import ToolCard
from trunkline.catalog.chinese_glossary import to_english
from trunkline.catalog.lesson_index import LessonIndex, decode_vector, encode_vector
from trunkline.catalog.lesson_votes import spread_of
from trunkline.catalog.lessons import Lesson
from trunkline.catalog.request_steps import implied_steps, name_locations, split_clauses
from trunkline.catalog.tool_index import IndexView, ToolIndex
from trunkline.catalog.tool_scores import ScoredTools, ToolQuery, ToolScorer
from trunkline_common.progress import track
from trunkline_common.search.embedder import MAX_CHARS, Embedder
from trunkline_common.search.fusion import top_indexes
from trunkline_common.search.glossary import Glossary
from trunkline_common.search.settings import Embeddings, EmbeddingsEndpoint, Fusion
from trunkline_common.search.vector_cache import Vector, round_as_stored

_MAX_QUERY_CHARS = 20_000
_BATCH = 128
_MAX_CLAUSES, _MAX_STEPS = 12, 4
_STEP_CHOICES, _STEP_TOLERANCE = 10, 0.3
_PLACES_FOR_STEPS = 5
"""The best tool for each step is among this many first results."""


@dataclass(frozen=True, slots=True)
class RankedTools:
    """The names of the best tools for a request, best first."""

    names: list[str]
    confident: bool
    """False when no tool seems to fit."""


class ToolRanker:
    """A search engine over tools. It is thread-safe, and a search never waits for indexing."""

    def __init__(
        self,
        embeddings: Embeddings,
        *,
        fusion: Fusion = "score",
        glossary: Mapping[str, Sequence[str]] = MappingProxyType({}),
    ) -> None:
        self._embedder, self._glossary = Embedder(embeddings), Glossary(glossary)
        self._is_remote = isinstance(embeddings, EmbeddingsEndpoint)
        self._fusion: Fusion = fusion
        self._index, self._lessons = ToolIndex(), LessonIndex()
        self._new_vectors: dict[Lesson, bytes] = {}
        self._changing, self._embedding = threading.Lock(), threading.Lock()

    def update(self, cards: Iterable[ToolCard]) -> None:
        """Make this whole list searchable by keywords. Only what changed is indexed again."""
        with self._changing:
            self._index = self._index.with_tools(cards)

    def teach(self, lessons: Iterable[Lesson]) -> None:
        """Replace all lessons. They count by their keywords until `embed` has run."""
        with self._changing:
            self._lessons = self._lessons.with_lessons(lessons)

    def embed(self, progress: bool = False) -> None:
        """Block until all have their vectors, or the model has failed, or `close` is called."""
        if not self._embedder.load():
            return
        with self._embedding:
            self._embedder.calibrate()
            while unembedded := sorted(self._index.unembedded):
                pairs = self._vectors_of(unembedded)
                made = dict(track(pairs, "Indexing tools", len(unembedded)) if progress else pairs)
                with self._changing:
                    self._index = self._index.with_vectors(made)
                if len(made) < len(unembedded):
                    return
            if lessons := self._lessons.unembedded:
                vectors = dict(self._lesson_vectors(lessons))
                with self._changing:
                    self._lessons = self._lessons.with_vectors(vectors)

    @property
    def can_embed_more(self) -> bool:
        """Some vectors are missing because the model failed, and it may be asked again by now."""
        is_incomplete = bool(self._index.unembedded or self._lessons.unembedded)
        return is_incomplete and bool(self._embedder.identity) and not self._embedder.is_paused

    def take_new_vectors(self) -> dict[Lesson, bytes]:
        """Those that were made for lessons from use, to be stored with them."""
        with self._changing:
            taken, self._new_vectors = self._new_vectors, {}
        return taken

    def search(
        self,
        query: str,
        limit: int,
        allowed: frozenset[str] | None = None,
        person: str | None = None,
    ) -> RankedTools:
        """The best of the `allowed` tools, ranked as if there were no others."""
        index, query = self._index, query[:_MAX_QUERY_CHARS]
        view = index.keywords.view(allowed)
        if not view.tools:
            return RankedTools([], False)
        scorer = ToolScorer(
            index, view, self._lessons, person, self._fusion, self._embedder.baseline
        )
        clauses = split_clauses(query)
        [whole] = map(scorer.score, self._queries({query: clauses or [query]}))
        order: list[int] = top_indexes(whole.scores, limit).tolist()
        if (places := min(limit, _PLACES_FOR_STEPS)) > 1:
            for_steps = self._tools_for_steps(scorer, implied_steps(query), clauses, order[:places])
            order = _with_tools_among_first(order, for_steps, places)
        named = _named(index, view, query)
        positions = dict.fromkeys([*named, *view.positions[order].tolist()])
        names = [index.keywords.entries[at].card.key for at in positions]
        return RankedTools(names[:limit], bool(named) or whole.confident)

    def close(self) -> None:
        self._embedder.close()

    def _tools_for_steps(
        self, scorer: ToolScorer, implied: list[str], clauses: list[str], shown: list[int]
    ) -> list[int]:
        """A clause whose best keyword match is shown anyway is not embedded, which is slow."""
        by_keywords = {clause: scorer.best_by_keywords(clause) for clause in clauses[:_MAX_CLAUSES]}
        tools = [row for row in by_keywords.values() if row is not None and row in shown]
        steps = [*implied, *(clause for clause, row in by_keywords.items() if row not in shown)]
        queries = {step: [step] for step in steps[:_MAX_STEPS]}
        for step, scored in zip(queries, map(scorer.score, self._queries(queries)), strict=True):
            if scored.confident:
                tools.append(_tool_for(scored, [] if step in implied else shown))
        return tools

    def _queries(self, clauses_by_text: Mapping[str, Sequence[str]]) -> list[ToolQuery]:
        texts = list(map(self._glossary.expand, clauses_by_text))
        all_actions = [_actions(*one) for one in clauses_by_text.items()]
        readable = list(map(self._readable, texts))
        return [
            ToolQuery(text, vector, is_translated=text != embedded, actions=its_actions)
            for text, embedded, vector, its_actions in zip(
                texts, readable, self._query_vectors(readable), all_actions, strict=True
            )
        ]

    def _query_vectors(self, texts: Sequence[str]) -> list[Vector | None]:
        if self._index.vectors is None:
            return [None] * len(texts)
        if not self._is_remote or len(texts) < 2:
            return list(map(self._embedder.query, texts))
        with ThreadPoolExecutor(len(texts)) as pool:
            return list(pool.map(self._embedder.query, texts))

    def _readable(self, text: str) -> str:
        return text if self._embedder.can_read(text) else to_english(text[:MAX_CHARS])

    def _vectors_of(self, summaries: Sequence[str]) -> Iterator[tuple[str, Vector | None]]:
        for at in range(0, len(summaries), _BATCH):
            batch = summaries[at : at + _BATCH]
            vectors = self._embedder.documents([self._readable(text) for text in batch])
            if vectors is None or self._embedder.closed:
                return
            yield from zip(batch, vectors, strict=True)

    def _lesson_vectors(self, lessons: Sequence[Lesson]) -> Iterator[tuple[Lesson, Vector | None]]:
        """It stops if the model fails. Nothing that a person asked goes into the vector cache.

        That cache is never emptied, and a lesson must be forgotten with the record.
        """
        embedder, model = self._embedder, self._embedder.identity
        examples = [lesson for lesson in lessons if lesson.person is None]
        if (vectors := embedder.documents([one.query for one in examples])) is not None:
            yield from zip(examples, vectors, strict=True)
        for lesson in (lesson for lesson in lessons if lesson.person is not None):
            vector = decode_vector(lesson.vector, model)
            if vector is None and (vector := embedder.query(lesson.query)) is not None:
                vector = round_as_stored(vector)
                with self._changing:
                    self._new_vectors[lesson] = encode_vector(vector, model)
            if embedder.closed or (vector is None and embedder.is_paused):
                return
            yield lesson, vector


def _actions(request: str, clauses: Sequence[str]) -> list[RequestedAction]:
    return [
        requested_action(name_locations(clause), name_locations(request.partition(clause)[0]))
        for clause in clauses[:_MAX_CLAUSES]
        if clause
    ] or [requested_action("")]


def _with_tools_among_first(order: list[int], tools: list[int], places: int) -> list[int]:
    """Those that are not there yet take the last of these places. The first tool stays first."""
    needed = list(dict.fromkeys([*order[:1], *tools]))[:places]
    others = [row for row in order[:places] if row not in needed]
    kept = {*needed, *others[: places - len(needed)]}
    return list(dict.fromkeys([*(row for row in order[:places] if row in kept), *needed, *order]))


def _tool_for(step: ScoredTools, shown: list[int]) -> int:
    """Its best tool, unless one that is shown anyway is almost as good."""
    best: list[int] = top_indexes(step.scores, _STEP_CHOICES).tolist()
    enough = step.scores[best[0]] - _STEP_TOLERANCE * spread_of(step.scores)
    return next((row for row in best if row in shown and step.scores[row] >= enough), best[0])


def _named(index: ToolIndex, view: IndexView, query: str) -> list[int]:
    """The tools whose name or title is the whole query; first those whose name is exactly so."""
    name = query.strip().strip("`'\"")
    positions = [at for at in index.keywords.by_name.get(name.casefold(), ()) if view.mask[at]]
    cards = {at: index.keywords.entries[at].card for at in positions}
    return sorted(positions, key=lambda at: (cards[at].name != name, cards[at].own_name != name))
