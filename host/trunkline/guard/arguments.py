"""Reading a call's arguments: common mistakes are repaired, and then they are validated."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from trunkline.catalog.references import follow
from trunkline.catalog.schema_spellings import is_nullable
from trunkline.catalog.tool import Tool
from trunkline.catalog.work_limit import MAX_SECONDS, TooSlow, check_time_limit, run_with_time_limit
from trunkline.sources.decimals import would_be_rounded
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import (
    Json,
    as_array,
    as_object,
    compact_json,
    is_array,
    is_object,
)

if TYPE_CHECKING:
    from trunkline.catalog.validation import SchemaProblem

MAX_BYTES = 16 << 20
MAX_DEPTH = 64
_ADVICE = "Nothing was run. Correct them and call again."
_ROUNDING_NOTE = "A 64-bit float cannot carry a number that long without changing it"

_JSON_TYPES = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    str: {"string"},
    list: {"array"},
    dict: {"object"},
}
_ANY_TYPE = frozenset[str]().union(*_JSON_TYPES.values())


class InvalidArguments(Failure):
    """Arguments that do not fit the tool's schema. `problems` is the message's content as data."""

    def __init__(self, message: str, problems: "list[SchemaProblem]") -> None:
        super().__init__(Code.INVALID_ARGUMENT, message)
        self.problems = problems

    def masked(self, mask: Callable[[str], str]) -> Failure:
        """The problems are kept only if they show nothing that the masked message hides."""
        message = mask(self.message)
        problems = [problem.masked(mask) for problem in self.problems]
        if all(problem.text in message for problem in problems):
            return InvalidArguments(message, problems)
        return Failure(self.code, message)


async def check_arguments(tool: Tool, given: object) -> Json:
    """`read_arguments`, off the event loop if it is slow."""
    try:
        return await run_with_time_limit(lambda: read_arguments(tool, given))
    except TooSlow:
        raise _invalid(f"The arguments could not be checked within {MAX_SECONDS} s.") from None


def read_arguments(tool: Tool, given: object) -> Json:
    """The arguments as the server will get them, valid by its own schema."""
    arguments: Json = tool.portable.restore(parse_arguments(given))
    if tool.idempotency_key in arguments:  # the host fills it in
        arguments = {k: v for k, v in arguments.items() if k != tool.idempotency_key}
    if tool.settings.fixed:
        arguments = _with_fixed(tool, arguments)
    if tool.plain_arguments.accepts(arguments) or not tool.argument_validator.problem(arguments):
        return arguments
    schema = tool.input_schema
    arguments = tool.portable.restore(_repair(arguments, [schema], schema))
    _check_limits(arguments)
    if problems := tool.argument_validator.problems(arguments):
        if wrong := [one.field for one in problems if one.field in tool.settings.fixed]:
            raise Failure(
                Code.UNAVAILABLE,
                f"{tool.name} was not run: the value that the registry fixes for {wrong[0]} does "
                "not fit its schema. Tell the user to run `trunkline doctor`.",
            )
        listed = "; ".join(problem.text for problem in problems)
        if _has_long_number_as_text(arguments):
            listed = f"{listed}. {_ROUNDING_NOTE}"
        raise InvalidArguments(
            f"The arguments of {tool.name} are wrong: {listed}. {_ADVICE}", problems
        )
    return arguments


def find_wrong_fixed_arguments(tool: Tool) -> "list[SchemaProblem]":
    """The ways in which the registry's fixed values do not fit the tool's schema."""
    fixed = _fixed_values(tool)
    problems = tool.argument_validator.problems(fixed) if fixed else []
    return [one for one in problems if one.field in fixed]


def _fixed_values(tool: Tool) -> Json:
    """`${PORT}` gives text, which may stand for a number."""
    return _repair(tool.settings.fixed, [tool.input_schema], tool.input_schema)


def _with_fixed(tool: Tool, arguments: Json) -> Json:
    """Another value is refused. To replace it silently would run a call that nobody asked for."""
    schema, fixed, offered = tool.input_schema, _fixed_values(tool), tool.portable.schema
    # Some servers read names in any letter case.
    by_folded_name = {name.casefold(): name for name in tool.settings.fixed}
    others: Json = {}
    for key, value in arguments.items():
        name = key if key in tool.settings.fixed else by_folded_name.get(key.casefold())
        if name is None or key in offered["properties"]:
            others[key] = value
            continue
        if value is None:
            continue
        if _repair({name: value}, [schema], schema)[name] != fixed.get(name):
            raise _invalid(f"{name} is set by the host, and a call cannot change it. Leave it out.")
    return others | fixed


def find_argument_schemas(tool: Tool, name: str) -> list[Json]:
    """The parts of the server's own schema that describe an argument, by its portable name."""
    root, key = tool.input_schema, tool.portable.original_keys.get(name, name)
    schemas = _field_schemas(list(_subschemas(root, root, set())), key)
    return [part for schema in schemas for part in _subschemas(schema, root, set())]


def parse_arguments(given: object) -> Json:
    """An object from what a model sent: JSON text, perhaps encoded twice, or a value."""
    for _ in range(2):
        if isinstance(given, str):
            if len(given) > MAX_BYTES:
                raise _too_large()
            try:
                given = from_json(given.encode(), allow_inf_nan=False) if given.strip() else None
            except ValueError as error:
                raise _invalid(f"The arguments are cut off or not JSON ({error}).") from None
    if given is None:
        return {}
    if not is_object(given):
        raise _invalid("The arguments must be one JSON object, with a key for each.")
    _check_limits(given)
    return given


def _check_limits(arguments: Json) -> None:
    try:
        text = compact_json(arguments).encode()
    except (ValueError, TypeError, RecursionError) as error:
        raise _invalid(f"The arguments hold a value that JSON cannot carry ({error}).") from None
    if len(text) > MAX_BYTES:
        raise _too_large()
    if text.count(b"{") + text.count(b"[") > MAX_DEPTH and _is_deeper(arguments, MAX_DEPTH):
        raise _invalid(f"The arguments are nested more than {MAX_DEPTH} deep.")


def _is_deeper(value: object, allowed: int) -> bool:
    members = value.values() if is_object(value) else as_array(value)
    return any(allowed == 0 or _is_deeper(member, allowed - 1) for member in members)


def _has_long_number_as_text(value: object) -> bool:
    check_time_limit()
    if isinstance(value, str):
        return would_be_rounded(value)
    members = value.values() if is_object(value) else as_array(value)
    return any(map(_has_long_number_as_text, members))


def _too_large() -> Failure:
    return _invalid(f"The arguments are larger than {MAX_BYTES >> 20} MB.")


def _invalid(what: str) -> Failure:
    return Failure(Code.INVALID_ARGUMENT, f"{what} {_ADVICE}")


def _repair(value: Any, schemas: list[Json], root: Json) -> Any:
    """Decode JSON text where the schema forbids a string, and drop nulls where it forbids null.

    Text with a number that decoding would round stays text, so the schema refuses it.
    """
    if not schemas:
        return value
    check_time_limit()
    if isinstance(value, str) and "string" not in (allowed := _allowed_types(schemas, root)):
        with suppress(ValueError):
            decoded = from_json(value, allow_inf_nan=False)
            if isinstance(decoded, float) and decoded.is_integer() and "number" not in allowed:
                decoded = int(Decimal(repr(decoded)))  # int(1e23) is not 10**23
            fits = decoded is not None and _JSON_TYPES[type(decoded)] & allowed
            if fits and not would_be_rounded(value):
                value = decoded
    if not is_array(value) and not is_object(value):
        return value
    parts = [part for schema in schemas for part in _subschemas(schema, root, set())]
    if is_array(value):
        return [_repair(item, _item_schemas(parts, at), root) for at, item in enumerate(value)]
    repaired: Json = {}
    for key, item in as_object(value).items():
        fields = _field_schemas(parts, key)
        if item is not None or not fields or "null" in _allowed_types(fields, root):
            repaired[key] = _repair(item, fields, root)
    return repaired


def _subschemas(schema: Json, root: Json, seen: set[int]) -> Iterator[Json]:
    """The schema, and all that it refers to or is combined from."""
    if id(schema) in seen or not schema:
        return
    seen.add(id(schema))
    yield schema
    yield from _subschemas(follow(root, schema.get("$ref")), root, seen)
    for keyword in ("allOf", "anyOf", "oneOf"):
        for part in as_array(schema.get(keyword)):
            yield from _subschemas(as_object(part), root, seen)


def _field_schemas(parts: list[Json], key: str) -> list[Json]:
    named = [as_object(part.get("properties")).get(key) for part in parts]
    others = [part.get("additionalProperties") for part in parts]
    return _distinct(named) or _distinct(others)


def _item_schemas(parts: list[Json], index: int) -> list[Json]:
    found: list[object] = []
    for part in parts:
        leading = as_array(part.get("prefixItems")) or as_array(part.get("items"))
        found.append(leading[index] if index < len(leading) else part.get("items"))
    return _distinct(found)


def _distinct(found: Iterable[object]) -> list[Json]:
    """Without this, the alternatives of a recursive schema multiply at each level."""
    return list({id(schema): schema for schema in found if is_object(schema)}.values())


def _allowed_types(
    options: list[Json], root: Json, ancestors: tuple[int, ...] = ()
) -> frozenset[str]:
    """The JSON types that at least one of the schemas allows."""
    return frozenset[str]().union(*(_types_of(option, root, ancestors) for option in options))


def _types_of(schema: Json, root: Json, ancestors: tuple[int, ...]) -> frozenset[str]:
    allowed = _ANY_TYPE
    if id(schema) in ancestors or len(ancestors) > 8:
        return allowed
    check_time_limit()
    ancestors = (*ancestors, id(schema))
    if kind := schema.get("type"):
        named = set(as_array(kind) or [kind])
        allowed &= named | ({"integer"} if "number" in named else set())
    if values := [schema["const"]] if "const" in schema else as_array(schema.get("enum")):
        allowed &= set[str]().union(*(_JSON_TYPES[type(value)] for value in values))
    if "$ref" in schema:
        allowed &= _types_of(follow(root, schema["$ref"]), root, ancestors)
    for part in as_array(schema.get("allOf")):
        allowed &= _types_of(as_object(part), root, ancestors)
    for keyword in ("anyOf", "oneOf"):
        if options := as_array(schema.get(keyword)):
            allowed &= _allowed_types(list(map(as_object, options)), root, ancestors)
    return allowed | {"null"} if is_nullable(schema) else allowed
