"""One operation's parameters and body, as the arguments of a tool."""

from dataclasses import dataclass, replace

from trunkline.registry.openapi_settings import FRAMING_HEADERS, HEADER_NAME, IDEMPOTENCY_HEADER
from trunkline.sources.openapi.body_fields import (
    BodyFields,
    FieldCollector,
    file_schema,
    is_free_form,
)
from trunkline.sources.openapi.errors import UnusableOperation
from trunkline.sources.openapi.merge_patches import as_patch_schema, is_merge_patch
from trunkline.sources.openapi.operations import (
    PLACEHOLDER,
    Body,
    BodyFormat,
    Encoding,
    IdempotencyHeader,
    Parameter,
    Place,
    base_media_type,
    is_json_media_type,
    is_text_media_type,
)
from trunkline.sources.openapi.references import ReferenceResolver
from trunkline.sources.openapi.schemas import SchemaConverter, plain_text, type_names
from trunkline_common.json_values import Json, as_object, is_array

_STYLES: dict[Place, tuple[str, ...]] = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}
"""The first of each is the default. Of two parameters with one name, the earlier place keeps it."""
_NEVER_ARGUMENTS = (
    *("accept", "content-type", "authorization"),  # OpenAPI says to ignore these three
    *("host", "cookie", "connection", "upgrade", "expect", "te", "proxy-authorization"),
    *("accept-encoding", *FRAMING_HEADERS),
)
_BODY_PREFERENCE: tuple[BodyFormat, ...] = ("json", "form", "multipart", "text", "binary")
_MAY_HOLD_JSON = ("text/plain", "yaml")
_MIN_IDEMPOTENCY_CHARS = 16


@dataclass(frozen=True)
class SuppliedNames:
    """The parameters that the registry supplies. They are not arguments."""

    headers: tuple[str, ...] = ()
    """In lower case."""
    query: tuple[str, ...] = ()
    cookies: tuple[str, ...] = ()
    has_merge_patch_type: bool = False
    """Whether its Content-Type header makes each JSON body a merge patch."""

    def has(self, place: Place, name: str) -> bool:
        if place == "header":
            return name.lower() in self.headers or name.lower() in _NEVER_ARGUMENTS
        return (place == "query" and name in self.query) or (
            place == "cookie" and name in self.cookies
        )


class ArgumentList:
    """The arguments of one tool. Add the parameters first, and then the body."""

    def __init__(self, references: ReferenceResolver, converter: SchemaConverter) -> None:
        self._references, self._converter = references, converter
        self.parameters: list[Parameter] = []
        self.idempotency: IdempotencyHeader | None = None
        self.body: Body | None = None
        self._is_merge_patch = False
        self._properties: Json = {}
        self._required: list[str] = []
        self._keywords: Json = {"additionalProperties": False}

    def input_schema(self) -> Json:
        schema: Json = {"type": "object", "properties": self._properties}
        if self._required:
            schema["required"] = self._required
        schema = self._converter.with_definitions(schema | self._keywords)
        if not (self.body and self._is_merge_patch):
            return schema
        not_fields = [
            one.argument for one in (*self.parameters, self.idempotency, self.body) if one
        ]
        return as_patch_schema(schema, list(filter(None, not_fields)))

    def add_parameters(self, path: str, lists: list[object], supplied: SuppliedNames) -> None:
        """A parameter in a later one of `lists` replaces its like in an earlier one."""
        declared = self._declared_parameters(lists)
        in_path = PLACEHOLDER.findall(path)
        # A path parameter that the path lacks would never be sent.
        nodes = [n for n in declared if n["in"] != "path" or n["name"] in in_path]
        for name in dict.fromkeys(in_path):
            if not any((node["in"], node["name"]) == ("path", name) for node in nodes):
                nodes.append({"name": name, "in": "path", "schema": {"type": "string"}})
        nodes = [node for node in nodes if not supplied.has(node["in"], node["name"])]
        names = {node["name"] for node in nodes}
        for node in sorted(nodes, key=lambda node: list(_STYLES).index(node["in"])):
            argument = node["name"]
            if argument in self._properties:
                argument = self._free_name(node["in"], argument, names)
            self._add_parameter(argument, node)

    def add_body(self, node: object, supplied: SuppliedNames) -> None:
        request_body = self._references.resolve(node)
        if not (content := as_object(request_body.get("content"))):
            return
        candidates = [
            (body, as_object(media))
            for media_type, media in content.items()
            if (body := self._empty_body(media_type, as_object(media), request_body))
        ]
        if not candidates:
            listed = ", ".join(content)[:200]
            raise UnusableOperation(f"its body is {listed}, which cannot be built from arguments")
        body, media = min(candidates, key=lambda candidate: _rank(candidate[0]))
        schema, description = media.get("schema"), plain_text(request_body.get("description"))
        if body.format == "json":
            self._is_merge_patch = supplied.has_merge_patch_type or is_merge_patch(body.media_type)
        if body.format == "binary":
            self._add_whole_body(body, file_schema(description))
        elif body.format == "text":
            converted = self._converter.convert(schema) or {"type": "string"}
            self._add_whole_body(body, _described(converted, description))
        else:
            self._add_structured_body(body, media, description)

    def _declared_parameters(self, lists: list[object]) -> list[Json]:
        by_key: dict[tuple[str, str], Json] = {}
        for listed in filter(None, lists):
            if not is_array(listed):
                raise UnusableOperation("its `parameters` is not a list")
            for node in map(self._references.resolve, listed):
                name, place = node.get("name"), node.get("in")
                if not isinstance(name, str | int) or name == "":
                    if node.get("required") is True:
                        raise UnusableOperation("one of its required parameters has no name")
                    continue
                name = str(name)
                if not isinstance(place, str) or place not in _STYLES:
                    raise UnusableOperation(
                        f"its parameter {name} is `in: {place}`, not in a path, query, header "
                        "or cookie"
                    )
                by_key[place, name.lower() if place == "header" else name] = node | {"name": name}
        return list(by_key.values())

    def _add_parameter(self, argument: str, node: Json) -> None:
        name: str = node["name"]
        place: Place = node["in"]
        if place in ("header", "cookie") and not HEADER_NAME.fullmatch(name):
            raise UnusableOperation(f"{name!r:.80} cannot be the name of a {place}")
        if content := as_object(node.get("content")):
            media_type, media = next(iter(content.items()))
            schema, encoding = as_object(media).get("schema"), Encoding(media_type=media_type)
        else:
            # Documents that began as Swagger 2.0 often have the type beside the name.
            beside = {key: node[key] for key in ("type", "items", "enum") if key in node}
            schema, encoding = node.get("schema", beside), _read_style(node, place, name)
        is_key = place == "header" and IDEMPOTENCY_HEADER.fullmatch(name) and not self.idempotency
        if is_key and (header := self._idempotency_header(argument, name, schema)):
            self.idempotency, self._properties[argument] = header, {"type": "string"}
            return
        description = plain_text(node.get("description"))
        if argument != name:
            description = f"The {place} parameter `{name}`. {description}".strip()
        self._properties[argument] = _described(self._converter.convert(schema), description)
        self.parameters.append(Parameter(argument, name, place, encoding))
        if place == "path" or node.get("required") in (True, "true"):
            self._required.append(argument)

    def _idempotency_header(
        self, argument: str, name: str, node: object
    ) -> IdempotencyHeader | None:
        """None if it cannot hold a value of ours. It is then an ordinary argument."""
        parts = self._converter.parts(node)
        if any(types and "string" not in types for types in map(type_names, parts)):
            return None
        limits = [part["maxLength"] for part in parts if isinstance(part.get("maxLength"), int)]
        if limits and min(limits) < _MIN_IDEMPOTENCY_CHARS:
            return None
        return IdempotencyHeader(argument, name, min(limits, default=None))

    def _empty_body(self, media_type: str, media: Json, request_body: Json) -> Body | None:
        """None for a media type that cannot be built, such as XML from an object."""
        if not (media_type.isascii() and media_type.isprintable() and "/" in media_type):
            return None
        base, parts = base_media_type(media_type), self._converter.parts(media.get("schema"))
        is_binary = any(part.get("format") == "binary" for part in parts)
        is_structured = any(
            {"object", "array"} & set(type_names(part)) or "properties" in part for part in parts
        )
        kind: BodyFormat
        if base == "application/x-www-form-urlencoded":
            kind = "form"
        elif base == "multipart/form-data":
            kind = "multipart"
        elif base.startswith("multipart/"):
            return None
        elif "*" in base and (is_json_media_type(base) or is_structured):
            kind, media_type = "json", "application/json"
        elif is_json_media_type(base) or (is_structured and base.endswith(_MAY_HOLD_JSON)):
            kind = "json"
        elif is_structured:
            return None
        elif is_text_media_type(base) and not is_binary:
            kind, media_type = "text", media_type.replace("*", "plain")
        else:
            kind = "binary"
        return Body(media_type.strip(), kind, request_body.get("required") in (True, "true"))

    def _add_structured_body(self, body: Body, media: Json, description: str) -> None:
        collector = FieldCollector(self._converter, has_files=body.format == "multipart")
        fields = collector.collect(media.get("schema"))
        if body.format == "json":
            if fields and fields.is_object:
                self._add_fields(body, fields, description)
            else:
                schema = self._converter.convert(media.get("schema"))
                self._add_whole_body(body, _described(schema, description))
            return
        if fields is None:
            raise UnusableOperation("its body is a form, but its schema is not that of an object")
        fields.is_object = True
        encodings = {
            name: _read_field_encoding(as_object(node), name)
            for name, node in as_object(media.get("encoding")).items()
        }
        for name in sorted(fields.files):
            encodings[name] = replace(encodings.get(name, Encoding()), is_file=True)
        body = replace(body, fields=tuple(fields.schemas), encodings=encodings)
        self._add_fields(body, fields, description)

    def _add_whole_body(self, body: Body, schema: Json) -> None:
        argument = "body"
        if argument in self._properties:
            argument = self._free_name("request", argument, set())
        note = f"The request's body, as {base_media_type(body.media_type)}."
        self._properties[argument] = _described(schema, f"{note} {schema.get('description', '')}")
        if body.is_required:
            self._required.append(argument)
        self.body = replace(body, argument=argument)

    def _add_fields(self, body: Body, fields: BodyFields, description: str) -> None:
        others = {} if fields.others is None and is_free_form(fields) else fields.others
        only_named = [*fields.required, *(name for choice in fields.choices for name in choice)]
        schemas = fields.schemas | {n: others or {} for n in only_named if n not in fields.schemas}
        arguments = {name: name for name in schemas}
        # In a body that takes any field, each parameter's name may be a field's too.
        for name in self._properties:
            if name in schemas or others is not None:
                arguments[name] = self._free_name("body", name, {*arguments, *arguments.values()})
        for name, schema in schemas.items():
            notes = [schema.get("description", "")]
            if arguments[name] != name:
                notes.insert(0, f"The body's field `{name}`.")
            if name in fields.required and not body.is_required:
                notes.append("Required if any field of the body is given.")
            self._properties[arguments[name]] = _described(schema, " ".join(filter(None, notes)))
        self._require_fields(body, fields, {name: arguments[name] for name in schemas})
        if others is not None:
            note = "Any other argument is sent as a field of the body."
            if self.parameters:
                note += " For a field with the name of a parameter, put body_ before the name."
            self._keywords["additionalProperties"] = others or True
            self._keywords["description"] = f"{description} {note}".strip()
        renamed = {argument: name for name, argument in arguments.items() if argument != name}
        self.body = replace(body, renamed=renamed)

    def _require_fields(self, body: Body, fields: BodyFields, arguments: dict[str, str]) -> None:
        required = [arguments[name] for name in fields.required]
        if body.is_required:
            self._required += required
            if fields.choices and all(fields.choices):
                choices = [[arguments[name] for name in choice] for choice in fields.choices]
                self._keywords["anyOf"] = [{"required": choice} for choice in choices]
        elif required:
            self._keywords["dependentRequired"] = dict.fromkeys(arguments.values(), required)

    def _free_name(self, prefix: str, name: str, taken: set[str]) -> str:
        while name in self._properties or name in taken:
            name = f"{prefix}_{name}"
        return name


def _rank(body: Body) -> tuple[int, bool, bool, bool]:
    """A merge patch has fields, as plain JSON has. A JSON patch is a list of steps."""
    base = base_media_type(body.media_type)
    order = _BODY_PREFERENCE.index(body.format)
    return order, base != "application/json", not is_json_media_type(base), "json-patch" in base


def _read_style(node: Json, place: Place, name: str) -> Encoding:
    style = node.get("style") or _STYLES[place][0]
    explode = node.get("explode")
    if style not in _STYLES[place]:
        if style not in ("simple", "form"):
            raise UnusableOperation(
                f"{name} has the style {style!s:.40}, which no {place} can have"
            )
        # Both of these mean values with commas between them.
        style, explode = _STYLES[place][0], explode is True and place == "query"
    if not isinstance(explode, bool):
        explode = style == "form"
    return Encoding(style, explode, node.get("allowReserved") is True and place == "query")


def _read_field_encoding(node: Json, name: str) -> Encoding:
    if node.keys() & {"style", "explode", "allowReserved"}:
        return _read_style(node, "query", name)
    media_type = str(node.get("contentType", "")).partition(",")[0].strip()
    is_usable = media_type.isascii() and media_type.isprintable() and "*" not in media_type
    return Encoding(media_type=media_type if media_type and is_usable else None)


def _described(schema: Json, description: str) -> Json:
    return schema | {"description": description.strip()} if description else schema
