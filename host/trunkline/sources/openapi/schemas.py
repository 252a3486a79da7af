"""Turning a document's schemas into JSON Schema 2020-12 for requests.

A copy may allow more than its original, since the API checks a request too. It never allows less.
"""

import html
import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

from trunkline.sources.openapi.errors import UnusableOperation
from trunkline.sources.openapi.references import ReferenceResolver
from trunkline_common.json_values import Json, as_array, as_object, compact_json, is_object

MAX_SCHEMA_CHARS = 1 << 20
_MAX_DEPTH = 16
"""Of one schema with no references. The catalog refuses a tool whose schema is far deeper."""
_MAX_NOTE_CHARS = 1500

_DEFS = "#/$defs/"
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_NUMERIC_KEYWORDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)
_BESIDE_REFERENCE = ("$ref", "description", "default", "nullable")
"""OpenAPI 3.0 ignores all keys beside a `$ref`. Authors do mean these, and they forbid nothing."""
_NUMBER_FORMATS = ("int32", "int64", "float", "double")
_HTML_TAG = re.compile(r"</?(?:a|b|i|p|br|em|li|ol|ul|code|span|strong)(?:\s[^<>]*)?/?>")
_MARKDOWN_LINK = re.compile(r"\[([^\[\]]{1,200})\]\((?:https?:|[/#])[^()\s]*\)")
_JAVASCRIPT_LITERAL = re.compile(r"/\^.*/[a-z]{0,3}|/.*\$/[a-z]{0,3}")


@dataclass(frozen=True, slots=True)
class _Definition:
    schema: Json
    chars: int
    uses: list[str]


class SchemaConverter:
    """Converts the schemas of one document. Each reference becomes an entry of `$defs`."""

    def __init__(
        self, references: ReferenceResolver, *, is_version_30: bool, max_defs_chars: int
    ) -> None:
        self._references, self._is_version_30 = references, is_version_30
        self._max_defs_chars = max_defs_chars
        self._names: dict[tuple[int, bool], str] = {}
        """By the identity of a target, since references can spell one target in several ways."""
        self._targets: dict[str, tuple[object, bool]] = {}
        """Each with whether it is converted as open."""
        self._definitions: dict[str, _Definition] = {}

    def convert(self, node: object, depth: int = 0, *, is_open: bool = False) -> Json:
        """If `is_open`, it allows the fields of the schemas that it is combined with."""
        if not is_object(node):
            return {}
        if self._is_version_30 and "$ref" in node:
            node = {key: node[key] for key in _BESIDE_REFERENCE if key in node}
        schema = _without_subschemas(node)
        if depth < _MAX_DEPTH:
            schema |= self._object_keywords(node, depth + 1)
            is_open = is_open or self._forbids_own_fields(node)
            schema |= self._other_subschemas(node, depth + 1, is_open=is_open)
            if schema.get("additionalProperties") is False and (is_open or "anyOf" in schema):
                del schema["additionalProperties"]
        if node.get("nullable") is True or node.get("x-nullable") is True:
            return or_null(schema)
        return schema

    def with_definitions(self, root: Json) -> Json:
        """The schema with the `$defs` that it uses, nearest first.

        In some APIs every schema leads to all others. Past the limit, one has only its type.
        """
        waiting, definitions = deque(_names_used(root)), dict[str, Json]()
        chars_left = self._max_defs_chars
        while waiting:
            if (name := waiting.popleft()) in definitions:
                continue
            definition = self._definition(name)
            if definition.chars <= chars_left:
                definitions[name] = definition.schema
                chars_left -= definition.chars
                waiting += definition.uses
            else:
                definitions[name] = _outline(definition.schema)
        _measure(root)
        return root | {"$defs": definitions} if definitions else root

    def parts(self, node: object) -> list[Json]:
        """An unconverted schema, and all that it includes through `$ref` and `allOf`."""
        found: dict[int, Json] = {}
        waiting = [node]
        while waiting:
            if not is_object(part := waiting.pop()) or id(part) in found:
                continue
            found[id(part)] = part
            waiting += reversed(as_array(part.get("allOf")))
            if isinstance(reference := part.get("$ref"), str):
                waiting.append(self._references.target(reference))
        return list(found.values())

    def read_only_fields(self, parts: list[Json]) -> set[str]:
        return {
            name
            for part in parts
            for name, field in as_object(part.get("properties")).items()
            if self._is_read_only(field)
        }

    def _is_read_only(self, field: object) -> bool:
        if as_object(field).get("readOnly") is True:
            return True
        return any(part.get("readOnly") is True for part in self.parts(field))

    def _forbids_own_fields(self, node: Json) -> bool:
        """Authors extend a closed object with `allOf`. Read strictly, no new field is allowed."""
        parts = self.parts(node) if "allOf" in node or "properties" in node else []
        names = {name for part in parts for name in as_object(part.get("properties"))}
        return any(
            part.get("additionalProperties") is False
            and not names <= as_object(part.get("properties")).keys()
            for part in parts
        )

    def _object_keywords(self, node: Json, depth: int) -> Json:
        schema: Json = {}
        properties, required = as_object(node.get("properties")), required_names(node)
        read_only = (
            self.read_only_fields(self.parts(node)) if properties or required else set[str]()
        )
        if properties:
            schema["properties"] = {
                name: self.convert(field, depth)
                for name, field in properties.items()
                if name not in read_only
            }
        if required := [name for name in required if name not in read_only]:
            schema["required"] = required
        if patterns := as_object(node.get("patternProperties")):
            schema["patternProperties"] = {k: self.convert(v, depth) for k, v in patterns.items()}
        others = node.get("additionalProperties")
        if isinstance(others, bool):
            schema["additionalProperties"] = others
        elif is_object(others):
            schema["additionalProperties"] = self.convert(others, depth)
        return schema

    def _other_subschemas(self, node: Json, depth: int, *, is_open: bool) -> Json:
        def convert_all(keyword: str) -> list[Json]:
            parts, are_open = as_array(node.get(keyword)), is_open and keyword == "allOf"
            return [self.convert(part, depth, is_open=are_open) for part in parts]

        schema: Json = {}
        if isinstance(reference := node.get("$ref"), str):
            schema["$ref"] = _DEFS + self._name_of(reference, is_open=is_open)
        if is_object(items := node.get("items")):
            schema["items"] = self.convert(items, depth)
        if leading := convert_all("prefixItems") or convert_all("items"):
            schema["prefixItems"] = leading
        # The alternatives of a `oneOf` often overlap, and only a discriminator tells them apart.
        choices = [options for options in map(convert_all, ("anyOf", "oneOf")) if options]
        if choices:
            schema["anyOf"] = choices[0]
        if parts := convert_all("allOf") + [{"anyOf": options} for options in choices[1:]]:
            schema["allOf"] = parts
        return schema

    def _name_of(self, reference: str, *, is_open: bool) -> str:
        target = self._references.target(reference)
        if (key := (id(target), is_open)) not in self._names:
            last_part = unquote(reference).rpartition("/")[2]
            name = stem = re.sub(r"[^A-Za-z0-9_.-]+", "_", last_part)[:80] or "schema"
            if is_open:
                name = stem = f"{stem}_extended"
            count = 1
            while name in self._targets:
                count += 1
                name = f"{stem}_{count}"
            self._names[key], self._targets[name] = name, (target, is_open)
        return self._names[key]

    def _definition(self, name: str) -> _Definition:
        if name not in self._definitions:
            target, is_open = self._targets[name]
            self._references.resolve(target)  # refuses a circle of bare references
            schema = self.convert(target, is_open=is_open)
            self._definitions[name] = _Definition(schema, _measure(schema), [*_names_used(schema)])
        return self._definitions[name]


def required_names(node: Json) -> list[str]:
    names = as_array(node.get("required"))
    return list(dict.fromkeys(str(name) for name in names if isinstance(name, str | int)))


def type_names(node: Json) -> list[str]:
    """Empty if it names no type, or one that JSON Schema lacks."""
    written = as_array(node.get("type")) or [node.get("type", "")]
    names = ["null" if name is None else str(name).lower() for name in written]
    is_known = all(name in _TYPES for name in names) and node.get("type") is not None
    return list(dict.fromkeys(names)) if is_known else []


def plain_text(value: object, max_chars: int = _MAX_NOTE_CHARS) -> str:
    """A description, cut at the end of a word. Tags and links' targets would mislead a search."""
    text = _MARKDOWN_LINK.sub(r"\1", value).strip() if isinstance(value, str) else ""
    if "</" in text:
        text = html.unescape(_HTML_TAG.sub("", text.replace("</p>", "\n"))).strip()
    if len(text) > max_chars:
        return text[:max_chars].rsplit(maxsplit=1)[0] + " ..."
    return text


def _without_subschemas(node: Json) -> Json:
    schema: Json = {}
    if types := type_names(node):
        schema["type"] = types[0] if len(types) == 1 else types
    if description := plain_text(node.get("description")):
        schema["description"] = description
    if values := [node["const"]] if "const" in node else as_array(node.get("enum")):
        values = [_as_type(value, types) for value in values]
        if "array" not in types or any(isinstance(value, list) for value in values):
            schema["enum"] = values  # else it was meant for the items
    if node.get("default") is not None:
        schema["default"] = _as_type(node["default"], types)
    for keyword in ("format", "pattern", "contentEncoding"):
        if isinstance(node.get(keyword), str):
            schema[keyword] = node[keyword]
    if schema.get("format") in _NUMBER_FORMATS:
        del schema["format"]
    if _JAVASCRIPT_LITERAL.fullmatch(schema.get("pattern", "")):  # no text would match it
        del schema["pattern"]
    if node.get("uniqueItems") is True:
        schema["uniqueItems"] = True
    return schema | _bounds(node)


def _bounds(node: Json) -> Json:
    numbers = {key: _as_number(node[key]) for key in _NUMERIC_KEYWORDS if key in node}
    bounds: Json = {key: number for key, number in numbers.items() if number is not None}
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if node.get(flag) is True and bound in bounds:
            bounds[flag] = bounds.pop(bound)
    if bounds.get("multipleOf", 1) <= 0:
        del bounds["multipleOf"]
    return bounds


def _as_number(value: object) -> float | None:
    if isinstance(value, str):
        with suppress(ValueError):
            return int(value)
        with suppress(ValueError):
            value = float(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int) and not isinstance(value, bool) else None


def _as_type(value: object, types: list[str]) -> object:
    """Authors forget the quotes of a code such as 200, and put them around a number."""
    is_numeric = "number" in types or "integer" in types
    if isinstance(value, str) and "string" not in types:
        if "boolean" in types and value in ("true", "false"):
            return value == "true"
        if is_numeric and (number := _as_number(value)) is not None:
            return number
    if isinstance(value, int | float) and set(types) - {"null"} == {"string"}:
        return str(value).lower()
    return value


def or_null(schema: Json) -> Json:
    """It may change `schema`."""
    if schema.keys() & {"$ref", "allOf", "anyOf"}:
        notes = {key: schema.pop(key) for key in ("description", "default") if key in schema}
        options = schema["anyOf"] if schema.keys() == {"anyOf"} else [schema]
        return notes | {"anyOf": [*options, {"type": "null"}]}
    if "type" in schema:
        schema["type"] = list(dict.fromkeys([*type_names(schema), "null"]))
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema


def _outline(schema: Json) -> Json:
    note = f"{plain_text(schema.get('description'), 100)} (Its details are left out here.)"
    kept = {"type": schema["type"]} if "type" in schema else {}
    return kept | {"description": note.strip()}


def _names_used(schema: Json) -> Iterator[str]:
    if "$ref" in schema:
        yield schema["$ref"].removeprefix(_DEFS)
    inner: list[object] = [schema.get("items"), schema.get("additionalProperties")]
    for keyword in ("properties", "patternProperties"):
        inner += schema.get(keyword, {}).values()
    for keyword in ("allOf", "anyOf", "prefixItems"):
        inner += schema.get(keyword, ())
    for part in filter(is_object, inner):
        yield from _names_used(part)


def _measure(schema: Json) -> int:
    try:
        chars = len(compact_json(schema))
    except ValueError:
        raise UnusableOperation("its schema has a number that is too large for JSON") from None
    if chars > MAX_SCHEMA_CHARS:
        raise UnusableOperation(f"its schema is larger than {MAX_SCHEMA_CHARS >> 20} MB")
    return chars
