"""Forms from JSON Schemas, and arguments from those forms. The guards validate the arguments."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_core import from_json
from starlette.datastructures import FormData

from trunkline.catalog.tool import Tool
from trunkline.console.labels import humanize
from trunkline.guard.arguments import InvalidArguments, find_argument_schemas
from trunkline.guard.failures import FailureDetails
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_array, as_object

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
    error: str | None = None

    @property
    def key(self) -> str:
        """The prefix keeps an argument's name apart from the form's own inputs, such as `csrf`."""
        return f"arg.{self.name}"

    @property
    def text(self) -> str:
        return "".join(self.entered[:1])


def form_schema(tool: Tool) -> Json:
    """The tool's portable schema, with the date formats that it holds only as prose put back."""
    properties = dict(as_object(tool.portable.schema.get("properties")))
    for name in properties:
        parts = find_argument_schemas(tool, name)
        if any(part.get("format") == "date" for part in parts):
            description = next((part["description"] for part in parts if "description" in part), "")
            properties[name] = properties[name] | {"format": "date", "description": description}
    return tool.portable.schema | {"properties": properties}


def fields_of(schema: Json, values: Json | None = None) -> list[FormField]:
    required, given = as_array(schema.get("required")), values or {}
    return [
        _make_field(name, as_object(one), name in required, given.get(name))
        for name, one in as_object(schema.get("properties")).items()
    ]


def read_arguments(fields: list[FormField], form: FormData) -> Json:
    """The arguments. What is left empty is left out, and what cannot be read gets an `error`."""
    arguments: Json = {}
    for field in fields:
        field.entered = [str(one).replace("\r\n", "\n") for one in form.getlist(field.key)]
        if field.text.strip() or (field.required and field.kind in ("lines", "choices")):
            try:
                arguments[field.name] = _parse_value(field)
            except ValueError as error:
                number = "Enter a number, such as 1250.5, with no separators."
                field.error = number if field.kind == "number" else f"This must be JSON: {error}."
    return arguments


def show_errors(fields: list[FormField], failure: Failure) -> bool:
    """Set the `error` of each field that a failure is about.

    Returns False if a part of the failure is about no field, so that it must be shown whole.
    """
    by_name = {field.name: field for field in fields}
    if isinstance(failure, InvalidArguments):
        return _show_problems(by_name, failure)
    wrong_inputs = FailureDetails.of(failure).wrong_inputs
    if wrong_inputs or failure.code is Code.INVALID_ARGUMENT:
        return _show_server_message(by_name, failure.message, wrong_inputs)
    return False


def _show_problems(fields: dict[str, FormField], failure: InvalidArguments) -> bool:
    for problem in failure.problems:
        if problem.field is None or problem.field not in fields:
            continue
        if problem.is_missing:
            error = "This is required"
        elif problem.location == problem.field:
            error = problem.reason
        else:
            error = problem.text
        fields[problem.field].error = _as_sentence(error)
    return all(problem.field in fields for problem in failure.problems)


def _show_server_message(
    fields: dict[str, FormField], message: str, wrong_inputs: list[str]
) -> bool:
    """A server's refusal is only text. Many have the form `field: reason; field: reason`."""
    if not fields:
        return False
    names = "|".join(map(re.escape, fields))
    wrong_fields = [fields[name] for name in wrong_inputs if name in fields]
    all_shown = True
    for part in re.split(rf"; (?=(?:{names})[:.\[])", message):
        if found := re.match(rf"(?s)({names})(?:: |(?=[.\[]\S*: ))(.+)", part):
            fields[found[1]].error = _as_sentence(found[2])
        elif wrong_fields:
            for field in wrong_fields:
                field.error = part
        else:
            all_shown = False
    return all_shown


def _as_sentence(text: str) -> str:
    return text.rstrip(".") + "."


def _make_field(name: str, schema: Json, required: bool, value: object) -> FormField:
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
            kind = (
                "long"
                if name in _LONG_TEXT_NAMES or (isinstance(max_length, int) and max_length > 5000)
                else "text"
            )
        case _:
            kind = "json"
    return FormField(
        name,
        label=str(schema.get("title") or humanize(name)),
        help=str(schema.get("description", "")),
        kind=kind,
        required=required,
        options={_to_text(option): option for option in options if option is not None},
        default=", ".join(_to_entries(kind, schema.get("default"))),
        entered=_to_entries(kind, value),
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


def _to_entries(kind: FieldKind, value: object) -> list[str]:
    if value is None:
        return []
    if kind == "json":
        return [json.dumps(value, ensure_ascii=False)]
    texts = list(map(_to_text, as_array(value)))
    if kind == "choices":
        return texts
    return ["\n".join(texts)] if kind == "lines" else [_to_text(value)]


def _parse_value(field: FormField) -> object:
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
