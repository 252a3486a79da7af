"""The check that no other argument is sent under the name of one that the registry fixes.

Many servers merge the path, the query and the body into one set of values, where the last wins.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from trunkline.sources.openapi import styles
from trunkline.sources.openapi.body_encoding import naming
from trunkline.sources.openapi.errors import UnsendableValue
from trunkline.sources.openapi.operations import ApiOperation, Encoding
from trunkline_common.json_values import Json, as_object, is_object


@dataclass(frozen=True)
class _NamedValue:
    """A name that the API receives, with its value and the argument that it is from."""

    argument: str
    name: str
    value: object

    def overrides(self, other: "_NamedValue") -> bool:
        if not styles.is_read_as(self.name, other.name):
            return False
        return styles.as_text(self.value) != styles.as_text(other.value)


def refuse_overrides(operation: ApiOperation, arguments: Json, fixed: Collection[str]) -> None:
    """Raises `UnsendableValue`."""
    if not fixed:
        return
    fixed_values = list(_named_values(operation, {name: arguments.get(name) for name in fixed}))
    # A null parameter is not sent. A path parameter has no name in the request.
    unnamed = {
        one.argument
        for one in operation.parameters
        if one.place == "path" or arguments.get(one.argument) is None
    }
    given = {k: v for k, v in arguments.items() if k not in fixed and k not in unnamed}
    for value in _named_values(operation, given):
        for fixed_value in fixed_values:
            if value.overrides(fixed_value):
                raise UnsendableValue(
                    f"{value.argument}: it would replace {fixed_value.name}, which is set by the "
                    "host. Leave it out"
                )


def _named_values(operation: ApiOperation, arguments: Json) -> Iterator[_NamedValue]:
    parameters, body = {one.argument: one for one in operation.parameters}, operation.body
    for argument, value in arguments.items():
        if parameter := parameters.get(argument):
            yield from _with_members(argument, parameter.name, value, parameter.encoding)
        elif body and body.argument == argument:
            yield from (_NamedValue(argument, *field) for field in as_object(value).items())
        elif body:
            name = body.renamed.get(argument, argument)
            yield from _with_members(argument, name, value, body.encodings.get(name, Encoding()))


def _with_members(
    argument: str, name: str, value: object, encoding: Encoding
) -> Iterator[_NamedValue]:
    """In these styles, each member of an object is sent under a name of its own."""
    yield _NamedValue(argument, name, value)
    if is_object(value) and encoding.style in ("form", "deepObject"):
        with naming(argument):
            pairs = styles.query_pairs(name, value, encoding)
        yield from (_NamedValue(argument, key, unquote(text)) for key, text in pairs)
