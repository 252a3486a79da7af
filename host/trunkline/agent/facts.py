"""The identifiers and figures in a text: what must be kept exactly, and can be checked."""

import re
from decimal import Decimal

# Chinese characters count as word characters, so the edges are spelt out.
_IDENTIFIER = re.compile(
    r"https?://[A-Za-z0-9._~:/?#@$&+,;=%-]*[A-Za-z0-9/=]"
    r"|(?<![A-Za-z0-9_./-])(?:"
    r"[A-Z][A-Z0-9]{0,15}(?:[-_][A-Z0-9]{1,15}){0,4}[-_#][0-9]{1,12}"
    r"|[A-Z]{2,10}[0-9]{4,12}"
    r"|[A-Z]{2,20}(?:_[A-Z0-9]{1,20}){1,8}"
    r"|[A-Za-z0-9_-]{1,60}\.(?:md|pdf|docx|pptx|xlsx|csv|txt|log|ya?ml|html)"
    r")(?![A-Za-z0-9_])"
)
_FIGURE = re.compile(
    r"(?<![A-Za-z0-9_.])(?:[0-9]{1,3}(?:,[0-9]{3}){1,6}|[0-9]{1,18})(?:\.[0-9]{1,8})?(?![0-9])"
)
_ESCAPE = re.compile(r"\\(?:[nrt]|u[0-9a-fA-F]{4})")
_GLUED = re.compile(r"(?<=[A-Za-z_])(?=[0-9])")
_PATH_END = re.compile(r"[/\\]([A-Za-z0-9_-]{1,60}\.[a-z]{2,4})\b")
_MONEY = re.compile(
    r"(?:[$¥€£]|USD|CNY|EUR|(?:amount|total|value|price)\W{1,4}) ?-?[0-9][0-9,]{0,20}(?:\.[0-9]+)?"
    r"|[0-9][0-9,]{0,20}(?:\.[0-9]+)? ?(?:USD|CNY|EUR|万?元)"
)


def identifiers(text: str) -> list[str]:
    return list(dict.fromkeys([*_IDENTIFIER.findall(text), *_PATH_END.findall(text)]))


def numbers(text: str) -> list[Decimal]:
    """As they are written, and in their order."""
    return [Decimal(figure.replace(",", "")) for figure in _FIGURE.findall(text)]


def figures(text: str) -> list[str]:
    """In one spelling: 1,200.50 is 1200.5."""
    return list(dict.fromkeys(f"{number.normalize():f}" for number in numbers(text)))


def evidence(text: str) -> list[str]:
    """All that an answer may cite of a text, read generously: it may be JSON, or in lower case."""
    text = _ESCAPE.sub(" ", text.replace("\\/", "/"))
    apart = re.sub(r"[/.]", " ", text.upper())
    return [
        *figures(_GLUED.sub(" ", text)),
        *figures(text.replace(",", " ")),
        *identifiers(apart),
        *identifiers(text),
    ]


def without_identifiers(text: str) -> str:
    return _IDENTIFIER.sub(" ", text)


def notable(text: str, most: int) -> list[str]:
    """What a model would need again after the text itself is gone."""
    amounts = dict.fromkeys(found.replace('"', "") for found in _MONEY.findall(text))
    kept = [*identifiers(text)[: max(most - len(amounts), most // 2)], *amounts]
    return [fact[:80] for fact in kept[:most]]


def is_chinese(text: str) -> bool:
    dense = len(re.findall(r"[\u4e00-\u9fff]", text))
    opens_in_english = re.match(r"\W*(?:[A-Za-z']+ ){2}[a-z]", text)
    return dense > 0 and not (opens_in_english and len(re.findall(r"[A-Za-z]+", text)) > dense / 2)
