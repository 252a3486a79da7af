"""A request as one skill reads it: its inputs, what the skill explains, and what is left over."""

from functools import cached_property

from trunkline.agent.intents import commands
from trunkline.agent.intents.entities import Certainty, Span
from trunkline.agent.intents.examples import match_example
from trunkline.agent.intents.profile import SkillProfile, term_weight
from trunkline.agent.intents.references import Earlier, resolve_references
from trunkline.agent.intents.request import ParsedRequest
from trunkline.agent.intents.slots import fill_slots
from trunkline.agent.intents.vocabulary import FILLER, LOOKUP_WORDS, Lexicon, stems_of
from trunkline_common.server_kit.mentions import Mention

_WEIGHT_OF_UNRELATED_CLAUSE = 0.3


class Reading:
    """One skill's view of a request."""

    def __init__(self, request: ParsedRequest, profile: SkillProfile, earlier: Earlier) -> None:
        self.request, self.profile = request, profile
        self.found = fill_slots(request, profile, profile.slots, profile.required)
        self.example = match_example(request, profile, self.found)
        """The example that the request is, if any."""
        if self.example is None:
            resolve_references(request, profile, self.found, earlier)
        self._taken = self.found.taken_tokens(request)
        self._is_own = profile.words.covers(request.stems)

    @cached_property
    def stems(self) -> list[str]:
        """With `{name}` in place of each input. A phrase and free text keep their words too."""
        stems, request = list(self.request.stems), self.request
        for slot, span in self.found.spans:
            inside = request.indexes(span.start, span.end)
            is_guess = span.shape == "words" and span.certainty is Certainty.GUESS
            if not (span.shape == "phrase" or is_guess or slot.kind == "description"):
                stems[inside.start : inside.stop] = [f"{{{slot.name}}}"] * len(inside)
        return stems + self.slot_stems

    @property
    def slot_stems(self) -> list[str]:
        return [f"{{{slot.name}}}" for slot, _ in self.found.spans]

    @property
    def has_description(self) -> bool:
        return any(slot.kind == "description" for slot, _ in self.found.spans)

    @cached_property
    def wording(self) -> list[str]:
        """The stems of the words that ask, without those of the inputs."""
        phrases = [span for _, span in self.found.spans if span.shape == "phrase"]
        kept = {at for span in phrases for at in self.request.indexes(span.start, span.end)}
        hidden = self._taken - kept
        return ["{}" if at in hidden else stem for at, stem in enumerate(self.request.stems)]

    @property
    def is_complete(self) -> bool:
        given, one_of = self.found.inputs.keys(), self.profile.workflow.needs_one_of
        return self.profile.required <= given and (not one_of or not given.isdisjoint(one_of))

    @property
    def subject(self) -> Span | None:
        """The surest of the names and keys that it took."""
        return max(self.found.subjects, key=lambda span: span.certainty, default=None)

    @property
    def leaves_known_key(self) -> bool:
        """Whether a server knows a key of the request, and no input took it."""
        request = self.request
        known = (one for one in request.lookups.mentions if one.match == "whole")
        places = (request.indexes(one.start, one.end) for one in known)
        return any(
            self._taken.isdisjoint(place) and any(request.tokens[at].text.isdigit() for at in place)
            for place in places
        )

    @property
    def unknown_name(self) -> Span | None:
        """A name that the skill needs a server to know, and that the server does not know."""
        answered = self.request.lookups.by_tool
        names = (
            span
            for slot, span in self.found.spans
            if slot.lookup and slot.lookup.known_only and slot.lookup.tool in answered
        )
        return next((span for span in names if span.shape == "name"), None)

    @cached_property
    def sure_wording(self) -> list[str]:
        """As `wording`, but with the words that were only guessed to be a name."""
        guesses = (one for _, one in self.found.spans if one.certainty is Certainty.GUESS)
        names = (self.request.indexes(one.start, one.end) for one in guesses if one.shape == "name")
        guessed = {at for name in names for at in name}
        return [
            self.request.stems[at] if at in guessed else one for at, one in enumerate(self.wording)
        ]

    def orders_another_action(self) -> bool:
        """Whether it orders what the skill does not do, or forbids what it does."""
        spans = [
            span
            for slot, span in self.found.spans
            if span.certainty > Certainty.GUESS or slot.kind == "description"
        ]
        spans += [span for span in self.request.spans if span.shape == "quote"]
        text = self.text_without(spans, "X")
        allowed, forbidden = commands.split_prohibitions(text)
        if commands.find_actions(allowed) - self.profile.actions:
            return True
        return any(self._is_own_work(words) for words in forbidden)

    def _is_own_work(self, words: str) -> bool:
        """Whether they begin as a request for the skill does."""
        stems = stems_of(words)
        is_own, is_lookup = self.profile.words.covers(stems), LOOKUP_WORDS.covers(stems)
        content = [at for at, is_filler in enumerate(FILLER.covers(stems)) if not is_filler]
        return any(is_own[at] or is_lookup[at] for at in content[:1])

    def text_without(self, spans: list[Span], replacement: str) -> str:
        text, limit = self.request.text, len(self.request.text)
        for span in sorted(spans, key=lambda one: -one.start):
            if span.end <= limit:
                text, limit = text[: span.start] + replacement + text[span.end :], span.start
        return text

    def coverage(self, domain_words: Lexicon) -> float:
        """The share of the request that the skill explains. An unrelated clause counts for less."""
        request = self.request
        is_described = self.profile.described.covers(request.stems)
        is_in_domain = domain_words.covers(request.stems)
        is_sure = self.subject is None or self.subject.is_certain
        explained = total = 0.0
        for clause in request.clauses:
            clause_explained = clause_total = 0.0
            for at in clause:
                if request.is_filler[at] or self.wording[at] == "{}":
                    continue
                weight = term_weight(request.stems[at])
                if self._is_own[at] or at in self._taken:
                    clause_explained += weight
                elif request.is_lookup[at]:
                    weight *= 0.5
                    clause_explained += weight
                elif is_described[at]:
                    weight *= 0.15
                elif request.is_common[at] or (is_in_domain[at] and is_sure):
                    weight *= 0.3
                clause_total += weight
            explained += clause_explained
            total += clause_total * (1 if clause_explained else _WEIGHT_OF_UNRELATED_CLAUSE)
        return explained / total if total else 1

    @property
    def not_applied(self) -> list[str]:
        """The dates, figures and known names that no input took.

        If the skill only filters, any other word may be a condition too.
        """
        request = self.request
        if self.has_description:
            return []
        spans = [span for span in request.spans if span.is_certain] + self.found.unused
        offsets = [(span.start, span.end) for span in spans]
        known = (one for one in request.lookups.mentions if one.match == "whole")
        offsets += [(one.start, one.end) for one in known if self._is_named(one)]
        places = (request.indexes(*one) for one in offsets)
        left = {at for one in places if not all(request.is_filler[at] for at in one) for at in one}
        if self.example is None:
            left |= self._unexplained_words() if self.profile.only_filters else self._qualifiers()
        return self._as_phrases(sorted(left - self._taken))

    def _unexplained_words(self) -> set[int]:
        is_frame = self.request.frame_of(self.profile)
        return {at for at, known in enumerate(is_frame) if not known} | self._negated_words()

    def _qualifiers(self) -> set[int]:
        """Unknown words just before a keyword, as in "the EU sanctions list"."""
        request, is_frame = self.request, self.request.frame_of(self.profile)
        is_keyword = self.profile.keyword_words.covers(request.stems)
        return {
            at
            for at in range(len(is_frame) - 1)
            if is_keyword[at + 1]
            and request.tokens[at].text[0].isupper()
            and not (is_frame[at] or request.is_common[at])
            and request.gap_before(at + 1) == " "
        }

    def _is_named(self, mention: Mention) -> bool:
        """One word in small letters may be meant in its ordinary sense."""
        inside = self.request.indexes(mention.start, mention.end)
        return len(inside) > 1 and not all(self._is_own[at] for at in inside)

    def _negated_words(self) -> set[int]:
        """A negation that no phrase took, with the words up to the next that says something."""
        request, negated = self.request, set[int]()
        for clause in request.clauses:
            for at in clause:
                if request.is_negation[at] and at not in self._taken:
                    content = request.content_after(at, clause)
                    if content is None or content in self._taken:
                        continue
                    if request.stems[content] not in self.profile.negated_words:
                        negated.update(range(at, content + 1 + request.tokens[content].is_han))
        return negated & set(range(len(request.tokens)))

    def _as_phrases(self, indexes: list[int]) -> list[str]:
        request, runs = self.request, list[range]()
        for at in indexes:
            gap = range(runs[-1].stop, at) if runs else None
            is_near = gap is not None and len(gap) <= 2 and self._taken.isdisjoint(gap)
            if is_near and any(at in one and runs[-1].start in one for one in request.clauses):
                runs[-1] = range(runs[-1].start, at + 1)
            else:
                runs.append(range(at, at + 1))
        return [
            request.words(run) for run in runs if len(run) > 1 or not request.tokens[run[0]].is_han
        ]
