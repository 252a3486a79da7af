"""From the text that a model sent to the program that is run. No line gets another number."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from trunkline.code_mode.await_check import check_coroutines_are_awaited, walk_except
from trunkline.code_mode.errors import invalid_code

FINISH_FUNCTION = "__finish__"
"""The program awaits it last. The interpreter would drop its unfinished tasks where they stand."""

_TASK_PRELUDE = f"""
import asyncio as __asyncio__
__tasks__ = []
def __create_task__(*given, **options):
    __tasks__.append(__asyncio__.create_task(*given, **options))
    return __tasks__[-1]
async def __finish_tasks__():
    await {FINISH_FUNCTION}()
    for task in __tasks__:
        try:
            await task
        except Exception as error:
            print(f"[A task ended with {{type(error).__name__}}: {{error}}]")
"""
_FENCED = re.compile(r"(\s*)```[\w ]*(\n.*?)\s*```\s*", re.DOTALL)
_IS_INDENTED = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]+[^\s#]")
_HAS_COROUTINES = re.compile(r"\basync\s+def\b")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Source:
    """A program, ready to run."""

    text: str
    prelude: str = ""
    """Definitions that it needs, which are run first."""


class _Edit(NamedTuple):
    """Text in place of a part of one line. As in `ast`, columns count bytes."""

    line: int
    start: int
    end: int
    text: str


def prepare_source(given: str) -> Source:
    """Raises `CodeStopped` for code that would seem to work, and not make its calls."""
    text = given.replace("\r\n", "\n").replace("\r", "\n")
    if fenced := _FENCED.fullmatch(text):
        text = "\n" * fenced[1].count("\n") + fenced[2]
    if _IS_INDENTED.match(text):
        text = textwrap.dedent(text)
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes such as "\d"
            module = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        if not _HAS_COROUTINES.search(text):
            return Source(text)  # the interpreter reports it, or knows a newer syntax
        line, cause = getattr(error, "lineno", None), getattr(error, "msg", "it cannot be parsed")
        message = (
            f"SyntaxError: {cause}. Write Python 3.11: an f-string cannot nest its own quotes."
        )
        raise invalid_code(message, line) from None
    check_coroutines_are_awaited(module)
    return _with_finish(text, module)


def _with_finish(text: str, module: ast.Module) -> Source:
    """Each value that ends the program becomes `[(value), await __finish__()][0]`."""
    edits = list(_task_edits(module))
    prelude, finish = (_TASK_PRELUDE, "__finish_tasks__") if edits else ("", FINISH_FUNCTION)
    ends: list[ast.stmt] = []
    before_finally = _returns_before_finally(module)  # that block may be what ends a task
    for node in walk_except(module, skip=_SCOPES):
        if isinstance(node, ast.Return) and node not in before_finally:
            ends.append(node)
        elif isinstance(node, ast.Return) and prelude:
            message = "With tasks, a `return` before `finally` must be in a function."
            raise invalid_code(message, node.lineno)
    if module.body and isinstance(module.body[-1], ast.Expr):
        ends.append(module.body[-1])
    else:
        text += f"\nawait {finish}()"
    closing = f"), await {finish}()][0]"
    for end in ends:
        assert end.end_lineno and end.end_col_offset
        start = end.col_offset + (len("return") if isinstance(end, ast.Return) else 0)
        if isinstance(end, ast.Return) and end.value is None:
            edits.append(_Edit(end.lineno, start, start, f"[(None{closing}"))
        else:
            edits.append(_Edit(end.lineno, start, start, "[("))
            edits.append(_Edit(end.end_lineno, end.end_col_offset, end.end_col_offset, closing))
    lines = text.encode().split(b"\n")
    for line, start, end, new in sorted(edits, reverse=True):
        lines[line - 1] = lines[line - 1][:start] + new.encode() + lines[line - 1][end:]
    return Source(b"\n".join(lines).decode(), prelude)


def _task_edits(module: ast.Module) -> Iterator[_Edit]:
    """Tasks are listed as they are made, so that an error in one is not lost."""
    for node in ast.walk(module):
        match node:
            case ast.Attribute(value=ast.Name(id="asyncio"), attr="create_task"):
                if node.end_lineno == node.lineno and node.end_col_offset:
                    yield _Edit(
                        node.lineno, node.col_offset, node.end_col_offset, "__create_task__"
                    )
            case _:
                pass


def _returns_before_finally(module: ast.Module) -> set[ast.AST]:
    tries = (n for n in walk_except(module, skip=_SCOPES) if isinstance(n, ast.Try) and n.finalbody)
    return {node for one in tries for node in ast.walk(one) if isinstance(node, ast.Return)}
