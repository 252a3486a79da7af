"""The OpenAPI document of the JSON API, derived from the types of its operations."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any, Literal, get_type_hints

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from trunkline_common.json_values import Json


@dataclass(frozen=True)
class Operation:
    """A route of the API.

    The handler's name is the `operationId`, and its docstring is the summary. Its last parameter
    is the query of a GET, or the body of a POST.
    """

    method: Literal["get", "post"]
    path: str
    handler: Callable[[Any, Any], Awaitable[object]]

    @cached_property
    def input_type(self) -> type[BaseModel]:
        hints = get_type_hints(self.handler)
        return [hint for name, hint in hints.items() if name != "return"][-1]

    @property
    def output_type(self) -> Any:
        return get_type_hints(self.handler)["return"]


def build_document(
    operations: Sequence[Operation],
    base_path: str,
    error_type: type,
    component_names: Mapping[type, str],
) -> Json:
    """A component has the name of its class, unless `component_names` gives another."""
    renamed = {kind.__name__: name for kind, name in component_names.items()}

    class _RenamingGenerator(GenerateJsonSchema):
        def normalize_name(self, name: str) -> str:
            return renamed.get(name) or super().normalize_name(name)

    types = dict.fromkeys([error_type, *(operation.output_type for operation in operations)])
    schemas, shared = TypeAdapter[Any].json_schemas(
        [(kind, "serialization", TypeAdapter[Any](kind)) for kind in types],
        ref_template="#/components/schemas/{model}",
        schema_generator=_RenamingGenerator,
    )
    paths: dict[str, Json] = {}
    for operation in operations:
        responses = {
            "200": _response("Done", schemas[operation.output_type, "serialization"]),
            "default": _response("Refused", schemas[error_type, "serialization"]),
        }
        described = _describe_request(operation) | {"responses": responses}
        paths.setdefault(operation.path, {})[operation.method] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "Trunkline", "version": version("trunkline")},
        "servers": [{"url": base_path}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe_request(operation: Operation) -> Json:
    schema, text = operation.input_type.model_json_schema(), TypeAdapter(str).json_schema()
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": text}
        for name in re.findall(r"{(\w+)}", operation.path)
    ]
    described: Json = {
        "operationId": operation.handler.__name__,
        "summary": operation.handler.__doc__,
        "parameters": parameters,
    }
    if operation.method == "get":
        parameters += [
            {"name": name, "in": "query", "required": False, "schema": field}
            for name, field in schema["properties"].items()
        ]
    elif schema["properties"]:
        described["requestBody"] = {"required": "required" in schema, "content": _content(schema)}
    return described


def _response(description: str, schema: Json) -> Json:
    return {"description": description, "content": _content(schema)}


def _content(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
