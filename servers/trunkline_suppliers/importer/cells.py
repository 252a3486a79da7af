"""Reading cells of text, counts and keywords. `name` is the field, and `header` its column."""

import re
import unicodedata
from collections.abc import Mapping

from trunkline_common.tables import plain_name
from trunkline_suppliers.importer.options import BadRow

MAX_TEXT_CHARS = 10_000

_ROUNDED_CODE = re.compile(r"\d[.,]\d+E\+\d\d?")
_CODES = ("number", "reference", "contract", "supplier_id", "id")


def read_text(name: str, header: str, text: str) -> str:
    if len(text) > MAX_TEXT_CHARS or "\0" in text:
        raise BadRow(f"{header} must be text of at most {MAX_TEXT_CHARS:,} characters", name)
    if "E+" in text and name in _CODES and _ROUNDED_CODE.fullmatch(text):
        raise BadRow(f"{header} is {text}: a spreadsheet has cut its digits; export it again", name)
    # ="00123" is how an export keeps a spreadsheet from dropping the zeros.
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1]
    return unicodedata.normalize("NFC", text.replace("\N{NO-BREAK SPACE}", " "))


def read_account(text: str) -> str:
    """Keep only the last four characters. The rest of an account number is never stored."""
    characters = re.sub(r"\W", "", text)
    return "****" + (characters[-4:] if len(characters) >= 8 else "")


def read_count(name: str, header: str, text: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,6})([.,]0{1,2})?", text)):
        raise BadRow(f"{header} is {text[:60]!r}, which is not a count", name)
    return int(found[1])


def read_word(name: str, header: str, words: Mapping[str, object], text: str) -> object:
    if (meaning := words.get(plain_name(text))) is None:
        known = ", ".join({words[word]: word for word in reversed(list(words))}.values())
        raise BadRow(f"{header} is {text[:60]!r}, not a word such as {known}", name)
    return meaning
