"""Finding suppliers in a text, and the one supplier that a name means."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from trunkline_common.server_kit.mentions import MATCHES_BEST_FIRST, Mention, MentionMatch
from trunkline_suppliers.mentions import legal_endings
from trunkline_suppliers.mentions.numbers import is_short_number
from trunkline_suppliers.mentions.phrases import PhraseIndex
from trunkline_suppliers.mentions.short_names import find_name_forms
from trunkline_suppliers.mentions.tokens import Tokens, Words, split_words
from trunkline_suppliers.mentions.typos import TypoIndex
from trunkline_suppliers.rows import SupplierRow
from trunkline_suppliers.screening.vocabulary import GENERIC
from trunkline_suppliers.tables import fold

MAX_SUPPLIERS_PER_SPAN = 10


class _Form(NamedTuple):
    """What a phrase stands for. `supplier` is a key."""

    supplier: int
    match: MentionMatch
    legal_form: Words = ()
    is_id: bool = False


class _Hit(NamedTuple):
    """A supplier that a range of words names."""

    first: int
    stop: int
    supplier: int
    match: MentionMatch


class SupplierNames:
    """The ids, names and short names of the suppliers that one caller may see."""

    def __init__(self, suppliers: Sequence[SupplierRow]) -> None:
        self._suppliers = {each.key: each for each in suppliers}
        self._by_id = {each.folded_id: each.key for each in suppliers}
        self._by_name: defaultdict[str, set[int]] = defaultdict(set)
        self._by_words: defaultdict[Words, set[int]] = defaultdict(set)
        phrases: list[tuple[Words, _Form]] = []
        for supplier in suppliers:
            phrases += _id_phrases(supplier)
            for name in filter(None, (supplier.name, supplier.alias)):
                self._by_name[fold(name)].add(supplier.key)
                self._by_words[split_words(name)].add(supplier.key)
                if name != supplier.own_id:
                    phrases += (
                        (form.words, _Form(supplier.key, form.match, form.legal_form))
                        for form in dict.fromkeys(find_name_forms(name))
                    )
        self._phrases = PhraseIndex(phrases)
        self._typos = TypoIndex(words for words, form in phrases if words and not form.is_id)

    def find_meant(self, name: str) -> int | None:
        """Return the key of the only supplier that the whole of `name` fits."""
        if (key := self._by_id.get(fold(name))) is not None:
            return key
        tokens = Tokens(name)
        if not tokens.words:
            return _only(self._by_name.get(fold(name), set()))
        keys = self._by_name.get(fold(name)) or self._by_words.get(tokens.words)
        hits = (hit for hit in self._find_at(tokens, 0) if hit.stop == len(tokens.words))
        return _only(keys or {hit.supplier for hit in hits if hit.match != "similar"})

    def find_mentions(self, tokens: Tokens, others: Sequence[Mention]) -> list[Mention]:
        """A typo is not looked for inside the `others` that the text has."""
        hits = [hit for at in range(len(tokens.words)) for hit in self._find_at(tokens, at)]
        exact = {(hit.first, hit.stop) for hit in hits if hit.match != "similar"}
        hits = [hit for hit in hits if hit.match != "similar" or hit[:2] not in exact]
        hits += self._find_typos(tokens, hits, others)
        mentions: list[Mention] = []
        for span, same_span in groupby(sorted(_keep_longest(hits)), lambda hit: hit[:2]):
            start, end = tokens.offsets(*span)
            for hit in sorted(same_span, key=self._rank)[:MAX_SUPPLIERS_PER_SPAN]:
                value = self._unique_name(hit.supplier)
                mentions.append(
                    Mention(kind="supplier", start=start, end=end, value=value, match=hit.match)
                )
        return mentions

    def _find_at(self, tokens: Tokens, first: int) -> Iterator[_Hit]:
        form_ends: dict[int, int] = {}
        for stop, form in self._phrases.find_at(tokens, first):
            if form.is_id:
                if not tokens.cuts_a_code(first, stop):
                    yield _Hit(first, stop, form.supplier, form.match)
            elif not legal_endings.ends_in_ordinary_word(tokens, first, stop):
                if stop not in form_ends:
                    form_ends[stop] = legal_endings.skip_form(tokens, stop)
                end = form_ends[stop]
                # Velmora GmbH may be a sister company of Velmora Ltd.
                differs = legal_endings.forms_conflict(tokens.words[stop:end], form.legal_form)
                yield _Hit(first, end, form.supplier, "similar" if differs else form.match)

    def _find_typos(
        self, tokens: Tokens, hits: Sequence[_Hit], others: Sequence[Mention]
    ) -> list[_Hit]:
        taken = {at for span in {hit[:2] for hit in hits} for at in range(*span)}
        found: list[_Hit] = []
        for first, position, word in self._typos.find_corrections(tokens.words):
            if position in taken:
                continue
            for hit in self._find_at(tokens.with_word(position, word), first):
                is_ordinary = hit.stop == first + 1 and word in GENERIC
                if is_ordinary or not taken.isdisjoint(range(first, hit.stop)):
                    continue
                start, end = tokens.offsets(first, hit.stop)
                if not any(other.start <= start and end <= other.end for other in others):
                    found.append(hit._replace(match="similar"))
        return found

    def _rank(self, hit: _Hit) -> tuple[int, str]:
        return MATCHES_BEST_FIRST.index(hit.match), self._suppliers[hit.supplier].name

    def _unique_name(self, key: int) -> str:
        supplier = self._suppliers[key]
        return supplier.name if self.find_meant(supplier.name) == key else supplier.id


def _id_phrases(supplier: SupplierRow) -> Iterator[tuple[Words, _Form]]:
    for text in dict.fromkeys((supplier.id, supplier.own_id)):
        words = split_words(text)
        match = "part" if is_short_number("".join(words)) else "whole"
        yield words, _Form(supplier.key, match, is_id=True)


def _keep_longest(hits: Iterable[_Hit]) -> Iterator[_Hit]:
    """Drop each hit that is inside another hit on the same supplier."""
    reached: dict[int, int] = {}
    for hit in sorted(
        hits, key=lambda hit: (hit.first, -hit.stop, MATCHES_BEST_FIRST.index(hit.match))
    ):
        if hit.stop > reached.get(hit.supplier, 0):
            reached[hit.supplier] = hit.stop
            yield hit


def _only(keys: set[int]) -> int | None:
    return next(iter(keys)) if len(keys) == 1 else None
