"""The values of an input that are said in words, such as "still open" for `unresolved`."""

from collections.abc import Iterator
from functools import lru_cache

from trunkline.agent.intents.entities import Span
from trunkline.agent.intents.profile import Slot
from trunkline.agent.intents.request import ParsedRequest
from trunkline.agent.intents.vocabulary import find_tokens, is_negation, normalize
from trunkline_common.json_values import as_array

_MAX_WORDS_AFTER_NEGATION = 3


def find_phrases(request: ParsedRequest, slot: Slot) -> Iterator[Span]:
    """A phrase that begins with a negation matches any negation of its other words."""
    words = [token.text.casefold() for token in request.tokens]
    present = set(words)
    for value, phrase in _phrases_of(slot):
        is_negative, wanted = _split(phrase)
        if not wanted or any(present.isdisjoint((one, f"{one}s")) for one in wanted):
            continue
        for at in range(len(words) - len(wanted) + 1):
            if not _is_phrase(words[at : at + len(wanted)], wanted):
                continue
            start = find_negation(request, at) if is_negative else at
            if start is not None and _is_stated(words, start, at, phrase):
                yield Span(*request.offsets(range(start, at + len(wanted))), "phrase", value)


def find_negation(request: ParsedRequest, at: int) -> int | None:
    """The index of a negation of this token, as in "not yet been closed"."""
    clause = next((one for one in request.clauses if at in one), range(at, at))
    for before in reversed(range(max(clause.start, at - _MAX_WORDS_AFTER_NEGATION - 1), at)):
        if request.is_negation[before]:
            return before
        if not request.is_filler[before]:
            break
    return None


def _is_stated(words: list[str], start: int, at: int, phrase: str) -> bool:
    """解没解决 asks whether, and states neither. 不 is "will not", and 没 or 未 is "not yet"."""
    if start < at:
        return (words[start] == "不") == phrase.startswith("不")
    return "".join(words[max(at - 2, 0) : at]) not in (f"{words[at]}没", f"{words[at]}不", "是否")


def _phrases_of(slot: Slot) -> Iterator[tuple[object, str]]:
    """A value of an `enum` that has no phrases is said by its name."""
    for value, phrases in slot.phrases.items():
        yield from ((value, phrase) for phrase in phrases)
    for option in as_array(slot.schema.get("enum")):
        if not slot.phrases and option not in (None, ""):
            yield option, str(option)


@lru_cache(4096)
def _split(phrase: str) -> tuple[bool, tuple[str, ...]]:
    tokens = find_tokens(normalize(phrase))
    is_negative = len(tokens) > 1 and is_negation(tokens, 0)
    return is_negative, tuple(token.text.casefold() for token in tokens[is_negative:])


def _is_phrase(words: list[str], wanted: tuple[str, ...]) -> bool:
    """Only the plural counts as the same word: "opened" does not mean "open"."""
    return all(word in (one, f"{one}s") for word, one in zip(words, wanted, strict=True))
