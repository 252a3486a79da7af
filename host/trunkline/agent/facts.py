"""The identifiers and figures in a text: what must be kept exactly, and can be checked."""

import re
from decimal import Decimal

from trunkline_common.han import count_han

_FILE_NAME = r"[A-Za-z0-9_-]{1,60}\.(?:md|pdf|docx|pptx|xlsx|csv|txt|log|ya?ml|html)"
# Chinese characters count as word characters, so the patterns cannot use \b.
_IDENTIFIER = re.compile(
    r"https?://[A-Za-z0-9._~:/?#@$&+,;=%-]*[A-Za-z0-9/=]"
    r"|(?<![A-Za-z0-9_./-])(?:"
    r"[A-Z][A-Z0-9]{0,15}(?:[-_][A-Z0-9]{1,15}){0,4}[-_#][0-9]{1,12}"
    r"|[A-Z]{2,10}[0-9]{4,12}"
    r"|[A-Z]{2,20}(?:_[A-Z0-9]{1,20}){1,8}"
    rf"|{_FILE_NAME}"
    r")(?![A-Za-z0-9_])"
)
_FILE_TO_READ = re.compile(
    r"(?:^|[.,;:!?，。；：]|\b(?:and|then|please|you)|请|帮我)\s?"
    r"(?:read|summari[sz]e|look (?:at|in)|according to|what does|what(?:'s| is) in"
    r"|[阅]?读取?|总结|查?看|根据)(?:一下|下)?(?: the| my| our)?(?: file|文件)?"
    rf"\s?[`\"“]?(?:[A-Za-z0-9_./~-]{{0,200}}/)?({_FILE_NAME})",
    re.IGNORECASE,
)
_FIGURE = re.compile(
    r"(?<![A-Za-z0-9_.])(?:[0-9]{1,3}(?:,[0-9]{3}){1,6}|[0-9]{1,18})(?:\.[0-9]{1,8})?(?![0-9])"
)
_ESCAPE = re.compile(r"\\(?:[nrt]|u[0-9a-fA-F]{4})")
_BETWEEN_LETTER_AND_DIGIT = re.compile(r"(?<=[A-Za-z_])(?=[0-9])")
_FILE_IN_PATH = re.compile(r"[/\\]([A-Za-z0-9_-]{1,60}\.[a-z]{2,4})\b")
_MONEY = re.compile(
    r"(?:[$¥€£]|USD|CNY|EUR|(?:amount|total|value|price)\W{1,4}) ?-?[0-9][0-9,]{0,20}(?:\.[0-9]+)?"
    r"|[0-9][0-9,]{0,20}(?:\.[0-9]+)? ?(?:USD|CNY|EUR|万?元)"
)
_ENGLISH_OPENING = re.compile(
    r"\W*(?:is|are|can|do|does|did|has|how|what|who|should|please|and|review|check|screen|show) ",
    re.IGNORECASE,
)
_CHINESE_PARTICLE = re.compile("[的了吗呢吧没么是不请帮咋啥]")


def find_identifiers(text: str) -> list[str]:
    return list(dict.fromkeys([*_IDENTIFIER.findall(text), *_FILE_IN_PATH.findall(text)]))


def find_files_to_read(request: str) -> list[str]:
    """The names of the files that it asks to read. "My budget.xlsx will not open" has none."""
    return _FILE_TO_READ.findall(request)


def find_numbers(text: str) -> list[Decimal]:
    """As they are written, and in their order."""
    return [Decimal(figure.replace(",", "")) for figure in _FIGURE.findall(text)]


def _normalized_figures(text: str) -> list[str]:
    """In one spelling: 1,200.50 is 1200.5."""
    return list(dict.fromkeys(f"{number.normalize():f}" for number in find_numbers(text)))


def find_evidence(text: str) -> list[str]:
    """What an answer may cite of a text, in every spelling. The text may be JSON or lower case."""
    text = _ESCAPE.sub(" ", text.replace("\\/", "/"))
    split_paths = re.sub(r"[/.]", " ", text.upper())
    return [
        *_normalized_figures(_BETWEEN_LETTER_AND_DIGIT.sub(" ", text)),
        *_normalized_figures(text.replace(",", " ")),
        *find_identifiers(split_paths),
        *find_identifiers(text),
    ]


def remove_identifiers(text: str) -> str:
    return _IDENTIFIER.sub(" ", text)


def find_key_facts(text: str, limit: int) -> list[str]:
    """The identifiers and amounts that a model may need after the text itself is removed."""
    amounts = dict.fromkeys(found.replace('"', "") for found in _MONEY.findall(text))
    kept = [*find_identifiers(text)[: max(limit - len(amounts), limit // 2)], *amounts]
    return [fact[:80] for fact in kept[:limit]]


def find_language(text: str) -> str | None:
    """None if it has only keys, codes and numbers."""
    if is_chinese(text):
        return "zh"
    words = (word for word in text.split() if not re.search("[0-9_]", word))
    return "en" if any(re.search("[a-z]", word) for word in words) else None


def is_chinese(text: str) -> bool:
    """An English sentence that only quotes a Chinese name is not."""
    han_characters = count_han(text)
    if han_characters == 0:
        return False
    if _ENGLISH_OPENING.match(text) and not _CHINESE_PARTICLE.search(text):
        return False
    starts_in_english = re.match(r"\W*(?:[A-Za-z']+ ){2}[a-z]", text)
    return not (starts_in_english and len(re.findall(r"[A-Za-z]+", text)) > han_characters / 2)
