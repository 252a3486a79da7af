"""`${{ secrets.NAME }}` in a server's `env` or `headers`: the calling person's own secret."""

import re
from collections.abc import Iterable, Mapping

SECRET_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_REFERENCE = re.compile(rf"\$\{{\{{\s*secrets\.({SECRET_NAME.pattern})\s*\}}\}}")
_MEANT_AS_REFERENCE = re.compile(r"\$\{\{?\s*secrets?\s*[.\[]|\$\{\{\s*secrets?\b", re.IGNORECASE)


def names_in(values: Iterable[str]) -> list[str]:
    return sorted({name for value in values for name in _REFERENCE.findall(value)})


def fill(values: Mapping[str, str], secrets: Mapping[str, str]) -> dict[str, str]:
    """A secret goes in as it is. A reference inside one is only text."""
    return {
        key: _REFERENCE.sub(lambda found: secrets[found[1]], value) for key, value in values.items()
    }


def mentions_a_secret(text: str) -> bool:
    return _MEANT_AS_REFERENCE.search(text) is not None


def check_references(text: str) -> str:
    """For a value that may have references. A misspelt one would be sent as it is."""
    if mentions_a_secret(_REFERENCE.sub("", text)):
        raise ValueError(
            "write a person's secret as ${{ secrets.NAME }}, with letters, digits, _ or - in NAME"
        )
    return text


def refuse_references(text: str) -> str:
    """For an address or a command line, which logs and other users of the machine can see."""
    if mentions_a_secret(text):
        raise ValueError("a person's secret can be used only in `env` and `headers`")
    return text
