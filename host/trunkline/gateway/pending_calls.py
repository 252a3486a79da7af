"""Asking a stateless client (revision 2026-07-28). Its call waits here between the rounds.

A question goes out as an `input_required` result. The client sends its request again, with the
answers and the `requestState` that names the waiting call.
"""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from trunkline.calls.identity import request_digest
from trunkline.gateway.channels import RequestChannel, no_open_request
from trunkline.gateway.client_request import ClientRequest
from trunkline.gateway.results import input_required
from trunkline.registry.time_limits import ANSWER_TIMEOUT_SECONDS
from trunkline_common.json_values import Json, as_object
from trunkline_common.protocol.errors import INTERNAL_ERROR, INVALID_PARAMS, RpcError

_MAX_PENDING_CALLS = 1000
"""For one person. Above this number, their oldest is cancelled."""


@dataclass(frozen=True, slots=True)
class _OpenQuestion:
    question: Json
    answer: asyncio.Future[Json]


class InputRequiredChannel(RequestChannel):
    """The channel of a stateless client's call. Questions go out as `input_required` results."""

    def __init__(self, request: ClientRequest) -> None:
        super().__init__(request)
        self.task: asyncio.Task[Json] | None = None
        self.last_request: ClientRequest | None = None
        """While the call is pending, the request that was answered with its questions."""
        self._wakeup: asyncio.Future[None] | None = None
        self._questions: dict[str, _OpenQuestion] = {}

    async def ask(self, questions: dict[str, Json]) -> dict[str, Json]:
        self.check_capabilities(questions)
        if self.task is None or self.task.done():
            raise no_open_request()
        loop = asyncio.get_running_loop()
        keys = [
            f"{key}-{secrets.token_hex(3)}" if key in self._questions else key for key in questions
        ]
        for key, question in zip(keys, questions.values(), strict=True):
            self._questions[key] = _OpenQuestion(question, loop.create_future())
        self._wake()
        try:
            answers = await asyncio.gather(*(self._questions[key].answer for key in keys))
        finally:
            for key in keys:
                del self._questions[key]
        return dict(zip(questions, answers, strict=True))

    def start(self, work: Coroutine[Any, Any, Json]) -> asyncio.Task[Json]:
        self.task = asyncio.create_task(work)
        self.task.add_done_callback(self._wake)
        return self.task

    async def wait_for_result_or_question(self) -> None:
        while self.task and not self.task.done() and not self.unanswered():
            self._wakeup = asyncio.get_running_loop().create_future()
            await self._wakeup

    def unanswered(self) -> Json:
        return {key: one.question for key, one in self._questions.items() if not one.answer.done()}

    def set_answers(self, answers: Json) -> None:
        for key, answer in answers.items():
            if key in self.unanswered():
                self._questions[key].answer.set_result(answer)

    def revoke(self) -> None:
        """Its open questions get no answer, and no request can resume it."""
        super().revoke()
        for key in self.unanswered():
            self._questions[key].answer.set_exception(
                RpcError(INTERNAL_ERROR, "The client has gone.")
            )

    def _wake(self, _: object = None) -> None:
        if self._wakeup and not self._wakeup.done():
            self._wakeup.set_result(None)


@dataclass(frozen=True, slots=True)
class _PendingCall:
    digest: str
    """Of the caller and the request. Only the same request may continue the call."""
    channel: InputRequiredChannel
    expiry: asyncio.TimerHandle


class PendingCalls:
    """The calls that wait for a stateless client's answers, by their `requestState`."""

    def __init__(self) -> None:
        self._calls: dict[str, _PendingCall] = {}
        self._tasks: set[asyncio.Task[Json]] = set()
        """Of all calls that may ask, also those that were cancelled and have not yet ended."""

    async def serve(
        self,
        channel: InputRequiredChannel,
        request: ClientRequest,
        work: Callable[[], Coroutine[Any, Any, Json]],
        state: str | None,
    ) -> Json:
        """Start the work, or continue the call that `state` names."""
        if state is not None:
            channel = self._resume(state, channel, request)
        elif not channel.capabilities:
            return await work()
        else:
            self._tasks.add(started := channel.start(work()))
            started.add_done_callback(self._tasks.discard)
        task = channel.task
        assert task
        try:
            await channel.wait_for_result_or_question()
        except asyncio.CancelledError:
            task.cancel()
            raise
        finally:
            channel.request = None
        # A server with a session does not say which call a question is for. It may be for another
        # call of this person, which still waits, so it is asked even if this one is done.
        if task.done() and not channel.unanswered():
            return task.result()
        return self._suspend(channel, request)

    def cancel_identical(self, channel: RequestChannel, request: ClientRequest) -> None:
        """Cancel the waiting call that the client abandoned, or it would block the new one."""
        if self._calls:
            digest = _digest(channel, request)
            for state in [state for state, call in self._calls.items() if call.digest == digest]:
                self._cancel(state)

    async def close(self) -> None:
        for state in list(self._calls):
            self._cancel(state)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _suspend(self, channel: InputRequiredChannel, request: ClientRequest) -> Json:
        person = channel.person
        own = [state for state, call in self._calls.items() if call.channel.person == person]
        if len(own) >= _MAX_PENDING_CALLS:
            self._cancel(own[0])
        state = secrets.token_urlsafe(24)
        expiry = asyncio.get_running_loop().call_later(ANSWER_TIMEOUT_SECONDS, self._cancel, state)
        self._calls[state] = _PendingCall(_digest(channel, request), channel, expiry)
        channel.last_request = request
        return input_required(channel.unanswered(), state)

    def _resume(
        self, state: str, new_channel: InputRequiredChannel, request: ClientRequest
    ) -> InputRequiredChannel:
        call = self._calls.get(state)
        if call is None or call.channel.revoked or call.digest != _digest(new_channel, request):
            raise RpcError(
                INVALID_PARAMS,
                "The requestState is unknown, used or expired. Make the call again without it.",
            )
        channel = self._remove(state)
        channel.request, channel.meta, channel.last_request = request, new_channel.meta, None
        channel.set_answers(as_object(request.params.get("inputResponses")))
        return channel

    def _remove(self, state: str) -> InputRequiredChannel:
        call = self._calls.pop(state)
        call.expiry.cancel()
        return call.channel

    def _cancel(self, state: str) -> None:
        task = self._remove(state).task
        if task and not task.cancel() and not task.cancelled():
            task.exception()  # retrieved, so that asyncio does not log it


def _digest(channel: RequestChannel, request: ClientRequest) -> str:
    params = request.params
    name, arguments = [params.get("name"), params.get("uri")], as_object(params.get("arguments"))
    return request_digest(name, arguments, channel.principal, channel.person, request.method)
