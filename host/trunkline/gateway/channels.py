"""Sending notifications and questions to a client, during one of the client's requests."""

import asyncio
import secrets

from trunkline.gateway.client_request import ClientRequest
from trunkline.gateway.sessions import relayable_capabilities
from trunkline.protocol import shapes
from trunkline.protocol.messages import notification
from trunkline.registry.time_limits import ANSWER_TIMEOUT_SECONDS
from trunkline.sources.channel import LOG_LEVELS, PROGRESS, QUESTIONS
from trunkline.sources.errors import Lost, NotSent
from trunkline_common.json_values import Json, as_object
from trunkline_common.protocol import errors, revisions
from trunkline_common.protocol.errors import RpcError

_IMPLIED_DETAILS = ("form",)
"""What a capability means when it is declared with no details."""
_ANSWER_SHAPES = {
    "elicitation/create": shapes.ElicitResult,
    "sampling/createMessage": shapes.SamplingResult,
    "roots/list": shapes.RootsResult,
}
_MALFORMED = "The client's answer is malformed."


class RequestChannel:
    """The `ClientChannel` of one request. It sends each question as a request to the client.

    That needs a session. For a stateless client, see `InputRequiredChannel`.
    """

    def __init__(self, request: ClientRequest) -> None:
        self.principal, self.person = request.who
        self.session, self.meta, self._http = request.session, request.meta, request.http
        self.request: ClientRequest | None = request
        """The open request, if there is one."""
        self.on_stdio, self.revoked = request.http is None, False
        if self.session:
            self.capabilities = self.session.capabilities
        else:
            declared = self.meta[revisions.CLIENT_CAPABILITIES_META_KEY]
            self.capabilities = relayable_capabilities(declared)

    @property
    def is_local(self) -> bool:
        return self._http is None or self._http.is_local

    @property
    def client_name(self) -> str | None:
        if self.session:
            return self.session.client_name
        name = as_object(self.meta.get(revisions.CLIENT_INFO_META_KEY)).get("name")
        return name if isinstance(name, str) else None

    @property
    def log_level(self) -> str | None:
        if self.session:
            return self.session.log_level or "info"
        level = self.meta.get(revisions.LOG_LEVEL_META_KEY)
        return level if level in LOG_LEVELS else None

    @property
    def can_elicit(self) -> bool:
        return "form" in self.capabilities.get("elicitation", {})

    async def ask(self, questions: dict[str, Json]) -> dict[str, Json]:
        self.check_capabilities(questions)
        answers = await asyncio.gather(*map(self._ask, questions.values()))
        return dict(zip(questions, answers, strict=True))

    def revoke(self) -> None:
        """Send nothing more, because the client has lost access."""
        self.request, self.session, self.capabilities, self.revoked = None, None, {}, True

    def check_capabilities(self, questions: dict[str, Json]) -> None:
        missing: dict[str, Json] = {}
        for name, detail in map(_capability_for, questions.values()):
            if name not in self.capabilities:
                missing.setdefault(name, {})
            if detail and detail not in self.capabilities.get(name, _IMPLIED_DETAILS):
                missing.setdefault(name, {})[detail] = {}
        if missing:
            names = (".".join([name, *details]) for name, details in missing.items())
            message = f"it needs a client that supports {' and '.join(names)}"
            data = {"requiredCapabilities": missing}
            raise RpcError(errors.MISSING_REQUIRED_CLIENT_CAPABILITY, message, data)

    def notify(self, method: str, params: Json) -> None:
        if method == "notifications/message":
            level, minimum = params.get("level"), self.log_level
            if not minimum or level not in LOG_LEVELS[LOG_LEVELS.index(minimum) :]:
                return
        if method != PROGRESS:
            self._post(notification(method, params))
        elif self.request and (token := self.meta.get("progressToken")) is not None:
            given = {key: value for key, value in params.items() if value is not None}
            self.request.post(notification(method, given | {"progressToken": token}))

    def _post(self, message: Json) -> bool:
        """With the request if its response is still open, and otherwise in the session."""
        if self.request and self.request.post(message):
            return True
        return self.session is not None and self.session.post(message)

    async def _ask(self, question: Json) -> Json:
        if self.session is None:
            raise no_open_request()
        method, params = question["method"], as_object(question.get("params"))
        if params.get("mode") == "url":  # 2025-11-25 requires this, and the next revision has none
            params = {"elicitationId": secrets.token_hex(8)} | params
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT_SECONDS):
                answer = await self.session.questions.send(self._post, method, params, {})
        except TimeoutError:
            raise RpcError(errors.REQUEST_TIMEOUT, f"Request {method!r} timed out") from None
        except NotSent:
            raise no_open_request() from None
        except Lost:
            raise RpcError(errors.INVALID_PARAMS, _MALFORMED) from None
        if shapes.find_mismatch(_ANSWER_SHAPES[method], answer):
            raise RpcError(errors.INVALID_PARAMS, _MALFORMED)
        return answer


def no_open_request() -> RpcError:
    return RpcError(errors.INTERNAL_ERROR, "The client cannot be asked: it has no open request.")


def _capability_for(question: object) -> tuple[str, str | None]:
    """What a client must declare to be asked this, such as elicitation with the mode url."""
    name = QUESTIONS.get(str(as_object(question).get("method")))
    params = as_object(as_object(question).get("params"))
    if name is None:
        raise RpcError(errors.INTERNAL_ERROR, "it asked for input of an unknown kind")
    if name == "elicitation":
        return name, str(params.get("mode") or "form")
    uses_tools = name == "sampling" and (params.get("tools") or params.get("toolChoice"))
    return name, "tools" if uses_tools else None
