"""A tool's arguments and result as a Python signature, for a model that writes code."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from trunkline.catalog.python_annotations import Annotation, Members, with_comment
from trunkline.catalog.python_text import class_name, is_plain_name, quoted
from trunkline.catalog.python_types import Detail, SchemaTooLarge, TypeWriter
from trunkline.catalog.schema_notes import notes_on
from trunkline.catalog.tool import Tool
from trunkline_common.json_values import is_object

_DETAILS = (
    Detail(depth=20, fields=300, choices=300, comment_chars=2000),
    Detail(depth=8, fields=300, choices=50, comment_chars=300),
    Detail(depth=4, fields=200, choices=30, comment_chars=150),
    Detail(depth=2, fields=200, choices=20, comment_chars=150),
    Detail(depth=0, fields=200, choices=10, comment_chars=60),
    Detail(depth=0, fields=30, choices=5, comment_chars=60),
)
"""The first at which a schema's types are small enough is used."""
_TEXT = Annotation(("str",), ("or dict, if structured",))
_WORKFLOW_RESULT = Annotation(("dict[str, Any]",), ("has report (text), partial and steps",))


@dataclass(frozen=True)
class _Head:
    """A signature up to its closing bracket, and the types that it names."""

    text: str
    definitions: list[str] = field(default_factory=list[str])
    names: Iterable[str] = ()


def is_function_name(name: str) -> bool:
    """Whether code can call the tool of this name as a function, with keyword arguments."""
    return is_plain_name(name) and "__" in name[1:-1]


def python_signature(tool: Tool) -> str:
    """Always valid Python, in the style of a stub file: `= ...` marks an optional argument."""
    head = _head(tool)
    definitions, result = _result(tool, head.names)
    function = with_comment(f"{head.text}) -> {result}: ...", result.notes)
    return "\n".join([*head.definitions, *definitions, function])


def _head(tool: Tool) -> _Head:
    for detail in _DETAILS:
        with suppress(SchemaTooLarge):
            return _head_in_detail(tool, detail)
    return _Head(f"# The arguments are left out: too large.\n{_call(tool, 'dict[str, Any]')}")


def _head_in_detail(tool: Tool, detail: Detail) -> _Head:
    schema = tool.portable.schema
    writer = TypeWriter(schema, detail)
    members, notes = writer.members(schema), notes_on(schema, detail.comment_chars)
    if is_function_name(tool.name) and all(is_plain_name(one.key) for one in members.shown):
        text = _function(tool.name, members, [*notes, *members.notes])
        writer.count_text(text)
    else:
        name = writer.new_name(f"{class_name(tool.short_name)}Arguments")
        writer.write_class(name, members, notes)
        text = _call(tool, name)
    return _Head(text, writer.definitions, writer.names)


def _call(tool: Tool, arguments: str) -> str:
    return f"async def call(name: Literal[{quoted(tool.name)}], arguments: {arguments}"


def _function(name: str, members: Members, notes: list[str]) -> str:
    parameters: list[tuple[str, tuple[str, ...]]] = [("*", ())] if members.shown else []
    for one in members.shown:
        code = f"{one.key}: {one.annotation}"
        if one.is_required:
            parameters.append((code, one.notes_with_default))
        else:
            parameters.append((f"{code} = {one.default or '...'}", one.annotation.notes))
    if members.others:
        others = "others"
        while any(one.key == others for one in members.shown):
            others += "_"
        parameters.append((f"**{others}: {members.others}", members.others.notes))
    if not notes and not any(own for _, own in parameters):
        return f"async def {name}({', '.join(code for code, _ in parameters)}"
    lines = [with_comment(f"    {code},", own) for code, own in parameters]
    return "\n".join([with_comment(f"async def {name}(", notes), *lines, ""])


def _result(tool: Tool, taken_names: Iterable[str]) -> tuple[list[str], Annotation]:
    schema = tool.definition.get("outputSchema")
    if not is_object(schema):
        return [], _WORKFLOW_RESULT if tool.is_workflow else _TEXT
    for detail in _DETAILS:
        writer = TypeWriter(schema, detail, taken_names)
        with suppress(SchemaTooLarge):
            return writer.definitions, writer.root_type(f"{class_name(tool.short_name)}Result")
    return [], Annotation(("Any",), ("type left out: too large",))
