"""The fields of a form, from a JSON Schema."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from trunkline.catalog.tool import Tool
from trunkline.console.i18n import LANGUAGE_NAMES, _
from trunkline.console.labels import key_label, tool_text
from trunkline.console.results.values import word_label
from trunkline.guard.arguments import find_argument_schemas
from trunkline_common.json_values import Json, as_array, as_object

_LIMITS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)
_GIVES_EMPTY_A_MEANING = re.compile(r"\b(empty|blank)\b|留空|为空|置空|空字符串", re.IGNORECASE)
_LONG_TEXT_NAMES = {
    "description",
    "body",
    "text",
    "content",
    "comment",
    "reason",
    "message",
    "details",
}


FieldKind = Literal["text", "long", "date", "number", "choice", "choices", "lines", "json"]
CLEARABLE_KINDS: tuple[FieldKind, ...] = ("text", "long", "lines", "choices")


@dataclass
class FormField:
    """The input for one argument, with what was entered in it."""

    name: str
    label: str
    help: str
    kind: FieldKind
    required: bool
    options: dict[str, Any]
    """For a choice: each value by its text."""
    default: str
    entered: list[str]
    limits: Json
    """Its schema, for the wording of an error."""
    may_be_cleared: bool
    """Its description gives an empty value a meaning, so there is a box to tick for that."""
    is_cleared: bool = False
    before: str | None = None
    """In an edit, the present value as JSON."""
    is_changed: bool = False
    """In an edit, whether what was entered differs from it."""
    is_shipped: bool = False
    is_hidden: bool = False
    value: object = None
    """What was read from `entered`."""
    error: str | None = None

    @property
    def key(self) -> str:
        """The prefix keeps an argument's name apart from the form's own inputs, such as `csrf`."""
        return f"arg.{self.name}"

    @property
    def text(self) -> str:
        return "".join(self.entered[:1])

    def option_label(self, option: str) -> str:
        if isinstance(value := self.options.get(option), bool):
            return _("Yes") if value else _("No")
        if self.name == "language" and option in LANGUAGE_NAMES:
            return LANGUAGE_NAMES[option]
        return word_label(option) if self.is_shipped else option

    def fill(self, value: object) -> None:
        self.entered = self._entries_for(value)
        self.is_cleared = value in ("", []) and not self.required and self.kind in CLEARABLE_KINDS
        self.may_be_cleared |= self.is_cleared

    def start_edit(self, present: object) -> list[str]:
        """Make the input able to hold this value unchanged. Returns what it then shows."""
        self.before, self.may_be_cleared = json.dumps(present), False
        if self.kind == "choices" or (self.kind == "choice" and self.required):
            values = as_array(present) if self.kind == "choices" else [present]
            self.options = _by_text([*self.options.values(), *values])
        return self._entries_for(present)

    def _entries_for(self, value: object) -> list[str]:
        if self.kind == "text" and isinstance(value, str) and re.search(r"[\r\n]", value):
            self.kind = "long"
        if self.kind not in ("choice", "choices"):
            return to_entries(self.kind, value)
        values = as_array(value) if self.kind == "choices" else [value]
        # A result may spell the option `in_progress` as "In progress".
        wanted = {_spelling(one) for one in values}
        exact = [
            text for text, one in self.options.items() if any(_is_same(one, v) for v in values)
        ]
        return exact or [text for text, one in self.options.items() if _spelling(one) in wanted]


def form_schema(tool: Tool) -> Json:
    """The tool's portable schema, with the formats and limits that it holds as prose put back."""
    properties = dict(as_object(tool.portable.schema.get("properties")))
    for name in properties:
        parts = find_argument_schemas(tool, name)
        own = {key: part[key] for part in parts for key in _LIMITS if key in part}
        if any(part.get("format") == "date" for part in parts):
            own["format"] = "date"
        if own or any("pattern" in part for part in parts):
            own["description"] = next((p["description"] for p in parts if "description" in p), "")
        types = [part.get("type") for part in parts]
        own["nullable"] = any(one == "null" or "null" in as_array(one) for one in types)
        properties[name] = properties[name] | own
    return tool.portable.schema | {"properties": properties}


def fields_of(schema: Json, *, is_shipped: bool = False) -> list[FormField]:
    required = as_array(schema.get("required"))
    return [
        _make_field(name, as_object(one), required=name in required, is_shipped=is_shipped)
        for name, one in as_object(schema.get("properties")).items()
    ]


def _is_same(one: object, other: object) -> bool:
    return type(one) is type(other) and one == other


def _spelling(value: object) -> str:
    return _to_text(value).lower().replace(" ", "_")


def _by_text(values: list[Any]) -> dict[str, Any]:
    """A value whose text would be blank, or the same as another's, is written as JSON."""
    distinct = {json.dumps(one, ensure_ascii=False): one for one in values if one is not None}
    counts = Counter(_to_text(one) for one in distinct.values())
    return {
        text if (text := _to_text(one)).strip() and counts[text] == 1 else as_json: one
        for as_json, one in distinct.items()
    }


def _make_field(name: str, schema: Json, *, required: bool, is_shipped: bool) -> FormField:
    schema = _without_null(schema)
    items = _without_null(as_object(schema.get("items")))
    options = as_array(schema.get("enum")) or as_array(items.get("enum"))
    match schema.get("type", "string" if not schema.keys() & {"anyOf", "oneOf", "$ref"} else None):
        case "array" if options:
            kind = "choices"
        case "array":
            kind = "lines" if items.get("type") == "string" else "json"
        case _ if options:
            kind = "choice"
        case "boolean":
            kind, options = "choice", [True, False]
        case "integer" | "number":
            kind = "number"
        case "string" if schema.get("format") == "date":
            kind = "date"
        case "string":
            max_length = schema.get("maxLength")
            is_long = isinstance(max_length, int) and max_length > 5000 and name != "query"
            kind = "long" if is_long or name in _LONG_TEXT_NAMES else "text"
        case _:
            kind = "json"
    if schema.get("default") == "":  # leaving the field empty chooses it
        options = [option for option in options if option != ""]
    description = str(schema.get("description", ""))
    accepts_empty = kind in CLEARABLE_KINDS and not (
        schema.get("minLength") or schema.get("minItems")
    )
    return FormField(
        name,
        label=tool_text(str(schema.get("title") or "")) or key_label(name, is_shipped=is_shipped),
        help=tool_text(description),
        kind=kind,
        required=required,
        options=_by_text(options),
        default=", ".join(to_entries(kind, schema.get("default"))),
        entered=[],
        is_shipped=is_shipped,
        limits=schema,
        may_be_cleared=accepts_empty
        and not required
        and _GIVES_EMPTY_A_MEANING.search(description) is not None,
    )


def _without_null(schema: Json) -> Json:
    """An optional value is one that is left empty."""
    others = [o for o in map(as_object, as_array(schema.get("anyOf"))) if o.get("type") != "null"]
    if len(others) == 1:
        schema = others[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    kinds = [kind for kind in as_array(schema.get("type")) if kind != "null"]
    return schema | {"type": "string" if "string" in kinds else kinds[0]} if kinds else schema


def _to_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def to_entries(kind: FieldKind, value: object) -> list[str]:
    if value is None:
        return []
    if kind == "json":
        return [json.dumps(value, ensure_ascii=False)]
    texts = list(map(_to_text, as_array(value)))
    if kind == "choices":
        return texts
    return ["\n".join(texts)] if kind == "lines" else [_to_text(value)]
