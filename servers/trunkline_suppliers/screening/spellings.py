"""The names inside one written name. Lists and ERPs add brackets, notes and other names to it."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate, islice

from trunkline_suppliers.screening.cleanup import repair_characters, strip_annotations
from trunkline_suppliers.screening.names import is_name
from trunkline_suppliers.screening.vocabulary import CHINESE_PLACES, PLACES

MAX_SPELLINGS = 24
MAX_CHARS_OF_SPELLINGS = 3000


class Extent(IntEnum):
    """How much of the written name a spelling keeps. A lower value keeps more."""

    WHOLE = 0
    WITHOUT_ADDITIONS = 1
    """Without an acronym, a note or another name."""
    WITHOUT_QUALIFIER = 2
    """Without words that may tell sister companies apart: Velmora (Kenya) Ltd."""
    FRAGMENT = 3
    """What was added, which may be a name or only a note."""


@dataclass(frozen=True, slots=True)
class Spelling:
    """A name to be compared."""

    text: str
    extent: Extent


_OPENING, _CLOSING = "([{【〔", ")]}】〕"
_OTHER_NAME = re.compile(
    r"\b(?:formerly(?: known as)?|(?:also|now) known as|trading as|doing business as"
    r"|[afn][./]?k[./]?a|d[./]?b[./]?a|t/a|c/o|original script)\b\.?(?=[ :,])"
    r"|(?<![^(,;\s])(?:[原现]名称?|曾用名|又名|简称|前身[为是]?|[现已]?更名为|原(?=:))"
    r"|(?<=\w) [b-h]\) ",
    re.IGNORECASE,
)
# Only in brackets, and before a whole name: 原 also starts names and words, as in (原材料).
_FORMERLY = re.compile(r"^原(?![名:])[为系称]?(?=\w{5})")
_DISTRICT = re.compile(
    rf"^(\w{{2,7}}?市|(?:{'|'.join(sorted(CHINESE_PLACES))})(?![省市]))"
    r"(?:\w{1,8}?[区區县縣镇鎮]){1,2}(?!有限|股份|公司)(?=\w{2})"
)
_NOTE = re.compile(
    r", (?:born|dob)\b| (?:(?:son|daughter|wife) of|[sdw]/o|ولد) | attn\b|, the$| \w+ branch$",
    re.IGNORECASE,
)
# Each has its own brackets: Velmora Centre (VC) and Tarn Centre (TC).
_TWO_NAMES = re.compile(r"\) and (?=[^()]+\([^()]+\)$)", re.IGNORECASE)
# One cell may list several companies: Velmora Ltd, Tarn GmbH and Kelbin SA.
_FORM = r"\b(?:ltd|limited|llc|inc|gmbh|plc|jsc|s\.?a|b\.?v)\b\.?"
_NEXT_COMPANY = re.compile(
    rf"({_FORM})(?:, and |, | and )(?=[^,;()]+ {_FORM})|(公司)[、,\s]+(?=\w{{4,}}(?:公司|厂))",
    re.IGNORECASE,
)
# Not J/V or A/S.
_SLASH = re.compile(r" / |(?<=\w\w)/(?=\w\w)")
_DASH = re.compile(r" [-\u2013\u2014] |: |[|\t\r\n]+")
# A vendor's or a register's number. A shorter one, or a year, is often part of the name.
_NUMBER = r"(?:[a-z]{1,4}-?)?(?!(?:19|20)\d\d(?!\d))\d{4}[a-z0-9]*"
_RECORD_NUMBER = re.compile(
    rf"^{_NUMBER}(?![a-z0-9])[ _.:/-]*|(?:(?<![a-z0-9]){_NUMBER}|[#*] ?\d+)$", re.IGNORECASE
)
# Only forms that end a name: more of it may follow "Company" or "JSC".
_TEXT_AFTER_FORM = re.compile(
    r"(.+?\b(?:ltda?|limited(?! liab| partn)|llc|inc|gmbh|plc|fze|sarl|srl|s\.a|b\.v)\b\.?) .+",
    re.IGNORECASE,
)
_PLACE_AFTER_FORM = re.compile(
    r"(.+?\b(?:ltd|limited|llc|inc|gmbh|jsc|plc|corporation|company)\b\.?)(?:,.+|.* branch)"
    r"|(.+?公司).+(?:分公司|办事处|分厂)|([^,]+)(?:,[^,]+){3,}",
    re.IGNORECASE,
)


def find_spellings(text: str) -> list[Spelling]:
    """The text itself first."""
    found = {text: Extent.WHOLE}
    plain, composed = repair_characters(text), unicodedata.normalize("NFKC", text)
    if (stripped := strip_annotations(plain)) != plain and is_name(stripped):
        plain = stripped
    for each, extent in islice(
        _find_names_within(plain, Extent.WITHOUT_ADDITIONS), MAX_SPELLINGS * 4
    ):
        if each != composed and any(map(str.isalpha, each)):
            found[each] = min(extent, found.get(each, extent))
    kept = sorted(found, key=found.__getitem__)[:MAX_SPELLINGS]
    totals = zip(kept, accumulate(map(len, kept)), strict=True)
    return [
        Spelling(each, found[each]) for each, chars in totals if chars <= MAX_CHARS_OF_SPELLINGS
    ]


def split_series(text: str) -> list[str]:
    """Split at the semicolons that are outside brackets."""
    if ";" not in text and "؛" not in text:
        return [text] if text else []
    parts, depth = [""], 0
    for each in text:
        if each in _OPENING:
            depth += 1
        elif each in _CLOSING:
            depth = max(0, depth - 1)
        if each in ";؛" and not depth:
            parts.append("")
        else:
            parts[-1] += each
    return [part.strip() for part in parts if part.strip()]


def _find_names_within(text: str, extent: Extent) -> Iterator[tuple[str, Extent]]:
    for name in split_series(_NEXT_COMPANY.sub(r"\1\2;", _TWO_NAMES.sub(");", text))):
        yield name, extent
        outside, brackets = _split_brackets(name)
        bare = extent
        for before, inside, after in brackets:
            if any(map(str.isalnum, after)) and not _is_acronym(inside, before):
                bare = max(bare, Extent.WITHOUT_QUALIFIER)
        for each in _OTHER_NAME.split(outside):
            yield from _split_name(each.strip(), bare)
        if len(brackets) > 1 and not brackets[-1][2].strip():
            yield name[: name.rindex(brackets[-1][1]) - 1].strip(), extent
        for before, inside, after in brackets:
            if former := _FORMERLY.match(inside):
                yield from _find_names_within(inside[former.end() :], bare)
            elif _OTHER_NAME.match(inside) or _is_latin(inside) != _is_latin(before or after):
                yield from _find_names_within(
                    inside, bare if after.strip() == "" else Extent.FRAGMENT
                )
            elif not after.strip() or _is_acronym(inside, before):
                yield from _find_names_within(inside, Extent.FRAGMENT)


def _split_name(name: str, extent: Extent) -> Iterator[tuple[str, Extent]]:
    """Yield a name without brackets, and its parts on either side of a slash, dash or note."""
    yield name, extent
    if note := _NOTE.search(name):
        yield name[: note.start()], max(extent, Extent.WITHOUT_QUALIFIER)
    if place := _PLACE_AFTER_FORM.fullmatch(name):
        yield place[1] or place[2] or place[3], max(extent, Extent.WITHOUT_QUALIFIER)
    for shorter in _without_record_data(name):
        if shorter != name and is_name(shorter):
            yield shorter.strip(), max(extent, Extent.WITHOUT_QUALIFIER)
    for separator in (_SLASH, _DASH):
        first, *others = separator.split(name)
        if others:
            yield first, max(extent, Extent.WITHOUT_QUALIFIER)
            yield from ((each, Extent.FRAGMENT) for each in others)


def _without_record_data(name: str) -> Iterator[str]:
    """Without a number, a city's district, what follows the legal form, or an address."""
    yield _RECORD_NUMBER.sub("", name)
    yield _DISTRICT.sub(r"\1", name)
    if found := _TEXT_AFTER_FORM.fullmatch(name):
        yield found[1]
    first, *others = name.split(",")
    if others and others[-1].strip(" .").lower() in PLACES:
        yield first


def _split_brackets(text: str) -> tuple[str, list[tuple[str, str, str]]]:
    """Return the text outside brackets, and for each pair the text before, inside and after it.

    A bracket that is never closed runs to the end, as in a truncated name.
    """
    if not any(each in text for each in _OPENING):
        return text, []
    outside, depth = [""], 0
    inside: list[str] = []
    for each in text:
        if each in _OPENING and not depth:
            inside.append("")
            outside.append("")
        elif depth > 1 or (depth and each not in _CLOSING):
            inside[-1] += each
        elif each not in _CLOSING:
            outside[-1] += each
        if each in _OPENING:
            depth += 1
        elif each in _CLOSING:
            depth = max(0, depth - 1)
    brackets = [
        (" ".join(outside[: n + 1]), each, " ".join(outside[n + 1 :]).strip(" ,."))
        for n, each in enumerate(inside)
    ]
    return " ".join(" ".join(outside).split()), brackets


def _is_acronym(inside: str, name: str) -> bool:
    initials = iter(each[0] for each in re.findall(r"\w+", name.upper()))
    return len(inside) > 1 and all(letter in initials for letter in inside)


def _is_latin(text: str) -> bool:
    return any(each.isascii() and each.isalpha() for each in text)
