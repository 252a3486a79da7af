"""Checking a value against a server's schema, which may be sloppy, slow or point elsewhere."""

import json
import logging
import re
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import islice
from typing import Any, cast

import re2
from jsonschema import Draft202012Validator, exceptions, validators
from jsonschema.exceptions import ValidationError
from referencing import Registry, Resource
from referencing.jsonschema import DRAFT202012

from trunkline.catalog.values import canonical
from trunkline.catalog.work_limit import TooSlow, spend
from trunkline_common.json_values import Json, as_array, as_object, digest, is_array, is_object

log = logging.getLogger(__name__)

_MAX_ERRORS = 5
_REPEATED_GROUP = re.compile(r'\)[*+{][^"]*":')
_MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_verdicts = ContextVar[dict[tuple[int, int], tuple[object, list[Any]]]]("verdicts")
"""In one check, each part of the value with its errors, by the schema that a `$ref` names."""


class SchemaValidator:
    def __init__(self, schema: Json) -> None:
        dialect = validators.validator_for(schema, Draft202012Validator)
        self._validator: Any = _guarded(dialect)(_checkable(schema), registry=_OFFLINE)

    def problem(self, value: Any) -> str | None:
        """What is wrong with the value, naming the field; None if nothing is."""
        token = _verdicts.set({})
        try:
            errors = list[Any](islice(self._validator.iter_errors(value), _MAX_ERRORS))
        except TooSlow:
            raise
        except Exception:  # the schema's fault: the server, which has its own checks, decides
            log.debug("a schema could not be applied", exc_info=True)
            return None
        finally:
            _verdicts.reset(token)
        return "; ".join(map(_describe, errors)) or None


def _checkable(schema: Json) -> Json:
    """Without the keywords under which jsonschema would leave our guards for its own code."""
    # With `unevaluatedProperties` it runs `patternProperties` on Python's `re`, which can hang.
    text = json.dumps(schema)
    may_hang = '"patternProperties"' in text and _REPEATED_GROUP.search(text) is not None

    def copy(part: Any, is_a_schema: bool) -> Any:
        if is_array(part):
            return [copy(item, True) for item in part]
        if not is_object(part):
            return part
        if not is_a_schema:  # a map of names to schemas
            return {name: copy(item, True) for name, item in part.items()}
        return {
            key: item if key in ("const", "enum") else copy(item, key not in _MAPS)
            for key, item in part.items()
            if key != "$schema" and not (key == "unevaluatedProperties" and may_hang)
        }

    return copy(schema, True)


def _message(error: Any) -> str:
    """A long value is left out whole: its head could be most of a secret, which no mask knows."""
    shown = repr(error.instance)
    return error.message.replace(shown, "the value") if len(shown) > 60 else error.message


def _describe(error: Any) -> str:
    if error.context and not error.absolute_path:
        return " or ".join(dict.fromkeys(map(_describe, error.context[:4])))
    if error.context:
        error = cast(Any, exceptions).best_match([error])
    said = _message(error)
    if error.context:
        said += f" ({'; '.join(_message(option)[:150] for option in error.context[:4])})"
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

    def reference(validator: Any, target: str, value: object, schema: Json) -> Iterator[Any]:
        """Each alternative of a recursive schema would check the same parts again."""
        if not (is_object(value) or is_array(value)):
            yield from usual["$ref"](validator, target, value, schema)
            return
        verdicts = _verdicts.get()
        key = id(validator._resolver.lookup(target).contents), id(value)
        if key not in verdicts:
            found = usual["$ref"](validator, target, value, schema)
            verdicts[key] = value, list(islice(found, _MAX_ERRORS))
        yield from map(_copied, verdicts[key][1])

    def unique(_: Any, wanted: object, value: object, __: Json) -> Iterator[ValidationError]:
        if wanted and is_array(value) and len(set(map(_canonical_text, value))) < len(value):
            yield ValidationError(f"{value!r} has non-unique elements")

    def pattern_properties(validator: Any, rules: Json, value: object, _: Json) -> Iterator[Any]:
        for wanted, rule in rules.items():
            for key, item in as_object(value).items():
                if (engine := _compiled(wanted)) and engine.search(key):
                    yield from validator.descend(item, rule, path=key, schema_path=wanted)

    def additional_properties(validator: Any, rule: object, value: object, schema: Json) -> Any:
        engines = [_compiled(wanted) for wanted in as_object(schema.get("patternProperties"))]
        if engines and is_object(value):
            value = {k: v for k, v in value.items() if all(e and not e.search(k) for e in engines)}
            schema = {"properties": schema.get("properties", {})}
        return usual["additionalProperties"](validator, rule, value, schema)

    ours = {
        "pattern": pattern,
        "required": required,
        "items": items,
        "$ref": reference,
        "uniqueItems": unique,
        "patternProperties": pattern_properties,
        "additionalProperties": additional_properties,
    }
    keywords = {name: _counted(ours.get(name, keyword)) for name, keyword in usual.items()}
    return cast(Any, validators).extend(dialect, keywords)


def _counted(keyword: Any) -> Any:
    def counted(validator: Any, wanted: object, value: object, schema: Json) -> Any:
        spend()
        return keyword(validator, wanted, value, schema)

    return counted


def _copied(error: Any) -> Any:
    """An error gains its path as it is passed up, so each taker needs one of their own."""
    return ValidationError(
        error.message,
        validator=error.validator,
        validator_value=error.validator_value,
        instance=error.instance,
        schema=error.schema,
        path=error.relative_path,
        schema_path=error.relative_schema_path,
        context=error.context,
        type_checker=error._type_checker,
    )


def _canonical_text(value: object) -> str:
    spend()
    return digest(canonical(value))
