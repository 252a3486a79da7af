"""Whether a passage is on a question's subject. In a ranking, something is always first."""

from collections.abc import Container, Sequence

from trunkline_common.search import words

CLOSE_COSINE, CLOSE_SHARE = 0.5, 0.5
# Neither is enough alone, but the two together are.
FAIR_COSINE, FAIR_SHARE = 0.35, 0.25


def is_close(
    question: str, synonyms: Sequence[str], terms: Container[str], cosine: float | None
) -> bool:
    """`synonyms` are what the glossary added to the question, and `terms` are the passage's."""
    if holds_code(question, terms) or any(share(name, terms) == 1 for name in synonyms):
        return True
    found, cosine = share(question, terms), cosine or 0
    is_fair = found >= FAIR_SHARE and cosine >= FAIR_COSINE
    return is_fair or found >= CLOSE_SHARE or cosine >= CLOSE_COSINE


def holds_code(question: str, terms: Container[str]) -> bool:
    """One such as ERR_DISK_FULL or 0x80070035. A year or an amount tells too little."""
    codes = (code for code in words.codes(question) if code in terms)
    return any(len(code) >= 5 and any(map(str.isalpha, code)) for code in codes)


def share(question: str, terms: Container[str]) -> float:
    """How much of the question the terms cover. Two Chinese characters count as one word."""
    asked: dict[str, float] = {}
    covered: set[str] = set()
    for term in set(words.query_terms(question)):
        # Many pairs straddle two words, so a character counts if either of its pairs is there.
        characters = words.characters(term)
        asked |= dict.fromkeys(characters, 0.5) or {term: 1.0}
        if term in terms:
            covered.update(characters or [term])
    return sum(asked[unit] for unit in covered) / (sum(asked.values()) or 1)
