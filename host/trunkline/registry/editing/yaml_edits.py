"""Adds an entry to a mapping of a YAML text, or removes one. All other characters stay.

Loading and dumping the whole text would change its indentation and move its comments.
"""

import json
import re
from dataclasses import dataclass

from ruamel.yaml import YAMLError

from trunkline.registry.editing.yaml_output import (
    format_block,
    format_copy,
    format_flow,
    format_json,
)
from trunkline.registry.editing.yaml_tree import YamlNode, parse_tree
from trunkline_common.json_values import Json

_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_COMMENT_LINE = re.compile(r"(?:\r\n|\r|\n)(?P<indent>[ \t]*)#[^\r\n]*")
_ONLY_A_COMMENT = re.compile(r"[ \t]*(?:#[^\r\n]*)?(?=[\r\n])")
_NEXT_COMMA = re.compile(r"(?:\s|#[^\r\n]*+)*+,")
_SPACES = re.compile(r"[ \t]*")
_DEFAULT_INDENT = 2


class CannotEdit(Exception):
    """The text has a form that cannot be edited in place."""


@dataclass(frozen=True)
class _Edit:
    """New text for a range of the old text."""

    start: int
    end: int
    text: str = ""


def add_entry(text: str, section: str, name: str, entry: Json) -> str:
    """Add `name` as the last key of the top-level mapping `section`, which may be missing."""
    source = _YamlText(text)
    return source.apply(source.adding(section, {name: entry}))


def remove_entry(text: str, section: str, name: str) -> str:
    """An anchor that the entry defines moves to the first other place that uses it."""
    source = _YamlText(text)
    return source.apply(source.removing(section, name))


class _YamlText:
    """A text with its nodes, which works out edits in the text's own style."""

    def __init__(self, text: str) -> None:
        self._text = text
        try:
            self._root = parse_tree(text)
        except YAMLError:
            raise CannotEdit from None

    def apply(self, edits: list[_Edit]) -> str:
        pieces: list[str] = []
        at = 0
        for edit in sorted(edits, key=lambda edit: edit.start):
            pieces += [self._text[at : edit.start], edit.text]
            at = edit.end
        return "".join(pieces) + self._text[at:]

    def adding(self, section: str, pairs: Json) -> list[_Edit]:
        root, end = self._root, len(self._text)
        if root is None:
            lines = format_block({section: pairs}, _DEFAULT_INDENT)
            if self._column(end):
                lines.insert(0, "")
            return [_Edit(end, end, "".join(line + self._newline(end) for line in lines))]
        if (index := root.find(section)) is None:
            return self._appending(root, {section: pairs})
        key, value = root.pairs[index]
        if value.is_mapping and (value.children or root.is_flow or value.anchor):
            return self._appending(value, pairs)
        if root.is_flow:
            return [_Edit(value.start, value.end, f"{_space_before(value)}{{{self._flow(pairs)}}}")]
        if self._text[value.start : value.end] not in ("", "{}", "~", "null", "Null", "NULL"):
            return self._appending(value, pairs)
        column = self._column(key.start)
        start = len(self._text[: value.start].rstrip(" \t"))
        lines = self._inserting_lines(value.end, column, column + self._indent_step(), pairs)
        return [_Edit(start, value.end), lines]

    def removing(self, section: str, name: str) -> list[_Edit]:
        root = self._root
        if root is None or (section_index := root.find(section)) is None:
            raise CannotEdit
        section_key, mapping = root.pairs[section_index]
        if (index := mapping.find(name)) is None:
            raise CannotEdit
        key, value = mapping.pairs[index]
        moved_anchors = self._moving_anchors(root, [*key.walk(), *value.walk()])
        if mapping.is_flow:
            return [*self._removing_from_flow(mapping, index), *moved_anchors]
        end = self._end_of_lines(value.end, self._column(key.start))
        edits = [self._removing_lines(key.start, end), *moved_anchors]
        if len(mapping.pairs) == 1:
            colon = self._text.index(":", section_key.end) + 1
            edits.append(_Edit(colon, colon, " {}"))
        return edits

    def _appending(self, mapping: YamlNode, pairs: Json) -> list[_Edit]:
        if not mapping.is_mapping:
            raise CannotEdit
        if mapping.is_flow:
            return self._appending_to_flow(mapping, pairs)
        column = self._column(mapping.children[0].start)
        return [self._inserting_lines(mapping.end, column, column, pairs)]

    def _inserting_lines(self, after: int, key_column: int, column: int, pairs: Json) -> _Edit:
        at = self._end_of_lines(after, key_column)
        lines = format_block(pairs, self._indent_step())
        return _Edit(at, at, "".join(self._newline(at) + " " * column + line for line in lines))

    def _appending_to_flow(self, mapping: YamlNode, pairs: Json) -> list[_Edit]:
        if not mapping.children:
            return [_Edit(mapping.end - 1, mapping.end - 1, self._flow(pairs))]
        key, value = mapping.pairs[-1]
        comma = _NEXT_COMMA.match(self._text, value.end)
        at = comma.end() if comma else value.end
        separator, ending = ("", ",") if comma else (f"{_space_before(value)},", "")
        margin = self._text[self._line_start(key.start) : key.start]
        rest = _ONLY_A_COMMENT.match(self._text, at)
        if margin.strip() or not rest:
            return [_Edit(at, at, f"{separator} {self._flow(pairs)}{ending}")]
        line = f"{self._newline(at)}{margin}{self._flow(pairs)}{ending}"
        return [_Edit(at, at, separator), _Edit(rest.end(), rest.end(), line)]

    def _removing_from_flow(self, mapping: YamlNode, index: int) -> list[_Edit]:
        key, value = mapping.pairs[index]
        start, end = key.start, value.end
        edits: list[_Edit] = []
        comma = _NEXT_COMMA.match(self._text, end)
        is_last = index == len(mapping.pairs) - 1
        if comma:
            end = comma.end()
        elif index and (earlier := _NEXT_COMMA.match(self._text, mapping.pairs[index - 1][1].end)):
            edits.append(_Edit(earlier.end() - 1, earlier.end()))
        starts_a_line = not self._text[self._line_start(start) : start].strip()
        if starts_a_line and (rest := _ONLY_A_COMMENT.match(self._text, end)):
            return [*edits, self._removing_lines(start, rest.end())]
        if not is_last:
            end = self._skip(_SPACES, end)
        elif index and not starts_a_line:
            start = len(self._text[:start].rstrip(" \t"))
        return [*edits, _Edit(start, end)]

    def _removing_lines(self, start: int, end: int) -> _Edit:
        """A last line that has no line break takes the one before it."""
        start = self._line_start(start)
        if line_break := _LINE_BREAK.match(self._text, end):
            return _Edit(start, line_break.end())
        return _Edit(len(self._text[:start].removesuffix("\n").removesuffix("\r")), end)

    def _moving_anchors(self, root: YamlNode, removed: list[YamlNode]) -> list[_Edit]:
        anchored = {node.anchor: node for node in removed if node.anchor and not node.is_alias}
        unwritten = dict(anchored)

        def resolve(node: YamlNode) -> YamlNode:
            if node.anchor is None or node.anchor not in anchored:
                return node
            return unwritten.pop(node.anchor, None) or _alias_of(node.anchor, root)

        return [
            _Edit(node.start, node.end, format_copy(node, resolve))
            for node in root.walk()
            if node.is_alias and node.anchor in unwritten and node not in removed
        ]

    def _flow(self, pairs: Json) -> str:
        """A file that is JSON stays JSON."""
        try:
            json.loads(self._text)
        except ValueError:
            return format_flow(pairs)
        return format_json(pairs)

    def _indent_step(self) -> int:
        """By how much the text indents its first nested block mapping."""
        for key, value in self._root.pairs if self._root else []:
            if value.is_mapping and not value.is_flow:
                return self._column(value.children[0].start) - self._column(key.start)
        return _DEFAULT_INDENT

    def _end_of_lines(self, value_end: int, key_column: int) -> int:
        """Before the line break that ends an entry. Comments indented under its key are its own."""
        if self._column(value_end) == 0:  # a block scalar ends after its last line break
            value_end = len(self._text[:value_end].removesuffix("\n").removesuffix("\r"))
        end = self._skip(_REST_OF_LINE, value_end)
        while (line := _COMMENT_LINE.match(self._text, end)) and len(line["indent"]) > key_column:
            end = line.end()
        return end

    def _newline(self, index: int) -> str:
        """The line break that the text uses there. Some files mix them."""
        found = _LINE_BREAK.search(self._text, index) or _LINE_BREAK.search(self._text)
        return found[0] if found else "\n"

    def _skip(self, pattern: re.Pattern[str], index: int) -> int:
        return found.end() if (found := pattern.match(self._text, index)) else index

    def _line_start(self, index: int) -> int:
        return max(self._text.rfind("\n", 0, index), self._text.rfind("\r", 0, index)) + 1

    def _column(self, index: int) -> int:
        return index - self._line_start(index)


def _space_before(value: YamlNode) -> str:
    """`key:` needs a space before whatever follows it."""
    return " " if value.is_omitted else ""


def _alias_of(anchor: str, root: YamlNode) -> YamlNode:
    """An anchor is written twice only if something refers to it, so there is such an alias."""
    return next(node for node in root.walk() if node.is_alias and node.anchor == anchor)
