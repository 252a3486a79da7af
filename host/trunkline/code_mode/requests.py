"""Reading which tool the code has called, and with what."""

import asyncio
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from trunkline.calls.identity import request_digest
from trunkline.code_mode.errors import invalid_code
from trunkline.code_mode.values import QUICK_CHARS, NotJson, as_json
from trunkline_common.json_values import Json, is_object

if TYPE_CHECKING:
    from trunkline.code_mode.sandbox import ToolRequested

# The interpreter gives the host these objects as text.
_AWAITABLE = re.compile(
    r"<coroutine (?:external_future\(\d+\)|object \w+)>|<gather\(\d+\)>|<Task \w+ name='Task-\d+'>"
)
_ITERABLE = re.compile(
    r"dict_(?:keys|values|items)\(\[.*\]\)|range\(-?\d+, -?\d+(?:, -?\d+)?\)|<[\w.]+ object>",
    re.DOTALL,
)
_CALL_PARAMETERS = ("name", "arguments")


@dataclass(frozen=True)
class CodeRequest:
    """A call as the code made it."""

    name: str
    arguments: Json
    digest: str
    chars: int
    line: int | None


async def read_request(event: "ToolRequested", source: str) -> CodeRequest:
    """Raises `CodeStopped` for a mistake. No tool would know what to do with such a call."""
    if event.function == "call":
        name, given = _read_parameters(event)
    elif event.args:
        message = f"{event.function} takes only keyword arguments, such as name=value."
        raise invalid_code(message, event.line)
    else:
        name, given = event.function, event.kwargs

    def check_text(text: str) -> None:
        """Text that the code spells out is meant as it is."""
        if (found := _AWAITABLE.search(text)) and found[0] not in source:
            raise NotJson("holds a call that was not awaited. Add `await`")
        if _ITERABLE.fullmatch(text) and text not in source:
            raise NotJson(f"holds {text[:40]}, which JSON cannot carry. Put list() around it")

    try:
        arguments, chars = await as_json(given, check_text)
    except NotJson as problem:
        raise invalid_code(f"An argument of {name[:200]} {problem}.", event.line) from None
    if chars > QUICK_CHARS:
        digest = await asyncio.to_thread(request_digest, name, arguments)
    else:
        digest = request_digest(name, arguments)
    return CodeRequest(name, arguments, digest, chars, event.line)


def holds_awaitable(text: str) -> bool:
    return _AWAITABLE.search(text) is not None


def _read_parameters(event: "ToolRequested") -> tuple[str, Json]:
    given: dict[str, Any] = dict(zip(_CALL_PARAMETERS, event.args, strict=False))
    is_complete = len(given) == len(event.args) and given.keys().isdisjoint(event.kwargs)
    given |= event.kwargs
    name, arguments = given.pop("name", None), given.pop("arguments", None)
    if arguments is None:
        arguments = Json()
    if given or not (is_complete and isinstance(name, str) and is_object(arguments)):
        message = 'call takes a name and a dict, as in `await call("tool", {"key": "value"})`.'
        raise invalid_code(message, event.line)
    return name[:1000], arguments
