"""Text from a server as a part of Python source: a literal, a comment or a name."""

import keyword
import math
import re
import unicodedata

from trunkline_common.json_values import as_array, is_array, is_object

MAX_LITERAL_CHARS = 300
_MAX_LITERAL_DEPTH = 8
_MAX_NAME_CHARS = 40


def is_plain_name(name: str) -> bool:
    """Whether it can name an argument or a field. Python changes some names that are not ASCII."""
    if not name.isascii() or not name.isidentifier():
        return False
    return not keyword.iskeyword(name) and not name.startswith("__")


def class_name(hint: str) -> str:
    words = re.findall(r"[A-Za-z0-9]+", hint[: 4 * _MAX_NAME_CHARS])
    name = "".join(word[0].upper() + word[1:] for word in words)[-_MAX_NAME_CHARS:]
    return name if name[:1].isalpha() else f"Object{name}"


def literal(value: object, depth: int = 0) -> str | None:
    """A JSON value in Python. None if it is too large to show."""
    if isinstance(value, str):
        text = quoted(value[:MAX_LITERAL_CHARS])
    elif is_array(value) or is_object(value):
        return _container(value, depth) if depth < _MAX_LITERAL_DEPTH else None
    elif isinstance(value, float) and not math.isfinite(value):
        text = f'float("{value}")'
    elif isinstance(value, int) and value.bit_length() > 4 * MAX_LITERAL_CHARS:
        return None
    else:
        text = repr(value)
    return text if len(text) <= MAX_LITERAL_CHARS else None


def quoted(text: str) -> str:
    return '"' + _escaped(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def one_line(text: str, max_chars: int) -> str:
    """For a comment. A long text loses its middle, since a format or a pattern is at its end."""
    if len(text) > max_chars:
        tail = max_chars // 3
        head = max_chars - tail
        left_out = f" [{len(text) - max_chars} characters left out] "
        text = text[:head] + left_out + text[len(text) - tail :]
    return _escaped(text.strip())


def _container(value: object, depth: int) -> str | None:
    parts: list[str] = []
    chars = 0
    for key, member in value.items() if is_object(value) else enumerate(as_array(value)):
        key_text, text = literal(key), literal(member, depth + 1)
        if key_text is None or text is None:
            return None
        parts.append(f"{key_text}: {text}" if is_object(value) else text)
        chars += len(parts[-1]) + len(", ")
        if chars > MAX_LITERAL_CHARS:
            return None
    joined = ", ".join(parts)
    return f"{{{joined}}}" if is_object(value) else f"[{joined}]"


def _escaped(text: str) -> str:
    """A line break becomes `\\n` and not a space, so that a pattern keeps its meaning."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else ascii(char)[1:-1]
        for char in text
    )
