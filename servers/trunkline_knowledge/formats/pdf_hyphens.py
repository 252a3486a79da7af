"""Whether a hyphen at the end of a PDF's line was typed, or only breaks a word."""

import re
from collections.abc import Sequence, Set

from trunkline_knowledge.cleanup import CHINESE_OR_JAPANESE
from trunkline_knowledge.formats.pdf_fragments import BROKEN_WORD

_MAX_LINES_PER_BREAK = 100
_TOKEN = re.compile(rf"[^\s{CHINESE_OR_JAPANESE}，、。]+")
_WORD = re.compile(rf"[^\W{CHINESE_OR_JAPANESE}]+(?:[-\x02][^\W{CHINESE_OR_JAPANESE}]+)*")
_TYPED_HYPHEN = re.compile(r"[^\W\d]-[^\W\d]")
# An address, a path, a file's name, a setting or a command's option.
_CODE = re.compile(r"[@\\=_]|\w\.\w|/[^/]*/|^\W?(?:--?|[~.]*/)\w")


def resolve_hyphens(pages: Sequence[str]) -> list[str]:
    """Return the pages with each `BROKEN_WORD` either removed or restored as a hyphen."""
    if not any(BROKEN_WORD in page for page in pages):
        return list(pages)
    words = {word.lower() for page in pages for word in _WORD.findall(page)}
    tokens = {token for page in pages for token in _TOKEN.findall(page)}

    def with_typed_hyphens(found: re.Match[str]) -> str:
        if BROKEN_WORD not in (token := found[0]):
            return token
        if _CODE.search(token) and _without_breaks(token) not in tokens:
            return token.replace(BROKEN_WORD, "-")
        return _WORD.sub(lambda word: _with_known_hyphens(word[0], words), token)

    def join_if_broken(found: re.Match[str]) -> str:
        whole = _without_breaks(found[0])
        return whole if is_hyphenated or whole.lower() in words else found[0]

    pages = [_TOKEN.sub(with_typed_hyphens, page) for page in pages]
    is_hyphenated = _is_hyphenated("\n".join(pages), words)
    return [_WORD.sub(join_if_broken, page).replace(BROKEN_WORD, "-") for page in pages]


def ends_in_broken_code(line: str) -> bool:
    """Whether the line ends at a hyphen inside a URL, a path or the like."""
    last = line.rpartition(" ")[2]
    return last.endswith("-") and any(map(str.isalpha, last)) and bool(_CODE.search(last))


def _with_known_hyphens(word: str, words: Set[str]) -> str:
    """Restore the hyphens that the word's letters, or the document's other words, show."""
    if BROKEN_WORD not in word or _without_breaks(word).lower() in words:
        return word
    hyphenated = word.replace(BROKEN_WORD, "-")
    parts = next(each for each in word.split("-") if BROKEN_WORD in each).split(BROKEN_WORD)
    is_long = "-" in word or all(len(part) > 3 for part in parts)
    is_compound = is_long and all(part.lower() in words for part in parts)
    letters = "".join(parts)
    is_plain = letters.isalpha() and (letters[1:].islower() or letters.isupper())
    return hyphenated if hyphenated.lower() in words or is_compound or not is_plain else word


def _is_hyphenated(text: str, words: Set[str]) -> bool:
    """Whether the document uses automatic hyphenation.

    By default, Word and browsers end a line only at a typed hyphen, as in "cutting-edge".
    """
    all_words = _WORD.findall(text)
    broken = [word for word in all_words if BROKEN_WORD in word]
    # One word may just have two spellings, as "set-up" has.
    if len([word for word in broken if _without_breaks(word).lower() in words]) > 1:
        return True
    lines = text.count("\n") + len(broken) + 1
    # A typed hyphen is as likely to end a line as any word is.
    by_chance = len(_TYPED_HYPHEN.findall(text)) * lines / max(len(all_words), 1)
    return len(broken) > max(1 + 3 * by_chance, lines / _MAX_LINES_PER_BREAK)


def _without_breaks(word: str) -> str:
    return word.replace(BROKEN_WORD, "")
