"""Whether a tool does the action that a request asks for. A tool that creates cannot delete."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from trunkline.catalog.card import ToolCard, argument_texts
from trunkline.catalog.chinese_glossary import translations
from trunkline.catalog.targets import (
    ADVERB,
    head_terms,
    split_target,
    terms_by_language,
    without_determiners,
)
from trunkline.catalog.verbs import (
    ANY,
    CREATE,
    DELETE,
    READ,
    STATE_CHANGES,
    UPDATE,
    Verb,
    base_form,
    find_verbs,
)
from trunkline_common.search import words

_MAX_CHARS = 600
_ONLY_READ = frozenset({READ})
_BROAD = frozenset({READ, CREATE, UPDATE, ANY})
"""Tools have endless names for these. For any other action, a tool has to say that it does it."""

_LEAD_IN = re.compile(
    r"(?:\W|\b(?:hi|hello|hey|please|kindly|just|now|also|then|and|finally|can|could|would|will"
    r"|how|do|i|we|you|d|m|s|let|help|me|us|want|need|like|try|trying|going|to|a|tool|way|that"
    rf"|go|ahead|{ADVERB})\b"
    r"|有没有|请|帮我|帮忙|麻烦|给我|我想|我要|我|需要|想要|能不能|能否|可以|你能|如何|怎么|怎样|先|再|彻底|永久|暂时|要)*"
)
_OBJECT_FIRST = re.compile("[把将]")
_ASKS_FOR_TOOL = re.compile(
    r"[^,.;]{0,40}?\b(?:tools?|ways?|function|something|anything|possible|able)"
    r"(?: (?:to|for|that|which|can|will))+ (?P<verb>\w+)"
)
_PASSIVE = re.compile(
    r"(?:(?P<subject>.{1,60}?) (?:(?:should|must|can|could|needs? to|has to|have to) )?be"
    r"|(?:have |get )?(?P<object>(?:the|this|that|these|those|my|our|all) .{1,40}?))"
    r" (?P<verb>\w+ed)\W*$"
)
_WISH = re.compile(r"\b(?:need|want|like|have|get|be)\b")
_PRONOUN = re.compile(r"(?:(?:it|them|this|that|these|those|one|all|please|now)\b|它们?|\W)*")
_PREDICATE = re.compile(r"\b(?:is|are|was|were|has)\b|[不太没已]")
_AFTER_LAST_VERB = re.compile(r"(?:[掉了吧吗呢]|一下|\W)*")
_MORE_VERBS = re.compile(r"^(?:(?:,? (?:or|and)|,) \w+)+|^(?:[、或和]\w\w)+")
_ARTICLE = re.compile(r"(?:an?|the|my|our|this|that|these|those|all)\b")
_REFERRAL = re.compile(r"\b(?:use|see|call) `?\w+_\w|\binstead\b")
_LOCATOR = re.compile(r"\w+(?:_id|Id|_index|_path|Path)\b")
_STATE_FIELDS = frozenset(words.terms("status state enabled active mode on power settings fields"))
_SENTENCE_END = re.compile(r"[.!]\s|[。！\n]")
_MAX_KEYWORD_CHARS = 4
_MAX_KEYWORDS = 3
_MAX_TARGET_TERMS = 8
"""A longer target is a whole clause, whose last noun says little."""
_MAX_SHORT_CLAUSE_CHARS = 16


@dataclass(frozen=True)
class RequestedAction:
    """What a step of a request orders: "delete" and "file" in "please delete a file for me"."""

    actions: frozenset[str]
    """All that its verb may mean."""
    target: str
    first_word: str
    rest: str = ""
    """What follows the target, such as "from the ticket"."""

    @cached_property
    def target_terms(self) -> list[list[str]]:
        """In order, for each language."""
        return terms_by_language(self.target)

    @property
    def names_instance(self) -> bool:
        """As "add milk to the list" does. No tool's description would have such a target."""
        return bool(self.rest) and not _ARTICLE.match(self.target)

    def head_among(self, known: frozenset[str]) -> frozenset[str]:
        """The last of its target's terms that is `known`: "user" in "the user ann"."""
        found = ([term for term in terms if term in known] for terms in self.target_terms)
        return frozenset(terms[-1] for terms in found if terms)

    @property
    def is_specific(self) -> bool:
        return self.actions.isdisjoint(_BROAD)


@dataclass(frozen=True, slots=True)
class ToolActions:
    """What a tool says that it does."""

    named: frozenset[str]
    """By its name, or else by the first word of its description."""
    mentioned: frozenset[str]
    """Those, and the ones in its first sentence, its keywords and its arguments' choices."""
    name_terms: frozenset[str]
    fields: frozenset[str]
    """The terms of its arguments' names, without those that only say which thing is meant."""
    named_targets: frozenset[str]
    """What its name and its keywords say that it acts on."""
    described_targets: tuple[tuple[frozenset[str], frozenset[str]], ...]
    """The actions and the targets of each verb in its first sentence."""
    summary_terms: frozenset[str]
    summary_words: frozenset[str]
    """Those of its name and its first sentence."""
    effect: str | None

    @classmethod
    def of(cls, card: ToolCard) -> Self:
        description = card.description[:_MAX_CHARS].strip().lower()
        opening = next(find_verbs(description), None)
        named = _actions_in_name(card.own_name)
        if not named and opening and opening.start == 0:
            named = opening.actions
        first, *later = _SENTENCE_END.split(description)
        if named and named.isdisjoint({ANY, UPDATE}):  # later sentences often name other tools
            later = []
        description = ". ".join([first, *(one for one in later if not _REFERRAL.search(one))])
        arguments = argument_texts(card.schema)
        texts = [description, card.title, *card.keywords]
        if named != _ONLY_READ:  # the choices of a read are filters
            texts.append(words.split_identifier(arguments.choices[:_MAX_CHARS]))
        verbs = [verb for text in texts for verb in find_verbs(text.lower())]
        # In `create_ticket`, "Open a ticket" only says the same again, and does not mean reading.
        implied = named | _ONLY_READ if named else named
        mentioned = named.union(*(verb.actions for verb in verbs if not verb.actions & implied))
        if any(verb.actions == _ONLY_READ for verb in verbs):
            mentioned |= _ONLY_READ
        name_terms = frozenset(words.terms(card.own_name))
        fields = frozenset(words.terms(_LOCATOR.sub("", arguments.names[:_MAX_CHARS])))
        summary = f"{words.split_identifier(card.own_name).lower()} {description}"
        summary_words = frozenset(
            w for one in words.split_tokens(summary) for w in (one, one.removesuffix("s"))
        )
        return cls(
            named,
            mentioned,
            name_terms,
            fields,
            _named_targets(card),
            tuple(_described_targets(first)),
            frozenset(words.terms(f"{summary} {translations(summary)}")),
            summary_words,
            card.effect,
        )

    def undoes(self, request: RequestedAction) -> bool:
        """For any verb, known or not: `unpin_message` undoes "pin this"."""
        return f"un{request.first_word}" in self.named

    def has_verb_of(self, request: RequestedAction) -> bool:
        return request.first_word in self.summary_words

    def changes_part(self, request: RequestedAction, *, has_own_tools: bool = False) -> bool:
        """Removing a label, or a line from a file, is an update. Removing the file is not.

        A part that `has_own_tools`, as a ticket's comment does, has to be one of the fields.
        """
        target = request.target_terms[0][-1:]
        if UPDATE not in self.named or not self.name_terms.isdisjoint(target):
            return False
        is_inside = not self.name_terms.isdisjoint(words.query_terms(request.rest))
        is_field = CREATE not in self.named and not self.fields.isdisjoint(target)
        return is_field or (is_inside and not has_own_tools)

    @property
    def all_targets(self) -> frozenset[str]:
        return self.named_targets.union(*(targets for _, targets in self.described_targets))

    def targets_of(self, actions: frozenset[str]) -> frozenset[str]:
        """`unprotect_document`, "Remove the password", deletes a password and no document."""
        described = [targets for its, targets in self.described_targets if its & actions]
        if not described:
            return self.all_targets
        is_named_otherwise = bool(self.named) and self.named.isdisjoint({*actions, ANY})
        return (frozenset[str]() if is_named_otherwise else self.named_targets).union(*described)

    def acts_on(self, request: RequestedAction, head: frozenset[str], *, is_close: bool) -> bool:
        """`head` is the request's target as the tools name it, and is empty if none does."""
        if head & self.targets_of(request.actions):
            return True
        terms = frozenset[str]().union(*request.target_terms)
        is_clause = max(map(len, request.target_terms)) > _MAX_TARGET_TERMS
        is_mentioned = not self.summary_terms.isdisjoint(head or terms)
        if not head and request.names_instance:
            place = terms.union(*terms_by_language(request.rest))
            return is_close or not self.summary_terms.isdisjoint(place)
        if is_clause or not (self.named or request.is_specific):
            return is_close or is_mentioned
        # A tool that names the target and acts on something else has no synonym of it.
        return is_close and not is_mentioned

    def _sets_state(self, request: RequestedAction) -> bool:
        """To lock a thing, an update needs a field for that, such as `status` or `locked`."""
        if not request.actions <= STATE_CHANGES:
            return False
        suitable = _STATE_FIELDS.union(words.terms(" ".join(request.actions)))
        is_suitable = not suitable.isdisjoint(self.fields | self.name_terms)
        return is_suitable or not self.fields

    def can_do(self, request: RequestedAction) -> bool:
        wanted = request.actions
        if wanted & self.named or ANY in wanted:
            return True
        if self.effect == "read":
            harmless = wanted - STATE_CHANGES - {DELETE}
            return READ in wanted or (READ not in self.named and bool(harmless & self.mentioned))
        if wanted & self.mentioned or ANY in self.named:
            return True
        if request.is_specific and not self.named and self.has_verb_of(request):
            return True
        if UPDATE in self.named and READ not in wanted:
            return self._sets_state(request) or self.changes_part(request)
        if request.is_specific:
            return False
        if UPDATE in wanted:
            return self.named <= STATE_CHANGES
        return not self.named and not (wanted == _ONLY_READ and self.effect == "destructive")


def requested_action(step: str, before: str = "") -> RequestedAction:
    """Its action is `ANY` unless the step is an order with a known verb.

    `before` is the request up to this step. It names what "it" is in "delete it".
    """
    if step.isidentifier():
        step = words.split_identifier(step)
    request = _read_order(_as_order(step[:_MAX_CHARS].lower()))
    if before and ANY not in request.actions and _PRONOUN.fullmatch(request.target):
        earlier = _SENTENCE_END.split(before.lower().strip())[-1][-_MAX_CHARS:]
        subject = without_determiners(_PREDICATE.split(earlier)[0])
        subject = earlier if _PRONOUN.fullmatch(subject) else subject
        return replace(request, target=requested_action(earlier).target or subject)
    return request


def _as_order(text: str) -> str:
    """Both "can it be deleted?" and "a tool for deleting it" become "delete it"."""
    if asked := _ASKS_FOR_TOOL.match(text):
        return base_form(asked["verb"]) + text[asked.end() :]
    lead_in = _LEAD_IN.match(text)
    order = text[lead_in.end() :] if lead_in else text
    if _WISH.search(text) and (passive := _PASSIVE.match(order)):
        reworded = f"{base_form(passive['verb'])} {passive['subject'] or passive['object']}"
        if _read_order(reworded).is_specific:
            return reworded
    return order


def _read_order(text: str) -> RequestedAction:
    verbs, first_word = list(find_verbs(text)), text.partition(" ")[0]
    if verbs and verbs[0].start == 0:
        target, rest = split_target(text[verbs[0].end :])
        is_new = CREATE in verbs[0].actions and target.startswith("a new ")  # "open a new ticket"
        actions = frozenset({CREATE}) if is_new else verbs[0].actions
        return RequestedAction(actions, target, first_word, rest)
    if verbs and (_OBJECT_FIRST.match(text) or _follows_target(text, verbs[-1])):
        target = without_determiners(text[: verbs[-1].start])
        return RequestedAction(verbs[-1].actions, target, first_word)
    return RequestedAction(frozenset({ANY}), "", first_word)


def _named_targets(card: ToolCard) -> frozenset[str]:
    found = set[str]()
    for name in (words.split_identifier(card.own_name).lower(), card.title.lower()):
        verb = next(find_verbs(name), None)
        after = split_target(name[verb.end :])[0] if verb else ""
        found |= head_terms(after or split_target(name[: verb.start] if verb else name)[0])
    keywords = terms_by_language(" ".join(card.keywords).lower())
    return frozenset(found.union(*keywords))


def _described_targets(sentence: str) -> Iterator[tuple[frozenset[str], frozenset[str]]]:
    """In "Create, move or delete a file", each verb has the object of the last."""
    for verb in find_verbs(sentence):
        after = _MORE_VERBS.sub("", sentence[verb.end :])
        if targets := head_terms(split_target(after)[0]):
            yield verb.actions, targets


def _follows_target(text: str, verb: Verb) -> bool:
    """As in "file delete", 文件删除 and 这个文件怎么删掉."""
    before = text[: verb.start].split()
    if text.isascii():
        is_last = text[verb.end :] in ("", " tool")
        return is_last and len(before) < _MAX_KEYWORDS and not any(map(words.is_stop_word, before))
    if not _AFTER_LAST_VERB.fullmatch(text, verb.end):
        return False
    is_specific = verb.actions.isdisjoint(_BROAD)
    return verb.start <= (_MAX_SHORT_CLAUSE_CHARS if is_specific else _MAX_KEYWORD_CHARS)


def _actions_in_name(name: str) -> frozenset[str]:
    """In `list_trash` the second verb is a noun, and in `post_delete` the first is."""
    text = words.split_identifier(name).lower()
    if not (verbs := list(find_verbs(text))):
        return frozenset()
    if verbs[0].actions == _ONLY_READ and " or " not in text and " and " not in text:
        return verbs[0].actions
    return frozenset[str]().union(*(verb.actions for verb in verbs))
