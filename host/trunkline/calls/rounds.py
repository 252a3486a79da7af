"""A request with all its `input_required` rounds, which are one call."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from mcp import MCPError, types

from trunkline.upstream.channel import Channel
from trunkline_common.json_values import Json, as_object

WANTS_THE_CLIENT = (types.MISSING_REQUIRED_CLIENT_CAPABILITY, types.URL_ELICITATION_REQUIRED)
"""Errors by which a server stops, until the client has done its part."""
_MOST_ROUNDS = 50


@dataclass(frozen=True, eq=False)
class Paused:
    """A channel that stops a call's clock while a person thinks."""

    inner: Channel
    pause: Callable[[], AbstractContextManager[None]]

    @property
    def principal(self) -> str:
        return self.inner.principal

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


async def complete(
    request: Callable[[Json], Awaitable[Json]], params: Json, channel: Channel | None
) -> Json:
    """The final result. Raises `MCPError` if the input cannot be had."""
    raw = await request(params)
    for round_ in range(_MOST_ROUNDS):
        if raw.get("resultType") != "input_required":
            return raw
        more: Json = {"requestState": raw["requestState"]} if "requestState" in raw else {}
        if not (questions := as_object(raw.get("inputRequests"))):
            await asyncio.sleep(min(0.05 * 2**round_, 1))  # it only wants more time
        elif channel is None:
            said = "it needs input from a person, which cannot be asked for here"
            raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, said)
        else:
            more["inputResponses"] = await channel.ask(questions)
        raw = await request({k: v for k, v in params.items() if k != "inputResponses"} | more)
    raise MCPError(types.INTERNAL_ERROR, f"it still wanted input after {_MOST_ROUNDS} rounds")
