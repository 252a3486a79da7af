"""Finding the numbers of invoices and contracts in a text."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from trunkline_common.server_kit.mentions import Mention
from trunkline_suppliers.mentions.tokens import Tokens, split_words
from trunkline_suppliers.tables import suppliers

MAX_NUMBER_WORDS = 10
MIN_DIGITS_OF_A_WHOLE_NUMBER = 5


def number_key(number: str) -> str:
    """A number without punctuation, and without the leading zeros of plain digits."""
    return _without_zeros("".join(split_words(number)))


def is_short_number(letters: str) -> bool:
    """Such a number may just as well be a count or a year."""
    return letters.isdecimal() and len(letters) < MIN_DIGITS_OF_A_WHOLE_NUMBER


class DocumentNumbers:
    """The numbers of the invoices, or of the contracts, that one caller may see."""

    def __init__(
        self, conn: sa.Connection, table: sa.Table, visible: Sequence[sa.ColumnElement[bool]]
    ) -> None:
        query = sa.select(table.c.number).join_from(table, suppliers).distinct()
        self._by_key: dict[str, tuple[str, ...]] = {}
        for number in conn.scalars(query.where(table.c.number != "", *visible)):
            key = number_key(number)
            self._by_key[key] = (*self._by_key.get(key, ()), number)

    def find_spellings(self, number: str) -> Sequence[str]:
        """The stored numbers that this one means. An exact spelling excludes the others."""
        found = sorted(self._by_key.get(number_key(number), ()))
        return [each for each in found if each.casefold() == number.casefold()] or found

    def find_mentions(self, tokens: Tokens, kind: str) -> Iterator[Mention]:
        reached = 0
        for first in range(len(tokens.words)):
            stop = max(self._find_stops(tokens, first), default=0)
            if stop > reached:
                reached, written = stop, tokens.written(first, stop)
                start, end = tokens.offsets(first, stop)
                match = "part" if is_short_number("".join(tokens.words[first:stop])) else "whole"
                for value in self.find_spellings(written):
                    yield Mention(kind=kind, start=start, end=end, value=value, match=match)

    def _find_stops(self, tokens: Tokens, first: int) -> Iterator[int]:
        letters = ""
        for stop in range(first + 1, min(first + MAX_NUMBER_WORDS, len(tokens.words)) + 1):
            letters += tokens.words[stop - 1]
            stored = self._by_key.get(_without_zeros(letters))
            if not stored or not any(map(str.isdigit, letters)) or tokens.cuts_a_code(first, stop):
                continue
            # The date 2025-03-14 is not the invoice 20250314, nor is 12.50 the invoice 1250.
            words = tokens.words[first:stop]
            if len(words) == 1 or not letters.isdecimal() or words in map(split_words, stored):
                yield stop


def _without_zeros(letters: str) -> str:
    return letters.lstrip("0") or "0" if letters.isdecimal() else letters
