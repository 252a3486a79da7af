"""A request's text, split into words and clauses, with the things that were found in it."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from datetime import date
from functools import cached_property

from trunkline.agent.intents import commands
from trunkline.agent.intents.entities import Span, find_entities
from trunkline.agent.intents.mentions import LookupResults
from trunkline.agent.intents.profile import SkillProfile, Slot
from trunkline.agent.intents.vocabulary import (
    COMMON,
    FILLER,
    LOOKUP_WORDS,
    Token,
    find_tokens,
    is_negation,
    normalize,
)
from trunkline_common.server_kit.mentions import Mention


class ParsedRequest:
    """A request with its tokens, its entities and the servers' mentions. No skill is assumed."""

    def __init__(
        self, original: str, lookups: LookupResults, known_prefixes: Iterable[str]
    ) -> None:
        self.original, self.text, self.lookups = original, normalize(original), lookups
        self.known_prefixes = frozenset(known_prefixes)
        """The prefixes of keys that some skill's input is known by."""
        self.tokens = find_tokens(self.text)
        self.stems = [token.stem for token in self.tokens]
        self.spans = find_entities(self.text, date.today())
        self.is_filler = FILLER.covers(self.stems)
        self.is_lookup = LOOKUP_WORDS.covers(self.stems)
        self.is_common = COMMON.covers(self.stems)
        self.is_negation = [is_negation(self.tokens, at) for at in range(len(self.tokens))]
        self._frames: dict[SkillProfile, list[bool]] = {}
        self._starts = [token.start for token in self.tokens]

    @cached_property
    def clauses(self) -> list[range]:
        """The indexes of each clause's tokens."""
        found = (self.indexes(*clause.span()) for clause in commands.split_clauses(self.text))
        return [clause for clause in found if clause]

    def indexes(self, start: int, end: int) -> range:
        """The tokens that begin between two offsets."""
        return range(bisect_left(self._starts, start), bisect_left(self._starts, end))

    def offsets(self, indexes: range) -> tuple[int, int]:
        return self.tokens[indexes[0]].start, self.tokens[indexes[-1]].end

    def words(self, indexes: range) -> str:
        start, end = self.offsets(indexes)
        return self.original[start:end]

    def gap_before(self, at: int) -> str:
        """The spaces and marks between a token and the one before it."""
        end = self.tokens[at].start if at < len(self.tokens) else len(self.text)
        return self.text[self.tokens[at - 1].end if at else 0 : end]

    def content_after(self, at: int, clause: range) -> int | None:
        """The clause's next token that is not a filler."""
        return next((one for one in range(at + 1, clause.stop) if not self.is_filler[one]), None)

    def starts_sentence(self, at: int) -> bool:
        return at == 0 or re.search(r"[?!。\n]|\.\s", self.gap_before(at)) is not None

    def neighbours(self, span: Span) -> tuple[Token | None, Token | None]:
        inside = self.indexes(span.start, span.end)
        before = self.tokens[inside.start - 1] if inside.start else None
        return before, self.tokens[inside.stop] if inside.stop < len(self.tokens) else None

    def sides_like_examples(self, slot: Slot, span: Span) -> tuple[bool, bool]:
        """Whether the word before it, and the word after it, stand by the slot in an example."""
        before, after = self.neighbours(span)
        return (
            before is not None and before.stem in slot.words_before,
            after is not None and after.stem in slot.words_after,
        )

    def follows_noun(self, slot: Slot, span: Span) -> bool:
        noun = rf"(?:{slot.nouns})s?\s*(?:no\.?|number|id|code|called|named|编?号|码)?\s*[:#]?\s*$"
        return bool(re.search(noun, self.text[max(span.start - 40, 0) : span.start], re.I))

    def has_noun(self, slot: Slot) -> bool:
        return re.search(slot.nouns, self.text, re.IGNORECASE) is not None

    def mentions_for(self, slot: Slot) -> list[Mention]:
        if slot.lookup is None:
            return []
        found = self.lookups.by_tool.get(slot.lookup.tool, [])
        return [mention for mention in found if mention.kind in slot.lookup.kinds]

    def frame_of(self, profile: SkillProfile) -> list[bool]:
        """For each token, whether it belongs to the way that one asks for this skill."""
        if profile not in self._frames:
            own = profile.words.covers(self.stems)
            marks = zip(own, self.is_filler, self.is_lookup, strict=True)
            self._frames[profile] = list(map(any, marks))
        return self._frames[profile]
