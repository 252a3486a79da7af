"""Finding the exact names of a watchlist in a text. This needs no screening index."""

from collections.abc import Iterable, Iterator, Sequence

from trunkline_common.server_kit.mentions import Mention
from trunkline_suppliers.mentions import legal_endings
from trunkline_suppliers.mentions.phrases import PhraseIndex
from trunkline_suppliers.mentions.tokens import Tokens, Words, split_words, with_and_without_and
from trunkline_suppliers.screening.entries import Entry


def index_listed_names(entries: Iterable[Entry]) -> PhraseIndex[None]:
    forms = {
        form
        for entry in entries
        for spelling in entry.spellings
        for words in _find_forms(spelling, entry)
        for form in with_and_without_and(words)
    }
    return PhraseIndex((words, None) for words in forms)


def find_listed_names(indexes: Sequence[PhraseIndex[None]], tokens: Tokens) -> list[Mention]:
    """A name inside a longer one is left out. Names that only overlap are both reported."""
    mentions: list[Mention] = []
    reached = 0
    for first in range(len(tokens.words)):
        stops = [
            legal_endings.skip_form(tokens, stop)
            for index in indexes
            for stop, _ in index.find_at(tokens, first)
            if _has_letters(tokens.words[first:stop])
        ]
        if stops and max(stops) > reached:
            reached = max(stops)
            start, end = tokens.offsets(first, reached)
            value = tokens.text[start:end]
            mentions.append(Mention(kind="listed", start=start, end=end, value=value))
    return mentions


def _find_forms(spelling: str, entry: Entry) -> Iterator[Words]:
    words = split_words(spelling)
    yield words
    if entry.kind != "person":
        yield from (each for each in legal_endings.strip_forms(words)[1:] if len(each) > 1)
    if entry.kind in ("person", None) and "," in spelling:
        family, given, *suffixes = spelling.split(",")
        if entry.kind or not legal_endings.is_form(split_words(given)):
            yield split_words(" ".join([given, family, *suffixes]))


def _has_letters(words: Words) -> bool:
    return sum(map(str.isalpha, "".join(words))) > 1
