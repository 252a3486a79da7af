"""One word of a name, and how similar two words are."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from anyascii import anyascii
from rapidfuzz.distance import OSA

# Spellings that one sound gets in English, French, German and the usual romanisations.
_SOUNDS = {
    "shch": "s", "tsch": "s", "sch": "s", "tch": "s", "sh": "s", "ch": "s", "hs": "s",
    "dzh": "j", "dj": "j", "zh": "j", "kh": "h", "gh": "k", "ph": "f", "th": "t", "dh": "d",
    "ck": "k", "ce": "se", "ci": "si", "c": "k", "q": "k", "g": "k", "x": "ks", "tz": "s",
    "ts": "s", "z": "s", "w": "v", "ou": "u", "oo": "u", "ee": "i", "y": "i",
}  # fmt: skip
_SPELLING = re.compile("|".join(sorted(_SOUNDS, key=len, reverse=True)))
_ENDINGS = re.compile(r"(?<=[aeiy])j$|(?<=[oe])ff$|^x(?=[aeiou])")
# Abd al-Rahman, Abdelrahman and Abdurrahman.
_ABDUL = re.compile(r"^abd[aeiou](?:l|(?=[a-z]{5}))")
_APOSTROPHES = re.compile("['`]")
_TOKEN = re.compile("[a-z0-9]+")
_DOUBLED = re.compile(r"([a-z])\1+")
_VOWELS = re.compile("[aeiou]")
# As the names of their letters begin in Unicode. A modifier is a mark such as the ayn in Saʿid.
_ALPHABETS = {"LATIN", "MODIFIER", "CYRILLIC", "GREEK", "ARMENIAN", "GEORGIAN"}


@dataclass(frozen=True, slots=True)
class Word:
    """One word of a name."""

    text: str
    """In lower-case ASCII."""
    sound: str
    """A phonetic key, which the usual spellings of the word share."""
    consonants: str
    characters: str = ""
    """The Chinese or Korean characters as written. One different character makes another name."""
    vowelless: bool = False
    """From a script that leaves vowels out, such as Arabic."""
    written: str = ""
    """The word as written, if `text` is its standard form."""

    @property
    def display_text(self) -> str:
        return self.characters or self.text

    @property
    def is_number(self) -> bool:
        return not self.text.isalpha()

    @property
    def outline(self) -> str:
        """The consonants, without those that Arabic and Hebrew also write for vowels."""
        return _DOUBLED.sub(r"\1", self.consonants.replace("v", "").replace("p", "b"))


def tokenize(text: str) -> list[str]:
    """The runs of letters and digits, in lower-case ASCII."""
    return _TOKEN.findall(_APOSTROPHES.sub("", anyascii(text).lower()))


@lru_cache(maxsize=65536)
def make_word(text: str, characters: str = "", vowelless: bool = False) -> Word:
    sound = _ENDINGS.sub(lambda found: {"j": "i", "ff": "v", "x": "s"}[found[0]], text)
    sound = _DOUBLED.sub(r"\1", _SPELLING.sub(lambda found: _SOUNDS[found[0]], sound))
    sound = _ABDUL.sub("abdul", sound)
    return Word(text, sound, _VOWELS.sub("", sound), characters, vowelless)


def find_non_alphabetic_scripts(text: str) -> set[str]:
    """The scripts in the text from which its usual Latin spelling cannot be worked out."""
    if text.isascii():
        return set()
    letters = (each for each in set(unicodedata.normalize("NFKC", text)) if each.isalpha())
    return {re.split("[ -]", unicodedata.name(each, "CJK"))[0] for each in letters} - _ALPHABETS


def word_similarity(a: Word, b: Word) -> float:
    """From 0.75 to 1 for two spellings of a word, and 0 for different words."""
    if a.characters and b.characters:
        return _character_similarity(a, b)
    if a.text == b.text:
        return 1
    if a.is_number or b.is_number:
        return 0
    if a.vowelless != b.vowelless:
        return 0.9 if len(a.outline) > 1 and a.outline == b.outline else 0
    if abs(len(a.sound) - len(b.sound)) > 3:
        return 0
    longest = max(len(a.text), len(b.text))
    if a.sound == b.sound and longest > 2:
        return 0.95
    edits = OSA.distance(a.text, b.text, score_cutoff=2)
    if edits == 1 and longest > 2:
        return max(0.75, 1 - 0.8 / longest)
    if longest > 4 and OSA.distance(a.sound, b.sound, score_cutoff=1) == 1:
        return 1 - 1 / longest
    if len(a.consonants) > 2 and a.consonants == b.consonants:
        return 0.8
    return 1 - 2 / longest if edits == 2 and longest > 7 else 0


def _character_similarity(a: Word, b: Word) -> float:
    if a.characters == b.characters:
        return 1
    if a.text == b.text:  # Simplified and traditional, or a typo in phonetic input.
        return 0.9
    are_long = min(len(a.characters), len(b.characters)) > 4
    return 0.85 if are_long and OSA.distance(a.characters, b.characters) == 1 else 0
