"""A written name as the words that identify its bearer."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby

from anyascii import anyascii
from cleanco.termdata import terms_by_country, terms_by_type
from rapidfuzz import process
from rapidfuzz.distance import OSA

from trunkline_suppliers.screening import vocabulary
from trunkline_suppliers.screening.words import Word, word

_HAN = "\u3400-\u9fff\U00020000-\U000323af"
_HANGUL = "\uac00-\ud7af"
_RUNS = re.compile(f"([{_HAN}{_HANGUL}]+)")
_ARABIC_OR_HEBREW = re.compile("[\u0590-\u06ff]")
_KNOWN_CHINESE = re.compile(
    f"{vocabulary.CHINESE_LEGAL_FORMS}|({'|'.join(sorted(vocabulary.CHINESE_PLACES))})[省市]?"
    f"|({'|'.join(vocabulary.CHINESE_WORDS)})"
)
_APOSTROPHES = re.compile("['`]")
_TOKEN = re.compile("[a-z0-9]+")
_OTHER_NAME = re.compile(
    r"\b(?:formerly(?: known as)?|also known as|trading as|[af][./]?k[./]?a|d[./]?b[./]?a)\b\.?"
    r"(?=[ :])|(?<=[(（])(?:原名|曾用名|原(?=[:：]))",
    re.IGNORECASE,
)
_ACRONYM_AFTER = re.compile(r"^(\w)(.* .*)\(\1[A-Z]{1,5}\)\s*$")


@dataclass(frozen=True, slots=True)
class Name:
    words: tuple[Word, ...]
    legal_form: tuple[str, ...] = ()


def names_within(text: str) -> list[str]:
    """The text, and both names in such as "Alder Ltd (formerly Birch Ltd)"."""
    parts = [part for part in _OTHER_NAME.split(text) if any(map(str.isalnum, part))]
    return [text, *parts[:4]] if len(parts) > 1 else [text]


def person(text: str) -> Name:
    words: list[Word] = []
    for run, is_characters in _runs(text):
        # The family name is the first character, and may come last in English.
        parts = filter(None, (run[0], run[1:]))
        words += map(_from_characters, parts) if is_characters else _spelled(run)
    untitled = [each for each in words if each.text not in vocabulary.TITLES]
    return Name(tuple(untitled if len(untitled) > 1 else words))


def company(text: str) -> Name:
    words: list[Word] = []
    for run, is_characters in _runs(_ACRONYM_AFTER.sub(r"\1\2", text)):
        words += _chinese_company(run) if is_characters else _spelled(run)
    words = _initials_joined(words)
    core, form = _without_legal_form(words)
    core = [each for each in core if each.text not in vocabulary.FILLERS] or core or words
    return Name(tuple(_tens_joined([_usual(each) for each in core])), form)


def is_generic(each: Word) -> bool:
    return each.text in _generic() or each.text.removesuffix("s") in _generic()


@cache
def _generic() -> frozenset[str]:
    places = {_from_characters(place).text for place in vocabulary.CHINESE_PLACES}
    return vocabulary.GENERIC | vocabulary.PLACES | places


def _runs(text: str) -> Iterator[tuple[str, bool]]:
    for place, run in enumerate(_RUNS.split(unicodedata.normalize("NFKC", text))):
        if run:
            yield run, place % 2 == 1


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(_APOSTROPHES.sub("", anyascii(text).lower()))


def _spelled(text: str) -> list[Word]:
    vowelless = bool(_ARABIC_OR_HEBREW.search(text))
    if vowelless:
        text = re.sub(r"\bا?بن\b", "bin", re.sub(r"\bال(?=\w{3})", "al ", text))
    return [word(token, "", vowelless) for token in _tokens(text)]


def _from_characters(characters: str) -> Word:
    text = "".join(_tokens(characters)) or characters
    if re.match(f"[{_HANGUL}]", characters):  # Names keep the older romanisation: Jong, not Jeong.
        text = text.replace("eo", "o").replace("eu", "u")
    return word(text, characters)


def _chinese_company(run: str) -> Iterator[Word]:
    # Splitting gives what lies between, then the pattern's two groups, and so on.
    for place, part in enumerate(_KNOWN_CHINESE.split(run)):
        if part:
            yield word(vocabulary.CHINESE_WORDS[part]) if place % 3 == 2 else _from_characters(part)


def _initials_joined(words: list[Word]) -> list[Word]:
    """L.L.C. as LLC."""
    joined: list[Word] = []
    for single, group in groupby(words, lambda w: len(w.text) == 1 and not w.is_number):
        run = list(group)
        joined += [word("".join(each.text for each in run))] if single else run
    return joined


def _tens_joined(words: list[Word]) -> Iterator[Word]:
    """Forty-four, by now 40 and 4, as 44."""
    held = ""
    for each in words:
        if held and re.fullmatch("[1-9]", each.text):
            held, each = "", word(held[0] + each.text)
        elif held:
            yield word(held)
        held = each.text if re.fullmatch("[2-9]0", each.text) else ""
        if not held:
            yield each
    if held:
        yield word(held)


def _usual(each: Word) -> Word:
    meaning = None if each.characters else _meaning(each.text)
    return word(meaning) if meaning else each


@lru_cache(maxsize=65536)
def _meaning(text: str) -> str | None:
    """The usual form of a word. A long one may have a slip in it."""
    if text not in vocabulary.SYNONYMS and len(text) > 7 and text not in vocabulary.GENERIC:
        near = process.extractOne(
            text, list(vocabulary.SYNONYMS), scorer=OSA.distance, score_cutoff=1
        )
        text = near[0] if near else text
    return vocabulary.SYNONYMS.get(text)


def _without_legal_form(words: list[Word]) -> tuple[list[Word], tuple[str, ...]]:
    core: list[Word] = []
    form: list[Word] = []
    at = 0
    while at < len(words):
        length = _form_at(words, at)
        (form if length else core).extend(words[at : at + (length or 1)])
        at += length or 1
    while length := next((n for n in (4, 3, 2, 1) if _ends_in_form(core, n)), 0):
        core, form = core[:-length], core[-length:] + form
    return core, tuple(vocabulary.SHORT_FORMS.get(each.text, each.text) for each in form)


def _form_at(words: list[Word], at: int) -> int:
    """How many words from here on spell a legal form."""
    if words[at].characters:
        return 0
    for phrase in _phrases_from(words[at].text):
        found = [each.text for each in words[at : at + len(phrase)]]
        if len(found) == len(phrase) and all(map(_spells, found, phrase)):
            return len(phrase)
    return words[at].text in vocabulary.LEGAL_FORMS


def _spells(found: str, wanted: str) -> bool:
    slips = min(2, len(wanted) // 5)
    return OSA.distance(found, wanted, score_cutoff=slips) <= slips


@lru_cache(maxsize=65536)
def _phrases_from(first: str) -> list[list[str]]:
    return [phrase for phrase in _phrases() if _spells(first, phrase[0])]


@cache
def _phrases() -> list[list[str]]:
    return sorted(map(str.split, vocabulary.LEGAL_PHRASES.split(",")), key=len, reverse=True)


def _ends_in_form(words: list[Word], length: int) -> bool:
    if len(words) <= length or words[-1].characters:
        return False
    return "".join(each.text for each in words[-length:]) in _endings()


@cache
def _endings() -> frozenset[str]:
    groups = (*terms_by_type.values(), *terms_by_country.values())
    return frozenset("".join(_tokens(term)) for terms in groups for term in terms)
