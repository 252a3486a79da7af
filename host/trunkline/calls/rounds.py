"""A request with all its `input_required` rounds, which are one call."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from mcp import MCPError, types

from trunkline.catalog.tool import CALL
from trunkline.upstream.channel import Channel
from trunkline_common.json_values import Json, as_object, compact_json, is_array, is_object

WANTS_THE_CLIENT = (types.MISSING_REQUIRED_CLIENT_CAPABILITY, types.URL_ELICITATION_REQUIRED)
"""Errors by which a server stops, until the client has done its part."""
_MOST_ROUNDS = 50
_SHOWN_CHARS = 500


@dataclass(frozen=True, eq=False)
class Paused:
    """A channel that stops a call's clock while a person thinks."""

    inner: Channel
    pause: Callable[[], AbstractContextManager[None]]

    @property
    def principal(self) -> str:
        return self.inner.principal

    @property
    def on_stdio(self) -> bool:
        return self.inner.on_stdio

    @property
    def revoked(self) -> bool:
        return self.inner.revoked

    @property
    def capabilities(self) -> Json:
        return self.inner.capabilities

    @property
    def log_level(self) -> str | None:
        return self.inner.log_level

    async def ask(self, questions: dict[str, Json]) -> dict[str, Json]:
        with self.pause():
            return await self.inner.ask(questions)

    def tell(self, method: str, params: Json) -> None:
        self.inner.tell(method, params)


def wants_more_time(raw: Json) -> bool:
    return raw.get("resultType") == "input_required" and not as_object(raw.get("inputRequests"))


def unreadable(raw: Json, method: str) -> str | None:
    """Why a result is not one that this host knows, so that it cannot say that the call is done."""
    match raw.get("resultType"):
        case "input_required":  # with neither, the next round would be the same call again
            known = bool(as_object(raw.get("inputRequests"))) or "requestState" in raw
        case None | "complete":
            known = method != CALL or _is_a_tool_result(raw)
        case _:
            known = False
    return None if known else f"it was {compact_json(raw)[:_SHOWN_CHARS]}"


def _is_a_tool_result(raw: Json) -> bool:
    content, flag = raw.get("content"), raw.get("isError")
    if "task" in raw or not (flag is None or isinstance(flag, bool)):
        return False
    if content is None:  # Go writes null for an empty list, and some servers leave it out
        is_bare = raw.keys() <= {"content", "isError", "resultType", "_meta"}
        return is_bare or flag is True or "structuredContent" in raw
    return is_array(content) and all(map(is_object, content))


async def complete(
    request: Callable[[Json], Awaitable[Json]],
    params: Json,
    ask: Callable[[dict[str, Json]], Awaitable[dict[str, Json]]],
) -> Json:
    """The final result. Raises `MCPError` if the input cannot be had."""
    raw = await request(params)
    for round_ in range(_MOST_ROUNDS):
        if raw.get("resultType") != "input_required":
            return raw
        more: Json = {"requestState": raw["requestState"]} if "requestState" in raw else {}
        if wants_more_time(raw):
            await asyncio.sleep(min(0.05 * 2**round_, 1))
        else:
            more["inputResponses"] = await ask(raw["inputRequests"])
        raw = await request({k: v for k, v in params.items() if k != "inputResponses"} | more)
    if raw.get("resultType") != "input_required":
        return raw
    raise MCPError(types.INTERNAL_ERROR, f"it still wanted input after {_MOST_ROUNDS} rounds")
