"""How requests to a server at a URL are signed and sent."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx2


@dataclass(frozen=True)
class HttpAccess:
    """What signs the requests, and the sockets that they share with other persons' requests."""

    auth: "httpx2.Auth | None" = None
    pool: "httpx2.AsyncBaseTransport | None" = None
