"""A form from a JSON Schema, and arguments from that form. Judging them is the guard's job."""

import json
import re
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json
from starlette.datastructures import FormData

from trunkline.console.rendering import words
from trunkline_common.json_values import Json, as_array, as_object

_LONG = {"description", "body", "text", "content", "comment", "reason", "message", "details"}


@dataclass
class Field:
    name: str
    label: str
    help: str
    kind: str
    """text, long, date, number, choice, choices, lines or json."""
    required: bool
    options: dict[str, Any]
    """For a choice: each value by its text."""
    default: str
    entered: list[str]
    error: str | None = None

    @property
    def key(self) -> str:
        """Apart from the form's own inputs, whatever a tool calls its arguments."""
        return f"arg.{self.name}"

    @property
    def text(self) -> str:
        return "".join(self.entered[:1])


def fields_of(schema: Json, values: Json | None = None) -> list[Field]:
    required, given = as_array(schema.get("required")), values or {}
    return [
        _field(name, as_object(one), name in required, given.get(name))
        for name, one in as_object(schema.get("properties")).items()
    ]


def read(fields: list[Field], form: FormData) -> Json:
    """The arguments. What is left empty is left out, and what cannot be read gets an `error`."""
    arguments: Json = {}
    for field in fields:
        field.entered = [str(one).replace("\r\n", "\n") for one in form.getlist(field.key)]
        if field.text.strip() or (field.required and field.kind in ("lines", "choices")):
            try:
                arguments[field.name] = _value(field)
            except ValueError as error:
                number = "Enter a number, such as 1250.5, with no separators."
                field.error = number if field.kind == "number" else f"This must be JSON: {error}."
    return arguments


def place_errors(fields: list[Field], message: str, named: list[str]) -> bool:
    """Put each part of a refusal beside the field that it names. False if some part names none."""
    by_name = {field.name: field for field in fields}
    message = re.sub(r"^The arguments of \S+ are wrong: |\.? Nothing was run\..*$", "", message)
    starts = "|".join(map(re.escape, by_name))
    placed = True
    for part in re.split(rf"; (?=(?:{starts})[:.\[]|'[^']*' is a required)", message):
        if (found := re.fullmatch(r"'(.+)' is a required property", part)) and found[1] in by_name:
            by_name[found[1]].error = "This is required."
        elif fields and (found := re.match(rf"(?s)({starts})(?:: |(?=[.\[]\S*: ))(.+)", part)):
            by_name[found[1]].error = found[2].rstrip(".") + "."
        elif wrong := [by_name[name] for name in named if name in by_name]:
            for field in wrong:
                field.error = part
        else:
            placed = False
    return placed


def _field(name: str, schema: Json, required: bool, value: object) -> Field:
    schema = _without_null(schema)
    items = _without_null(as_object(schema.get("items")))
    options = as_array(schema.get("enum")) or as_array(items.get("enum"))
    about = str(schema.get("description", ""))
    match schema.get("type", "string" if not schema.keys() & {"anyOf", "oneOf", "$ref"} else None):
        case "array":
            kind = "choices" if options else "lines" if items.get("type") == "string" else "json"
        case _ if options:
            kind = "choice"
        case "boolean":
            kind, options = "choice", [True, False]
        case "integer" | "number":
            kind = "number"
        case "string" if schema.get("format") == "date" or about.endswith("Format: date."):
            kind, about = "date", about.removesuffix("Format: date.")
        case "string":
            most = schema.get("maxLength")
            kind = "long" if name in _LONG or (isinstance(most, int) and most > 5000) else "text"
        case _:
            kind = "json"
    return Field(
        name,
        label=str(schema.get("title") or words(name)),
        help=about,
        kind=kind,
        required=required,
        options={_text(option): option for option in options if option is not None},
        default=", ".join(_entered(kind, schema.get("default"))),
        entered=_entered(kind, value),
    )


def _without_null(schema: Json) -> Json:
    """An optional value is one that is left empty."""
    others = [o for o in map(as_object, as_array(schema.get("anyOf"))) if o.get("type") != "null"]
    if len(others) == 1:
        schema = others[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    kinds = [kind for kind in as_array(schema.get("type")) if kind != "null"]
    return schema | {"type": "string" if "string" in kinds else kinds[0]} if kinds else schema


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _entered(kind: str, value: object) -> list[str]:
    if value is None:
        return []
    if kind == "json":
        return [json.dumps(value, ensure_ascii=False)]
    texts = list(map(_text, as_array(value)))
    return {"choices": texts, "lines": ["\n".join(texts)]}.get(kind, [_text(value)])


def _value(field: Field) -> object:
    text = field.text
    match field.kind:
        case "choice":
            return field.options.get(text, text)
        case "choices":
            return [field.options.get(one, one) for one in field.entered]
        case "lines":
            return [line.strip() for line in text.split("\n") if line.strip()]
        case "json" | "number":
            return from_json(text, allow_inf_nan=False)
        case "long":
            return text
        case _:
            return text.strip()
