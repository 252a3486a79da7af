"""Reading a parsed document: a tool for each operation, or the reason why there is none."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from pydantic_core import to_jsonable_python

from trunkline.registry.openapi_settings import name_for
from trunkline.sources.openapi.arguments import ArgumentList, SuppliedNames
from trunkline.sources.openapi.errors import DocumentError, UnusableOperation
from trunkline.sources.openapi.operations import (
    IDEMPOTENCY_META,
    PLACEHOLDER,
    VERSION_META,
    Api,
    ApiOperation,
    Responses,
    Route,
)
from trunkline.sources.openapi.references import ReferenceResolver
from trunkline.sources.openapi.schemas import SchemaConverter, plain_text
from trunkline_common.json_values import Json, as_array, as_object, digest, is_object

MAX_OPERATIONS = 50_000
_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
_MAX_TITLE_CHARS = 120
_MAX_DESCRIPTION_CHARS = 3000
_MAX_DEFS_CHARS = 48_000
_MANY_OPERATIONS, _MAX_DEFS_CHARS_AMONG_MANY = 2000, 2000
_VERSION = re.compile(r"(3\.[01])(?:\..*)?")


@dataclass(frozen=True)
class _Entry:
    """An operation as the document has it."""

    method: str
    path: str
    path_item: Json
    node: Json
    problem: str | None = None

    @property
    def route(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def servers(self) -> tuple[str, ...]:
        return _read_servers(self.node) or _read_servers(self.path_item)

    @property
    def preferred_name(self) -> str:
        operation_id = self.node.get("operationId")
        if isinstance(operation_id, str | int) and name_for(str(operation_id)).strip("_"):
            return name_for(str(operation_id).strip())
        words = PLACEHOLDER.sub(r"/by_\1/", f"{self.method.lower()}/{self.path}")
        return name_for(words).strip("_")


class DocumentReader:
    """Reads one document. Raises `DocumentError` if it is not OpenAPI 3.0 or 3.1."""

    def __init__(
        self, document: object, name: str, uri: str, read: Callable[[str], object]
    ) -> None:
        """`read` parses another document that a reference names."""
        self._name, self._root = name, as_object(document)
        self._version = _read_version(document, name)
        self._references = ReferenceResolver(self._root, uri, read)
        self._set_aside: dict[str, str] = {}

    def read(self, supplied: SuppliedNames) -> Api:
        entries = list(self._entries())
        if len(entries) > MAX_OPERATIONS:
            raise DocumentError(f"{self._name} has more than {MAX_OPERATIONS:,} operations")
        is_large = len(entries) > _MANY_OPERATIONS
        converter = SchemaConverter(
            self._references,
            is_version_30=self._version == "3.0",
            max_defs_chars=_MAX_DEFS_CHARS_AMONG_MANY if is_large else _MAX_DEFS_CHARS,
        )
        operations, tools = dict[str, ApiOperation](), dict[str, Json]()
        named = self._by_unique_name(entries)
        for name, entry in named.items():
            try:
                operation, schema = self._read_operation(entry, converter, supplied)
            except UnusableOperation as error:
                self._set_aside[name] = str(error)
            except RecursionError:
                self._set_aside[name] = "its schemas are nested too deeply"
            else:
                operations[name], tools[name] = operation, _define(name, entry, operation, schema)
        parameters = (one for operation in operations.values() for one in operation.parameters)
        return Api(
            protocol=f"OpenAPI {self._version}",
            servers=_read_servers(self._root),
            operations=operations,
            tools=tools,
            set_aside=self._set_aside,
            key_names=tuple(self._key_names()),
            uses_etags=any(one.name.lower() == "if-match" for one in parameters),
            shared_names={
                name: entry.preferred_name
                for name, entry in named.items()
                if name != entry.preferred_name
            },
            routes=tuple(_read_routes(entries)),
        )

    def _entries(self) -> Iterator[_Entry]:
        if not is_object(self._root.get("paths")):
            raise DocumentError(f"{self._name} has no mapping `paths`, so it has no operations")
        try:
            paths = self._references.resolve(self._root["paths"])
        except UnusableOperation as error:
            raise DocumentError(f"{self._name}: paths: {error}") from None
        for path, node in paths.items():
            if path.startswith("x-"):
                continue
            try:
                if node is not None and not is_object(node):
                    raise UnusableOperation("this path's entry is not a mapping")
                item = self._references.resolve(node)
            except UnusableOperation as error:
                self._set_aside[path] = str(error)
                continue
            for key, operation in item.items():
                if key.lower() in _METHODS:
                    yield self._entry(key.upper(), path, item, operation)

    def _entry(self, method: str, path: str, item: Json, node: object) -> _Entry:
        if not is_object(node):
            return _Entry(method, path, item, {}, "its entry is not a mapping")
        try:
            return _Entry(method, path, item, self._references.resolve(node))
        except UnusableOperation as error:
            return _Entry(method, path, item, node, str(error))

    def _by_unique_name(self, entries: list[_Entry]) -> dict[str, _Entry]:
        """Of operations that want one name, none gets it, so their order does not matter."""
        uses = Counter(entry.preferred_name for entry in entries)
        named: dict[str, _Entry] = {}
        for entry in entries:
            name = shared = entry.preferred_name
            if uses[shared] > 1:
                while name in uses:
                    name = f"{name}_{entry.method.lower()}_{digest(entry.route)[:6]}"
                self._set_aside[shared] = (
                    f"{uses[shared]} operations have this name, so each has its method and a "
                    "suffix after it"
                )
            named[name] = entry
        return named

    def _read_operation(
        self, entry: _Entry, converter: SchemaConverter, supplied: SuppliedNames
    ) -> tuple[ApiOperation, Json]:
        if entry.problem:
            raise UnusableOperation(entry.problem)
        if entry.method == "TRACE":
            raise UnusableOperation("TRACE answers with the request's own credentials")
        path, arguments = _read_path(entry.path), ArgumentList(self._references, converter)
        lists: list[object] = [entry.path_item.get("parameters"), entry.node.get("parameters")]
        arguments.add_parameters(path, lists, supplied)
        arguments.add_body(entry.node.get("requestBody"), supplied)
        operation = ApiOperation(
            method=entry.method,
            path=path,
            servers=entry.servers,
            parameters=tuple(arguments.parameters),
            idempotency=arguments.idempotency,
            body=arguments.body,
            responses=self._read_responses(as_object(entry.node.get("responses"))),
        )
        return operation, arguments.input_schema()

    def _read_responses(self, by_status: Json) -> Responses:
        media_types: list[str] = []
        headers: list[str] = []
        for status, node in by_status.items():
            if status.startswith(("2", "3")):
                with suppress(UnusableOperation):  # a call needs none of this
                    response = self._references.resolve(node)
                    media_types += as_object(response.get("content"))
                    headers += map(str.lower, as_object(response.get("headers")))
        usable = (one.strip() for one in media_types if one.isascii() and one.isprintable())
        return Responses(
            media_types=tuple(dict.fromkeys(one for one in usable if "/" in one)),
            headers=tuple(dict.fromkeys(headers)),
            redirects=tuple(int(one) for one in by_status if re.fullmatch("3[0-9]{2}", one)),
        )

    def _key_names(self) -> Iterator[str]:
        schemes = as_object(as_object(self._root.get("components")).get("securitySchemes"))
        for node in schemes.values():
            with suppress(UnusableOperation):
                scheme = self._references.resolve(node)
                if scheme.get("type") == "apiKey":
                    yield str(scheme.get("name")).lower()


def _read_version(document: object, name: str) -> str:
    root = as_object(document)
    if document is None:
        raise DocumentError(f"{name} is empty")
    if "openapi" not in root and "swagger" in root:
        raise DocumentError(
            f"{name} is a Swagger 2.0 document. Convert it to OpenAPI 3, as swagger2openapi does"
        )
    if "openapi" not in root:
        raise DocumentError(f"{name} is not an OpenAPI document: it has no key `openapi`")
    if found := _VERSION.fullmatch(str(root["openapi"]).strip()):
        return found[1]
    raise DocumentError(f"{name} is OpenAPI {root['openapi']!s:.20}. Only 3.0 and 3.1 are read")


def _read_routes(entries: list[_Entry]) -> Iterator[Route]:
    for entry in entries:
        with suppress(UnusableOperation):
            yield Route(entry.method, _read_path(entry.path), entry.servers)


def _read_path(written: str) -> str:
    """Authors add a fragment to tell apart two operations of one method and path."""
    path = written.partition("#")[0].strip()
    if not path.isprintable() or {".", ".."} & set(path.partition("?")[0].split("/")):
        raise UnusableOperation("its path has a control character, or . or .. as a segment")
    if re.search("[{}]", PLACEHOLDER.sub("", path)):
        raise UnusableOperation("its path has a brace that is not part of a {parameter}")
    return path if path.startswith("/") else f"/{path}"


def _read_servers(node: Json) -> tuple[str, ...]:
    servers = map(as_object, as_array(node.get("servers")))
    return tuple(_with_defaults(one) for one in servers if isinstance(one.get("url"), str))


def _with_defaults(server: Json) -> str:
    """A variable that has no default stays in braces."""

    def default_of(found: re.Match[str]) -> str:
        default = as_object(as_object(server.get("variables")).get(found[1])).get("default")
        return found[0] if default is None else str(default)

    return PLACEHOLDER.sub(default_of, server["url"]).strip()


def _define(name: str, entry: _Entry, operation: ApiOperation, schema: Json) -> Json:
    meta = {VERSION_META: digest(to_jsonable_python(operation))[:16]}
    if operation.idempotency:
        meta[IDEMPOTENCY_META] = operation.idempotency.argument
    annotations = {"readOnlyHint": entry.method in ("GET", "HEAD")}
    if not annotations["readOnlyHint"]:
        annotations["destructiveHint"] = entry.method == "DELETE"
    summary = plain_text(entry.node.get("summary")).rstrip(".")
    return {
        "name": name,
        **({"title": summary} if 0 < len(summary) <= _MAX_TITLE_CHARS else {}),
        "description": _describe(entry),
        "inputSchema": schema,
        "annotations": annotations,
        "_meta": meta,
    }


def _describe(entry: _Entry) -> str:
    """It ends in the method and the path, so that a pin notices when those change."""
    has_own = entry.node.get("summary") or entry.node.get("description")
    node = entry.node if has_own else entry.path_item
    summary = plain_text(node.get("summary"))
    details = plain_text(node.get("description"), _MAX_DESCRIPTION_CHARS)
    if details.lower().startswith(summary.lower().rstrip(".")):
        summary = ""
    deprecated = "Deprecated." if entry.node.get("deprecated") is True else ""
    return "\n".join(filter(None, [summary, details, deprecated, entry.route]))
