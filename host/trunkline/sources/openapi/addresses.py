"""Where each operation is sent. The registry's credentials go to one origin only."""

import httpx2

from trunkline.registry.openapi_settings import OpenApiSettings
from trunkline.sources.openapi.errors import DocumentError, UnusableOperation
from trunkline.sources.openapi.operations import Api
from trunkline_common.server_kit.http_access import is_loopback

_UNKNOWN_HOST = httpx2.URL("http://unknown.invalid/")
"""What a relative server of a file is relative to."""


def origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def may_lead_to(start: httpx2.URL, target: httpx2.URL) -> bool:
    """Whether a fetched document may have us send a request with no credentials to `target`.

    A certificate keeps it from naming a service inside the host's network, which trusts the host.
    """
    if origin(start) == origin(target) or target.scheme == "https":
        return True
    return target.scheme == "http" and is_loopback(start.host) and is_loopback(target.host)


class Addresses:
    """The base URL of each operation, from the registry's `url` and the document's `servers`."""

    def __init__(self, settings: OpenApiSettings, api: Api, document_name: str) -> None:
        """Raises `DocumentError` if the registry must give a `url`."""
        self._has_credentials = bool(settings.headers or settings.query)
        self._fetched_from = httpx2.URL(settings.openapi) if settings.is_fetched else None
        self._entry_url = httpx2.URL(settings.url) if settings.url else None
        self._document_servers = api.servers
        own_servers = (operation.servers for operation in api.operations.values())
        servers = api.servers
        if not servers and all(operation.servers for operation in api.operations.values()):
            servers = next(own_servers, ())
        try:
            self._default = self._entry_url or self._check_allowed(self._pick(servers or ("/",)))
        except UnusableOperation as error:
            raise DocumentError(f"{document_name}: {error}") from None

    def base_url(self, own_servers: tuple[str, ...]) -> httpx2.URL:
        """Raises `UnusableOperation`."""
        if not own_servers or set(own_servers) & set(self._document_servers):
            return self._default
        if self._entry_url:
            return self._own_server_under_url(self._entry_url, own_servers[0])
        url = self._pick(own_servers)
        if url.host == _UNKNOWN_HOST.host:
            return self._default.copy_with(path=url.path)
        if origin(url) != origin(self._default) and self._has_credentials:
            raise _served_elsewhere(url)
        return self._check_allowed(url)

    def _own_server_under_url(self, url: httpx2.URL, own_server: str) -> httpx2.URL:
        """The base URL of an operation that has a server of its own, if the entry has `url`.

        `url` replaces the document's main server. The examples have https://api.test/v1 as that.
        """
        own = self._parse(own_server)
        main = self._parse(self._document_servers[0]) if self._document_servers else None
        if own is None or main is None:
            return url  # nothing says how the two servers differ

        # `url` is on the operation's own host, so the operation's path is right as it is.
        if origin(own) == origin(url):
            return url.copy_with(path=own.path)

        # Only the path differs from the main server's, as in /v2 or https://api.test/v2.
        is_relative = "//" not in own_server
        if is_relative or origin(own) == origin(main):
            return _replace_main_path(url, main, own)

        # It is on another host, such as https://uploads.test. If `url` is the real API, its
        # credentials must not go there. Any other `url`, such as a test server's, takes all calls.
        if origin(url) == origin(main):
            raise _served_elsewhere(own)
        return url

    def _pick(self, servers: tuple[str, ...]) -> httpx2.URL:
        """The one that the document came from, or else the first."""
        urls = list(map(self._parse, servers))
        for url in urls:
            if url and self._fetched_from and origin(url) == origin(self._fetched_from):
                return url
        if urls[0] is None:
            raise UnusableOperation(f"its server {servers[0]!r:.200} is no HTTP address. Set `url`")
        return urls[0]

    def _parse(self, server: str) -> httpx2.URL | None:
        base = self._fetched_from or _UNKNOWN_HOST
        try:
            url = base.join(server).copy_with(query=None, fragment=None)
        except (httpx2.InvalidURL, ValueError):
            return None
        is_valid = url.scheme in ("http", "https") and url.host and (url.port or 0) < 1 << 16
        return url if is_valid and "{" not in server else None

    def _check_allowed(self, url: httpx2.URL) -> httpx2.URL:
        if url.host == _UNKNOWN_HOST.host:
            raise UnusableOperation("its `servers` has no full address of the API. Set `url`")
        source = self._fetched_from
        if source is None or origin(url) == origin(source):
            return url
        if self._has_credentials or not may_lead_to(source, url):
            raise UnusableOperation(
                f"it sends calls to {url}, which is not where it came from. If that is the API, "
                "set `url` to it"
            )
        return url


def _replace_main_path(url: httpx2.URL, main: httpx2.URL, own: httpx2.URL) -> httpx2.URL:
    """With /v1 as the main path and /v2 as its own, a `url` of /proxy/v1 gives /proxy/v2."""
    url_path, main_path = url.path.rstrip("/"), main.path.rstrip("/")
    if not url_path.endswith(main_path):
        raise _served_elsewhere(own.path if own.host == _UNKNOWN_HOST.host else own)
    return url.copy_with(path=url_path.removesuffix(main_path) + own.path)


def _served_elsewhere(address: object) -> UnusableOperation:
    return UnusableOperation(
        f"it is served at {address}, which is not this entry's address. Give it an entry of its "
        "own, with `url` and `only`"
    )
