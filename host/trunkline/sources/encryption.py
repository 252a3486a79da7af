"""Encrypting people's credentials for the store. The key is kept outside the store."""

import base64
import hashlib
import json
import os
import secrets
import tempfile
from contextlib import suppress

from cryptography.fernet import Fernet, InvalidToken

from trunkline.registry.locations import KEY_VARIABLE, key_path
from trunkline.store.rows import CredentialKey
from trunkline_common.errors import Code, Failure

MIN_KEY_CHARS = 32


class Cipher:
    """Fernet, with the key from `TRUNKLINE_KEY` or else from this user's key file."""

    def __init__(self, key: str | None) -> None:
        """`key` is the variable's value."""
        self._key = key

    def encrypt(self, place: CredentialKey, value: str) -> str:
        """The place is encrypted too, so a row that is copied to another person cannot be read."""
        fernet = self._fernet(create=True)
        assert fernet
        return fernet.encrypt(json.dumps([*place, value]).encode()).decode()

    def decrypt(self, place: CredentialKey, encrypted: str) -> str | None:
        """None if it was encrypted with another key, or for another place."""
        with suppress(InvalidToken):
            if fernet := self._fernet(create=False):
                *stored_place, value = json.loads(fernet.decrypt(encrypted.encode()))
                return value if tuple(stored_place) == place else None
        return None

    def _fernet(self, *, create: bool) -> Fernet | None:
        key, origin = self._key, KEY_VARIABLE
        if key is None:
            key, origin = _read_key_file(create=create), str(key_path())
        if key is None:
            return None
        if len(key.strip()) < MIN_KEY_CHARS:
            raise Failure(
                Code.UNAVAILABLE,
                f"The key in {origin} must be {MIN_KEY_CHARS} or more random characters. Make one "
                'with `python -c "import secrets; print(secrets.token_urlsafe())"`.',
            )
        self._key = key
        return Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.strip().encode()).digest()))


def _read_key_file(*, create: bool) -> str | None:
    path = key_path()
    try:
        if create and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # The link appears whole, and of two processes that race only one makes it.
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
                draft.write(f"{secrets.token_urlsafe(32)}\n")
                draft.flush()
                os.fsync(draft.fileno())
                with suppress(FileExistsError):
                    path.hardlink_to(draft.name)
        return path.read_text(errors="replace") if path.exists() else None
    except OSError as error:
        message = f"The key file {path} cannot be used: {error.strerror}. Set {KEY_VARIABLE}."
        raise Failure(Code.UNAVAILABLE, message) from None
