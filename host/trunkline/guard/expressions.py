"""CEL expressions, and templates that contain them as `${{ ... }}`.

The value of an expression is only data: it is never evaluated again.
"""

import json
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import Any

from trunkline_common.json_values import is_array, is_object

Variables = Mapping[str, Any]

MAX_CHARS = 10_000
MAX_DEPTH = 100

_STRING = (
    r"""\b[bB]?[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"\n]*"|'[^'\n]*')"""
    r"""|"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
)
_STRING_OR_BRACE = re.compile(rf"{_STRING}|[{{}}]", re.DOTALL)
_TOKEN = re.compile(rf"{_STRING}|(?P<comment>//[^\n]*)|\w+|\S", re.DOTALL)
_FIELD_PATH = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", re.ASCII)
_SYNTAX_ERROR = re.compile(
    r"ERROR: <input>:(\d+):(\d+): (?:Syntax error: )?(.*?)(?: expecting \{.*)?$", re.M
)

_SIZE_ALIAS = "_len"
"""As long as `size`, so that the columns in a syntax error stay right."""
_MACROS = {"all", "exists", "exists_one", "existsOne", "map", "filter"}
_CONSTANTS = {
    *("true", "false", "null", "null_type", "type", "list", "map"),
    *("bool", "bytes", "double", "int", "string", "uint"),
}
_BUILT_IN_FUNCTIONS = {
    *("bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint"),
    *("contains", "endsWith", "matches", "startsWith", "getMilliseconds", "getSeconds"),
}
_EXTENSION_FUNCTIONS = {
    *("indexOf", "join", "lowerAscii", "replace", "split", "substring", "trim"),
    *("upperAscii", "max", "min", "sum"),
}
_CALENDAR_FUNCTIONS: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda moment: moment.year,
    "getMonth": lambda moment: moment.month - 1,
    "getDate": lambda moment: moment.day,
    "getDayOfMonth": lambda moment: moment.day - 1,
    "getDayOfWeek": lambda moment: moment.isoweekday() % 7,
    "getDayOfYear": lambda moment: moment.timetuple().tm_yday - 1,
    "getHours": lambda moment: moment.hour,
    "getMinutes": lambda moment: moment.minute,
}
_WRONG_TYPE = "a value has the wrong type (in arithmetic, write double(x) to mix 1 with 1.5)"


class EvaluationError(Exception):
    """An expression cannot be evaluated with these variables. The message is a short cause."""


class Expression:
    """A compiled CEL expression. Raises ValueError if the source does not compile."""

    names: frozenset[str]
    """The variables that it reads."""

    def __init__(self, source: str) -> None:
        self.source = source.strip()
        steps = self.source.split(".")
        # A plain path needs no library, so its value is returned exactly as it was given.
        if _FIELD_PATH.fullmatch(self.source) and steps[0] not in _CONSTANTS:
            self._steps, self._program = steps, None
            self.names = frozenset(steps[:1])
        else:
            self._program = _Program(self.source)
            self.names = self._program.required_names

    def value(self, variables: Variables) -> Any:
        """Evaluate it. Raises EvaluationError."""
        if self._program:
            return self._program.run(variables)
        found: Any = variables
        for step in self._steps:
            if not (found is variables or is_object(found)) or step not in found:
                raise EvaluationError(f"there is no `{step}`")
            found = found[step]
        return found


class _Program:
    """An expression that the `cel` library compiled, with the variables and functions it needs."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_CHARS:
            raise ValueError(f"it is longer than {MAX_CHARS:,} characters")
        import cel

        tokens = [token for token in _TOKEN.finditer(source) if not token["comment"]]
        try:
            self._compiled = cel.compile(_alias_size_calls(source, tokens))
        except ValueError as error:
            raise ValueError(_describe_syntax_error(error)) from None
        self._context_class = cel.Context
        self._functions = {
            name: _find_function(name)
            for name in self._compiled.functions()  # it lists operators too, such as `_+_`
            if name.isidentifier() and name not in _BUILT_IN_FUNCTIONS
        }
        # The library lists variable names, but not their fields or which ones a macro binds.
        texts = [token[0] for token in tokens]
        names = set(self._compiled.variables()) - _CONSTANTS
        bound = names & _find_macro_variables(texts)
        self.required_names = frozenset(names - bound)
        self._fields = {name: _find_fields_read(name, texts) for name in self.required_names}
        # A name that a macro binds can also be a variable outside that macro.
        self._fields |= dict.fromkeys(bound)

    def run(self, variables: Variables) -> Any:
        inputs = self._select_inputs(variables)
        try:
            return self._compiled.execute(self._context_class(inputs, self._functions))
        except KeyError as error:
            raise EvaluationError(f"there is no `{str(error.args[0])[:80]}`") from None
        except Exception as error:
            # The library wraps the TypeError of a Python function, and keeps only its text.
            if isinstance(error, TypeError) or "TypeError" in str(error):
                raise EvaluationError(_WRONG_TYPE) from None
            first_sentence = re.split(r"\n|\. ", str(error))[0]
            raise EvaluationError(first_sentence[:120].rstrip(".:")) from None

    def _select_inputs(self, variables: Variables) -> dict[str, Any]:
        """Only the fields that the expression reads.

        The library converts all that it is given. An unread field could be large, or could hold a
        value that it cannot convert.
        """
        inputs: dict[str, Any] = {}
        for name, fields in self._fields.items():
            if name in variables:
                value = variables[name]
                if fields is not None and is_object(value):
                    value = {field: value[field] for field in fields if field in value}
                _check_convertible(value, 0)
                inputs[name] = value
            elif name in self.required_names:
                raise EvaluationError(f"there is no `{name}`")
        return inputs


class Template:
    """Text with `${{ ... }}` expressions. Raises ValueError if one does not compile."""

    def __init__(self, text: str) -> None:
        self._parts: list[str | Expression] = []
        at = 0
        while (start := text.find("${{", at)) >= 0:
            end = _find_closing_braces(text, start + 3)
            self._parts += [text[at:start], Expression(text[start + 3 : end])]
            at = end + 2
        self._parts = [part for part in (*self._parts, text[at:]) if part]
        self.expressions = [part for part in self._parts if isinstance(part, Expression)]
        self.names = frozenset(name for part in self.expressions for name in part.names)

    def text(self, variables: Variables, show: Callable[[Any], str] | None = None) -> str:
        """The text with each expression replaced by its value, which `show` formats."""
        show = show or as_text
        return "".join(
            part if isinstance(part, str) else show(part.value(variables)) for part in self._parts
        )

    def value(self, variables: Variables) -> Any:
        """The expression's own value if the text is exactly one expression, else the text."""
        if len(self._parts) == len(self.expressions) == 1:
            return self.expressions[0].value(variables)
        return self.text(variables)


def as_text(value: Any) -> str:
    """A string as it is, a time in ISO 8601, and anything else as JSON."""
    if isinstance(value, str | datetime):
        return _format_scalar(value)
    return _JSON_ENCODER.encode(value)


def _format_scalar(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)


_JSON_ENCODER = json.JSONEncoder(ensure_ascii=False, default=_format_scalar)


def _find_closing_braces(text: str, start: int) -> int:
    """The offset of the `}}` that closes an expression. Its strings and maps may have braces."""
    depth = 0
    for found in _STRING_OR_BRACE.finditer(text, start):
        if depth == 0 and text.startswith("}}", found.start()):
            return found.start()
        if found[0] == "{":
            depth += 1
        elif found[0] == "}":
            depth -= 1
    raise ValueError("a `${{` has no closing `}}`")


def _describe_syntax_error(error: ValueError) -> str:
    if not (found := _SYNTAX_ERROR.search(str(error))):
        return "it is not a CEL expression"
    line, column, what = found.groups()
    if "input '<EOF>'" in what:
        return "it ends too soon"
    position = f"column {column}" if line == "1" else f"its line {line}, column {column}"
    return f"{what[:100]}, at {position}"


def _find_function(name: str) -> Callable[..., Any]:
    if name == _SIZE_ALIAS:
        return len
    if name in _CALENDAR_FUNCTIONS:
        return partial(_read_in_time_zone, _CALENDAR_FUNCTIONS[name])
    if name not in _EXTENSION_FUNCTIONS:
        raise ValueError(f"there is no function `{name}`")
    from cel.stdlib import STDLIB_FUNCTIONS

    return STDLIB_FUNCTIONS[name]


def _read_in_time_zone(read: Callable[[datetime], int], moment: datetime, zone: str) -> int:
    """The library knows `getHours()`, but not CEL's `getHours("Asia/Shanghai")` or "+08:00"."""
    from zoneinfo import ZoneInfo

    if zone.startswith(("+", "-")):
        return read(moment.astimezone(datetime.strptime(zone, "%z").tzinfo))
    return read(moment.astimezone(ZoneInfo(zone)))


def _alias_size_calls(source: str, tokens: list[re.Match[str]]) -> str:
    """The source with each call of `size` renamed, so that Python's `len` runs in its place.

    CEL's `size` counts a string's characters, but the library's counts its bytes. The library
    prefers its own function to one that is registered under the same name, and gives no access
    to the syntax tree. This is the only change that is made to a source.
    """
    for token, following in pairwise(tokens):
        if token[0] == "size" and following[0] == "(":
            source = source[: token.start()] + _SIZE_ALIAS + source[token.end() :]
    return source


def _find_macro_variables(tokens: list[str]) -> set[str]:
    """The names that macros bind, such as `x` in `items.all(x, x > 0)`."""
    names: set[str] = set()
    for index, token in enumerate(tokens):
        if token == ".":
            match tokens[index + 1 : index + 4]:
                case [macro, "(", name] if macro in _MACROS:
                    names.add(name)
                case _:
                    pass
    return names


def _find_fields_read(name: str, tokens: list[str]) -> set[str] | None:
    """The fields of a variable that are read, or None if the whole variable may be read."""
    fields: set[str] = set()
    for index, token in enumerate(tokens):
        if token == name:
            match tokens[index + 1 : index + 4]:
                case [".", field, *following] if field.isidentifier() and following != ["("]:
                    fields.add(field)
                case _:  # the variable itself, an index, or a method call
                    return None
    return fields or None


def _check_convertible(value: Any, depth: int) -> None:
    """Refuse a value that the library cannot take exactly.

    It would round an integer beyond 64 bits to a float, and different integers would be equal.
    """
    if isinstance(value, str):  # the most common case
        return
    if isinstance(value, int):
        if not -(1 << 63) <= value < 1 << 64:
            raise EvaluationError("an integer does not fit in 64 bits")
    elif is_object(value) or is_array(value):
        if depth > MAX_DEPTH:
            raise EvaluationError(f"a value is nested more than {MAX_DEPTH} deep")
        items = value.values() if is_object(value) else value
        for item in items:
            _check_convertible(item, depth + 1)
