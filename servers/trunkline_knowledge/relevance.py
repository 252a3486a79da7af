"""Whether a passage is relevant to a question. A ranking cannot tell: something is always first."""

from collections.abc import Container, Sequence

from trunkline_common.search import words

CLOSE_COSINE, CLOSE_COVERAGE = 0.5, 0.5
# Neither is enough alone, but the two together are.
FAIR_COSINE, FAIR_COVERAGE = 0.35, 0.25


def is_close(
    question: str, synonyms: Sequence[str], terms: Container[str], cosine: float | None
) -> bool:
    """`synonyms` are what the glossary added to the question, and `terms` are the passage's."""
    if contains_code(question, terms) or any(coverage(name, terms) == 1 for name in synonyms):
        return True
    found, cosine = coverage(question, terms), cosine or 0
    is_fair = found >= FAIR_COVERAGE and cosine >= FAIR_COSINE
    return is_fair or found >= CLOSE_COVERAGE or cosine >= CLOSE_COSINE


def contains_code(question: str, terms: Container[str]) -> bool:
    """Whether the terms have a code from the question, such as ERR_DISK_FULL or 0x80070035.

    A year or an amount is not specific enough.
    """
    codes = (code for code in words.codes(question) if code in terms)
    return any(len(code) >= 5 and any(map(str.isalpha, code)) for code in codes)


def coverage(question: str, terms: Container[str]) -> float:
    """Return the part of the question that the terms cover. Two Han characters are one word."""
    weights: dict[str, float] = {}
    covered: set[str] = set()
    for term in set(words.query_terms(question)):
        # Many pairs span two words, so a character counts if either of its pairs is found.
        characters = words.characters(term)
        if characters:
            weights |= dict.fromkeys(characters, 0.5)
        else:
            weights[term] = 1.0
        if term in terms:
            covered.update(characters or [term])
    return sum(weights[unit] for unit in covered) / (sum(weights.values()) or 1)
