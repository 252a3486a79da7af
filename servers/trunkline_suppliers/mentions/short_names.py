"""The forms in which people write a supplier's name."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from trunkline_common.han import has_han
from trunkline_suppliers.mentions import chinese_names
from trunkline_suppliers.mentions.legal_endings import is_form, strip_forms
from trunkline_suppliers.mentions.tokens import Words, split_words, with_and_without_and
from trunkline_suppliers.screening import vocabulary
from trunkline_suppliers.screening.words import tokenize

MAX_SHORT_NAME_WORDS = 8

_BRACKETS = re.compile(r"[(（]([^()（）]*)[)）]?")
_NOTE = re.compile(
    r"^\s*(?:(?:formerly|formally|previously|[af]/?k/?a|d/?b/?a)\b|原名?|曾用名)", re.I
)
_CODE = re.compile(r"\S*\d\S*")
_TRADES = frozenset({*vocabulary.SYNONYMS, *vocabulary.SYNONYMS.values()}) | frozenset(
    vocabulary.CHINESE_WORDS.values()
)


class NameForm(NamedTuple):
    """One way to write a name."""

    words: Words
    match: Literal["whole", "part"]
    legal_form: Words
    """The name's own, if this form leaves it out."""


def find_name_forms(name: str) -> Iterator[NameForm]:
    yield from _with_and_without_legal_form(split_words(name), "whole")
    if name.isascii() and _CODE.fullmatch(name):
        return
    outside = split_words(_BRACKETS.sub(" ", name))
    if inside := _BRACKETS.findall(name):
        for words in (outside, *(split_words(_NOTE.sub("", each)) for each in inside)):
            if _is_distinctive(strip_forms(words)[-1]):
                yield from _with_and_without_legal_form(words, "part")
    core = strip_forms(outside)[-1]
    legal_form = _legal_form(outside, core)
    for words in _shorten(core):
        yield from (NameForm(each, "part", legal_form) for each in with_and_without_and(words))


def _with_and_without_legal_form(
    words: Words, match: Literal["whole", "part"]
) -> Iterator[NameForm]:
    stripped = strip_forms(words)
    for each in stripped:
        if each is words or len("".join(each)) > 1:
            legal_form = _legal_form(words, each) if each is stripped[-1] else ()
            yield from (NameForm(form, match, legal_form) for form in with_and_without_and(each))


def _legal_form(words: Words, core: Words) -> Words:
    return words[len(core) :] if words[: len(core)] == core else ()


def _shorten(core: Words) -> Iterator[Words]:
    if core and has_han(core[0]):
        yield from map(split_words, chinese_names.shorten("".join(core)))
        return
    # Shanghai Velmora is also called Velmora.
    for words in (core, core[1:]) if core and core[0] in _places() else (core,):
        for length in range(1, min(len(words), MAX_SHORT_NAME_WORDS) + 1):
            last = words[length - 1]
            # A name such as TCL集团 is cut before its Chinese part, but not inside it.
            if has_han(last) and length < len(words):
                continue
            if last not in vocabulary.FILLERS and _is_distinctive(words[:length]):
                yield words[:length]


def _is_distinctive(words: Words) -> bool:
    """False for a place, a trade, a legal form, a number or a letter. An ordinary word counts."""
    letters = "".join(words)
    if len(letters) < 2 or letters.isdecimal() or letters in _places() or is_form(words):
        return False
    if has_han(letters):
        return any(chinese_names.shorten(letters))
    if len(words) > 1:
        return words[-1] not in _places() or len(words) > 2
    return letters not in _TRADES and letters not in vocabulary.FILLERS


@cache
def _places() -> frozenset[str]:
    in_pinyin = {"".join(tokenize(place)) for place in vocabulary.CHINESE_PLACES}
    return vocabulary.PLACES | chinese_names.PLACES | in_pinyin
