"""Each person's own secrets and sign-ins, as this process knows them from the store."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from typing_extensions import TypedDict

from trunkline.registry.document import format_suggestion
from trunkline.registry.loader import Registry
from trunkline.registry.locations import KEY_VARIABLE
from trunkline.registry.personal_secrets import SECRET_NAME
from trunkline.registry.secrets import Secrets
from trunkline.sources.disk_cache import DiskCache
from trunkline.store.rows import CredentialKey, StoredCredential, iso
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure, UsageError

if TYPE_CHECKING:
    from trunkline.sources.encryption import Cipher
    from trunkline.store.transaction import Transaction

log = logging.getLogger(__name__)

SECRET, SIGN_IN = "secret", "sign-in"
"""A sign-in's row has a server's URL as its name. It says only that the person has tokens there."""
MAX_SECRET_CHARS = 32_000
_MAX_AGE_SECONDS = 0.1
"""How long another process's change may go unnoticed."""
_MAX_WAIT_SECONDS = 2
"""How long calls wait for a store that does not answer. They then use the last copy."""


class SecretRow(TypedDict):
    """A secret that a person has set or that a server needs. It never has the value."""

    name: str
    status: Literal["set", "missing", "unreadable"]
    """`unreadable` is one that was encrypted with another key."""
    updated: str | None
    servers: list[str]


@dataclass(frozen=True, eq=False)
class PersonalCredentials:
    """One person's credentials at one time. A change makes a new object."""

    stored: tuple[StoredCredential, ...] = ()
    values: dict[tuple[str, str], str | None] = field(
        default_factory=dict[tuple[str, str], str | None], repr=False
    )
    """By kind and name. None for one that was encrypted with another key."""


_NO_CREDENTIALS = PersonalCredentials()


class Credentials:
    """Sets and forgets credentials, and keeps a copy that follows the store."""

    def __init__(
        self,
        store: Store,
        cache: DiskCache,
        registry: Callable[[], Registry],
        masks: Callable[[], Secrets],
    ) -> None:
        self.store, self._cache, self._registry, self._masks = store, cache, registry, masks
        self.version: str | None = None
        """Changes when anyone's credentials do."""
        self._stored: dict[str, tuple[StoredCredential, ...]] = {}
        self._decrypted: dict[str, PersonalCredentials] = {}
        self._read_at: float | None = None
        self._reading = asyncio.Lock()
        self._refreshing: asyncio.Task[None] | None = None
        self._wait_until = 0.0

    @cached_property
    def cipher(self) -> "Cipher":
        from trunkline.sources.encryption import Cipher

        return Cipher(self._registry().encryption_key)

    async def of(self, person: str) -> PersonalCredentials:
        """From now on the person's secrets are masked. Raises `Failure` if none can be read."""
        await self.refresh()
        stored, known = self._stored.get(person, ()), self._decrypted.get(person, _NO_CREDENTIALS)
        if known.stored == stored and None not in known.values.values():
            return known
        values = {one.key[1:]: self.cipher.decrypt(one.key, one.encrypted) for one in stored}
        if (stored, values) != (known.stored, known.values):
            known = self._decrypted[person] = PersonalCredentials(stored, values)
            for (kind, name), value in values.items():
                if kind == SECRET and value:
                    self._masks().learn_personal(person, value, f"${{secrets.{name}}}")
        return known

    async def refresh(self) -> None:
        """One small read serves all persons. While the store is down, the last copy is used."""
        if self._is_fresh():
            return
        if self._read_at is None:
            await self._read(unless_fresh=True)
            return
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._try_to_read())
            self._wait_until = time.monotonic() + _MAX_WAIT_SECONDS
        await asyncio.wait([self._refreshing], timeout=self._wait_until - time.monotonic())

    async def close(self) -> None:
        if self._refreshing:
            self._refreshing.cancel()
            await asyncio.wait([self._refreshing])

    async def secrets_of(self, person: str) -> list[SecretRow]:
        own, needed = await self.of(person), self._servers_by_secret()
        stored = {one.key.name: one for one in own.stored if one.key.kind == SECRET}
        rows: list[SecretRow] = []
        for name in sorted(stored | needed):
            status, updated = "missing", None
            if name in stored:
                status = "unreadable" if own.values[SECRET, name] is None else "set"
                updated = iso(stored[name].updated)
            rows.append(
                {
                    "name": name,
                    "status": status,
                    "updated": updated,
                    "servers": needed.get(name, []),
                }
            )
        return rows

    async def set_secret(self, person: str, name: str, value: str) -> None:
        _check_secret(name, value := value.strip())
        if name not in (needed := self._servers_by_secret()):
            hint = format_suggestion(name, needed) if needed else ""
            log.warning("No server of the registry uses the secret %s. %s", name, hint)
        await self.refresh()
        self._warn_of_another_key(person)
        await self._set(CredentialKey(person, SECRET, name), value)

    async def forget_secret(self, person: str, name: str) -> None:
        if not (
            SECRET_NAME.fullmatch(name) and await self._set(CredentialKey(person, SECRET, name))
        ):
            raise Failure(Code.NO_DATA, f"{person} has no secret {name}.")

    async def forget_all(self, person: str) -> None:
        """Their secrets and sign-ins, also to the console and to servers that are gone."""

        def remove(t: "Transaction") -> bool:
            had_sessions = t.sessions.remove_all_of(person)
            return t.credentials.remove_all_of(person) or had_sessions

        if not await self._change(person, remove):
            raise Failure(Code.NO_DATA, f"{person} has no secrets and no sign-ins.")

    async def note_sign_in(self, person: str, url: str, *, is_signed_in: bool) -> None:
        """Connections with the person's earlier tokens end, in every process."""
        value = secrets.token_hex(8) if is_signed_in else None
        await self._set(CredentialKey(person, SIGN_IN, url), value)

    async def _set(self, key: CredentialKey, value: str | None = None) -> bool:
        """None removes it. Returns whether it was there."""
        encrypted = value and self.cipher.encrypt(key, value)

        def job(t: "Transaction") -> bool:
            was_there = t.credentials.remove(key)
            if encrypted:
                t.credentials.put(key, encrypted)
            return was_there

        return await self._change(key.person, job)

    async def _change(self, person: str, change: Callable[["Transaction"], bool]) -> bool:
        def job(t: "Transaction") -> bool:
            t.credentials.note_change()
            return change(t)

        was_there = await self.store.write(job)
        await self._read(unless_fresh=False)
        self._cache.of(person).clear()
        return was_there

    async def _try_to_read(self) -> None:
        try:
            await self._read(unless_fresh=True)
        except Failure:
            self._read_at = time.monotonic() + 1

    async def _read(self, *, unless_fresh: bool) -> None:
        async with self._reading:
            if unless_fresh and self._is_fresh():
                return
            began = time.monotonic()
            version, rows = await self.store.read(self._read_if_changed)
            if rows is not None:
                self._stored = {}
                for row in rows:
                    self._stored[row.key.person] = (*self._stored.get(row.key.person, ()), row)
            self.version, self._read_at = version, began

    def _is_fresh(self) -> bool:
        return self._read_at is not None and time.monotonic() - self._read_at < _MAX_AGE_SECONDS

    def _read_if_changed(
        self, t: "Transaction"
    ) -> tuple[str | None, list[StoredCredential] | None]:
        version = t.credentials.version()
        return version, None if version == self.version else t.credentials.of_kinds(
            [SECRET, SIGN_IN]
        )

    def _servers_by_secret(self) -> dict[str, list[str]]:
        servers: dict[str, list[str]] = {}
        for server, settings in self._registry().settings.enabled_servers.items():
            for name in settings.secret_names:
                servers.setdefault(name, []).append(server)
        return servers

    def _warn_of_another_key(self, person: str) -> None:
        others = (row for name, rows in self._stored.items() if name != person for row in rows)
        newest = max(others, key=lambda row: row.updated, default=None)
        if newest and self.cipher.decrypt(newest.key, newest.encrypted) is None:
            log.warning(
                "Other credentials in this store were encrypted with another key. A gateway that "
                "has that key cannot read this one. Give every process the same %s.",
                KEY_VARIABLE,
            )


def _check_secret(name: str, value: str) -> None:
    if not SECRET_NAME.fullmatch(name):
        raise UsageError(
            "A secret's name is 1 to 64 letters, digits, _ or -, and starts with a letter or _."
        )
    if not 0 < len(value) <= MAX_SECRET_CHARS:
        raise UsageError(f"A secret's value has 1 to {MAX_SECRET_CHARS:,} characters.")
    if not all(line.replace("\t", " ").isprintable() for line in value.splitlines()):
        raise UsageError("The value has a control character or an invisible one. Copy it again.")
