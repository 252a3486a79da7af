"""The top-level fields of a request's body, gathered through `allOf`, `oneOf` and `anyOf`."""

from dataclasses import dataclass, field

from trunkline.sources.openapi.errors import UnusableOperation
from trunkline.sources.openapi.schemas import SchemaConverter, required_names, type_names
from trunkline_common.json_values import Json, as_array, as_object, is_object

_MAX_ALTERNATIVES = 2000
_FILE_SCHEMA: Json = {
    "anyOf": [
        {"type": "string", "description": "The file's content, if it is text."},
        {
            "type": "object",
            "properties": {
                "text": {"type": "string", "description": "The content, if it is text."},
                "base64": {"type": "string", "description": "The content, if it is not text."},
                "filename": {"type": "string"},
                "content_type": {"type": "string"},
            },
            "additionalProperties": False,
        },
    ]
}


@dataclass
class BodyFields:
    """The fields of a body that is an object. Their schemas are converted."""

    schemas: dict[str, Json] = field(default_factory=dict[str, Json])
    required: list[str] = field(default_factory=list[str])
    choices: list[list[str]] = field(default_factory=list[list[str]])
    """If there are any, all fields of one of these lists are required too."""
    others: Json | None = None
    """The schema of any other field, if the document says that there may be others."""
    is_closed: bool = False
    """The document says that there are no others."""
    is_object: bool = False
    """The document says that it is an object, if only by naming a field."""
    files: set[str] = field(default_factory=set[str])


def file_schema(description: str) -> Json:
    return _FILE_SCHEMA | {"description": description} if description else _FILE_SCHEMA


class FieldCollector:
    """Reads the fields of one body."""

    def __init__(self, converter: SchemaConverter, *, has_files: bool) -> None:
        self._converter, self._has_files = converter, has_files
        self._alternatives = 0

    def collect(self, node: object, ancestors: frozenset[int] = frozenset()) -> BodyFields | None:
        """None if the schema is not that of an object."""
        parts = self._converter.parts(node)
        if any(not _may_be_object(part) for part in parts):
            return None
        fields = BodyFields()
        for part in parts:
            _include(fields, self._own_fields(part))
        # A subtype includes its base again, whose alternatives are then being read already.
        for part in (part for part in parts if id(part) not in ancestors):
            for options in filter(None, (as_array(part.get("oneOf")), as_array(part.get("anyOf")))):
                either = self._collect_any_of(options, ancestors | {id(part)})
                if either is None:
                    return None
                _include(fields, either)
        for name in self._converter.read_only_fields(parts):
            fields.schemas.pop(name, None)
            fields.required = [other for other in fields.required if other != name]
            fields.choices = [[other for other in one if other != name] for one in fields.choices]
        return fields

    def _own_fields(self, part: Json) -> BodyFields:
        fields = BodyFields(required=required_names(part))
        read_only = self._converter.read_only_fields([part])
        for name, node in as_object(part.get("properties")).items():
            if name in read_only:
                continue
            schema = self._converter.convert(node)
            if self._has_files and (file := self._as_file(node, schema.get("description", ""))):
                schema = file
                fields.files.add(name)
            fields.schemas[name] = schema
        others = part.get("additionalProperties", part.get("unevaluatedProperties"))
        has_unlisted_subtypes = "discriminator" in part and not part.keys() & {"oneOf", "anyOf"}
        if part.get("patternProperties") or has_unlisted_subtypes:
            fields.others = {}
        elif others is True or is_object(others):
            fields.others = self._converter.convert(others)
        fields.is_closed = others is False or bool(read_only)
        fields.is_object = "object" in type_names(part) or "properties" in part or bool(others)
        return fields

    def _collect_any_of(
        self, options: list[object], ancestors: frozenset[int]
    ) -> BodyFields | None:
        self._alternatives += len(options)
        if self._alternatives > _MAX_ALTERNATIVES:
            raise UnusableOperation(f"its body has more than {_MAX_ALTERNATIVES:,} alternatives")
        collected = [self.collect(option, ancestors) for option in options]
        objects = [one for one in collected if one is not None]
        if not objects:
            return None
        either = BodyFields(
            required=[n for n in objects[0].required if all(n in one.required for one in objects)],
            is_closed=all(one.is_closed for one in objects),
            is_object=any(one.is_object for one in objects),
            files={name for one in objects for name in one.files},
        )
        for name in dict.fromkeys(name for one in objects for name in one.schemas):
            variants = _distinct([one.schemas[name] for one in objects if name in one.schemas])
            either.schemas[name] = variants[0] if len(variants) == 1 else {"anyOf": variants}
        if any(one.others is not None or is_free_form(one) for one in objects):
            either.others = {}
        for needed in (one.required + more for one in objects for more in one.choices or [[]]):
            choice = [name for name in dict.fromkeys(needed) if name not in either.required]
            if choice not in either.choices:
                either.choices.append(choice)
        return either

    def _as_file(self, node: object, description: str) -> Json | None:
        parts = self._with_alternatives(node)
        if any(map(_is_file, parts)):
            return file_schema(description)
        items = [inner for part in parts for inner in self._with_alternatives(part.get("items"))]
        if any(map(_is_file, items)):
            notes = {"description": description} if description else {}
            return {"type": "array", "items": file_schema(""), **notes}
        return None

    def _with_alternatives(self, node: object) -> list[Json]:
        parts = self._converter.parts(node)
        options = [o for part in parts for k in ("anyOf", "oneOf") for o in as_array(part.get(k))]
        return parts + [part for option in options for part in self._converter.parts(option)]


def is_free_form(fields: BodyFields) -> bool:
    return fields.is_object and not (fields.schemas or fields.required or fields.is_closed)


def _may_be_object(part: Json) -> bool:
    if types := type_names(part):
        return "object" in types
    return "properties" in part or not part.keys() & {"items", "enum", "const", "format"}


def _is_file(part: Json) -> bool:
    if part.get("format") == "binary" or part.get("type") == "file":
        return True
    is_json_text = "json" in str(part.get("contentMediaType"))
    return "contentMediaType" in part and "contentEncoding" not in part and not is_json_text


def _include(fields: BodyFields, more: BodyFields) -> None:
    for name, schema in more.schemas.items():
        both = _distinct([one for one in (fields.schemas.get(name), schema) if one])
        fields.schemas[name] = {"allOf": both} if len(both) > 1 else (both or [schema])[0]
    fields.required = list(dict.fromkeys(fields.required + more.required))
    fields.choices = fields.choices or more.choices
    if more.others is not None:
        fields.others = more.others if fields.others is None else {}
    fields.is_closed |= more.is_closed
    fields.is_object |= more.is_object
    fields.files |= more.files


def _distinct(schemas: list[Json]) -> list[Json]:
    return [schema for at, schema in enumerate(schemas) if schema not in schemas[:at]]
