"""`@trunkline.tool`, which marks a function as a tool."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any, Literal, TypeVar, cast, get_args, overload

from trunkline_common.errors import UsageError

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
# As in the registry. That one is not imported, so that a module of tools loads no part of the host.
_Effect = Literal["read", "write", "destructive"]
_ATTRIBUTE = "__trunkline_tool__"


@dataclass(frozen=True)
class ToolOptions:
    """What the decorator was given."""

    effect: _Effect | None = None
    name: str | None = None
    description: str | None = None
    module: str = ""
    """The module that used the decorator."""


@overload
def tool(function: FunctionT, /) -> FunctionT: ...


@overload
def tool(
    *, effect: _Effect | None = None, name: str | None = None, description: str | None = None
) -> Callable[[FunctionT], FunctionT]: ...


def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    effect: _Effect | None = None,
    name: str | None = None,
    description: str | None = None,
) -> Callable[..., Any]:
    """Mark a sync or async function as a tool. It can still be called as before.

    The schema comes from its annotations, and the description from its docstring. With no
    `effect`, it is assumed to write.
    """
    if effect is not None and effect not in get_args(_Effect):
        raise UsageError(f"A tool's effect is read, write or destructive, not {effect!r}.")
    module = sys._getframe(1).f_globals.get("__name__", "")  # pyright: ignore[reportPrivateUsage]
    mark = partial(_mark, ToolOptions(effect, name, description, module))
    return mark if function is None else mark(function)


def options_of(value: object) -> ToolOptions | None:
    """None unless the decorator marked it, or the function that it is a `partial` of."""
    try:
        options = getattr(value, _ATTRIBUTE, None) if callable(value) else None
    except Exception:  # a lazy proxy, such as a web framework's current request
        return None
    if options is None and type(value) is partial:
        return options_of(cast(partial[object], value).func)
    return options if isinstance(options, ToolOptions) else None


def _mark(options: ToolOptions, function: FunctionT) -> FunctionT:
    if type(function) in (staticmethod, classmethod):  # the class hands out what these hold
        _mark(options, cast(Any, function).__func__)
        return function
    if not callable(function):
        raise UsageError('Give the options by name, as in @trunkline.tool(effect="read").')
    # A bound method takes no attribute, and a function that is marked twice is two tools.
    if options_of(function) or not _try_to_set(function, options):
        function = cast(FunctionT, update_wrapper(partial(function), function))
        setattr(function, _ATTRIBUTE, options)
    return function


def _try_to_set(function: object, options: ToolOptions) -> bool:
    try:
        setattr(function, _ATTRIBUTE, options)
    except (AttributeError, TypeError):
        return False
    return True
