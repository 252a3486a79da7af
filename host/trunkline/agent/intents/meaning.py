"""The nearest examples by meaning, for a request that words alone leave open."""

import asyncio
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, cast

from trunkline.agent.intents.tree import SURE, Fit
from trunkline.agent.intents.vocabulary import SLOT
from trunkline.registry.loader import Registry
from trunkline_common.search.settings import OFF, Embeddings

if TYPE_CHECKING:
    from trunkline_common.search.embedder import Embedder

_SECONDS = 15
_SAME, _ALIKE = 0.75, 0.6


async def with_meaning(registry: Registry, fits: list[Fit]) -> list[Fit]:
    """As they were, if there is no model in time, or it cannot read the request."""
    if registry.settings.embeddings == OFF or not any(
        fit.doubt >= SURE and (fit.inputs or fit.evidence) for fit in fits
    ):
        return fits
    embedder = await asyncio.to_thread(_embedder, cast(Hashable, registry.embeddings()))
    try:
        async with asyncio.timeout(_SECONDS):
            return await asyncio.to_thread(_weigh, embedder, fits)
    except (TimeoutError, asyncio.CancelledError) as stop:
        embedder.close()  # or an exit would wait for the download
        _embedder.cache_clear()
        if isinstance(stop, TimeoutError):
            return fits
        raise


@lru_cache(1)
def _embedder(setting: Embeddings) -> "Embedder":
    from trunkline_common.search.embedder import Embedder

    return Embedder(setting)


def _weigh(embedder: "Embedder", fits: list[Fit]) -> list[Fit]:
    if not embedder.load():
        return fits
    embedder.calibrate()
    queries = {one: embedder.query(one) for one in {f.wording for f in fits if f.doubt >= SURE}}
    weighed: list[Fit] = []
    for fit in fits:
        if (query := queries.get(fit.wording)) is not None:
            vectors = embedder.documents([SLOT.sub("X", one) for one in fit.leaf.examples]) or []
            cosines = [float(query @ vector) for vector in vectors if vector is not None]
            close = embedder.rescale_cosine(max(cosines, default=0))
            # Words that half agree lower the bar, because the two err in different ways.
            bar = _ALIKE if fit.evidence >= 0.45 else _SAME
            if (evidence := min(SURE + close - bar, 0.9)) > fit.evidence:
                fit = replace(fit, evidence=evidence, why="it means much the same as an example")
        weighed.append(fit)
    return sorted(weighed, key=lambda fit: -fit.rank)
