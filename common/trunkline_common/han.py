"""Recognising Chinese (Han) characters."""

import re

HAN = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
"""The CJK unified ideographs and their extensions, as the inside of a character class."""

_HAN_CHARACTER = re.compile(f"[{HAN}]")


def has_han(text: str) -> bool:
    return _HAN_CHARACTER.search(text) is not None


def count_han(text: str) -> int:
    return len(_HAN_CHARACTER.findall(text))
