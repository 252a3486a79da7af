"""A client's request, as each transport gives it to the gateway."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from trunkline.gateway.sessions import GatewaySession
from trunkline.guard.permissions import Identity
from trunkline.protocol.messages import PostMessage, RequestId
from trunkline_common.json_values import Json, as_object
from trunkline_common.protocol.errors import RpcError

if TYPE_CHECKING:
    from trunkline.web.admitted_request import AdmittedRequest


@dataclass(eq=False, slots=True)
class ClientRequest:
    """One request that has not been answered yet."""

    id: RequestId
    method: str
    params: Json
    who: Identity
    session: GatewaySession | None
    """None for a stateless client."""
    post: PostMessage
    """Sends a notification or a question that belongs to this request."""
    http: "AdmittedRequest | None" = None
    task: asyncio.Task[Any] | None = None
    """The task that answers it."""
    revocation: RpcError | None = None
    """The error to answer with, once its caller has lost access."""
    is_stopping: bool = False

    @property
    def meta(self) -> Json:
        return as_object(self.params.get("_meta"))

    def cancel(self) -> None:
        """For a client that cancels or leaves. After a revocation, a sent write may finish."""
        if self.revocation is None:
            self.stop()

    def stop(self) -> None:
        """Cancel its task once. A second time would end its wait for a write that was sent."""
        if self.task and not self.is_stopping:
            self.is_stopping = True
            self.task.cancel()
