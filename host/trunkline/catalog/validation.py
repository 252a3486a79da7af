"""Checking a value against a server's schema, which may be sloppy, slow or point elsewhere."""

import logging
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import Any, cast

import re2
from jsonschema import Draft202012Validator, exceptions, validators
from jsonschema.exceptions import ValidationError
from referencing import Registry, Resource
from referencing.jsonschema import DRAFT202012

from trunkline_common.json_values import Json, as_array, is_array

log = logging.getLogger(__name__)


class Validator:
    def __init__(self, schema: Json) -> None:
        dialect = validators.validator_for(schema, Draft202012Validator)
        self._validator: Any = _guarded(dialect)(schema, registry=_OFFLINE)

    def problem(self, value: Any) -> str | None:
        """What is wrong with the value, naming the field; None if nothing is."""
        try:
            errors = list[Any](islice(self._validator.iter_errors(value), 5))
        except Exception:  # the schema's fault: the server, which has its own checks, decides
            log.debug("a schema could not be applied", exc_info=True)
            return None
        return "; ".join(map(_describe, errors)) or None


def _describe(error: Any) -> str:
    if error.context and not error.absolute_path:
        return " or ".join(dict.fromkeys(map(_describe, error.context[:4])))
    if error.context:
        error = cast(Any, exceptions).best_match([error])
    said = error.message
    if len(shown := repr(error.instance)) > 60:
        said = said.replace(shown, shown[:57] + "...")
    if error.context:
        said += f" ({'; '.join(option.message[-100:] for option in error.context[:4])})"
    field = error.json_path.removeprefix("$").removeprefix(".")
    return f"{field}: {said[:500]}" if field else said[:500]


def _anything(uri: str) -> Resource[Any]:
    return DRAFT202012.create_resource({})


_OFFLINE: Registry[Any] = Registry(retrieve=_anything)  # pyright: ignore[reportCallIssue]


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Any:
    engine: Any = re2
    options = engine.Options()
    options.log_errors = False
    try:
        return engine.compile(pattern, options)
    except engine.error:
        return None  # look-ahead and the like: left to the server


@cache
def _guarded(dialect: Any) -> Any:
    """The dialect, with patterns that cannot hang us and with old spellings that servers use."""
    usual = dialect.VALIDATORS

    def pattern(_: Any, wanted: str, value: object, __: Json) -> Iterator[ValidationError]:
        if isinstance(value, str) and (engine := _compiled(wanted)) and not engine.search(value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def required(validator: Any, keys: object, value: object, schema: Json) -> Any:
        return usual["required"](validator, as_array(keys), value, schema)

    def items(validator: Any, wanted: object, value: object, schema: Json) -> Any:
        keyword = usual.get("prefixItems", usual["items"]) if is_array(wanted) else usual["items"]
        return keyword(validator, wanted, value, schema)

    ours = {"pattern": pattern, "required": required, "items": items}
    return cast(Any, validators).extend(dialect, {k: v for k, v in ours.items() if k in usual})
