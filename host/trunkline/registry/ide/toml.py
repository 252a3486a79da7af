"""Edits one entry of a TOML file in place. The rest of the file stays byte for byte.

tomlkit is given one section at a time, and never the whole file. On a whole file it regroups
`[[arrays]]` that other tables separate, and deletes the comment above the next table together
with a table. It can also insert a new table above top-level keys, which then belong to it.
"""

import re
import tomllib
from collections.abc import Iterator

import tomlkit
from tomlkit.container import Container
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, InlineTable, Item, Table

from trunkline.registry.ide.jsonc import detect_newline
from trunkline_common.json_values import Json, as_object

_BEFORE_HEADER = re.compile(r"^(?=[ \t]*\[)", re.MULTILINE)


def format_entry(text: str, key: str, name: str, entry: Json) -> str:
    """The text of an entry as one table, with the file's line ends."""
    values = tomlkit.inline_table()  # inside it, a nested table such as `env` is inline too
    for field, value in entry.items():
        values.append(field, value)
    lines = [_format_assignment([k.key], item) for k, item in values.value.body if k is not None]
    return _format_table(key, name, lines, detect_newline(text))


def add_entry(text: str, key: str, written: str) -> str:
    """The text with the entry's tables at its end, where they cannot affect another table."""
    if not text:
        return written
    newline = detect_newline(text)
    if not text.endswith("\n"):
        text += newline
    return text + newline + written


def remove_entry(text: str, key: str, name: str) -> tuple[str, str]:
    """The text without an entry, and the entry as tables for `add_entry`."""
    newline = detect_newline(text)
    kept = removed = ""
    for section, data in _split_sections(text):
        if name not in as_object(data.get(key)):
            kept += section
            continue
        try:
            document = tomlkit.parse(section)
        except TOMLKitError:
            return text, ""  # the caller sees that the entry is still there, and reports it
        header, table = _find_header(document)
        if len(header) >= 2:  # [key.name], or a table below it
            if kept.endswith(newline * 2):  # the blank line that separated it
                kept = kept.removesuffix(newline)
            comments = _trailing_comments(table)  # they are about what follows
            kept += comments
            removed += section.removesuffix(comments)
        else:  # dotted keys or an inline table, at the top level or under [key]
            lines = list(_entry_lines(document, [], [key, name]))
            removed = _format_table(key, name, lines, newline) + removed
            kept += _without_entry(document, key, name)
    return kept, removed


def _split_sections(text: str) -> Iterator[tuple[str, Json]]:
    """The top-level keys, then each header with the lines below it, as text and as data."""
    section = ""
    for part in _BEFORE_HEADER.split(text):
        section += part
        try:
            data = tomllib.loads(section)
        except tomllib.TOMLDecodeError:
            continue  # the `[` that follows is inside a multi-line string or array
        yield section, data
        section = ""


def _find_header(section: Container) -> tuple[list[str], Container]:
    """The keys in a section's header, and what is below the header. The top level has no keys."""
    for key, item in section.body:
        table = item.body[0] if isinstance(item, AoT) else item
        if key is not None and not key.is_dotted() and isinstance(table, Table):
            inner_keys, content = _find_header(table.value)
            return [key.key, *inner_keys], content
    return [], section


def _trailing_comments(table: Container) -> str:
    """The comments and blank lines after a table's last value."""
    comments = ""
    for key, item in table.body:
        if key is None:
            comments += item.as_string()
        else:
            comments = ""
    return comments


def _entry_lines(table: Container, table_keys: list[str], entry_keys: list[str]) -> Iterator[str]:
    """The lines of an entry that has no header, rewritten to go below a header of its own."""
    for key, item in table.body:
        if key is None:
            continue
        keys = [*table_keys, key.key]
        if keys[:2] != entry_keys[: len(keys)]:
            continue
        if isinstance(item, Table):
            yield from _entry_lines(item.value, keys, entry_keys)
        elif len(keys) > 2:
            yield _format_assignment(keys[2:], item)
        elif isinstance(item, InlineTable):
            if item.trivia.comment:
                yield item.trivia.comment.rstrip("\r")
            yield from _entry_lines(item.value, keys, entry_keys)


def _without_entry(section: tomlkit.TOMLDocument, key: str, name: str) -> str:
    servers = section[key]
    if isinstance(servers, InlineTable) and len(servers) == 1:
        del section[key]  # even an empty inline table would forbid a later [key.name]
    else:
        del servers[name]
    return section.as_string()


def _format_table(key: str, name: str, lines: list[str], newline: str) -> str:
    header = f"[{tomlkit.key([key, name]).as_string()}]"
    return "".join(line + newline for line in [header, *lines])


def _format_assignment(keys: list[str], value: Item) -> str:
    comment = value.trivia.comment_ws + value.trivia.comment.rstrip("\r")
    return f"{tomlkit.key(keys).as_string()} = {value.as_string()}{comment}"
