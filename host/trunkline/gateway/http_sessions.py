"""The sessions of clients on HTTP, from `initialize` until a DELETE, idleness or a revocation."""

import secrets
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager

from trunkline.gateway.client_request import ClientRequest
from trunkline.gateway.http_requests import HttpRefusal
from trunkline.gateway.http_response import McpResponse
from trunkline.gateway.sessions import GatewaySession
from trunkline.web.authentication import Grant
from trunkline_common.json_values import Json
from trunkline_common.protocol.errors import INTERNAL_ERROR, RpcError

IDLE_SECONDS = 1800
MAX_SESSIONS = 10_000
NO_SESSION_ID = "Send initialize first, and then its Mcp-Session-Id header."


class HttpSession:
    """A client's session, with what only HTTP needs: an id, a grant and a stream."""

    def __init__(self, grant: Grant) -> None:
        self.id = secrets.token_hex(16)
        self.grant = grant
        """That of its latest request, so that a session outlives a JWT that is renewed."""
        self.state = GatewaySession(grant.who, self._post)
        self.stream: McpResponse | None = None
        """The response to its GET."""
        self._running: set[ClientRequest] = set()
        self._uses, self._last_used = 0, time.monotonic()

    @property
    def is_over(self) -> bool:
        if (loss := self.grant.access_loss()) and not loss.is_renewable:
            return True
        is_unused = not self._uses and not self._running
        return is_unused and time.monotonic() - self._last_used > IDLE_SECONDS

    @contextmanager
    def in_use(self) -> Generator[None]:
        self._uses += 1
        try:
            yield
        finally:
            self._uses -= 1
            self._last_used = time.monotonic()

    def track(self, request: ClientRequest) -> None:
        assert request.task
        self._running.add(request)
        request.task.add_done_callback(lambda _: self._running.discard(request))

    def cancel(self, request_id: object) -> None:
        for request in self._running:
            if str(request.id) == str(request_id):
                request.cancel()

    def close(self) -> None:
        for request in self._running:
            request.cancel()
        self.state.questions.fail_all()
        if self.stream:
            self.stream.end()

    def _post(self, message: Json) -> bool:
        return self.stream is not None and self.stream.post(message)


class HttpSessions:
    """The open sessions, by id."""

    def __init__(self, on_end: Callable[[GatewaySession], None]) -> None:
        self._on_end = on_end
        self._by_id: dict[str, HttpSession] = {}

    def add(self, session: HttpSession) -> None:
        if len(self._by_id) >= MAX_SESSIONS:
            raise HttpRefusal(503, RpcError(INTERNAL_ERROR, "Too many open sessions"))
        self._by_id[session.id] = session

    def find(self, id_: str | None, grant: Grant) -> HttpSession:
        """Only who began a session may use it. Nobody else learns that it exists."""
        if id_ is None:
            raise HttpRefusal(400, NO_SESSION_ID)
        session = self._by_id.get(id_)
        if session is None or session.state.who != grant.who:
            raise HttpRefusal(404, "Session not found")
        session.grant = grant
        return session

    def end(self, session: HttpSession) -> None:
        self._by_id.pop(session.id, None)
        self._on_end(session.state)
        session.close()

    def end_those_over(self) -> None:
        for session in [one for one in self._by_id.values() if one.is_over]:
            self.end(session)
