"""Noting each HTTP response of a server in the `HttpExchange` of its request."""

import httpx2

from trunkline.sources.mcp.bodies import RepairedBody
from trunkline.sources.mcp.exchange import OVER_SSE, HttpExchange, current_exchange
from trunkline.sources.retry_after import seconds_until

_ERROR_TEXT_BYTES = 2000


class ResponseHook:
    """The response hook of one HTTP client. It fills in the current `HttpExchange`."""

    def __init__(self) -> None:
        self._routes: set[tuple[str, str]] = set()
        """Redirects that requests other than calls met, such as from /mcp to /mcp/."""

    async def __call__(self, response: httpx2.Response) -> None:
        content_type = response.headers.get("content-type", "").lower()
        is_event_stream = "event-stream" in content_type
        RepairedBody.install(response, is_event_stream=is_event_stream)
        if (current := current_exchange.get()) and response.request.method == "POST":
            current.status, current.content_type = response.status_code, content_type
            current.has_session_id = "mcp-session-id" in response.headers
            current.over_sse = OVER_SSE in response.request.extensions
            current.retry_after = seconds_until(response.headers.get("retry-after"))
            challenge = response.headers.get("www-authenticate", "")
            current.offers_oauth = "resource_metadata" in challenge
            if response.has_redirect_location:
                self._limit_redirect(response, current)
            if response.is_error and not is_event_stream:
                body = (await response.aread())[:_ERROR_TEXT_BYTES].decode(errors="replace")
                current.error_text = "" if '"jsonrpc"' in body else body

    def _limit_redirect(self, response: httpx2.Response, current: HttpExchange) -> None:
        """A server may do the work and then redirect. Only a known route proves that it did not."""
        route = (response.request.url.path, response.headers["location"].partition("?")[0])
        if not current.is_tool_call:
            self._routes.add(route)
        elif current.is_write and route not in self._routes:
            del response.headers["location"]
