"""A JSON Schema as Python types: an annotation, and the TypedDicts that it names."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, islice

from trunkline.catalog.python_annotations import (
    ANY,
    Annotation,
    Member,
    Members,
    class_text,
    prefixed,
    union_of,
    with_comment,
)
from trunkline.catalog.python_text import class_name, literal
from trunkline.catalog.schema_notes import notes_on
from trunkline.catalog.schema_parts import merge_parts, options_of, required_of, target_of, types_of
from trunkline.catalog.schema_spellings import is_nullable
from trunkline_common.json_values import Json, as_array, as_object, is_object

MAX_CHARS = 16_000
"""For the types of one schema."""
_MAX_STEPS = 20_000
_MAX_KEY_CHARS, _MAX_INLINE_CHARS = 200, 200
_RESERVED = ("Any", "Literal", "Never", "NotRequired", "TypedDict", "None", "True", "False")
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_VALUE_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int, float),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (),
}
_SHAPE_KEYWORDS = ("properties", "required", "additionalProperties", "items", "enum", "const")


class SchemaTooLarge(Exception):
    """The types of a schema need too much text or work at this level of detail."""


@dataclass(frozen=True)
class Detail:
    """How much of a schema is shown."""

    depth: int
    """Each object, array and union is a level."""
    fields: int
    choices: int
    """Values of an enum, or members of a union."""
    comment_chars: int


class TypeWriter:
    """Writes the types of one schema. Its methods raise `SchemaTooLarge`."""

    def __init__(self, root: Json, detail: Detail, taken_names: Iterable[str] = ()) -> None:
        self._root, self._detail = root, detail
        self._steps = self._chars = 0
        self.names = {*_RESERVED, *taken_names}
        self.definitions: list[str] = []
        """The classes and aliases that the annotations name."""
        self._by_target: dict[int, Annotation] = {}
        self._open_targets: dict[int, str | None] = {}
        """The schemas that are being written, each with its name once it has needed one."""
        self._by_body: dict[str, str] = {}

    def root_type(self, name: str) -> Annotation:
        return self._named(self._root, name, 0)

    def members(self, schema: Json, depth: int = 0) -> Members:
        properties = as_object(schema.get("properties"))
        self._count_steps((len(properties) + len(as_array(schema.get("required")))) // 10)
        required = dict.fromkeys(required_of(schema))
        keys = [key for key in properties | required if len(key) <= _MAX_KEY_CHARS]
        by_need = sorted(keys, key=lambda key: key not in required)
        kept = set(by_need[: self._detail.fields])
        shown = [
            self._member(key, properties.get(key), key in required, depth)
            for key in keys
            if key in kept
        ]
        left_out = len(properties | required) - len(shown)
        notes = (f"{left_out} more keys left out",) if left_out else ()
        return Members(shown, self._other_values(schema, "Value", depth), notes)

    def write_class(self, name: str, members: Members, notes: Iterable[str] = ()) -> None:
        self._define(class_text(name, members, notes))

    def new_name(self, hint: str) -> str:
        base = class_name(hint)
        numbered = (f"{base}{number}" for number in count(2))
        name = next(n for n in numbered if n not in self.names) if base in self.names else base
        self.names.add(name)
        return name

    def count_text(self, text: str) -> None:
        self._chars += len(text)
        if self._chars > MAX_CHARS:
            raise SchemaTooLarge

    def _count_steps(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise SchemaTooLarge

    def _define(self, text: str) -> None:
        self.count_text(text)
        self.definitions.append(text)

    def _member(self, key: str, schema: object, is_required: bool, depth: int) -> Member:
        annotation, default = self._type(schema, key, depth + 1), None
        if (value := as_object(schema).get("default")) is not None:
            default = literal(value)
            self._count_steps(len(default or "") // 10)
            if default is None:
                annotation = Annotation(annotation.members, (*annotation.notes, "default left out"))
        return Member(key, annotation, is_required, default)

    def _type(self, schema: object, hint: str, depth: int) -> Annotation:
        self._count_steps(1)
        if not is_object(schema):
            return Annotation(("Never",)) if schema is False else ANY
        parts = as_array(schema.get("allOf"))
        is_wrapper = not options_of(schema) and not any(key in schema for key in _SHAPE_KEYWORDS)
        if is_wrapper and "$ref" in schema and not parts:
            reference = schema["$ref"]
            name = reference[-100:].rpartition("/")[2] if isinstance(reference, str) else hint
            found = self._named(target_of(self._root, reference), name, depth)
        elif is_wrapper and "$ref" not in schema and len(parts) == 1 and self._fits(depth):
            found = self._type(parts[0], hint, depth + 1)
        else:
            schema = merge_parts(schema, self._root, self._count_steps)
            found = self._shape(schema, hint, depth)
        found = _or_none(found, schema).with_notes(notes_on(schema, self._detail.comment_chars))
        chars = sum(map(len, (*found.members, *found.notes)))
        self._count_steps(chars // 100)
        if chars > MAX_CHARS:
            raise SchemaTooLarge
        return found

    def _fits(self, depth: int) -> bool:
        return depth <= self._detail.depth

    def _named(self, target: Json, hint: str, depth: int) -> Annotation:
        """The type of a schema that references may point to. It is written only once."""
        key = id(target)
        if not target:
            return ANY
        if key in self._by_target:
            return self._by_target[key]
        if key in self._open_targets:
            name = self._open_targets[key] = self._open_targets[key] or self.new_name(hint)
            return Annotation((name,))
        merged = merge_parts(target, self._root, self._count_steps)
        notes = notes_on(merged, self._detail.comment_chars)
        if not self._fits(depth):
            return _or_none(self._shape(merged, hint, depth), merged).with_notes(notes)
        if _is_class(merged):
            name = self.new_name(hint)
            self._by_target[key] = _or_none(Annotation((name,)), merged)
            self.write_class(name, self.members(merged, depth), notes)
            return self._by_target[key]
        self._open_targets[key] = None
        found = _or_none(self._shape(merged, hint, depth), merged).with_notes(notes)
        name = self._open_targets.pop(key)
        if name or len(with_comment(str(found), found.notes)) > _MAX_INLINE_CHARS:
            name = name or self.new_name(hint)
            self._define(with_comment(f"{name} = {found}", found.notes))
            found = Annotation((name,))
        self._by_target[key] = found
        return found

    def _shape(self, schema: Json, hint: str, depth: int) -> Annotation:
        if options_of(schema):
            return self._options(schema, hint, depth)
        values = [schema["const"]] if "const" in schema else as_array(schema.get("enum"))
        kinds = types_of(schema) or _implied_types(schema)
        if values and (found := self._enum(values, types_of(schema))):
            return found
        found = union_of([self._of_kind(kind, schema, hint, depth) for kind in kinds] or [ANY])
        if values and (listed := self._enum(values, [])):  # the schema contradicts itself
            return found.with_notes([f"values: {listed}", *listed.notes])
        return found.with_notes(["its values are left out"] if values else [])

    def _of_kind(self, kind: str, schema: Json, hint: str, depth: int) -> Annotation:
        if kind in _SCALARS:
            return Annotation((_SCALARS[kind],))
        if kind == "array":
            return self._array(schema, hint, depth)
        return self._object(schema, hint, depth)

    def _enum(self, values: list[object], kinds: list[str]) -> Annotation | None:
        first = values[: self._detail.choices]
        self._count_steps(len(first) // 10)
        types = {one for kind in kinds for one in _VALUE_TYPES[kind]}
        fitting = [one for one in first if one is not None and (not types or type(one) in types)]
        texts = [literal(one) for one in fitting]
        self._count_steps(sum(len(text) // 100 if text else 10 for text in texts))
        shown = dict.fromkeys(filter(None, texts))
        members = [f"Literal[{', '.join(shown)}]"] if shown else []
        if None in first and (shown or len(values) == 1):
            members.append("None")
        left_out = len(values) - len(first) + texts.count(None)
        notes = (f"{left_out} more values left out",) if left_out else ()
        return Annotation(tuple(members), notes) if members else None

    def _options(self, schema: Json, hint: str, depth: int) -> Annotation:
        if not self._fits(depth):
            return self._scalar_options(schema)
        options, kinds = options_of(schema), types_of(schema)
        first = options[: self._detail.choices]
        shared = {key: schema[key] for key in ("type", *_SHAPE_KEYWORDS) if key in schema}
        if all(is_object(one) and list(islice(one, 2)) == ["required"] for one in first):
            needs = [as_object(one)["required"] for one in first]
            if len(first) == len(options) and (text := literal(needs)):
                note = f"needs all the keys of one of {text}"
                return self._shape(shared, hint, depth).with_notes([note])
        found: list[Annotation] = []
        for option in first:
            own = types_of(as_object(option))
            if kinds and own and not _overlap(kinds, own):
                continue
            has_type = bool(own) or "$ref" in as_object(option)
            if shared.keys() - {"type"} or (shared and not has_type):
                option = {"allOf": [option, shared]}
            found.append(self._type(option, hint, depth + 1))
        union = union_of(found) if found else self._shape(shared, hint, depth)
        if left_out := len(options) - len(first):
            return Annotation(union.members, (*union.notes, f"{left_out} more types left out"))
        return union

    def _scalar_options(self, schema: Json) -> Annotation:
        """A union below the deepest level that is shown."""
        options = options_of(schema)
        kinds = [types_of(as_object(one)) for one in options[: self._detail.choices]]
        if len(kinds) < len(options) or not all(kinds):
            return Annotation(("Any",), ("type left out",))
        names = _SCALARS | {"array": "list[Any]", "object": "dict[str, Any]"}
        members = dict.fromkeys(names[kind] for own in kinds for kind in own)
        return Annotation(tuple(members), ("details left out",))

    def _array(self, schema: Json, hint: str, depth: int) -> Annotation:
        items = schema.get("items")
        leading = as_array(schema.get("prefixItems")) or as_array(items)
        if not self._fits(depth) or len(leading) > self._detail.choices:
            return Annotation(("list[Any]",), ("type of items left out",))
        hint = f"{class_name(hint)}Item"
        if not leading:
            item = self._type(items, hint, depth + 1)
            return Annotation((f"list[{item}]",), prefixed("each item", item.notes))
        first = [self._type(one, hint, depth + 1) for one in leading]
        rest = [self._type(items, hint, depth + 1)] if is_object(items) else []
        item, order = union_of(first + rest), f"starts with {', '.join(map(str, first))}"
        return Annotation((f"list[{item}]",), (order, *item.notes))

    def _object(self, schema: Json, hint: str, depth: int) -> Annotation:
        if not self._fits(depth):
            return Annotation(("dict[str, Any]",), ("keys left out",))
        if not _has_keys(schema):
            value = self._other_values(schema, f"{class_name(hint)}Value", depth) or ANY
            return Annotation((f"dict[str, {value}]",), prefixed("each value", value.notes))
        members = self.members(schema, depth)
        # The portable schema has a copy of a shared object in each place that uses it.
        body = class_text("", members, ())
        self._count_steps(len(body) // 100)
        if body not in self._by_body:
            self._by_body[body] = self.new_name(hint)
            self.write_class(self._by_body[body], members)
        return Annotation((self._by_body[body],))

    def _other_values(self, schema: Json, hint: str, depth: int) -> Annotation | None:
        others = schema.get("additionalProperties")
        if schema.get("patternProperties"):
            return ANY
        return self._type(others, hint, depth + 1) if others is True or is_object(others) else None


def _or_none(found: Annotation, schema: Json) -> Annotation:
    flags = {key: schema.get(key) for key in ("nullable", "x-nullable")}
    if "None" in found.members or not is_nullable(flags | {"type": types_of(schema)}):
        return found
    return Annotation((*found.members, "None"), found.notes)


def _overlap(kinds: list[str], others: list[str]) -> bool:
    numbers = {"integer", "number"}
    return any(a == b or {a, b} == numbers for a in kinds for b in others)


def _implied_types(schema: Json) -> list[str]:
    if _has_keys(schema) or is_object(schema.get("additionalProperties")):
        return ["object"]
    return ["array"] if "items" in schema or "prefixItems" in schema else []


def _has_keys(schema: Json) -> bool:
    return bool(as_object(schema.get("properties")) or as_array(schema.get("required")))


def _is_class(schema: Json) -> bool:
    if options_of(schema) or "enum" in schema or "const" in schema:
        return False
    return _has_keys(schema) and set(types_of(schema)) <= {"object", "null"}
