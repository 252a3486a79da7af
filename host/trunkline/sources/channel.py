"""The way to reach the client whose request a source is working on."""

from typing import Protocol, get_args

from trunkline.protocol.messages import LogLevel
from trunkline_common.json_values import Json

QUESTIONS = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
"""What a server may ask of a client, and the capability that each needs."""

PROGRESS = "notifications/progress"
NOTICES = ("notifications/message", "notifications/elicitation/complete")
"""The other notifications of a server that are for one client."""
LOG_LEVELS: tuple[str, ...] = get_args(LogLevel)


class ClientChannel(Protocol):
    """A gateway client, as a source sees it during one of that client's requests."""

    @property
    def principal(self) -> str: ...

    @property
    def person(self) -> str: ...

    @property
    def on_stdio(self) -> bool:
        """Whether the client started this host, and so is on this machine."""
        ...

    @property
    def is_local(self) -> bool:
        """Whether the client is on this machine, as far as its request shows."""
        ...

    @property
    def session(self) -> object | None:
        """The same for all requests of a client, if its revision has sessions (to 2025-11-25)."""
        ...

    @property
    def revoked(self) -> bool:
        """Whether the client has lost its access since it made the request."""
        ...

    @property
    def capabilities(self) -> Json:
        """Those of the client's that pass through."""
        ...

    @property
    def log_level(self) -> str | None: ...

    async def ask(self, questions: dict[str, Json]) -> dict[str, Json]:
        """Each has a `method` and `params`. Raises `RpcError` if the client cannot answer."""
        ...

    def notify(self, method: str, params: Json) -> None:
        """Pass on progress or a log message."""
        ...
