"""Reads JSON with comments and trailing commas, and edits one entry in place."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from trunkline_common.json_values import Json

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[}}\]])")
_NEXT_TOKEN = re.compile(r"[^\s:,]")
_COMMA = re.compile(r"\s*,")
_LINE_END = re.compile(r"[ \t]*\r?\n")
_INDENT = re.compile(r'^[ \t]+(?=")', re.MULTILINE)
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    """A member of a JSON object: the offsets of its name, of its value, and of its end."""

    name: str
    start: int
    value: int
    end: int


def parse(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        strict = _to_strict_json(text)
        return json.loads(strict) if strict.strip() else {}


def format_entry(text: str, key: str, name: str, entry: Json) -> str:
    """The text of an entry, with the file's indentation and line ends."""
    indent = _detect_indent(text)
    body = json.dumps(entry, indent=indent, ensure_ascii=False)
    return f'"{name}": ' + body.replace("\n", detect_newline(text) + indent * 2)


def add_entry(text: str, key: str, written: str) -> str:
    """The text with the entry as the first member of the section `key`."""
    if not _to_strict_json(text).strip():
        newline = detect_newline(text)
        if text and not text.endswith("\n"):
            text += newline
        text += "{}" + newline
    strict = _to_strict_json(text)
    if section := _find_section(strict, key):
        if strict[section.value] == "{":
            return _insert_first(text, strict, section.value, written, 2)
        return add_entry(
            text[: section.value] + "{}" + text[section.end :], key, written
        )  # was null
    return add_entry(
        _insert_first(text, strict, strict.index("{"), f'"{key}": {{}}', 1), key, written
    )


def remove_entry(text: str, key: str, name: str) -> tuple[str, str]:
    """The text without an entry, and the entry as it was written."""
    with_commas = _replace_with_spaces(_COMMENT, text)
    strict = _replace_with_spaces(_TRAILING_COMMA, with_commas)
    section = _find_section(strict, key)
    members = list(_members(strict, section.value)) if section else []
    at = next((n for n, member in enumerate(members) if member.name == name), None)
    if at is None:
        return text, ""
    _, start, _, end = members[at]
    head, tail = text[:start], text[end:]
    if comma := _COMMA.match(with_commas, end):
        tail = text[end : comma.end() - 1] + text[comma.end() :]
    elif at > 0:
        before = with_commas.rindex(",", 0, start)
        head = head[:before] + head[before + 1 :]
    if _LINE_END.match(tail) and head.rstrip(" \t").endswith("\n"):
        head = head.rstrip(" \t").removesuffix("\n").removesuffix("\r")
    rest, later = remove_entry(head + tail, key, name)  # of two with one name, the last counts
    return rest, later or text[start:end]


def _insert_first(text: str, strict: str, brace: int, written: str, depth: int) -> str:
    newline, indent, after = detect_newline(text), _detect_indent(text), brace + 1
    if next(_members(strict, brace), None):
        written += ","
    elif text[after] == "}":
        written += newline + indent * (depth - 1)
    return text[:after] + newline + indent * depth + written + text[after:]


def _find_section(strict: str, key: str) -> _Member | None:
    return {member.name: member for member in _members(strict, strict.index("{"))}.get(key)


def _members(strict: str, brace: int) -> Iterator[_Member]:
    end = brace + 1
    while (found := _NEXT_TOKEN.search(strict, end)) and found[0] == '"':
        name, end = _DECODER.raw_decode(strict, found.start())
        value = next(_NEXT_TOKEN.finditer(strict, end)).start()
        _, end = _DECODER.raw_decode(strict, value)
        yield _Member(name, found.start(), value, end)


def _to_strict_json(text: str) -> str:
    """Strict JSON in which everything keeps its offset and its line."""
    return _replace_with_spaces(_TRAILING_COMMA, _replace_with_spaces(_COMMENT, text))


def _replace_with_spaces(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda m: re.sub(r"[^\n]", " ", m[1]) if m[1] else m[0], text)


def _detect_indent(text: str) -> str:
    return found[0] if (found := _INDENT.search(text)) else "  "


def detect_newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
