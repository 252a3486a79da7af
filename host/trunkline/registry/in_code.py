"""The registry of a host that a program builds: from a file or a dict, with its own functions."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pydantic_core import to_jsonable_python

from trunkline.registry.document import Document
from trunkline.registry.loader import Functions, Registry, read_registry
from trunkline.registry.locations import FILE_NAME, find_registry
from trunkline.registry.schema import SOURCE_KEYS
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json, as_object, is_object

RegistrySource = str | os.PathLike[str] | Mapping[str, Any] | None
_GIVEN_IN_CODE = "(functions)"
"""The `python` key of an entry whose functions the program gave."""


def build_registry(
    source: RegistrySource, tools: Mapping[str, Functions], hooks: object
) -> Registry:
    """Raises `UsageError`."""
    functions = _check_functions(tools)
    document = _open_document(source, may_be_empty=bool(functions))
    if functions and is_object(document.data):
        document.data = document.data | {"servers": _add_entries(document, functions)}
    registry = read_registry(document)
    return replace(registry, functions=functions, hook_objects=_check_hooks(hooks))


def _open_document(source: RegistrySource, *, may_be_empty: bool) -> Document:
    if isinstance(source, Mapping):
        try:
            data = to_jsonable_python({"servers": {}, **source})
        except ValueError as error:
            raise UsageError(
                f"The registry has a value that YAML could not hold: {error}"
            ) from None
        return Document(Path.cwd() / FILE_NAME, data)
    try:
        path = find_registry(None if source is None else os.fspath(source))
    except UsageError:  # none was named, and there is none in the usual places
        if may_be_empty:
            return _open_document({}, may_be_empty=True)
        raise
    return Document(path)


def _check_functions(tools: object) -> dict[str, Functions]:
    example = 'Give `tools` as {"shop": [find_order]}: a list of functions for each server.'
    if not isinstance(tools, Mapping):
        raise UsageError(example)
    checked: dict[str, Functions] = {}
    for name, given in cast(Mapping[object, object], tools).items():
        if not isinstance(name, str) or not isinstance(given, Iterable):
            raise UsageError(example)
        checked[name] = tuple(cast(Iterable[Any], given))
        if not all(map(callable, checked[name])):
            raise UsageError(f"Some tools of {name} are not functions. {example}")
    return checked


def _check_hooks(hooks: object) -> tuple[object, ...]:
    if not isinstance(hooks, Iterable):
        raise UsageError("Give `hooks` as a list, such as hooks=[guards].")
    checked = tuple(cast(Iterable[object], hooks))
    if any(isinstance(one, str | os.PathLike) for one in checked):
        raise UsageError(
            "`hooks` takes objects or modules. Name files under the registry's `hooks`."
        )
    return checked


def _add_entries(document: Document, functions: Mapping[str, Functions]) -> object:
    """An entry of the same name that has no source of its own gives the functions' settings."""
    written: object = document.data.get("servers") or {}
    if not is_object(written):
        return written
    servers: Json = dict(written)
    for name in functions:
        entry: object = servers.get(name) or Json()
        if key := next((key for key in SOURCE_KEYS if key in as_object(entry)), None):
            problem = f"has `{key}`, and `tools` gives functions under the same name. Rename one."
            raise UsageError(document.problem(("servers", name), problem))
        servers[name] = entry | {"python": _GIVEN_IN_CODE} if is_object(entry) else entry
    return servers
