"""A plain function as an MCP tool: its schemas, its arguments and its result."""

import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_type_hints

import anyio.to_thread
from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from trunkline_common.errors import Code, Failure, TrunklineError
from trunkline_common.json_values import Json
from trunkline_common.server_kit.caller import Caller
from trunkline_common.server_kit.models import ToolModel
from trunkline_common.server_kit.validation_errors import describe_validation_error

Effect = Literal["read", "write", "destructive"]

_log = logging.getLogger(__name__)


class CustomContentResult(ToolModel):
    """A result with its own content blocks, in place of one text block with its JSON."""

    def blocks(self) -> list[Json]:
        raise NotImplementedError


@dataclass(frozen=True)
class ServedTool:
    """A tool's MCP definition, its required scope, and the function that implements it."""

    definition: Json
    scope: str
    function: Callable[..., BaseModel]
    arguments_model: type[BaseModel]
    takes_caller: bool
    is_write: bool

    @classmethod
    def of(
        cls,
        function: Callable[..., BaseModel],
        *,
        effect: Effect,
        name: str | None,
        title: str | None,
        description: str | None,
        idempotent: bool,
        scope: str | None,
        meta: dict[str, Any] | None,
    ) -> "ServedTool":
        hints = get_type_hints(function, include_extras=True)
        arguments = _arguments_model(function, hints)
        keys: Json = {
            "name": name or function.__name__,
            "title": title,
            "description": description or inspect.getdoc(function),
            "inputSchema": _schema(arguments, "validation"),
            "outputSchema": _schema(hints["return"], "serialization"),
            "annotations": {
                "readOnlyHint": effect == "read",
                "destructiveHint": effect == "destructive",
                "idempotentHint": idempotent or effect == "read",
                "openWorldHint": False,
            },
            "_meta": meta,
        }
        definition = {key: value for key, value in keys.items() if value is not None}
        scope = scope or ("read" if effect == "read" else "write")
        return cls(definition, scope, function, arguments, "caller" in hints, effect != "read")

    @property
    def name(self) -> str:
        return self.definition["name"]

    def call(self, caller: Caller, arguments: dict[str, Any]) -> Json:
        """Check the scope and the arguments, and run the function. This blocks."""
        caller.require(self.scope)
        values = self._parse_arguments(arguments)
        if self.takes_caller:
            values["caller"] = caller
        result = self.function(**values)
        if isinstance(result, CustomContentResult):
            content = result.blocks()
        else:
            content = [text_content(result.model_dump_json(by_alias=True))]
        structured = result.model_dump(mode="json", by_alias=True)
        answer = {"content": content, "structuredContent": structured, "isError": False}
        to_json(answer)  # what JSON cannot carry must fail here, as this call's error
        return answer

    def _parse_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return dict(self.arguments_model.model_validate(arguments))
        except ValidationError as error:
            known = ", ".join(self.definition["inputSchema"]["properties"]) or "no arguments"
            message = f"{describe_validation_error(error)} {self.name} takes {known}."
            raise Failure(Code.INVALID_ARGUMENT, message) from None


class ToolSet:
    """The tools of one server."""

    def __init__(self) -> None:
        self._by_name: dict[str, ServedTool] = {}

    def add(self, tool: ServedTool) -> None:
        self._by_name[tool.name] = tool

    def definitions(self) -> list[Json]:
        return [tool.definition for tool in self._by_name.values()]

    async def call(self, name: str, arguments: Json, identify: Callable[[], Caller]) -> Json:
        """Run a tool in a thread. Any error, also that of `identify`, becomes the result."""
        tool = self._by_name.get(name)
        try:
            if tool is None:
                known = ", ".join(self._by_name)
                raise Failure(Code.UNKNOWN_TOOL, f"No tool is named {name[:100]!r}. Use: {known}.")
            return await anyio.to_thread.run_sync(tool.call, identify(), arguments)
        except Exception as error:
            text = _as_failure(error, is_write=tool is not None and tool.is_write).as_text()
            sendable = text.encode(errors="replace").decode()  # without lone surrogates
            return {"content": [text_content(sendable)], "isError": True}


class _UntitledSchema(GenerateJsonSchema):
    """Leaves out the titles that only repeat the name of a field."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def text_content(text: str) -> Json:
    return {"type": "text", "text": text}


def _as_failure(error: Exception, *, is_write: bool) -> Failure:
    """A write may crash after it has taken effect, and a plain failure would invite a repeat."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, TrunklineError):
        return Failure(Code.DOWNSTREAM_ERROR, str(error))
    _log.error("A tool crashed", exc_info=error)
    message = f"The tool failed with {type(error).__name__}. The server's log has the details."
    if is_write:
        return Failure(Code.OUTCOME_UNKNOWN, f"{message} The write may have happened.")
    return Failure(Code.DOWNSTREAM_ERROR, message)


def _arguments_model(function: Callable[..., Any], hints: dict[str, Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        name: (hints[name], ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "caller"
    }
    return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)


def _schema(model: type[BaseModel], mode: Literal["validation", "serialization"]) -> dict[str, Any]:
    schema = model.model_json_schema(mode=mode, schema_generator=_UntitledSchema)
    schema.pop("title", None)
    return schema
