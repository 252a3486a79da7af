"""Reads a YAML file with the line of every key, so that an error can name the line."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json, as_object
from trunkline_common.yaml_values import without_surrogates

KeyPath = tuple[str | int, ...]
"""The keys and indexes that lead to a value, such as ("servers", "crm", "args", 0)."""
Model = TypeVar("Model", bound=BaseModel)

MAX_BYTES = 8 << 20
MAX_NODES = 1_000_000
MAX_DEPTH = 50
_TAG = "tag:yaml.org,2002:"
_STRING_TAG = f"{_TAG}str"
_MAX_NUMBER_CHARS = 100


class Document:
    """A parsed YAML file that knows the line of each key. Raises UsageError if it is not valid."""

    def __init__(self, path: Path, data: Json | None = None, content: bytes | None = None) -> None:
        """With `data`, the file is not read, and its path says only where relative paths start.

        `content` is what the file would have after an edit.
        """
        self.path, self.is_file = path, data is None
        self.data: Any = data
        self.content = b""
        """The bytes that were parsed."""
        self._lines: dict[KeyPath, int] = {}
        if data is not None:
            return
        try:
            if (path.stat().st_size if content is None else len(content)) > MAX_BYTES:
                raise UsageError(f"{path} is larger than {MAX_BYTES >> 20} MB.")
            self.content = path.read_bytes() if content is None else content
            self.data = self._parse(self.content)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
        except yaml.MarkedYAMLError as error:
            raise UsageError(_describe_syntax_error(path, error)) from None
        except yaml.YAMLError as error:
            raise UsageError(f"{path}: {str(error).splitlines()[0]}. Save it as UTF-8.") from None
        except (ValueError, OverflowError):
            raise UsageError(f"{path} has a \\U escape that is not a character.") from None
        except RecursionError:
            raise UsageError(f"{path} is nested more than {MAX_DEPTH} deep.") from None

    def problem(self, place: KeyPath, what: str) -> str:
        """An error message that starts with the file, the line and the key."""
        known = place
        while known and known not in self._lines:
            known = known[:-1]
        name = ".".join(map(str, place))
        location = f"{self.path}:{self._lines.get(known, 1)}" if self.is_file else "The registry"
        return f"{location}: {name}: {what}" if name else f"{location}: {what}"

    def validate(self, model: type[Model], data: object) -> Model:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            schema = model.model_json_schema()
            problems = [
                self.problem(e["loc"], _describe_validation_error(e, schema, data))
                for e in error.errors()
            ]
            raise UsageError("\n".join(problems[:20])) from None

    def _parse(self, content: bytes) -> Any:
        loader: Any = yaml.SafeLoader(b"")
        root: yaml.Node | None
        try:
            root = _compose_with_libyaml(loader, content)
        except yaml.YAMLError:
            loader = yaml.SafeLoader(content)  # slower, but its errors name the bad character
            root = loader.get_single_node()
        if root is None:
            return {}
        self._index_lines(root, ())
        return loader.construct_document(root)

    def _index_lines(self, node: yaml.Node, place: KeyPath) -> None:
        """Record the line of each key. Also refuse duplicate keys, and keep text as written."""
        if len(place) > MAX_DEPTH or len(self._lines) > MAX_NODES:
            raise UsageError(self.problem(place[:3], "is nested too deeply, or too large."))
        if (kind := node.tag.removeprefix(_TAG)) in ("binary", "set", "omap", "pairs"):
            raise UsageError(self.problem(place, f"cannot have the tag !!{kind}. Remove it."))
        if isinstance(node, yaml.ScalarNode):
            node.value = without_surrogates(node.value)
            if kind != "str" and _is_meant_as_text(node, kind, place):
                node.tag = _STRING_TAG
        elif isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self._lines[(*place, index)] = item.start_mark.line + 1
                self._index_lines(item, (*place, index))
        elif isinstance(node, yaml.MappingNode):
            for index, (key, value) in enumerate(node.value):
                inner = (*place, str(key.value))
                if value.tag == f"{_TAG}null" and _lists_what_is_allowed(inner):
                    value = yaml.SequenceNode(f"{_TAG}seq", [], value.start_mark, value.end_mark)
                    node.value[index] = key, value
                first = self._lines.get(inner)
                self._lines[inner] = key.start_mark.line + 1
                if first is not None:
                    raise UsageError(self.problem(inner, f"is already set on line {first}."))
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    key.tag = _STRING_TAG  # as a key, `no` or `1` is a name
                    key.value = without_surrogates(key.value)
                self._index_lines(value, inner)


def _is_meant_as_text(node: yaml.ScalarNode, kind: str, place: KeyPath) -> bool:
    """YAML 1.1 takes `2026-31-01` for a date, `12:30` for 750, and `=` for a keyword."""
    if kind not in ("int", "float", "bool"):
        return kind in ("timestamp", "value", "merge")
    if _takes_only_text(place):
        return node.value.lower() not in ("true", "false")
    if ":" in node.value or len(node.value) > _MAX_NUMBER_CHARS:
        return True
    try:
        constructor: Any = yaml.constructor.SafeConstructor()
        constructor.construct_object(node)
    except (ValueError, LookupError):  # such as `0x_`
        return True
    return False


def _lists_what_is_allowed(place: KeyPath) -> bool:
    """With its last item commented out, such a list is null. That must not allow everything."""
    match place:
        case ("principals", _, "allow") | ("servers", _, "only"):
            return True
        case _:
            return False


def _takes_only_text(place: KeyPath) -> bool:
    """The registry's values in which `3.10`, `007` and `off` must not become 3.1, 7 and false."""
    match place:
        case ("servers", _, "args" | "env" | "headers" | "query", _):
            return True
        case ("servers", _, "oauth", "client_id" | "client_secret"):
            return True
        case ("gateway", "issuer", "client_id" | "client_secret"):
            return True
        case ("principals", _, "token") | ("models", _, "api_key") | ("temporal", "api_key"):
            return True
        case _:
            return False


def _compose_with_libyaml(loader: Any, content: bytes) -> yaml.Node | None:
    """libyaml parses, and Python builds the tree: libyaml's own builder overflows the C stack."""
    parser: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(content)
    for method in ("check_event", "peek_event", "get_event"):
        setattr(loader, method, getattr(parser, method))
    return loader.get_single_node()


def find_similar(word: str, choices: Iterable[str], count: int = 1) -> list[str]:
    """The choices that are spelled most like the word, best first. There may be none."""
    by_folded = {choice.casefold(): choice for choice in choices}
    found = difflib.get_close_matches(word.casefold()[:200], by_folded, count, 0.6)
    return [by_folded[match] for match in found]


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the most similar choice, or else lists them all."""
    choices = list(choices)
    if close := find_similar(word, choices):
        return f"Did you mean `{close[0]}`?"
    return f"Use one of: {', '.join(choices)}."


def _describe_syntax_error(path: Path, error: yaml.MarkedYAMLError) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    cause = ", ".join(filter(None, [error.context, error.problem]))
    message = f"{path}:{line}: {cause}."
    if "alias" in cause or "{" in cause:
        message += " Put a value that has * or ${...} in quotes."
    return message


def _describe_validation_error(error: ErrorDetails, schema: Json, data: object) -> str:
    place = error["loc"]
    match error["type"]:
        case "extra_forbidden":
            keys = list(_schema_at(schema, place[:-1], data).get("properties", {}))
            if "command" in keys and len(place) == 3:  # an entry whose kind is not yet clear
                keys += ["python", "openapi"]
            return f"is not a key here. {format_suggestion(str(place[-1]), keys)}"
        case "missing":
            return "is missing."
        case "literal_error" if place == ("version",):
            return f"this release reads version 1, not {error['input']!r}. Upgrade Trunkline."
        case "literal_error" if choices := _schema_at(schema, place, data).get("enum"):
            hint = format_suggestion(str(error["input"]), choices)
            return f"{error['input']!r} is not allowed. {hint}"
        case "model_type" | "dict_type":
            return "must be a mapping of keys to values."
        case _:
            return reword_pydantic_error(error)


def reword_pydantic_error(error: ErrorDetails) -> str:
    """Pydantic's message, worded to follow the name of a key, as in `must be greater than 0`."""
    return error["msg"].removeprefix("Value error, ").replace("Input should", "must") + "."


def _schema_at(root: Json, place: KeyPath, data: object) -> Json:
    """Of several models, it takes the last whose required keys the value has."""

    def resolve(node: Json, value: object) -> Json:
        options = cast(list[Json], node.get("anyOf", [node]))
        models = [root["$defs"][one["$ref"].rpartition("/")[2]] for one in options if "$ref" in one]
        fitting = [one for one in models if set(one.get("required", ())) <= set(as_object(value))]
        return (fitting[-1:] or models or options)[0]

    node = root
    for step in place:
        data = as_object(data).get(str(step))
        inner = node.get("properties", {}).get(step) or node.get("items")
        node = resolve(as_object(inner or node.get("additionalProperties")), data)
    return node
