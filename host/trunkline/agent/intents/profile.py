"""What a skill says about its requests, prepared for matching."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from trunkline.agent.intents import commands
from trunkline.agent.intents.vocabulary import (
    FILLER,
    LOOKUP_WORDS,
    Lexicon,
    find_tokens,
    is_han,
    is_negation,
    stems_of,
)
from trunkline.skills.copies import SHIPPED_FOLDER
from trunkline.skills.skill_set import Skill
from trunkline.skills.workflow import EntityKind, Lookup, Workflow
from trunkline_common.json_values import Json, as_array

LOOKUP_TERM = "{look}"
"""The one term for all of `LOOKUP_WORDS`."""
SUBJECT_KINDS = ("name", "key")
"""An input of these kinds says what a request is about. The others are conditions."""


@dataclass(frozen=True)
class Slot:
    """An input of a skill, with what helps to find its value."""

    name: str
    kind: EntityKind
    schema: Json
    nouns: str
    """A pattern for what it is called: its name, the words of its title, and its `nouns`."""
    words_before: frozenset[str]
    """The stems that come just before it in examples."""
    words_after: frozenset[str]
    prefixes: frozenset[str]
    """Those of the keys among its schema's `examples`."""
    lookup: Lookup | None
    phrases: Mapping[str, Sequence[str]]

    @property
    def is_list(self) -> bool:
        return self.schema.get("type") == "array"

    @property
    def takes_any_words(self) -> bool:
        is_string = self.schema.get("type", "string") == "string"
        is_open = not ({"enum", "pattern"} & self.schema.keys() or self.phrases)
        is_text = self.kind in ("text", "error", "description") and not self.lookup
        return is_text and is_string and is_open


class Cues:
    """Patterns such as `fix|solve + before`. Every part of one must be in the text."""

    def __init__(self, patterns: Iterable[str]) -> None:
        parts = [[part.split("|") for part in pattern.split("+")] for pattern in patterns]
        self.words = [word for cue in parts for part in cue for word in part]
        self._cues = [[[_spaced(stems_of(word)) for word in part] for part in cue] for cue in parts]

    def match(self, stems: Sequence[str]) -> bool:
        text = _spaced(stems)
        return any(all(any(word in text for word in part) for part in cue) for cue in self._cues)


class SkillProfile:
    """A skill's examples, cues, keywords and inputs, prepared for matching."""

    def __init__(self, skill: Skill, related: Sequence[Workflow] = ()) -> None:
        """`related` are the workflows of its domain, whose lookups and nouns it shares."""
        assert skill.workflow
        self.skill, self.workflow = skill, skill.workflow
        flow = self.workflow
        self.domain = flow.domain or skill.name
        self.is_own = not (SHIPPED_FOLDER / skill.name).is_dir()
        """It is neither a shipped skill nor a copy of one."""
        self.slots = [_make_slot(flow, name, related) for name in flow.inputs]
        self.required: set[str] = set(flow.input_schema["required"])
        self.cues, self.unless = Cues(flow.cues), Cues(flow.unless)
        self.keywords = Cues(flow.keywords)
        self.keyword_words = Lexicon(flow.keywords)
        self.domain_keywords = Lexicon(word for other in related for word in other.keywords)
        nouns = [noun for name in flow.inputs for noun in _nouns(flow, name, related)]
        self.texts = [*flow.examples, *flow.keywords, *self.cues.words, *nouns]
        self.words = Lexicon(self.texts)
        self.negated_words = {word for text in self.texts for word in _negated_words(text)}
        """Those that its own requests negate, such as `paid` in "not paid"."""
        self.described = Lexicon([skill.name, skill.description])
        self.terms = [content_terms(stems_of(example)) for example in flow.examples]
        self.actions = {one for example in flow.examples for one in commands.find_actions(example)}

    @property
    def lookup_tools(self) -> set[str]:
        return {slot.lookup.tool for slot in self.slots if slot.lookup}

    @property
    def only_filters(self) -> bool:
        """Whether it runs with no input, so that any other word may be meant as a condition."""
        return not (self.required or self.workflow.needs_one_of)


def content_terms(stems: Sequence[str]) -> set[str]:
    """The stems that carry meaning: no filler words and no slots."""
    marks = zip(stems, FILLER.covers(stems), LOOKUP_WORDS.covers(stems), strict=True)
    return {
        LOOKUP_TERM if is_lookup else stem
        for stem, is_filler, is_lookup in marks
        if not (is_filler or stem.startswith("{"))
    }


def term_weight(stem: str) -> float:
    """Most Chinese words have two characters."""
    return 0.5 if is_han(stem) else 1


def key_prefix(key: str) -> str:
    found = re.match(r"([A-Za-z]+)[-_/#]?[0-9]", key)
    return found[1].upper() if found else ""


def _negated_words(text: str) -> Iterator[str]:
    tokens = find_tokens(text)
    is_filler = FILLER.covers([token.stem for token in tokens])
    for at in range(len(tokens)):
        if is_negation(tokens, at):
            later = (tokens[one].stem for one in range(at + 1, len(tokens)) if not is_filler[one])
            yield from islice(later, 1)


def _spaced(stems: Sequence[str]) -> str:
    """With a space on each side of every stem, `in` finds only whole ones."""
    return f" {' '.join(stems)} "


def _make_slot(flow: Workflow, name: str, related: Sequence[Workflow]) -> Slot:
    schema = flow.inputs[name]
    types = as_array(schema.get("type")) or [schema.get("type")]
    kind: EntityKind = "text"
    if schema.get("format") == "date":
        kind = "date"
    elif "number" in types or "integer" in types:
        kind = "amount"
    sides = [one.split(f"{{{name}}}", 1) for one in flow.examples if f"{{{name}}}" in one]
    by_precedence = sorted(related, key=lambda other: -other.precedence)
    lookups = (other.lookups.get(name) for other in (flow, *by_precedence))
    return Slot(
        name=name,
        kind=flow.entities.get(name, kind),
        schema=schema,
        nouns="|".join(map(re.escape, _nouns(flow, name, related) or [name])),
        words_before=frozenset(stem for head, _ in sides for stem in stems_of(head)[-1:]),
        words_after=frozenset(stem for _, tail in sides for stem in stems_of(tail)[:1]),
        prefixes=frozenset(key_prefix(str(key)) for key in as_array(schema.get("examples"))) - {""},
        lookup=next(filter(None, lookups), None),
        phrases=flow.phrases.get(name, {}),
    )


def _nouns(flow: Workflow, name: str, related: Sequence[Workflow]) -> list[str]:
    own = re.findall(r"[^\W_]{2,}", f"{name} {flow.inputs[name].get('title', '')}")
    return own + [noun for other in (flow, *related) for noun in other.nouns.get(name, [])]
