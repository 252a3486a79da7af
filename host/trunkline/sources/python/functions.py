"""A Python function as a tool: its definition, and the call of it with JSON arguments."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from functools import partial
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, Self, cast, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import from_json, to_json
from typing_extensions import is_typeddict

from trunkline.sources.python.decorator import ToolOptions, options_of
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, compact_json
from trunkline_common.server_kit.validation_errors import describe_validation_error

_ANNOTATIONS: dict[str | None, Json] = {
    "read": {"readOnlyHint": True},
    "write": {"readOnlyHint": False, "destructiveHint": False},
    "destructive": {"readOnlyHint": False, "destructiveHint": True},
    None: {},
}


class UnusableFunction(Exception):
    """A function cannot be a tool. The message says why."""


class _SchemaWithoutTitles(GenerateJsonSchema):
    """A title that only repeats a field's name would cost a model tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def emit_warning(self, kind: object, detail: str) -> None:
        """A default that is not JSON is left out of the schema, and still applies."""


@dataclass(frozen=True)
class FunctionTool:
    """A function, with its definition as MCP writes a tool."""

    function: Callable[..., Any]
    is_async: bool
    definition: Json
    _parameters: dict[str, Parameter]
    """By the field of `_model`. A parameter's own name, such as `json`, may not do for a field."""
    _model: type[BaseModel]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Self:
        """Raises `UnusableFunction`."""
        options, inner = options_of(function) or ToolOptions(), _innermost(function)
        if inspect.isasyncgenfunction(inner):
            raise UnusableFunction("it is an async generator. Return a list instead")
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):
            raise UnusableFunction("Python cannot tell its parameters") from None
        if any(one.kind is Parameter.VAR_POSITIONAL for one in signature.parameters.values()):
            raise UnusableFunction("it takes *args, and a tool's arguments need names")
        description, notes = _read_docstring(inspect.getdoc(inner) or "")
        parameters = {f"p{n}": one for n, one in enumerate(_open_parameters(function, signature))}
        model, schema = _build_model(inner, parameters, signature)
        for name in notes.keys() & schema["properties"].keys():
            schema["properties"][name].setdefault("description", notes[name])
        definition: Json = {
            "name": name_of(function),
            "description": options.description or description,
            "inputSchema": schema,
            "annotations": _ANNOTATIONS[options.effect],
        }
        if output := _output_schema(inner, signature.return_annotation):
            definition["outputSchema"] = output
        return cls(function, inspect.iscoroutinefunction(function), definition, parameters, model)

    def bind(self, arguments: Json) -> Callable[[], Any]:
        """The call, with each argument as the type that its annotation names. Raises `Failure`."""
        try:
            values = self._model.model_validate_json(compact_json(arguments))
        except ValidationError as error:
            message = f"The arguments are wrong: {describe_validation_error(error)}"
            raise Failure(Code.INVALID_ARGUMENT, f"{message} Nothing was run.") from None
        except Exception as error:  # a bug in a validator of the user's
            message = f"The arguments could not be read ({type(error).__name__}). Nothing was run."
            raise Failure(Code.DOWNSTREAM_ERROR, message) from None
        positional: list[object] = []
        named = dict(values.model_extra or {})
        if bound := named.keys() & _bound_keywords(self.function):
            message = f"{min(bound)} is not an argument of this tool. Nothing was run."
            raise Failure(Code.INVALID_ARGUMENT, message)
        for field, parameter in self._parameters.items():
            is_given = parameter.name in arguments or isinstance(parameter.default, FieldInfo)
            value = vars(values)[field] if is_given else parameter.default
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(value)
            elif value is not Parameter.empty:
                named[parameter.name] = value
            else:  # the default is in its `Annotated`
                named[parameter.name] = vars(values)[field]
        return partial(self.function, *positional, **named)


def name_of(function: Callable[..., Any]) -> str:
    options, inner = options_of(function), _innermost(function)
    own_name = getattr(function, "__name__", None) or getattr(inner, "__name__", None)
    return (options and options.name) or own_name or type(inner).__name__


def module_of(function: Callable[..., Any]) -> str:
    return str(getattr(_innermost(function), "__module__", ""))


def _innermost(function: Callable[..., Any]) -> Any:
    """Without the decorators and `partial`s around it."""
    inner: Any = inspect.unwrap(function)
    return _innermost(inner.func) if type(inner) is partial else inner


def _bound_keywords(function: Any) -> set[str]:
    """What a `partial` has set. Python would let a call override it."""
    found = set[str]()
    while function is not None:
        is_partial = type(function) is partial
        found.update(function.keywords if is_partial else ())
        function = function.func if is_partial else getattr(function, "__wrapped__", None)
    return found


def _open_parameters(function: object, signature: inspect.Signature) -> list[Parameter]:
    bound, parameters = _bound_keywords(function), signature.parameters.values()
    return [p for p in parameters if p.kind is not Parameter.VAR_KEYWORD and p.name not in bound]


def _build_model(
    inner: object, parameters: dict[str, Parameter], signature: inspect.Signature
) -> tuple[type[BaseModel], Json]:
    """The model of the arguments, and its JSON Schema."""

    def build(chosen: dict[str, Parameter]) -> tuple[type[BaseModel], Json]:
        fields: dict[str, Any] = {
            field: (
                Annotated[_resolve(inner, one.annotation), Field(validation_alias=one.name)],
                ... if one.default is Parameter.empty else one.default,
            )
            for field, one in chosen.items()
        }
        config = ConfigDict(extra="allow" if takes_any else "forbid")
        model = create_model("Arguments", __config__=config, **fields)
        schema = _as_json(model.model_json_schema(schema_generator=_SchemaWithoutTitles))
        return model, {key: value for key, value in schema.items() if key != "title"}

    takes_any = any(one.kind is Parameter.VAR_KEYWORD for one in signature.parameters.values())
    with suppress(Exception):
        return build(parameters)
    for field, parameter in parameters.items():  # to name the one that is at fault
        try:
            build({field: parameter})
        except Exception as error:
            cause = str(error).partition("\n")[0].partition(" Set `arbitrary_types")[0].rstrip(".")
            message = f"its parameter {parameter.name} has no JSON Schema: {cause}"
            raise UnusableFunction(message) from None
    raise UnusableFunction("its parameters have no JSON Schema")


def _resolve(inner: Any, annotation: object) -> Any:
    """One annotation alone, since another may name a type that only a type checker imports."""
    if annotation is Parameter.empty:
        return Any
    namespace = getattr(inner, "__globals__", None) or vars(inspect.getmodule(inner) or inspect)
    holder = SimpleNamespace(__annotations__={"value": annotation})
    return get_type_hints(holder, namespace, include_extras=True)["value"]


def _output_schema(inner: object, annotation: object) -> Json | None:
    """Only for a class with named fields. `dict` or `str` would tell a model nothing."""
    with suppress(Exception):
        kind = _resolve(inner, annotation)
        if is_typeddict(kind) or is_dataclass(kind) or issubclass(kind, BaseModel):
            adapter = TypeAdapter[Any](cast(Any, kind))
            generator = _SchemaWithoutTitles
            return _as_json(adapter.json_schema(mode="serialization", schema_generator=generator))
    return None


def _as_json(schema: Json) -> Json:
    """A default such as `math.inf` becomes null."""
    return from_json(to_json(schema, inf_nan_mode="null"))


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The description, and what it says of each parameter. Google, NumPy and Sphinx styles do."""
    try:
        parsed = docstring_parser.parse(text)
    except (docstring_parser.ParseError, IndexError, ValueError):
        return text, {}
    notes = {one.arg_name: one.description for one in parsed.params if one.description}
    if not notes:
        return text, {}
    parts = [(parsed.description or "").strip()]
    if parsed.returns and parsed.returns.description:
        parts.append(f"Returns: {parsed.returns.description}")
    return "\n\n".join(filter(None, parts)), notes
