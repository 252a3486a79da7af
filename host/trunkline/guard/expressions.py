"""CEL expressions, and text that holds them as `${{ ... }}`. What they yield is only data."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

from trunkline_common.json_values import is_array, is_object

Variables = Mapping[str, Any]

MAX_CHARS = 10_000
MAX_DEPTH = 100

_QUOTED = (
    r"""\b[bB]?[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"\n]*"|'[^'\n]*')"""
    r"""|"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
)
_BRACE = re.compile(rf"{_QUOTED}|[{{}}]", re.DOTALL)
_NOT_CODE = re.compile(rf"{_QUOTED}|//[^\n]*", re.DOTALL)
_SIZE = re.compile(rf"{_NOT_CODE.pattern}|\bsize(?=\s*\()", re.DOTALL)
_PATH = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", re.ASCII)
_BOUND = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|map|filter)\s*\(\s*(\w+)")
_SYNTAX = re.compile(
    r"ERROR: <input>:(\d+):(\d+): (?:Syntax error: )?(.*?)(?: expecting \{.*)?$", re.M
)

_CONSTANTS = {
    *("true", "false", "null", "null_type", "type", "list", "map"),
    *("bool", "bytes", "double", "int", "string", "uint"),
}
_BUILT_IN = {
    *("bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint"),
    *("contains", "endsWith", "matches", "startsWith", "getMilliseconds", "getSeconds"),
}
_EXTENSIONS = {
    *("indexOf", "join", "lowerAscii", "replace", "split", "substring", "trim"),
    *("upperAscii", "max", "min", "sum"),
}
_CALENDAR: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda moment: moment.year,
    "getMonth": lambda moment: moment.month - 1,
    "getDate": lambda moment: moment.day,
    "getDayOfMonth": lambda moment: moment.day - 1,
    "getDayOfWeek": lambda moment: moment.isoweekday() % 7,
    "getDayOfYear": lambda moment: moment.timetuple().tm_yday - 1,
    "getHours": lambda moment: moment.hour,
    "getMinutes": lambda moment: moment.minute,
}
_MISMATCH = "a value has the wrong type (in arithmetic, write double(x) to mix 1 with 1.5)"


class EvaluationError(Exception):
    """An expression has no value for these variables. The message is a short cause."""


class Expression:
    """Raises ValueError if the source does not compile."""

    names: frozenset[str]
    """The variables that it reads."""

    def __init__(self, source: str) -> None:
        self.source = source.strip()
        steps = self.source.split(".")
        # A plain path needs no library, and so yields its value exactly as it was given.
        if _PATH.fullmatch(self.source) and steps[0] not in _CONSTANTS:
            self._steps, self._program = steps, None
            self.names = frozenset(steps[:1])
        else:
            self._program = _Program(self.source)
            self.names = frozenset(self._program.fields)

    def value(self, variables: Variables) -> Any:
        if self._program:
            return self._program.run(variables)
        found: Any = variables
        for step in self._steps:
            if not (found is variables or is_object(found)) or step not in found:
                raise EvaluationError(f"there is no `{step}`")
            found = found[step]
        return found


class _Program:
    def __init__(self, source: str) -> None:
        if len(source) > MAX_CHARS:
            raise ValueError(f"it is longer than {MAX_CHARS:,} characters")
        import cel

        # The library's size() counts a string's bytes, where CEL counts its characters.
        mended = _SIZE.sub(lambda found: "_len" if found[0] == "size" else found[0], source)
        try:
            self._compiled = cel.compile(mended)
        except ValueError as error:
            raise ValueError(_syntax_cause(error)) from None
        self._context = cel.Context
        called = filter(str.isidentifier, self._compiled.functions())
        self._functions = {name: _function(name) for name in called if name not in _BUILT_IN}
        code = _NOT_CODE.sub(" ", source)
        named = set(self._compiled.variables()) - _CONSTANTS
        bound = set(_BOUND.findall(code))
        self.fields = {name: _fields_read(name, code) for name in named - bound}
        self._passed = self.fields | dict.fromkeys(named & bound)

    def run(self, variables: Variables) -> Any:
        given: dict[str, Any] = {}
        for name, fields in self._passed.items():
            if name in variables:
                value = variables[name]
                if fields is not None and is_object(value):
                    value = {field: value[field] for field in fields if field in value}
                _check_fits(value, 0)
                given[name] = value
            elif name in self.fields:
                raise EvaluationError(f"there is no `{name}`")
        try:
            return self._compiled.execute(self._context(given, self._functions))
        except KeyError as error:
            raise EvaluationError(f"there is no `{str(error.args[0])[:80]}`") from None
        except Exception as error:
            if isinstance(error, TypeError) or "TypeError" in str(error):
                raise EvaluationError(_MISMATCH) from None
            raise EvaluationError(re.split(r"\n|\. ", str(error))[0][:120].rstrip(".:")) from None


class Template:
    """Raises ValueError if an expression in the text does not compile."""

    def __init__(self, text: str) -> None:
        self._parts: list[str | Expression] = []
        at = 0
        while (start := text.find("${{", at)) >= 0:
            end = _closing(text, start + 3)
            self._parts += [text[at:start], Expression(text[start + 3 : end])]
            at = end + 2
        self._parts = [part for part in (*self._parts, text[at:]) if part]
        self.expressions = [part for part in self._parts if isinstance(part, Expression)]
        self.names = frozenset(name for part in self.expressions for name in part.names)

    def text(self, variables: Variables, show: Callable[[Any], str] | None = None) -> str:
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
        return _spelled(value)
    return _JSON.encode(value)


def _spelled(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)


_JSON = json.JSONEncoder(ensure_ascii=False, default=_spelled)


def _closing(text: str, start: int) -> int:
    """Where the `}}` is that closes an expression. Its strings and maps may hold braces too."""
    depth = 0
    for found in _BRACE.finditer(text, start):
        if not depth and text.startswith("}}", found.start()):
            return found.start()
        depth += (found[0] == "{") - (found[0] == "}")
    raise ValueError("a `${{` has no closing `}}`")


def _syntax_cause(error: ValueError) -> str:
    if not (found := _SYNTAX.search(str(error))):
        return "it is not a CEL expression"
    line, column, what = found.groups()
    if "input '<EOF>'" in what:
        return "it ends too soon"
    return f"{what[:100]}, at {'' if line == '1' else f'its line {line}, '}column {column}"


def _function(name: str) -> Callable[..., Any]:
    if name == "_len":
        return len
    if name in _CALENDAR:
        return partial(_in_zone, _CALENDAR[name])
    if name not in _EXTENSIONS:
        raise ValueError(f"there is no function `{name}`")
    from cel.stdlib import STDLIB_FUNCTIONS

    return STDLIB_FUNCTIONS[name]


def _in_zone(read: Callable[[datetime], int], moment: datetime, zone: str) -> int:
    """The library knows `getHours()`, but not CEL's `getHours("Asia/Shanghai")` or "+08:00"."""
    from zoneinfo import ZoneInfo

    if zone.startswith(("+", "-")):
        return read(moment.astimezone(datetime.strptime(zone, "%z").tzinfo))
    return read(moment.astimezone(ZoneInfo(zone)))


def _fields_read(name: str, code: str) -> set[str] | None:
    """The fields of a variable that the code reads, or None if it may read the whole of it."""
    uses = re.findall(rf"\b{re.escape(name)}\b(?:\s*\.\s*(\w++)(?!\s*\())?", code)
    return set(uses) if uses and all(uses) else None


def _check_fits(value: Any, depth: int) -> None:
    """The library would round a larger integer to a float, which equals its neighbours."""
    if isinstance(value, int):
        if not -(1 << 63) <= value < 1 << 64:
            raise EvaluationError("an integer does not fit in 64 bits")
    elif is_object(value) or is_array(value):
        if depth > MAX_DEPTH:
            raise EvaluationError(f"a value is nested more than {MAX_DEPTH} deep")
        for item in value.values() if is_object(value) else value:
            _check_fits(item, depth + 1)
