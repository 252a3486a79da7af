"""Telling a company's name from an ordinary word, such as "Cipla" from "access".

The vocabulary of the default embedding model serves as the dictionary. It holds the most usual
words of English, and splits all others into pieces.
"""

import json
from collections.abc import Collection
from functools import cache
from pathlib import Path

from trunkline.registry.loader import Registry
from trunkline_common.search.settings import DEFAULT_MODEL

_MIN_LETTERS = 5


def find_rare_words(registry: Registry, words: Collection[str]) -> set[str]:
    """None is rare if the registry has another model, or this one is not downloaded yet."""
    candidates = {one.casefold() for one in words if one.isascii() and one.isalpha()}
    candidates = {word for word in candidates if len(word) >= _MIN_LETTERS}
    if not candidates or registry.settings.embeddings != DEFAULT_MODEL:
        return set()
    from trunkline_common.search import model_files

    folder = model_files.find_local(DEFAULT_MODEL)
    if folder is None:
        return set()
    usual = _read_vocabulary(folder / model_files.TOKENIZER)
    return {word for word in candidates if usual.isdisjoint((word, word.removesuffix("s")))}


@cache
def _read_vocabulary(tokenizer: Path) -> frozenset[str]:
    return frozenset(json.loads(tokenizer.read_bytes())["model"]["vocab"])
