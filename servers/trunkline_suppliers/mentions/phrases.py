"""An index of phrases, for finding those that a text contains."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Generic, TypeVar

from trunkline_suppliers.mentions.tokens import Tokens, Words

T = TypeVar("T")

# "Glaxo Smith Kline" is GlaxoSmithKline, but "is a" is not ISA.
_MIN_LETTERS_TO_IGNORE_SPACES = 9


class PhraseIndex(Generic[T]):
    """Phrases with a value each. They are compared by their letters, and match whole words."""

    def __init__(self, phrases: Iterable[tuple[Words, T]]) -> None:
        self._by_letters: dict[str, list[tuple[Words, T]]] = {}
        for phrase in phrases:
            self._by_letters.setdefault("".join(phrase[0]), []).append(phrase)
        self._sorted = sorted(self._by_letters)

    def find_at(self, tokens: Tokens, first: int) -> Iterator[tuple[int, T]]:
        """Yield the `stop` and value of each phrase that starts at this word, shortest first."""
        letters, position = "", 0
        for at in range(first, len(tokens.words)):
            letters += tokens.words[at]
            position = bisect_left(self._sorted, letters, position)
            if position == len(self._sorted) or not self._sorted[position].startswith(letters):
                return
            for phrase, value in self._by_letters.get(letters, ()):
                if _spaces_agree(tokens, first, tokens.words[first : at + 1], phrase):
                    yield at + 1, value


def _spaces_agree(tokens: Tokens, first: int, words: Sequence[str], phrase: Words) -> bool:
    """Whether the text has spaces only where the phrase has a break, or between initials."""
    if len(words) == 1:
        return True
    ends = list(accumulate(map(len, words)))
    if ends[-1] >= _MIN_LETTERS_TO_IGNORE_SPACES:
        return True
    breaks = set(accumulate(map(len, phrase)))
    return all(
        ends[at - 1] in breaks
        or not tokens.has_space_before(first + at)
        or len(words[at - 1]) == len(words[at]) == 1
        for at in range(1, len(words))
    )
