"""The SDK's store of OAuth tokens, for sign-ins that belong to one person."""

from datetime import timedelta
from typing import TYPE_CHECKING

from mcp.client import oauth as sdk

from trunkline.sources.credentials import Credentials
from trunkline.store.rows import CredentialKey, now
from trunkline_common.errors import Failure

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

_KIND = "oauth"


class EncryptedOAuthStore:
    """An `OAuthStore` in the host's store, so that every replica has the same tokens."""

    def __init__(self, credentials: Credentials) -> None:
        self._store, self._cipher = credentials.store, credentials.cipher
        self._last_seen: dict[CredentialKey, str | None] = {}

    async def get(self, key: sdk.StoreKey, /) -> str | None:
        """While the store is down, a token that is still valid goes on working."""
        place = _place_of(key)
        try:
            self._last_seen[place] = await self._store.read(lambda t: self._read(t, place))
        except Failure:
            if place not in self._last_seen:
                raise
        return self._last_seen[place]

    async def compare_and_set(
        self, key: sdk.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        place = _place_of(key)
        encrypted = None if value is None else self._cipher.encrypt(place, value)

        def job(t: "Transaction") -> bool:
            if self._read(t, place) != expected:
                return False
            if encrypted is None:
                t.credentials.remove(place)
            else:
                expires = None if ttl is None else now() + timedelta(seconds=ttl)
                t.credentials.put(place, encrypted, expires)
            return True

        if was_set := await self._store.write(job):
            self._last_seen[place] = value
        return was_set

    def _read(self, t: "Transaction", place: CredentialKey) -> str | None:
        encrypted = t.credentials.get(place)
        return encrypted and self._cipher.decrypt(place, encrypted)


def _place_of(key: sdk.StoreKey) -> CredentialKey:
    return CredentialKey(key.context.user_id if key.context else "", _KIND, str(key))
