"""From a step's `each`, `when` and `arguments` to the arguments of all its items."""

import re
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

from trunkline.guard.arguments import parse_arguments
from trunkline.guard.expressions import EvaluationError, as_text
from trunkline.skills.items import Item
from trunkline.skills.steps import (
    MAX_ITEMS,
    Step,
    compile_condition,
    evaluate_templates,
    template_expressions,
)
from trunkline.store.rows import storable
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, compact_json, is_array, is_object

_MAX_TOTAL_CHARS = 20_000_000
_MAX_LABEL_CHARS = 80
_ITEM = re.compile(r"\bitem\b")


def evaluate_items(step: Step, variables: Json) -> list[Item]:
    """Raises `Failure` for a bad list or item, and `EvaluationError` for any other expression."""
    values = _select_values(step, variables)
    if not values:
        return []
    # An expression converts all that it reads, which may be the whole list.
    shared = {
        name: evaluate_templates(template, variables)
        for name, template in step.arguments.items()
        if not any(_ITEM.search(one.source) for one in template_expressions(template))
    }
    items: list[Item] = []
    total_chars = 0
    for index, value in values.items():
        with _naming_item(step, index, value):
            scope = variables | {"item": value}
            arguments = {
                name: shared[name] if name in shared else evaluate_templates(template, scope)
                for name, template in step.arguments.items()
            }
            total_chars += len(compact_json(parse_arguments(arguments)))
        if total_chars > _MAX_TOTAL_CHARS:
            raise _refusal(f"The items' arguments have more than {_MAX_TOTAL_CHARS:,} characters.")
        items.append(Item(index=index, label=_label(value), arguments=arguments))
    return items


def _select_values(step: Step, variables: Json) -> dict[int, Any]:
    """Those that `when` lets through, by their index."""
    if isinstance(step.each, str):
        values = compile_condition(step.each).value(variables)
    else:
        values = evaluate_templates(step.each, variables)
    if not is_array(values):
        raise _refusal(f"`each` must give a list, and it gave {_kind_of(values)}.")
    if len(values) > MAX_ITEMS:
        raise _refusal(f"`each` gave {len(values):,} items, and the limit is {MAX_ITEMS:,}.")
    if (condition := step.item_filter) is None:
        return dict(enumerate(values))
    selected: dict[int, Any] = {}
    for index, value in enumerate(values):
        with _naming_item(step, index, value):
            is_wanted = condition.value(variables | {"item": value})
            if not isinstance(is_wanted, bool):
                raise _refusal(f"`when` must be true or false, and it is {_kind_of(is_wanted)}.")
        if is_wanted:
            selected[index] = value
    return selected


@contextmanager
def _naming_item(step: Step, index: int, value: Any) -> Generator[None]:
    try:
        yield
    except (EvaluationError, Failure) as error:
        name = Item(index=index, label=_label(value), arguments={}).name(step.id)
        why = str(error) if isinstance(error, Failure) else f"An expression has no value: {error}."
        raise Failure(Code.INVALID_ARGUMENT, f"At {name}, before any item ran: {why}") from None


def _refusal(message: str) -> Failure:
    return Failure(Code.INVALID_ARGUMENT, message)


def _label(value: Any) -> str:
    """No value is cut in two, because a mask would no longer find a secret in it."""
    if len(whole := _written(value)) <= _MAX_LABEL_CHARS:
        return whole
    if not is_object(value):
        return f"{_kind_of(value)} too long to show"
    fields: Json = {}
    for name, field in value.items():
        if len(_written(fields | {name: field})) <= _MAX_LABEL_CHARS:
            fields[name] = field
    return f"{_written(fields)} and more"


def _written(value: Any) -> str:
    return storable(compact_json(value) if isinstance(value, str) else as_text(value))


def _kind_of(value: Any) -> str:
    if value is None:
        return "null"
    if is_object(value):
        return "an object"
    if is_array(value):
        return "a list"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return "a number"
    return "a text" if isinstance(value, str) else "another kind of value"
