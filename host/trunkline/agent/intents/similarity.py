"""Comparing a request with the skills' examples by embeddings, when words are not enough."""

import asyncio
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, cast

from trunkline.agent.intents.matcher import MIN_CONFIDENCE, SkillMatch
from trunkline.agent.intents.profile import SkillProfile
from trunkline.agent.intents.vocabulary import SLOT
from trunkline.registry.loader import Registry
from trunkline_common.search.settings import OFF, Embeddings

if TYPE_CHECKING:
    from trunkline_common.search.embedder import Embedder
    from trunkline_common.search.vector_cache import Vector

_TIMEOUT_SECONDS = 15
_MIN_SIMILARITY, _MIN_SIMILARITY_WITH_WORDS = 0.75, 0.62


async def rescore_by_embeddings(
    registry: Registry, matches: list[SkillMatch], fallbacks: list[SkillProfile]
) -> list[SkillMatch]:
    """They stay unchanged if the embedding model is not ready in time or cannot read the text."""
    if registry.settings.embeddings == OFF or not any(map(_may_gain, matches)):
        return matches
    embedder = await asyncio.to_thread(_embedder, cast(Hashable, registry.embeddings()))
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            return await asyncio.to_thread(_rescore, embedder, matches, fallbacks)
    except (TimeoutError, asyncio.CancelledError) as stop:
        embedder.close()  # or an exit would wait for the download
        _embedder.cache_clear()
        if isinstance(stop, TimeoutError):
            return matches
        raise


@lru_cache(1)
def _embedder(setting: Embeddings) -> "Embedder":
    from trunkline_common.search.embedder import Embedder

    return Embedder(setting)


def _may_gain(match: SkillMatch) -> bool:
    """Meaning alone is not enough: the request must have an input or a word of the skill."""
    if match.reading.has_description:  # nothing is left of the request to compare
        return False
    return match.ceiling >= MIN_CONFIDENCE and bool(match.reading.found.spans or match.evidence)


def _rescore(
    embedder: "Embedder", matches: list[SkillMatch], fallbacks: list[SkillProfile]
) -> list[SkillMatch]:
    if not embedder.load():
        return matches
    embedder.calibrate()
    texts = {id(match): _generic_text(match) for match in matches if _may_gain(match)}
    queries = {text: embedder.query(text) for text in set(texts.values())}
    rescored: list[SkillMatch] = []
    for match in matches:
        if (query := queries.get(texts.get(id(match), ""))) is not None:
            similarity = _nearest(embedder, query, [match.profile])
            # A partial match of words lowers it, because the two methods make different errors.
            threshold = _MIN_SIMILARITY_WITH_WORDS if match.evidence >= 0.45 else _MIN_SIMILARITY
            evidence = min(MIN_CONFIDENCE + similarity - threshold, 0.9)
            is_gain = evidence >= MIN_CONFIDENCE and evidence > match.evidence
            if is_gain and similarity > _nearest(embedder, query, fallbacks):
                why = "its meaning is close to an example"
                match = replace(match, evidence=evidence, why=why, is_by_subject_alone=False)
        rescored.append(match)
    return sorted(rescored, key=lambda match: -match.rank)


def _generic_text(match: SkillMatch) -> str:
    spans = [span for _, span in match.reading.found.spans if span.shape != "phrase"]
    return match.reading.text_without(spans, "X")


def _nearest(embedder: "Embedder", query: "Vector", profiles: Iterable[SkillProfile]) -> float:
    examples = [SLOT.sub("X", one) for profile in profiles for one in profile.workflow.examples]
    vectors = embedder.documents(examples) or []
    cosines = [float(query @ vector) for vector in vectors if vector is not None]
    return embedder.rescale_cosine(max(cosines, default=0))
