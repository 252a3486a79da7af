"""Where each operation is sent. The registry's credentials go to one origin only."""

from ipaddress import ip_address

import httpx2

from trunkline.registry.openapi_settings import OpenApiSettings
from trunkline.sources.openapi.errors import DocumentError, UnusableOperation
from trunkline.sources.openapi.operations import Api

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
    return target.scheme == "http" and _is_loopback(start) and _is_loopback(target)


class Addresses:
    """The base URL of each operation, from the registry's `url` and the document's `servers`."""

    def __init__(self, settings: OpenApiSettings, api: Api, document_name: str) -> None:
        """Raises `DocumentError` if the registry must give a `url`."""
        self._has_credentials = bool(settings.headers or settings.query)
        self._fetched_from = httpx2.URL(settings.openapi) if settings.is_fetched else None
        self._chosen = httpx2.URL(settings.url) if settings.url else None
        self._document_servers = api.servers
        own_servers = (operation.servers for operation in api.operations.values())
        servers = api.servers
        if not servers and all(operation.servers for operation in api.operations.values()):
            servers = next(own_servers, ())
        try:
            self._default = self._chosen or self._check_allowed(self._pick(servers or ("/",)))
        except UnusableOperation as error:
            raise DocumentError(f"{document_name}: {error}") from None

    def base_url(self, own_servers: tuple[str, ...]) -> httpx2.URL:
        """Raises `UnusableOperation`."""
        if not own_servers or set(own_servers) & set(self._document_servers):
            return self._default
        if self._chosen:
            return self._under_chosen(self._chosen, own_servers)
        url = self._pick(own_servers)
        if url.host == _UNKNOWN_HOST.host:
            return self._default.copy_with(path=url.path)
        if origin(url) != origin(self._default) and self._has_credentials:
            raise _served_elsewhere(url)
        return self._check_allowed(url)

    def _under_chosen(self, chosen: httpx2.URL, own_servers: tuple[str, ...]) -> httpx2.URL:
        """`url` stands for the document's server. An operation's own may have another path."""
        own, usual = self._parse(own_servers[0]), self._parse([*self._document_servers, ""][0])
        if own is None or usual is None or not self._document_servers:
            return chosen
        if origin(own) == origin(chosen):
            return chosen.copy_with(path=own.path)
        is_relative = "//" not in own_servers[0]
        if origin(own) != origin(usual) and not is_relative:
            if origin(chosen) == origin(usual):
                raise _served_elsewhere(own)
            return chosen  # it stands in for the whole API, as a test server does
        chosen_path, usual_path = chosen.path.rstrip("/"), usual.path.rstrip("/")
        if not chosen_path.endswith(usual_path):
            raise _served_elsewhere(own if own.host != _UNKNOWN_HOST.host else own.path)
        return chosen.copy_with(path=chosen_path.removesuffix(usual_path) + own.path)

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


def _served_elsewhere(address: object) -> UnusableOperation:
    return UnusableOperation(
        f"it is served at {address}, which is not this entry's address. Give it an entry of its "
        "own, with `url` and `only`"
    )


def _is_loopback(url: httpx2.URL) -> bool:
    try:
        return ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"
