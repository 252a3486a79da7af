"""The cookies that signing in needs, and the address at which the browser sees the console."""

from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response

from trunkline.registry.schema import GatewaySettings
from trunkline.registry.sign_in_settings import SESSION_SECONDS
from trunkline.web.access import CONSOLE_PATH
from trunkline_common.server_kit.http_access import is_loopback, was_forwarded


class Cookies:
    """The cookies of the browser that sent a request."""

    def __init__(self, request: Request, gateway: GatewaySettings) -> None:
        self._request, self._gateway = request, gateway

    def get(self, kind: str) -> str:
        return self._request.cookies.get(self._name(kind), "")

    def put(
        self, response: Response, kind: str, value: str, seconds: int = SESSION_SECONDS
    ) -> None:
        """An empty value removes it."""
        request = self._request
        is_https = (self._gateway.url or "").startswith("https:") and not _names_loopback(request)
        response.set_cookie(
            self._name(kind),
            value,
            max_age=seconds if value else 0,
            path=CONSOLE_PATH,
            httponly=True,
            samesite="lax",
            secure=is_https or request.headers.get("x-forwarded-proto") == "https",
        )

    def _name(self, kind: str) -> str:
        """Browsers share cookies between ports, so the name includes the port."""
        return f"trunkline_{kind}_{self._request.url.port or 0}"


def public_address(request: Request, gateway: GatewaySettings, path: str) -> str:
    """For a browser to come back to from another site. It must get the same cookies there."""
    is_on_this_machine = _names_loopback(request) and not was_forwarded(request.scope)
    parts = urlsplit(gateway.url if gateway.url and not is_on_this_machine else str(request.url))
    return f"{parts.scheme}://{parts.netloc}{CONSOLE_PATH}{path}"


def _names_loopback(request: Request) -> bool:
    return is_loopback(request.url.hostname or "")
