"""Word-for-word translation from Chinese, so that a search matches across the two languages."""

import re
from importlib.resources import files


def _english_by_chinese() -> dict[str, str]:
    listed = files("trunkline.catalog").joinpath("chinese_words.txt").read_text("utf-8")
    found: dict[str, str] = {}
    for entry in re.split(r"[|\n]", listed.partition("\n")[2]):
        english = " ".join(word for word in entry.split() if word.isascii())
        found |= {word: english for word in entry.split() if not word.isascii()}
    return found


_ENGLISH = _english_by_chinese()
_CHINESE = re.compile("|".join(sorted(_ENGLISH, key=len, reverse=True)))


def translations(text: str) -> str:
    """The English for each Chinese word that is on the list."""
    return "" if text.isascii() else " ".join(_ENGLISH[word] for word in _CHINESE.findall(text))


def to_english(text: str) -> str:
    """The text with the listed words translated, and without what is left of other scripts."""
    translated = _CHINESE.sub(lambda found: f" {_ENGLISH[found[0]]} ", text)
    return " ".join(re.findall(r"[A-Za-z][A-Za-z0-9]*", translated))
