"""The requests that we have sent to one peer, and whose answers have not come yet."""

import asyncio

from trunkline.protocol.messages import CANCELLED, PostMessage, notification
from trunkline.sources.errors import Lost, NotSent
from trunkline.sources.mcp.answers import with_finite_numbers
from trunkline.sources.mcp.rpc_connection import OnProgress, RequestOptions
from trunkline_common.json_values import Json, as_object, is_object
from trunkline_common.protocol.errors import CONNECTION_CLOSED, ConnectionEnded, RpcError


class OpenRequests:
    """Gives each request an id, and each answer to the request that has its id."""

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[asyncio.Future[Json], OnProgress | None]] = {}
        self._last_id = 0

    async def send(
        self, post: PostMessage, method: str, params: Json, options: RequestOptions
    ) -> Json:
        """The result. Raises `RpcError`, `NotSent`, or `Lost` for an answer of an unknown shape."""
        self._last_id += 1
        id_, sent = options.get("request_id") or self._last_id, dict(params)
        meta = sent.pop("_meta", None)
        if on_progress := options.get("on_progress"):
            meta = as_object(meta) | {"progressToken": id_}
        if meta:
            sent["_meta"] = meta
        message: Json = {"jsonrpc": "2.0", "id": id_, "method": method}
        if sent:
            message["params"] = sent
        if not post(message):
            raise NotSent("its input was closed")
        answer = asyncio.get_running_loop().create_future()
        self._waiting[str(id_)] = (answer, on_progress)
        try:
            return await answer
        finally:
            del self._waiting[str(id_)]
            if answer.cancelled() and options.get("cancel_on_abandon", True):
                post(notification(CANCELLED, {"requestId": id_}))

    def take_answer(self, message: Json) -> None:
        answer, _ = self._waiting.get(str(message.get("id")), (None, None))
        if answer is None or answer.done():
            return None
        result = message.get("result")
        if is_object(result) and not message.get("error"):
            return answer.set_result(result)
        error = with_finite_numbers(as_object(message.get("error")))
        if not result and isinstance(code := error.get("code"), int):
            answer.set_exception(RpcError(code, str(error.get("message")), error.get("data")))
        elif message.keys() & {"result", "error"}:
            answer.set_exception(Lost("its answer was neither a result nor an error of JSON-RPC"))
        return None

    def take_progress(self, params: Json) -> None:
        params = with_finite_numbers(params)
        _, on_progress = self._waiting.get(str(params.get("progressToken")), (None, None))
        done, total, text = params.get("progress"), params.get("total"), params.get("message")
        if on_progress and isinstance(done, int | float):
            total = total if isinstance(total, int | float) else None
            on_progress(done, total, text if isinstance(text, str) else None)

    def fail_all(self) -> None:
        for answer, _ in self._waiting.values():
            if not answer.done():
                answer.set_exception(ConnectionEnded(CONNECTION_CLOSED, "Connection closed"))
