"""The table of each person's credentials. It holds them only in encrypted form."""

import secrets
from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from trunkline.store.rows import CredentialKey, StoredCredential, now
from trunkline.store.tables import credentials

_c = credentials.c
_VERSION = CredentialKey("", "version", "")
"""This row has a new random value after each change that hosts must notice."""


class CredentialTable:
    """The queries on credentials, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def get(self, key: CredentialKey) -> str | None:
        is_current = _c.expires.is_(None) | (_c.expires > now())
        return self._conn.scalar(sa.select(_c.encrypted).where(_matches(key), is_current))

    def of_kinds(self, kinds: Collection[str]) -> list[StoredCredential]:
        query = credentials.select().where(_c.kind.in_(kinds)).order_by(_c.name)
        return [
            StoredCredential(
                CredentialKey(row.person, row.kind, row.name), row.encrypted, row.updated
            )
            for row in self._conn.execute(query)
        ]

    def put(self, key: CredentialKey, encrypted: str, expires: datetime | None = None) -> None:
        self.remove(key)
        values = {"encrypted": encrypted, "updated": now(), "expires": expires}
        self._conn.execute(credentials.insert(), key._asdict() | values)

    def remove(self, key: CredentialKey) -> bool:
        return self._conn.execute(credentials.delete().where(_matches(key))).rowcount == 1

    def remove_all_of(self, person: str) -> bool:
        return self._conn.execute(credentials.delete().where(_c.person == person)).rowcount > 0

    def version(self) -> str | None:
        return self.get(_VERSION)

    def note_change(self) -> None:
        self.put(_VERSION, secrets.token_hex(8))

    def purge_expired(self) -> None:
        self._conn.execute(credentials.delete().where(_c.expires < now()))


def _matches(key: CredentialKey) -> sa.ColumnElement[bool]:
    return (_c.person == key.person) & (_c.kind == key.kind) & (_c.name == key.name)
