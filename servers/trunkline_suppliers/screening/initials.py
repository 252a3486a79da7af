"""Matching adjacent words of a company's name with their initials: Middle East as ME."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trunkline_suppliers.screening import vocabulary
from trunkline_suppliers.screening.names import Name, is_generic
from trunkline_suppliers.screening.words import Word, make_word

MAX_INITIALS = 4


@dataclass(frozen=True, slots=True)
class Initials:
    """Some initials, and the words that they stand for."""

    short: Word
    long: Word
    """The words as one, with spaces."""
    starts_the_name: bool

    @property
    def are_usual(self) -> bool:
        return vocabulary.USUAL_INITIALS.get(self.long.text.replace(" ", "")) == self.short.text

    @property
    def generic_words_needed(self) -> int:
        """How many the names must share, if they share only generic words.

        Initials that start a name are often its brand, so they need more.
        """
        if self.are_usual:
            return 1
        return 3 if self.starts_the_name else 2

    @property
    def similarity(self) -> float:
        return 0.95 if self.are_usual else 0.9


def split_off(short: Name, long: Name) -> tuple[list[Initials], Name, Name]:
    """The initials in `short` of words that only `long` has, and both names without them."""
    found: list[Initials] = []
    for each in (*short.words, *map(make_word, short.legal_form)):
        letters = each.written or each.text  # S&T is not Saint.
        if not 1 < len(letters) <= MAX_INITIALS or letters in vocabulary.LEGAL_FORMS:
            continue
        if each.characters or each in long.words or letters in long.legal_form:
            continue
        run = _find_run_with_initials(letters, long.words, short.words)
        # What was taken for a legal form may be Middle East, but B.V. is not Boris Viktor.
        if run and (each in short.words or any(map(is_generic, long.words[run]))):
            in_full = make_word(" ".join(other.text for other in long.words[run]))
            found.append(Initials(make_word(letters), in_full, run.start == 0))
            short = replace(short, words=tuple(other for other in short.words if other != each))
            long = replace(long, words=long.words[: run.start] + long.words[run.stop :])
    return found, short, long


def _find_run_with_initials(
    letters: str, words: Sequence[Word], shared: Sequence[Word]
) -> slice | None:
    for at, first in enumerate(words):
        if vocabulary.USUAL_INITIALS.get(first.text) == letters:
            return slice(at, at + 1)
        run = words[at : at + len(letters)]
        spells = "".join((each.written or each.text)[0] for each in run) == letters
        if spells and not any(each in shared or each.characters for each in run):
            return slice(at, at + len(letters))
    return None
