"""JSON with comments and trailing commas: reading it, and changing one entry in place."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from trunkline_common.json_values import Json

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[}}\]])")
_NEXT = re.compile(r"[^\s:,]")
_COMMA = re.compile(r"\s*,")
_LINE_END = re.compile(r"[ \t]*\r?\n")
_INDENT = re.compile(r'^[ \t]+(?=")', re.MULTILINE)
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    name: str
    start: int
    value: int
    end: int


def parse(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        plain = _plain(text)
        return json.loads(plain) if plain.strip() else {}


def spell(text: str, key: str, name: str, entry: Json) -> str:
    """An entry, laid out like the file."""
    indent = _indent(text)
    body = json.dumps(entry, indent=indent, ensure_ascii=False)
    return f'"{name}": ' + body.replace("\n", _newline(text) + indent * 2)


def add(text: str, key: str, written: str) -> str:
    if not _plain(text).strip():
        newline = _newline(text)
        text += (newline if text and not text.endswith("\n") else "") + "{}" + newline
    plain = _plain(text)
    if section := _section(plain, key):
        if plain[section.value] == "{":
            return _put_first(text, plain, section.value, written, 2)
        return add(text[: section.value] + "{}" + text[section.end :], key, written)  # was null
    return add(_put_first(text, plain, plain.index("{"), f'"{key}": {{}}', 1), key, written)


def take(text: str, key: str, name: str) -> tuple[str, str]:
    """The text without an entry, and the entry as it was written."""
    with_commas = _blank(_COMMENT, text)
    plain = _blank(_LAST_COMMA, with_commas)
    section = _section(plain, key)
    members = list(_members(plain, section.value)) if section else []
    at = next((n for n, member in enumerate(members) if member.name == name), None)
    if at is None:
        return text, ""
    _, start, _, end = members[at]
    head, tail = text[:start], text[end:]
    if comma := _COMMA.match(with_commas, end):
        tail = text[end : comma.end() - 1] + text[comma.end() :]
    elif at:
        before = with_commas.rindex(",", 0, start)
        head = head[:before] + head[before + 1 :]
    if _LINE_END.match(tail) and head.rstrip(" \t").endswith("\n"):
        head = head.rstrip(" \t").removesuffix("\n").removesuffix("\r")
    rest, later = take(head + tail, key, name)  # of two with one name, the last counts
    return rest, later or text[start:end]


def _put_first(text: str, plain: str, brace: int, written: str, depth: int) -> str:
    newline, indent, after = _newline(text), _indent(text), brace + 1
    if next(_members(plain, brace), None):
        written += ","
    elif text[after] == "}":
        written += newline + indent * (depth - 1)
    return text[:after] + newline + indent * depth + written + text[after:]


def _section(plain: str, key: str) -> _Member | None:
    return {member.name: member for member in _members(plain, plain.index("{"))}.get(key)


def _members(plain: str, brace: int) -> Iterator[_Member]:
    end = brace + 1
    while (found := _NEXT.search(plain, end)) and found[0] == '"':
        name, end = _DECODER.raw_decode(plain, found.start())
        value = next(_NEXT.finditer(plain, end)).start()
        _, end = _DECODER.raw_decode(plain, value)
        yield _Member(name, found.start(), value, end)


def _plain(text: str) -> str:
    """Strict JSON in which everything keeps its offset and its line."""
    return _blank(_LAST_COMMA, _blank(_COMMENT, text))


def _blank(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda m: re.sub(r"[^\n]", " ", m[1]) if m[1] else m[0], text)


def _indent(text: str) -> str:
    return found[0] if (found := _INDENT.search(text)) else "  "


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
