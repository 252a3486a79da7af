"""Refusing code whose `async def` is called and never awaited. It would succeed, and do nothing."""

import ast
from collections.abc import Iterator

from trunkline.code_mode.errors import CodeStopped, invalid_code


def check_coroutines_are_awaited(module: ast.Module) -> None:
    nodes = list(ast.walk(module))
    names = {node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef)}
    names -= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    names -= {node.arg for node in nodes if isinstance(node, ast.arg)}
    for statement in nodes:
        if isinstance(statement, ast.Expr) and (name := _dropped_call(statement.value, names)):
            raise _not_awaited(name, statement.lineno)
    outside = list(walk_except(module, skip=(ast.AsyncFunctionDef,)))
    calls = [node for node in outside if isinstance(node, ast.Call)]
    starts_any = any(_name_of(call) in ("run", "create_task") for call in calls)
    if not starts_any and not any(isinstance(node, ast.Await) for node in outside):
        for call in calls:
            if _name_of(call) in names:
                raise _not_awaited(_name_of(call), call.lineno)


def _not_awaited(name: str, line: int) -> CodeStopped:
    return invalid_code(f"{name}() is not awaited, so it would not run. Add `await`.", line)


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


def walk_except(root: ast.AST, skip: tuple[type[ast.AST], ...]) -> Iterator[ast.AST]:
    """As `ast.walk`, without the nodes of these types and what is in them."""
    unread = [root]
    while unread:
        yield (node := unread.pop())
        unread += [child for child in ast.iter_child_nodes(node) if not isinstance(child, skip)]


def _name_of(call: ast.Call) -> str:
    match call.func:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case _:
            return ""
