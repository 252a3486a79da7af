"""Whether a tool does the action that a request asks for. A tool that creates cannot delete."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from trunkline.catalog.card import ToolCard, argument_texts
from trunkline.catalog.chinese_glossary import translations
from trunkline.catalog.verbs import (
    ANY,
    CREATE,
    DELETE,
    READ,
    STATE_CHANGES,
    UPDATE,
    Verb,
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
    r"|permanently|completely|temporarily)\b"
    r"|请|帮我|帮忙|麻烦|给我|我想|我要|我|需要|想要|能不能|能否|可以|你能|如何|怎么|怎样|先|再|彻底|永久|暂时|要)*"
)
_OBJECT_FIRST = re.compile("[把将]")
_TARGET_END = re.compile(
    r"\b(?:from|to|in|into|on|off|down|of|for|at|with|so|because)\b|[,.;，。；]"
)
_DETERMINER = re.compile("^[把将]|[一这那][个些下条份张]|我们?的|所有")
_CONTAINER = re.compile("^.*[中里内下](?:的|删除|移除)")
_SENTENCE_END = re.compile(r"[.!]\s|[。！\n]")
_MAX_KEYWORD_CHARS = 4
_MAX_KEYWORDS = 3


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
    def target_terms(self) -> list[str]:
        return _terms_in_both_languages(self.target)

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
    """The terms of its arguments' names."""
    target_terms: frozenset[str]
    """What it acts on. "Delete a slide from a file" acts on slides."""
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
        if named and named.isdisjoint({ANY, UPDATE}):  # later sentences often name other tools
            description = _SENTENCE_END.split(description)[0]
        arguments = argument_texts(card.schema)
        texts = [description, card.title, *card.keywords]
        if named != _ONLY_READ:  # the choices of a read are filters
            texts.append(words.split_identifier(arguments.choices[:_MAX_CHARS]))
        verbs = [verb for text in texts for verb in find_verbs(text.lower())]
        # In `create_ticket`, "Open a ticket" only says the same again, and does not mean reading.
        mentioned = named.union(*(verb.actions for verb in verbs if not verb.actions & named))
        name_terms = frozenset(words.terms(card.own_name))
        fields = frozenset(words.terms(arguments.names[:_MAX_CHARS]))
        summary = f"{words.split_identifier(card.own_name).lower()} {description}"
        summary_words = frozenset(
            w for one in words.split_tokens(summary) for w in (one, one.removesuffix("s"))
        )
        return cls(
            named, mentioned, name_terms, fields, _target_terms(card), summary_words, card.effect
        )

    def undoes(self, request: RequestedAction) -> bool:
        """For any verb, known or not: `unpin_message` undoes "pin this"."""
        return f"un{request.first_word}" in self.named

    def has_verb_of(self, request: RequestedAction) -> bool:
        return request.first_word in self.summary_words

    def changes_part(self, request: RequestedAction) -> bool:
        """Removing a label, or a line from a file, is an update. Removing the file is not."""
        if UPDATE not in self.named:
            return False
        target = request.target_terms[-1:]
        is_inside = not self.name_terms.isdisjoint(words.query_terms(request.rest))
        return self.name_terms.isdisjoint(target) and (is_inside or bool(self.fields & {*target}))

    def acts_on(self, request: RequestedAction) -> bool:
        return not self.target_terms.isdisjoint(request.target_terms)

    def can_do(self, request: RequestedAction) -> bool:
        wanted = request.actions
        if wanted & self.named or ANY in wanted:
            return True
        if self.effect == "read":
            return READ in wanted or (READ not in self.named and bool(wanted & self.mentioned))
        if wanted & self.mentioned or ANY in self.named:
            return True
        if UPDATE in self.named and READ not in wanted:
            return wanted <= STATE_CHANGES or self.changes_part(request)
        if request.is_specific:
            return False
        if UPDATE in wanted:
            return self.named.isdisjoint({READ, CREATE, DELETE})
        return not self.named and not (wanted == _ONLY_READ and self.effect == "destructive")


def requested_action(step: str) -> RequestedAction:
    """Its action is `ANY` unless the step is an order with a known verb."""
    text = step[:_MAX_CHARS].lower()
    lead_in = _LEAD_IN.match(text)
    text = text[lead_in.end() :] if lead_in else text
    verbs, first_word = list(find_verbs(text)), text.partition(" ")[0]
    if verbs and verbs[0].start == 0:
        target, *rest = _TARGET_END.split(text[verbs[0].end :].strip())
        target = _DETERMINER.sub(" ", target)
        return RequestedAction(verbs[0].actions, target, first_word, " ".join(rest).strip())
    if verbs and (_OBJECT_FIRST.match(text) or _ends_keywords(text, verbs[-1])):
        target = _DETERMINER.sub(" ", text[: verbs[-1].start])
        return RequestedAction(verbs[-1].actions, target, first_word)
    return RequestedAction(frozenset({ANY}), "", first_word)


def _target_terms(card: ToolCard) -> frozenset[str]:
    sentence = _SENTENCE_END.split(card.description[:_MAX_CHARS].strip())[0]
    target = _CONTAINER.sub("", requested_action(sentence).target or sentence)
    texts = [words.split_identifier(card.own_name), card.title, *card.keywords, target]
    return frozenset(_terms_in_both_languages(" ".join(texts)))


def _terms_in_both_languages(text: str) -> list[str]:
    return words.query_terms(f"{text} {translations(text)}")


def _ends_keywords(text: str, verb: Verb) -> bool:
    """As in "file delete" and 文件删除."""
    before = text[: verb.start].split()
    if verb.end < len(text) or any(map(words.is_stop_word, before)):
        return False
    return len(before) < _MAX_KEYWORDS if text.isascii() else verb.start <= _MAX_KEYWORD_CHARS


def _actions_in_name(name: str) -> frozenset[str]:
    """In `list_trash` the second verb is a noun, and in `post_delete` the first is."""
    text = words.split_identifier(name).lower()
    if not (verbs := list(find_verbs(text))):
        return frozenset()
    if verbs[0].actions == _ONLY_READ and " or " not in text and " and " not in text:
        return verbs[0].actions
    return frozenset[str]().union(*(verb.actions for verb in verbs))
