"""Whether a passage is on a question's subject. In a ranking, something is always first."""

from collections.abc import Sequence

from trunkline_common.search import words

CLOSE_COSINE = 0.5
CLOSE_SHARE = 0.5
# Neither is enough alone, but the two together are.
FAIR_COSINE, FAIR_SHARE = 0.35, 0.25


def is_close(question: str, synonyms: Sequence[str], text: str, cosine: float | None) -> bool:
    """`synonyms` are what the glossary added to the question."""
    held = set(words.terms(text))
    if any(code in held and _is_distinctive(code) for code in words.codes(question)):
        return True
    if any(share(synonym, held) == 1 for synonym in synonyms):
        return True
    found, cosine = share(question, held), cosine or 0
    is_fair = found >= FAIR_SHARE and cosine >= FAIR_COSINE
    return is_fair or found >= CLOSE_SHARE or cosine >= CLOSE_COSINE


def share(question: str, held: set[str]) -> float:
    """How much of the question the terms cover. Two Chinese characters count as one word."""
    asked: dict[str, float] = {}
    covered: set[str] = set()
    for term in words.query_terms(question):
        # Many pairs straddle two words, so a character counts if either of its pairs is there.
        characters = words.characters(term)
        asked |= dict.fromkeys(characters, 0.5) or {term: 1.0}
        if term in held:
            covered.update(characters or [term])
    return sum(asked[unit] for unit in covered) / (sum(asked.values()) or 1)


def _is_distinctive(code: str) -> bool:
    """ERR_DISK_FULL or 0x80070035, but not a year or an amount."""
    return len(code) >= 6 and any(map(str.isalpha, code))
