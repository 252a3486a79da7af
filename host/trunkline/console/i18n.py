"""The reader's language, and the console's texts in it, from the gettext catalogues in locales/.

`messages` has the console's own texts. `tools` has the names and descriptions of the shipped tools.
"""

import io
from collections.abc import Generator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from gettext import GNUTranslations, NullTranslations
from pathlib import Path
from typing import Literal

from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po
from starlette.requests import Request

Language = Literal["en", "zh"]

LANGUAGE_COOKIE = "trunkline_language"
LANGUAGE_NAMES: dict[Language, str] = {"en": "English", "zh": "中文"}
_LOCALES: dict[Language, str] = {"en": "en", "zh": "zh_Hans"}
_language: ContextVar[Language] = ContextVar("language", default="en")


def choose_language(request: Request) -> Language:
    """The one that was chosen with the switch, or else the browser's favourite among ours."""
    ranges = request.headers.get("accept-language", "").split(",")
    accepted = sorted((one for one in ranges if _quality(one) > 0), key=_quality, reverse=True)
    for tag in [request.cookies.get(LANGUAGE_COOKIE, ""), *accepted]:
        primary = tag.partition(";")[0].partition("-")[0].strip().lower()
        if primary in LANGUAGE_NAMES:
            return primary
    return "en"


@contextmanager
def using_language(language: Language) -> Generator[None]:
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


def current_language() -> Language:
    return _language.get()


def current_locale() -> str:
    """For Babel's formats."""
    return _LOCALES[_language.get()]


def gettext(message: str, /, **values: object) -> str:
    """The message in the reader's language, with its `%(name)s` placeholders filled."""
    translated = _catalogue(current_language(), "messages").gettext(message)
    return translated % values if values else translated


def ngettext(singular: str, plural: str, count: int, /) -> str:
    return _catalogue(current_language(), "messages").ngettext(singular, plural, count)


def N_(message: str) -> str:
    """Marks a message for the catalogue. `gettext` translates it when it is shown."""
    return message


def translate_tool_text(text: str) -> str:
    """A name, a description or a value of a shipped tool. Any other text stays as it is."""
    return _catalogue(current_language(), "tools").gettext(text) if text else text


def is_tool_text(text: str) -> bool:
    """Whether it is a text of a shipped tool."""
    return bool(text) and _catalogue("zh", "tools").gettext(text) != text


_ = gettext


def _quality(language_range: str) -> float:
    with suppress(ValueError):
        return float(language_range.replace(" ", "").partition(";q=")[2] or 1)
    return 0


@cache
def _catalogue(language: Language, domain: str) -> NullTranslations:
    """It is compiled in memory, so that no binary file has to be kept in step with it."""
    if language == "en":
        return NullTranslations()
    path = Path(__file__).with_name("locales") / _LOCALES[language] / "LC_MESSAGES" / f"{domain}.po"
    with path.open("rb") as file:
        write_mo(compiled := io.BytesIO(), read_po(file))
    compiled.seek(0)
    return GNUTranslations(compiled)
