"""The interface of a JSON-RPC connection, which pipes and the SDK's HTTP transports both have."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol, TypedDict

from anyio.abc import TaskStatus

from trunkline.protocol.messages import RequestId
from trunkline_common.json_values import Json

OnProgress = Callable[[float, float | None, str | None], None]
"""Takes the progress, the total and a message."""


class RequestOptions(TypedDict, total=False):
    """How one request is sent."""

    request_id: str
    on_progress: OnProgress
    cancel_on_abandon: bool
    """Whether the peer is told if we stop waiting. It is by default."""
    revision: str | None
    """For the headers of HTTP."""
    headers: dict[str, str]


@dataclass(frozen=True)
class InboundHandlers:
    """What takes the peer's own messages. Each function is given the method and the parameters."""

    on_request: Callable[[RequestId, str, Json], Awaitable[Json]]
    """Runs in a task of its own, which is cancelled if the peer cancels the request."""
    on_notification: Callable[[str, Json], None]
    """Is called in the order of arrival."""


class RpcConnection(Protocol):
    """One end of a JSON-RPC connection."""

    async def run(self, handlers: InboundHandlers, *, task_status: TaskStatus[None]) -> None:
        """Take messages until the connection ends."""
        ...

    async def request(self, method: str, params: Json, options: RequestOptions) -> Json:
        """The result. Raises `RpcError` or `DeliveryError`."""
        ...

    async def notify(self, method: str, revision: str | None) -> None: ...
