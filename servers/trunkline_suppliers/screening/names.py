"""Parsing a written name into the words that identify a person or company."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from rapidfuzz import process
from rapidfuzz.distance import OSA

from trunkline_common.han import HAN
from trunkline_suppliers.cell_words import NO_NAME
from trunkline_suppliers.screening import legal_forms, vocabulary
from trunkline_suppliers.screening.words import Word, make_word, tokenize

_HANGUL = "\uac00-\ud7af"
_RUNS = re.compile(f"([{HAN}{_HANGUL}]+)")
_ARABIC_OR_HEBREW = re.compile("[\u0590-\u06ff]")
_KNOWN_CHINESE = re.compile(
    f"{vocabulary.CHINESE_LEGAL_FORMS}|({'|'.join(sorted(vocabulary.CHINESE_PLACES))})[省市]?"
    f"|({'|'.join(vocabulary.CHINESE_WORDS)})"
)
_ACRONYM_AFTER = re.compile(r"^(\w)(.* .*)\(\1[A-Z]{1,5}\)\s*$")
# In Slavic countries, initials follow the family name: Velmorov S.A.
_SLAVIC_FAMILY_NAME = re.compile(r".+(?:[oe]va?|sk(?:[iy]+|a[iy]a)|enko)")


@dataclass(frozen=True, slots=True)
class Name:
    """One reading of a written name."""

    words: tuple[Word, ...]
    legal_form: tuple[str, ...] = ()
    guessed: bool = False
    """It is the less likely reading, and so must match closely."""


def parse_person(text: str, *, may_be_company: bool = False) -> Name:
    words: list[Word] = []
    for run, is_characters in _split_by_script(text):
        # The family name is the first character, and may come last in English.
        parts = filter(None, (run[0], run[1:]))
        words += map(_from_characters, parts) if is_characters else _alphabetic_words(run)
    form: tuple[str, ...] = ()
    if may_be_company and words and not _SLAVIC_FAMILY_NAME.fullmatch(words[0].text):
        words, form = legal_forms.split_off_dotted(words)
    untitled = _without_titles(words)
    return Name(tuple(untitled if len(untitled) > 1 else words), form)


def person_readings(text: str, may_be_company: bool) -> list[Name]:
    """Return the name, and other readings: B.V. as initials, or Haji Velmor without the title."""
    name = parse_person(text, may_be_company=may_be_company)
    if name.legal_form:
        return [name, replace(parse_person(text), guessed=True)]
    if initials := _split_initials(name.words):
        return [name, Name(initials)]
    rest = _without_titles(name.words)
    is_titled = len(rest) == 1 < len(name.words)
    if is_titled and not any(each.text in vocabulary.LEGAL_FORMS for each in name.words):
        return [name, Name(tuple(rest), guessed=True)]
    return [name]


def parse_company(text: str) -> Name:
    words = _company_words(text)
    core, form = legal_forms.split_off(words)
    return _make_company_name(core or words, form)


def company_readings(text: str) -> list[Name]:
    """Return the name, and other readings in which a legal form is joined to it or truncated."""
    words = _company_words(text)
    core, form = legal_forms.split_off(words)
    guesses = (
        replace(
            _make_company_name(rest, (*form, vocabulary.SHORT_FORMS.get(more, more))), guessed=True
        )
        for rest, more in legal_forms.guess_more_forms(words, core)
        # Beside a legal form, two more letters are seldom another one, except in VELMORACO LTD.
        if not form or len(more) > 2 or more == "co"
    )
    return [_make_company_name(core or words, form), *guesses]


def is_name(text: str) -> bool:
    """False for only punctuation, a number, one letter or a legal form."""
    core, _ = legal_forms.split_off(_company_words(text))
    letters = [each.text for each in core if each.text not in NO_NAME]
    return sum(1 for each in "".join(letters) if each.isalpha()) > 1


def is_generic(each: Word) -> bool:
    return each.text in _generic_words() or each.text.removesuffix("s") in _generic_words()


@cache
def _generic_words() -> frozenset[str]:
    places = {_from_characters(position).text for position in vocabulary.CHINESE_PLACES}
    return vocabulary.GENERIC | vocabulary.PLACES | places


def _split_initials(words: Sequence[Word]) -> tuple[Word, ...]:
    """Velmorov VP as Velmorov V. P. Empty unless such a word starts or ends the name."""
    if len(words) < 2:
        return ()
    short, family = (words[0], words[1:]) if len(words[0].text) == 2 else (words[-1], words[:-1])
    if len(short.text) != 2 or short.characters or short.vowelless or short.is_number:
        return ()
    has_vowel = bool(re.search("[aeiou]", short.text))
    may_be_word = has_vowel or short.text in vocabulary.TITLES or legal_forms.is_form(short)
    if may_be_word and not _SLAVIC_FAMILY_NAME.fullmatch(family[0].text):
        return ()
    return (*family, *map(make_word, short.text))


def _without_titles(words: Sequence[Word]) -> list[Word]:
    return [each for each in words if each.text not in vocabulary.TITLES]


def _company_words(text: str) -> list[Word]:
    words: list[Word] = []
    for run, is_characters in _split_by_script(_ACRONYM_AFTER.sub(r"\1\2", text)):
        words += _chinese_company_words(run) if is_characters else _alphabetic_words(run)
    return legal_forms.join_initials(words)


def _make_company_name(core: Sequence[Word], form: tuple[str, ...]) -> Name:
    significant = [each for each in core if each.text not in vocabulary.FILLERS] or core
    return Name(tuple(_join_tens([_to_standard_form(each) for each in significant])), form)


def _split_by_script(text: str) -> Iterator[tuple[str, bool]]:
    for position, run in enumerate(_RUNS.split(unicodedata.normalize("NFKC", text))):
        if run:
            yield run, position % 2 == 1


def _alphabetic_words(text: str) -> list[Word]:
    if not _ARABIC_OR_HEBREW.search(text):
        return [make_word(token) for token in tokenize(text)]
    words: list[Word] = []
    for part in text.split():
        vowelless = bool(_ARABIC_OR_HEBREW.search(part))
        part = re.sub(r"\bا?بن\b", "bin", re.sub(r"\bال(?=\w{3})", "al ", part))
        words += (make_word(token, "", vowelless) for token in tokenize(part))
    return words


def _from_characters(characters: str) -> Word:
    text = "".join(tokenize(characters)) or characters
    if re.match(f"[{_HANGUL}]", characters):  # Names keep the older romanisation: Jong, not Jeong.
        text = text.replace("eo", "o").replace("eu", "u")
    return make_word(text, characters)


def _chinese_company_words(run: str) -> Iterator[Word]:
    # Splitting gives what lies between, then the pattern's two groups, and so on.
    for position, part in enumerate(_KNOWN_CHINESE.split(run)):
        if part:
            yield (
                make_word(vocabulary.CHINESE_WORDS[part])
                if position % 3 == 2
                else _from_characters(part)
            )


def _join_tens(words: list[Word]) -> Iterator[Word]:
    """Join a spelled-out number: forty-four, which is now 40 and 4, becomes 44."""
    tens = ""
    for each in words:
        if tens and re.fullmatch("[1-9]", each.text):
            tens, each = "", make_word(tens[0] + each.text)
        elif tens:
            yield make_word(tens)
        tens = each.text if each.is_number and re.fullmatch("[2-9]0", each.text) else ""
        if not tens:
            yield each
    if tens:
        yield make_word(tens)


def _to_standard_form(each: Word) -> Word:
    return each if each.characters else _synonym(each.text) or each


@lru_cache(maxsize=65536)
def _synonym(written: str) -> Word | None:
    """The standard form of a word. A long word may have one typo."""
    text = written
    if text not in vocabulary.SYNONYMS and len(text) > 7 and text not in vocabulary.GENERIC:
        near = process.extractOne(
            text, list(vocabulary.SYNONYMS), scorer=OSA.distance, score_cutoff=1
        )
        text = near[0] if near else text
    meaning = vocabulary.SYNONYMS.get(text)
    return replace(make_word(meaning), written=written) if meaning else None
