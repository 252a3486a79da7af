"""One attempt at a call as MCP requests: the first, and one for each `input_required` round."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from trunkline.registry.secrets import Secrets
from trunkline.sources.channel import PROGRESS, ClientChannel
from trunkline.sources.errors import Lost, ProtocolFailure, UnconfirmedError
from trunkline.sources.mcp.roots import RootsSetting
from trunkline.sources.mcp.rpc_connection import OnProgress
from trunkline.sources.request import CALL, AttemptMonitor, ToolRequest
from trunkline.sources.result import Result
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object, compact_json, is_array, is_object
from trunkline_common.protocol.errors import (
    CONNECTION_CLOSED,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    RpcError,
)

_MAX_ROUNDS = 50
_SHOWN_CHARS = 500


class SendRequest(Protocol):
    """The signature of `McpServer.request`."""

    async def __call__(
        self,
        method: str,
        params: Json,
        *,
        channel: ClientChannel | None,
        on_progress: OnProgress,
        headers: Mapping[str, str] | None,
        is_write: bool,
        before_send: Callable[[], None],
    ) -> Json: ...


class CallRounds:
    """Sends a call, and answers the server's questions until it gives a result."""

    def __init__(
        self,
        request: ToolRequest,
        send: SendRequest,
        roots: RootsSetting,
        secrets: Callable[[], Secrets],
        *,
        over_http: bool,
    ) -> None:
        self._request, self._send, self._roots = request, send, roots
        self._secrets, self._over_http = secrets, over_http
        self._channel = None
        if request.channel:
            self._channel = _PausingChannel(request.channel, request.monitor)

    async def run(self) -> Result:
        try:
            return Result.from_server(await self._final_answer())
        except RpcError as error:
            raise ProtocolFailure(_failure_for(error), error) from None

    async def _final_answer(self) -> Json:
        params = self._params()
        answer = await self._round(params)
        for number in range(_MAX_ROUNDS):
            if answer.get("resultType") != "input_required":
                return answer
            next_params = {key: value for key, value in params.items() if key != "inputResponses"}
            if "requestState" in answer:
                next_params["requestState"] = answer["requestState"]
            if _is_still_working(answer):
                await asyncio.sleep(min(0.05 * 2**number, 1))
            else:
                questions = answer["inputRequests"]
                next_params["inputResponses"] = await self._roots.ask(self._channel, questions)
            answer = await self._round(next_params)
        if answer.get("resultType") != "input_required":
            return answer
        raise RpcError(INTERNAL_ERROR, f"it still wanted input after {_MAX_ROUNDS} rounds")

    async def _round(self, params: Json) -> Json:
        request = self._request
        try:
            answer = await self._send(
                request.method,
                params,
                channel=self._channel,
                on_progress=self._on_progress,
                headers=self._headers(),
                is_write=request.is_write,
                before_send=request.monitor.before_send,
            )
        except UnconfirmedError as unconfirmed:
            if request.is_write or unconfirmed.error.code != CONNECTION_CLOSED:
                raise
            # Servers use this code too, and for a read it is safe to take it as their answer.
            raise unconfirmed.error from None
        if not _is_understood(answer, request.method):
            reason = f"its answer was not understood (it was {compact_json(answer)[:_SHOWN_CHARS]})"
            raise Lost(reason) if request.is_write else RpcError(INTERNAL_ERROR, reason)
        request.monitor.round_ended(still_working=_is_still_working(answer))
        return answer

    def _params(self) -> Json:
        request = self._request
        params: Json = {"_meta": request.meta}
        if responses := self._roots.allowed_responses(request.channel, request.input_responses):
            params["inputResponses"] = responses
        if request.method == "resources/read":
            return params | request.arguments
        return params | {"name": request.definition["name"], "arguments": request.arguments}

    def _headers(self) -> dict[str, str] | None:
        if not self._over_http:
            return None
        from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

        mirrored = x_mcp_header_map(self._request.definition.get("inputSchema"))
        return mcp_param_headers(mirrored, self._request.arguments)

    def _on_progress(self, progress: float, total: float | None, message: str | None) -> None:
        self._request.monitor.progressed()
        if self._channel:
            if message:
                message = self._secrets().in_errors.text(message)
            params = {"progress": progress, "total": total, "message": message}
            self._channel.notify(PROGRESS, params)


@dataclass(frozen=True, eq=False)
class _PausingChannel:
    """A `ClientChannel` that pauses the call's timeout while a person is asked."""

    inner: ClientChannel
    monitor: AttemptMonitor

    @property
    def principal(self) -> str:
        return self.inner.principal

    @property
    def person(self) -> str:
        return self.inner.person

    @property
    def on_stdio(self) -> bool:
        return self.inner.on_stdio

    @property
    def is_local(self) -> bool:
        return self.inner.is_local

    @property
    def session(self) -> object | None:
        return self.inner.session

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
        with self.monitor.waiting_for_person():
            return await self.inner.ask(questions)

    def notify(self, method: str, params: Json) -> None:
        self.inner.notify(method, params)


def _is_still_working(answer: Json) -> bool:
    """Whether the server asks for no input, but only to be asked again."""
    has_questions = bool(as_object(answer.get("inputRequests")))
    return answer.get("resultType") == "input_required" and not has_questions


def _is_understood(answer: Json, method: str) -> bool:
    """An answer of a kind that this host does not know cannot show that the call is done."""
    match answer.get("resultType"):
        case "input_required":  # with neither, the next round would be the same call again
            return bool(as_object(answer.get("inputRequests"))) or "requestState" in answer
        case None | "complete":
            return method != CALL or _is_tool_result(answer)
        case _:
            return False


def _is_tool_result(answer: Json) -> bool:
    content, is_error = answer.get("content"), answer.get("isError")
    if "task" in answer or not (is_error is None or isinstance(is_error, bool)):
        return False
    if content is None:  # Go writes null for an empty list, and some servers leave it out
        is_empty = answer.keys() <= {"content", "isError", "resultType", "_meta"}
        return is_empty or is_error is True or "structuredContent" in answer
    return is_array(content) and all(map(is_object, content))


def _failure_for(error: RpcError) -> Failure:
    if failure := Failure.from_text(error.message):
        return failure
    if error.code == INVALID_PARAMS:
        return Failure(Code.INVALID_ARGUMENT, f"The server refused the call: {error.message}")
    return Failure(Code.DOWNSTREAM_ERROR, f"The tool failed: {error.message}")
