"""TOML: reading it, and changing one entry in place."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from trunkline_common.json_values import Json, is_object


def parse(text: str) -> Any:
    return tomllib.loads(text)


def format_entry(text: str, key: str, name: str, entry: Json) -> str:
    lines = [f"[{key}.{name}]", *(f"{field} = {_value(item)}" for field, item in entry.items())]
    return "".join(line + _newline(text) for line in lines)


def add_entry(text: str, key: str, written: str) -> str:
    newline = _newline(text)
    if text and not text.endswith("\n"):
        text += newline
    return text + (newline if text else "") + written


def remove_entry(text: str, key: str, name: str) -> tuple[str, str]:
    """The text without an entry, and the entry as tables that can stand at a file's end."""
    kept: list[str] = []
    taken: list[str] = []
    between = ""
    table: list[str] = []
    for statement, data in _statements(text):
        if not data:
            between += statement
            continue
        is_header = statement.lstrip().startswith("[")
        if is_header:
            table = _keys(data)
        place = table if is_header else table + _keys(data)
        if place[:2] != [key, name]:
            kept += [between, statement]
        elif is_header:
            kept.append(re.sub(r"\A\r?\n\Z", "", between))
            taken.append(statement)
        else:
            taken += [between, statement]
        between = ""
    written = "".join(taken)
    if written and not taken[0].lstrip().startswith("["):  # it had no header of its own
        written = format_entry(
            text, key, json.dumps(name, ensure_ascii=False), parse(text)[key][name]
        )
    return "".join(kept) + between, written


def _statements(text: str) -> Iterator[tuple[str, Json]]:
    """Each header, assignment or comment: the fewest lines that are TOML by themselves."""
    statement = ""
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        statement += line
        try:
            data = tomllib.loads(statement)
        except tomllib.TOMLDecodeError:
            continue
        yield statement, data
        statement = ""


def _keys(data: Any) -> list[str]:
    if not is_object(data) or len(data) != 1:
        return []
    [(key, inner)] = data.items()
    return [key, *_keys(inner)]


def _value(value: Any) -> str:
    if is_object(value):
        return "{ " + ", ".join(f"{_value(k)} = {_value(v)}" for k, v in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
