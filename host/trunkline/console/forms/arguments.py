"""Arguments from a form that was sent, or from a link. The guards validate them."""

import re
import unicodedata

from pydantic_core import from_json
from starlette.datastructures import FormData, QueryParams

from trunkline.console.forms.fields import CLEARABLE_KINDS, FormField, to_entries
from trunkline.console.i18n import _
from trunkline_common.json_values import Json, is_array


def read_arguments(fields: list[FormField], form: FormData | QueryParams) -> Json:
    """The arguments. What cannot be read gets an `error`.

    An empty field is left out. In an edit, an unchanged one is, unless it is required.
    """
    arguments: Json = {}
    for field in fields:
        field.entered = [str(one).replace("\r\n", "\n") for one in form.getlist(field.key)]
        field.is_cleared = f"clear.{field.name}" in form
        field.may_be_cleared |= field.is_cleared
        try:
            if isinstance(before := form.get(f"before.{field.name}"), str):
                arguments |= _read_edited(field, from_json(before))
            elif field.is_cleared and field.text.strip():
                field.error = _("Enter a value or tick the box, but not both.")
            elif _is_sent(field):
                arguments[field.name] = _parse_value(field)
        except ValueError as error:
            field.error = _("Enter a number, such as 1250.5, with no separators.")
            if field.kind != "number":
                field.error = _("This must be JSON: %(reason)s.", reason=error)
        field.value = arguments.get(field.name)
    return arguments


def read_query(fields: list[FormField], query: QueryParams) -> Json:
    """Fill in the fields that a link names."""
    return read_arguments([field for field in fields if field.key in query], query)


def as_query(values: Json) -> list[tuple[str, str]]:
    """For `read_query`."""
    return [
        (f"arg.{name}", to_entries("lines" if is_array(value) else "text", value)[0])
        for name, value in values.items()
        if value is not None
    ]


def _read_edited(field: FormField, present: object) -> Json:
    shown, is_empty = field.start_edit(present), not field.text.strip()
    is_no_change = field.kind == "choice" and is_empty
    field.is_changed = not is_no_change and _comparable(field.entered) != _comparable(shown)
    if not field.is_changed:
        return {field.name: present} if field.required and present is not None else {}
    if not is_empty or field.kind in CLEARABLE_KINDS:
        return {field.name: _parse_value(field)}
    if field.limits.get("nullable"):
        return {field.name: None}
    field.error = _("This cannot be empty.")
    return {}


def _is_sent(field: FormField) -> bool:
    if field.is_cleared:
        return field.kind in CLEARABLE_KINDS
    return bool(field.text.strip()) or (field.required and field.kind in ("lines", "choices"))


def _comparable(entries: list[str]) -> list[str]:
    """A browser changes line ends."""
    return sorted(filter(None, (re.sub(r"\r\n?", "\n", entry).strip() for entry in entries)))


def _parse_value(field: FormField) -> object:
    text = field.text
    match field.kind:
        case "choice":
            return field.options.get(text, text)
        case "choices":
            return [field.options.get(one, one) for one in field.entered]
        case "lines":
            return [line.strip() for line in text.split("\n") if line.strip()]
        case "json":
            return from_json(text, allow_inf_nan=False)
        case "number":  # a Chinese input method types full-width digits
            number = from_json(unicodedata.normalize("NFKC", text), allow_inf_nan=False)
            if isinstance(number, bool) or not isinstance(number, int | float):
                raise ValueError(text)
            return number
        case "long":
            return text
        case _:
            return text.strip()
