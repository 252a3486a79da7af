"""Parsing a document's bytes, as JSON or as YAML 1.2, within limits."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import yaml
from pydantic_core import from_json

from trunkline.sources.mcp.lines import repair_escapes
from trunkline.sources.openapi.errors import DocumentError
from trunkline_common.json_values import Json, as_array, is_array, is_object
from trunkline_common.yaml_values import without_surrogates

MAX_BYTES = 64 << 20
MAX_VALUES = 5_000_000
MAX_DEPTH = 200
"""The same as the JSON parser's own limit."""
_MAX_CHARS_WITHOUT_LIBYAML = 2 << 20

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"
_TOO_MANY = f"it has more than {MAX_VALUES:,} values"
_JSON_ERROR = re.compile(r"(?P<cause>.*) at line (?P<line>\d+) column (?P<column>\d+)")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?P<fraction>\.[0-9]{1,30})?")
_CONSTANTS: dict[str, object] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_TYPED_TAGS = tuple(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null"))
_MERGE_KEY = "<<"


def too_large(name: str) -> DocumentError:
    return DocumentError(f"{name} is larger than {MAX_BYTES >> 20} MB")


def parse_document(content: bytes, name: str) -> object:
    """Raises `DocumentError`, which starts with `name` and the line."""
    text = _decode(content, name)
    if re.match(r"\s*<", text):
        raise DocumentError(f"{name} is a web page or XML, not an OpenAPI document in JSON or YAML")
    is_named_json = name.lower().endswith(".json") and text.strip()
    if not is_named_json and not re.match(r"\s*[{\[]", text):
        return _parse_yaml(text, name)
    try:
        return _parse_json(text, name)
    except DocumentError:
        if not name.lower().endswith((".yaml", ".yml")):
            raise
    return _parse_yaml(text, name)


def _decode(content: bytes, name: str) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DocumentError(f"{name}:{line}: it is not UTF-8 text. Save it as UTF-8") from None


def _parse_json(text: str, name: str) -> object:
    if text.count(",") > MAX_VALUES:
        raise DocumentError(f"{name}: {_TOO_MANY}")
    try:
        return from_json(repair_escapes(text.encode()), allow_inf_nan=False)
    except ValueError as error:
        found = _JSON_ERROR.fullmatch(str(error))
        if found is None:
            raise DocumentError(f"{name}: it is not valid JSON: {error}") from None
        cause = f"it is not valid JSON: {found['cause']} at column {found['column']}"
        if "recursion" in found["cause"]:
            cause = _TOO_DEEP
        raise DocumentError(f"{name}:{found['line']}: {cause}") from None


def _parse_yaml(text: str, name: str) -> object:
    parse: Any = vars(yaml)["parse"]
    try:
        try:
            return _TreeBuilder(name).build(parse(text, getattr(yaml, "CLoader", yaml.BaseLoader)))
        except yaml.MarkedYAMLError:
            if len(text) > _MAX_CHARS_WITHOUT_LIBYAML:
                raise
        # This parser is slower. It takes the escapes of surrogate pairs, and names a bad character.
        return _TreeBuilder(name).build(parse(text, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise DocumentError(f"{name}:{line}: it is not valid YAML: {cause}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        cause = str(error).splitlines()[0]
        raise DocumentError(f"{name}: it is not valid YAML: {cause}") from None


@dataclass(slots=True)
class _Collection:
    """A mapping or a sequence whose end has not been read yet."""

    value: Json | list[object]
    anchor: str | None
    values_before: int
    key: str | None = None
    depth: int = 1


@dataclass(frozen=True, slots=True)
class _Anchored:
    value: object
    size: int
    depth: int


class _TreeBuilder:
    """Builds JSON values from a parser's events.

    PyYAML's own builder follows YAML 1.1, where `NO` is false. It is also several times slower,
    and has no limit on aliases.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._top: list[object] = []
        self._open = [_Collection(self._top, None, 0)]
        self._anchors: dict[str, _Anchored] = {}
        self._values = 0

    def build(self, events: Iterable[Any]) -> object:
        for event in events:
            if isinstance(event, yaml.ScalarEvent):
                self._add_scalar(event)
            elif isinstance(event, yaml.CollectionStartEvent):
                self._start(event)
            elif isinstance(event, yaml.CollectionEndEvent):
                self._end(event)
            elif isinstance(event, yaml.AliasEvent):
                self._add_alias(event)
        documents = [document for document in self._top if document is not None]
        if len(documents) > 1:
            raise DocumentError(f"{self._name}: it holds several YAML documents. Keep one")
        return documents[0] if documents else None

    def _add_scalar(self, event: Any) -> None:
        parent, value = self._open[-1], without_surrogates(event.value)
        is_key = parent.key is None and is_object(parent.value)
        is_plain = not event.style and event.tag is None
        if not is_key and (is_plain or event.tag in _TYPED_TAGS):
            value = _plain_value(value)
        self._values += 1
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, 1, 0)
        self._add(value, event)

    def _start(self, event: Any) -> None:
        if len(self._open) > MAX_DEPTH:
            raise self._error(event, _TOO_DEEP)
        value: Json | list[object] = {} if isinstance(event, yaml.MappingStartEvent) else []
        self._open.append(_Collection(value, event.anchor, self._values))
        self._values += 1

    def _end(self, event: Any) -> None:
        ended = self._open.pop()
        value = ended.value
        if is_object(value) and _MERGE_KEY in value:
            merged = value.pop(_MERGE_KEY)
            for other in filter(is_object, as_array(merged) or [merged]):
                value = other | value
        if ended.anchor:
            size = self._values - ended.values_before
            self._anchors[ended.anchor] = _Anchored(value, size, ended.depth)
        self._open[-1].depth = max(self._open[-1].depth, ended.depth + 1)
        self._add(value, event)

    def _add_alias(self, event: Any) -> None:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            raise self._error(event, f"the alias *{event.anchor} has no complete anchor before it")
        self._values += anchored.size
        if self._values > MAX_VALUES:
            raise self._error(event, f"{_TOO_MANY} once its aliases are expanded")
        if len(self._open) + anchored.depth > MAX_DEPTH:
            raise self._error(event, _TOO_DEEP)
        self._open[-1].depth = max(self._open[-1].depth, anchored.depth + 1)
        self._add(anchored.value, event)

    def _add(self, value: object, event: Any) -> None:
        if self._values > MAX_VALUES:
            raise self._error(event, _TOO_MANY)
        parent = self._open[-1]
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.key is not None:
            parent.value[parent.key], parent.key = value, None
        elif is_object(value) or is_array(value):
            raise self._error(event, "a key is not text. Put a value that has {{ or [ in quotes")
        elif str(value) in parent.value:
            raise self._error(event, f"the key {value!r:.80} is there twice")
        else:
            parent.key = str(value)

    def _error(self, event: Any, cause: str) -> DocumentError:
        return DocumentError(f"{self._name}:{event.start_mark.line + 1}: {cause}")


def _plain_value(text: str) -> object:
    """A number that would be written differently, such as 007 or 1.10, stays text.

    Only its schema can say whether it is a code or an amount.
    """
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if found := _NUMBER.fullmatch(text):
        number = float(text) if found["fraction"] else int(text)
        return number if repr(number) == text else text
    return text
