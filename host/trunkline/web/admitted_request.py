"""An HTTP request that `AccessMiddleware` has admitted."""

from dataclasses import dataclass

from starlette.types import Scope

from trunkline.web.authentication import GRANT, Grant
from trunkline.web.revocable_response import RESPONSE, RevocableResponse
from trunkline_common.server_kit.http_access import is_loopback, was_forwarded


@dataclass(frozen=True, slots=True)
class AdmittedRequest:
    """A typed view of its ASGI scope."""

    scope: Scope

    @property
    def grant(self) -> Grant:
        return self.scope[GRANT]

    @property
    def response(self) -> RevocableResponse:
        return self.scope[RESPONSE]

    @property
    def is_local(self) -> bool:
        address = (self.scope.get("client") or [""])[0]
        return is_loopback(address) and not was_forwarded(self.scope)
