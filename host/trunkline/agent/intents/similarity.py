"""Comparing a request with the skills' examples by embeddings, when words are not enough."""

import asyncio
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, cast

from trunkline.agent.intents.matcher import MIN_CONFIDENCE, SkillMatch
from trunkline.agent.intents.vocabulary import SLOT
from trunkline.registry.loader import Registry
from trunkline_common.search.settings import OFF, Embeddings

if TYPE_CHECKING:
    from trunkline_common.search.embedder import Embedder

_TIMEOUT_SECONDS = 15
_MIN_SIMILARITY, _MIN_SIMILARITY_WITH_WORDS = 0.75, 0.6


async def rescore_by_embeddings(registry: Registry, matches: list[SkillMatch]) -> list[SkillMatch]:
    """They stay unchanged if the embedding model is not ready in time or cannot read the text."""
    if registry.settings.embeddings == OFF or not any(
        match.completeness >= MIN_CONFIDENCE and (match.inputs or match.evidence)
        for match in matches
    ):
        return matches
    embedder = await asyncio.to_thread(_embedder, cast(Hashable, registry.embeddings()))
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            return await asyncio.to_thread(_rescore, embedder, matches)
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


def _rescore(embedder: "Embedder", matches: list[SkillMatch]) -> list[SkillMatch]:
    if not embedder.load():
        return matches
    embedder.calibrate()
    queries = {
        one: embedder.query(one)
        for one in {m.generic_text for m in matches if m.completeness >= MIN_CONFIDENCE}
    }
    rescored: list[SkillMatch] = []
    for match in matches:
        if (query := queries.get(match.generic_text)) is not None:
            vectors = (
                embedder.documents([SLOT.sub("X", one) for one in match.profile.examples]) or []
            )
            cosines = [float(query @ vector) for vector in vectors if vector is not None]
            similarity = embedder.rescale_cosine(max(cosines, default=0))
            # A partial match of words lowers it, because the two methods make different errors.
            threshold = _MIN_SIMILARITY_WITH_WORDS if match.evidence >= 0.45 else _MIN_SIMILARITY
            if (evidence := min(MIN_CONFIDENCE + similarity - threshold, 0.9)) > match.evidence:
                match = replace(match, evidence=evidence, why="its meaning is close to an example")
        rescored.append(match)
    return sorted(rescored, key=lambda match: -match.rank)
