"""From the text that a model sent to the program that is run. No line gets another number."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator

from trunkline.code_mode.errors import invalid_code

FINISH_FUNCTION = "__finish__"
"""The program awaits it last. The interpreter would drop its unfinished tasks where they stand."""

_FENCED = re.compile(r"(\s*)```[\w ]*(\n.*?)\s*```\s*", re.DOTALL)
_IS_INDENTED = re.compile(r"(?:[ \t]*\n)*[ \t]+\S")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def prepare_source(text: str) -> str:
    """Raises `CodeStopped` for code that would seem to work, and not make its calls."""
    source = text.replace("\r\n", "\n").replace("\r", "\n")
    if fenced := _FENCED.fullmatch(source):
        source = "\n" * fenced[1].count("\n") + fenced[2]
    if _IS_INDENTED.match(source):
        source = textwrap.dedent(source)
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes such as "\d"
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return source  # the interpreter reports it, or knows a newer syntax
    _check_coroutines_are_awaited(module)
    return _with_finish(source, module)


def _check_coroutines_are_awaited(module: ast.Module) -> None:
    nodes = list(ast.walk(module))
    names = {node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef)}
    names -= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    for statement in nodes:
        if isinstance(statement, ast.Expr) and (name := _dropped_call(statement.value, names)):
            message = f"{name}() is not awaited, so it would not run. Add `await`."
            raise invalid_code(message, statement.lineno)


def _dropped_call(value: ast.expr, names: set[str]) -> str | None:
    """The `async def` that a statement calls, alone or in a list or a gather, and never awaits."""
    match value:
        case ast.Call(func=ast.Name(id=name)) if name in names:
            return name
        case ast.Call(func=ast.Name(id="gather") | ast.Attribute(attr="gather"), args=parts):
            return next(filter(None, (_dropped_call(part, names) for part in parts)), None)
        case ast.ListComp(elt=part) | ast.GeneratorExp(elt=part) | ast.Starred(value=part):
            return _dropped_call(part, names)
        case _:
            return None


def _with_finish(source: str, module: ast.Module) -> str:
    """Each value that ends the program becomes `[(value), await __finish__()][0]`."""
    ends: list[ast.stmt] = list(_returns_in(module))
    if module.body and isinstance(module.body[-1], ast.Expr):
        ends.append(module.body[-1])
    else:
        source += f"\nawait {FINISH_FUNCTION}()"
    lines = source.encode().split(b"\n")  # the columns of `ast` count bytes

    def insert(line: int, column: int, text: str) -> None:
        lines[line - 1] = lines[line - 1][:column] + text.encode() + lines[line - 1][column:]

    for end in sorted(ends, key=lambda one: (one.lineno, one.col_offset), reverse=True):
        assert end.end_lineno and end.end_col_offset
        value = "None" if isinstance(end, ast.Return) and end.value is None else ""
        insert(end.end_lineno, end.end_col_offset, f"{value}), await {FINISH_FUNCTION}()][0]")
        keyword = len("return") if isinstance(end, ast.Return) else 0
        insert(end.lineno, end.col_offset + keyword, "[(")
    return b"\n".join(lines).decode()


def _returns_in(module: ast.Module) -> Iterator[ast.Return]:
    """Those outside any function. The interpreter allows them."""
    unread: list[ast.AST] = [module]
    while unread:
        for child in ast.iter_child_nodes(unread.pop()):
            if isinstance(child, ast.Return):
                yield child
            elif not isinstance(child, (ast.expr, *_SCOPES)):
                unread.append(child)
