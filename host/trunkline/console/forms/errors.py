"""Showing a failure beside the fields that it is about."""

import re
from collections.abc import Callable

from trunkline.catalog.validation import SchemaProblem
from trunkline.console.forms.fields import FormField
from trunkline.console.i18n import _, current_language
from trunkline.guard.arguments import InvalidArguments
from trunkline.guard.failures import FailureDetails
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_array


def show_errors(
    fields: list[FormField], failure: Failure, reword: Callable[[str], str] = str
) -> bool:
    """Set the `error` of each field that a failure is about. `reword` is for a server's message.

    Returns False if a part of the failure is about no field, so that it must be shown whole.
    """
    by_name = {field.name: field for field in fields if not field.is_hidden}
    if isinstance(failure, InvalidArguments):
        for problem in failure.problems:
            if field := by_name.get(problem.field or ""):
                field.error = _describe(field, problem)
        return all(problem.field in by_name for problem in failure.problems)
    named = [*FailureDetails.of(failure).wrong_inputs, *as_array(failure.details.get("fields"))]
    if (named or failure.code is Code.INVALID_ARGUMENT) and (message := reword(failure.message)):
        return _show_server_message(by_name, message, list(map(str, named)))
    return False


def _describe(field: FormField, problem: SchemaProblem) -> str:
    if problem.is_missing:
        return _("This is required.")
    if problem.location != problem.field:
        return _as_sentence(problem.text)
    return _broken_limit(field.value, field.limits) or _as_sentence(problem.reason)


def _broken_limit(value: object, limits: Json) -> str | None:
    """The validator has found the value wrong. This only says why, in the reader's language."""

    def limit(keyword: str, default: float) -> float:
        given = limits.get(keyword)
        return given if isinstance(given, int | float) and not isinstance(given, bool) else default

    high, low = float("inf"), float("-inf")
    if isinstance(value, int | float):
        if value <= (bound := limit("exclusiveMinimum", low)):
            return _("Enter a number above %(bound)s.", bound=format(bound, ","))
        if value < (bound := limit("minimum", low)):
            return _("Enter %(bound)s or more.", bound=format(bound, ","))
        if value >= (bound := limit("exclusiveMaximum", high)):
            return _("Enter a number below %(bound)s.", bound=format(bound, ","))
        if value > (bound := limit("maximum", high)):
            return _("Enter %(bound)s or less.", bound=format(bound, ","))
        if limits.get("type") == "integer" and value != int(value):
            return _("Enter a whole number.")
    elif isinstance(value, str):
        if not value:
            return _("This cannot be empty.")
        if len(value) < (bound := limit("minLength", low)):
            return _("Enter at least %(bound)s characters.", bound=format(bound, ","))
        if len(value) > (bound := limit("maxLength", high)):
            return _("Enter at most %(bound)s characters.", bound=format(bound, ","))
    elif len(as_array(value)) < (bound := limit("minItems", low)):
        return _("Give at least %(bound)s values.", bound=format(bound, ","))
    elif len(as_array(value)) > (bound := limit("maxItems", high)):
        return _("Give at most %(bound)s values.", bound=format(bound, ","))
    return None


def _show_server_message(fields: dict[str, FormField], message: str, named: list[str]) -> bool:
    """A server's refusal is only text. Many have the form `field: reason; field: reason`."""
    if not fields:
        return False
    names = "|".join(map(re.escape, fields))
    named_fields = [fields[name] for name in named if name in fields]
    all_shown = True
    for part in re.split(rf"; (?=(?:{names})[:.\[])", message):
        if found := re.match(rf"(?s)({names})(?:: |(?=[.\[]\S*: ))(.+)", part):
            fields[found[1]].error = _as_sentence(found[2])
        elif named_fields:
            for field in named_fields:
                field.error = part
        else:
            all_shown = False
    return all_shown


def _as_sentence(text: str) -> str:
    """The text is the validator's or a server's, and so is not in the catalogue."""
    sentence = text.rstrip(".") + "."
    if current_language() == "en":
        return sentence
    return _("This value was not accepted: %(reason)s", reason=sentence)
