"""Undoing what business systems do to a name: damaged characters, and annotations around it."""

import html
import re
import unicodedata
from contextlib import suppress

_ENTITY = re.compile(r"&#?\w{2,8};")
# Trade marks, and what stands for a letter that an encoding lacked.
_STRAY = re.compile(r"[™®©℠\ufffd]|(?<=[^\W\d_])\?+(?=[^\W\d_])")
_NEXT_CAPITAL = re.compile("(?<=[a-z]{3})(?=[A-Z][a-z]{2})")
_WORD = re.compile(r"[^\W_]+")
# The Cyrillic letters that look like Latin ones, in the same order.
_CYRILLIC = (
    "\u0410\u0412\u0421\u0415\u041d\u041a\u041c\u041e\u0420\u0422\u0425"
    "\u0430\u0441\u0435\u043e\u0440\u0445\u0443"
)
_LATIN = "ABCEHKMOPTXaceopxy"
_TO_LATIN, _TO_CYRILLIC = str.maketrans(_CYRILLIC, _LATIN), str.maketrans(_LATIN, _CYRILLIC)

_STATUS = (
    r"do ?n[o']?t use|dnu|blocked|blacklisted|inactive|obsolete|duplicate|deleted|on hold"
    r"|in (?:liquidation|administration|receivership)|[ei]n liquidaci[oó]n"
    r"|已?(?:停用|禁用|作废|注销|冻结)|勿用"
)
# Without the full stop, Eng and Ing are family names. The Russian ИП means a sole trader.
_FORM_OF_ADDRESS = r"m/s|messrs|[ei]ng(?=\.)|ип"
_ANNOTATION_BEFORE = re.compile(
    rf"^\W*(?:(?:{_STATUS}|{_FORM_OF_ADDRESS}|z{{2,}}|x{{3,}})(?![^\W_])[\s_*.:!#)\]】-]*)+",
    re.IGNORECASE,
)
# One supplier often has a record for each currency.
_ANNOTATION_AFTER = re.compile(
    rf"(?<![a-z])(?:{_STATUS}|usd|eur|gbp|cny|rmb|chf|jpy|aed)\W*$", re.IGNORECASE
)
_ANNOTATION_PUNCTUATION = " _*-,/([【"


def repair_characters(text: str) -> str:
    """Restore the characters and spaces that the name had before an export or a scan."""
    with suppress(UnicodeError):  # UTF-8 that was once read as Windows-1252: Ã³ for ó.
        text = text.encode("cp1252").decode()
    text = _ENTITY.sub(lambda found: html.unescape(found[0].lower()), text)
    text = unicodedata.normalize("NFKC", _STRAY.sub("", text))
    if " " not in text:
        text = _NEXT_CAPITAL.sub(" ", text)
    return _WORD.sub(lambda found: _replace_lookalikes(found[0]), text)


def strip_annotations(text: str) -> str:
    """Remove a record's status or currency, a prefix that sorts it last, or "M/s"."""
    text = _ANNOTATION_BEFORE.sub("", text)
    while found := _ANNOTATION_AFTER.search(text):
        text = text[: found.start()].rstrip(_ANNOTATION_PUNCTUATION)
    return text


def _replace_lookalikes(word: str) -> str:
    """Replace a zero, or a letter of another alphabet, with the letter that it looks like."""
    if len(word) > 3 and word.count("0") == 1 and word.replace("0", "").isalpha():
        word = word.replace("0", "O")
    if word.isascii() or not re.search("[A-Za-z]", word):
        return word
    if (latin := word.translate(_TO_LATIN)).isascii():
        return latin
    cyrillic = word.translate(_TO_CYRILLIC)
    return cyrillic if re.fullmatch("[\u0400-\u04ff]+", cyrillic) else word
