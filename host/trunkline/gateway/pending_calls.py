"""Asking a client of the stateless era. Its call waits here between the rounds."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from typing import Any

from mcp import MCPError, types

from trunkline.calls.identity import request_digest
from trunkline.gateway.channels import THINKING_SECONDS, Context, RequestChannel
from trunkline_common.json_values import Json, as_object

_MOST_PARKED = 1000
"""For one principal. Past it, their oldest is cancelled."""


class InputRequiredChannel(RequestChannel):
    """A call whose questions go out as `input_required` results."""

    def __init__(self, principal: str, ctx: Context) -> None:
        super().__init__(principal, ctx, None)
        self.task: asyncio.Task[Json] | None = None
        self.turn: asyncio.Future[None] | None = None
        """Done when there is a result or a question for the open request."""
        self.open: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self.parked_by: Context | None = None
        """While it is parked, the request that was answered with its questions."""

    async def ask(self, questions: dict[str, Json]) -> dict[str, Json]:
        self.check_able(questions)
        if self.task is None or self.task.done():
            raise MCPError(types.INTERNAL_ERROR, "The client has no request open to be asked in.")
        loop = asyncio.get_running_loop()
        keys = [f"{key}-{secrets.token_hex(3)}" if key in self.open else key for key in questions]
        for key, question in zip(keys, questions.values(), strict=True):
            self.open[key] = (question, loop.create_future())
        self.wake()
        try:
            answers = await asyncio.gather(*(self.open[key][1] for key in keys))
        finally:
            for key in keys:
                del self.open[key]
        return dict(zip(questions, answers, strict=True))

    def unanswered(self) -> Json:
        return {key: question for key, (question, answer) in self.open.items() if not answer.done()}

    def revoke(self) -> None:
        """Its open questions get no answer, and no request can resume it."""
        super().revoke()
        for key in self.unanswered():
            self.open[key][1].set_exception(MCPError(types.INTERNAL_ERROR, "The client has gone."))

    def wake(self, _: object = None) -> None:
        if self.turn and not self.turn.done():
            self.turn.set_result(None)


class PendingCalls:
    def __init__(self) -> None:
        self._parked: dict[str, tuple[str, InputRequiredChannel, asyncio.TimerHandle]] = {}

    async def serve(
        self,
        channel: InputRequiredChannel,
        ctx: Context,
        work: Callable[[], Coroutine[Any, Any, Json]],
        state: str | None,
    ) -> Json:
        """Start the work, or go on with that which the request's state names."""
        if state is not None:
            channel = self._resume(state, channel, ctx)
        elif not channel.capabilities:
            return await work()
        else:
            channel.task = asyncio.create_task(work())
            channel.task.add_done_callback(channel.wake)
        task = channel.task
        assert task
        try:
            while not task.done() and not channel.unanswered():
                channel.turn = asyncio.get_running_loop().create_future()
                await channel.turn
            await channel.outbox.flush()
        except asyncio.CancelledError:
            task.cancel()
            raise
        finally:
            channel.ctx = None
        # An old server's question may be for another call of this principal's, which still waits.
        if task.done() and not channel.unanswered():
            return task.result()
        return self._park(channel, ctx)

    def abandon_twin(self, principal: str, ctx: Context) -> None:
        """A client that starts a write afresh has left its earlier rounds, which would block it."""
        if self._parked:
            subject = _subject(principal, ctx)
            for state in [s for s, (about, _, _) in self._parked.items() if about == subject]:
                self._drop(state)

    async def close(self) -> None:
        tasks = [channel.task for _, channel, _ in self._parked.values() if channel.task]
        for state in list(self._parked):
            self._drop(state)
        await asyncio.gather(*tasks, return_exceptions=True)

    def _park(self, channel: InputRequiredChannel, ctx: Context) -> Json:
        theirs = [
            s for s, (_, one, _) in self._parked.items() if one.principal == channel.principal
        ]
        if len(theirs) >= _MOST_PARKED:
            self._drop(theirs[0])
        state = secrets.token_urlsafe(24)
        timer = asyncio.get_running_loop().call_later(THINKING_SECONDS, self._drop, state)
        self._parked[state] = (_subject(channel.principal, ctx), channel, timer)
        channel.parked_by, questions = ctx, channel.unanswered()
        return {"resultType": "input_required", "inputRequests": questions, "requestState": state}

    def _resume(
        self, state: str, asking: InputRequiredChannel, ctx: Context
    ) -> InputRequiredChannel:
        parked = self._parked.get(state)
        if parked is None or parked[1].revoked or parked[0] != _subject(asking.principal, ctx):
            said = "The requestState is unknown, used or expired. Make the call again without it."
            raise MCPError(types.INVALID_PARAMS, said)
        _, channel, timer = self._parked.pop(state)
        timer.cancel()
        channel.ctx, channel.meta, channel.parked_by = ctx, asking.meta, None
        for key, answer in as_object((ctx.params or {}).get("inputResponses")).items():
            if key in channel.unanswered():
                channel.open[key][1].set_result(answer)
        return channel

    def _drop(self, state: str) -> None:
        _, channel, timer = self._parked.pop(state)
        timer.cancel()
        if channel.task and not channel.task.cancel() and not channel.task.cancelled():
            channel.task.exception()  # seen, so that asyncio does not report it


def _subject(principal: str, ctx: Context) -> str:
    params = ctx.params or {}
    name, arguments = [params.get("name"), params.get("uri")], as_object(params.get("arguments"))
    return request_digest(name, arguments, principal, ctx.method)
