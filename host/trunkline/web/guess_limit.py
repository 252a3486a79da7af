"""Slowing down callers who guess tokens, without locking out those who have one."""

import logging
import math
import time
from collections.abc import Hashable, Sequence
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address

from cachetools import LRUCache
from starlette.types import Scope

log = logging.getLogger(__name__)

GUESSES_PER_ADDRESS, GUESSES_IN_ALL = 10, 300
"""Wrong tokens in a minute. That many may also come at once."""
UNGUESSABLE_CHARS = 32
"""A right token of this length needs no protection, so it is never made to wait."""
MAX_ENTRIES = 50_000
_EVERYONE = "*"

Network = IPv4Network | IPv6Network


class GuessLimit:
    """Token buckets of wrong tokens: one for each address, and one for all. They are in memory.

    While a bucket is empty, a right token is refused like a wrong one. Otherwise the answer would
    still tell a guesser which is which. A token that already worked for the caller is let in.
    """

    def __init__(self) -> None:
        self.proxies: Sequence[Network] = ()
        """Those whose X-Forwarded-For is believed."""
        self._full_at = LRUCache[Hashable, float](MAX_ENTRIES)
        self._working = LRUCache[int, bool](MAX_ENTRIES)

    def wait_before(self, scope: Scope, token: str) -> int:
        """The seconds until this caller may try the token. 0 if it may be checked now."""
        if len(token) >= UNGUESSABLE_CHARS or self._working.get(_use_of(scope, token)):
            return 0
        return self._wait_of(self._address(scope))

    def note_right(self, scope: Scope, token: str) -> None:
        if len(token) < UNGUESSABLE_CHARS and (use := _use_of(scope, token)) not in self._working:
            self._working[use] = True

    def note_wrong(self, scope: Scope, token: str) -> int:
        """The seconds that the caller must be told to wait. 0 if it may be told of its mistake."""
        self._working.pop(_use_of(scope, token), None)
        address = self._address(scope)
        # A client that keeps sending an old token must not use up the tries of its neighbours.
        repeats = (address, hash(token))
        if repeats in self._full_at:
            if not (wait := self._wait(repeats, GUESSES_PER_ADDRESS)):
                self._take(repeats, GUESSES_PER_ADDRESS)
            return wait
        if wait := self._wait_of(address):
            return wait
        self._take(repeats, GUESSES_PER_ADDRESS)
        self._take(address, GUESSES_PER_ADDRESS)
        self._take(_EVERYONE, GUESSES_IN_ALL)
        if self._wait_of(address):
            log.warning("Too many wrong tokens were tried, the last from %s.", address)
        return 0

    def _wait_of(self, address: str) -> int:
        return max(self._wait(address, GUESSES_PER_ADDRESS), self._wait(_EVERYONE, GUESSES_IN_ALL))

    def _wait(self, bucket: Hashable, per_minute: int) -> int:
        owed = self._full_at.get(bucket, -math.inf) - time.monotonic()
        return math.ceil(max(0, round(owed + 60 / per_minute - 60, 3)))

    def _take(self, bucket: Hashable, per_minute: int) -> None:
        start = max(self._full_at.get(bucket, -math.inf), time.monotonic())
        self._full_at[bucket] = start + 60 / per_minute

    def _address(self, scope: Scope) -> str:
        """The nearest hop that is not one of our proxies. One IPv6 caller may have a whole /64."""
        found = "an unknown address"
        for hop in reversed(_hops(scope)):
            try:
                address = ip_address(hop)
            except ValueError:
                break
            if isinstance(address, IPv6Address):
                address = address.ipv4_mapped or address
            is_v6 = isinstance(address, IPv6Address)
            found = str(IPv6Network((int(address), 64), strict=False) if is_v6 else address)
            if not any(address in proxy for proxy in self.proxies):
                break
        return found


def _use_of(scope: Scope, token: str) -> int:
    """A token with its sender. Behind a proxy that we do not know of, the hops still differ."""
    return hash((token, *_hops(scope)))


def _hops(scope: Scope) -> list[str]:
    """The addresses that the request came through. Only the last is certain."""
    hops: list[str] = []
    for name, value in scope["headers"]:
        if name == b"x-forwarded-for":
            hops += [_without_port(hop.strip()) for hop in value.decode("latin-1").split(",")]
    client = scope.get("client")
    return [*hops, client[0] if client else ""]


def _without_port(hop: str) -> str:
    if hop.startswith("["):
        return hop[1:].partition("]")[0]
    return hop.partition(":")[0] if hop.count(":") == 1 else hop
