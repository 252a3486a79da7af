"""Drafts: what someone typed in a form that was not accepted because its session had ended."""

import json
import secrets
from dataclasses import asdict, dataclass
from datetime import timedelta
from urllib.parse import unquote, urlsplit

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from trunkline.console.services import services_of
from trunkline.guard.permissions import Identity
from trunkline.registry.credentials import is_credential_name
from trunkline.sources.encryption import MIN_KEY_CHARS, Cipher
from trunkline.store.rows import CredentialKey, new_id, now
from trunkline.store.sessions import SessionRow

_COOKIE = "drafts"
_SECONDS = 3600
_MAX_PER_PERSON = 10


@dataclass(frozen=True)
class Draft:
    """A form that was not sent."""

    page: str
    """The address of the page that has the form."""
    action: str
    """The path that it is sent to."""
    values: dict[str, list[str]]
    had_secret: bool
    """A field for a secret was filled in. Its value is not among the others."""


class Drafts:
    """The drafts of the browser that sent a request. Only that browser has their key."""

    def __init__(self, request: Request) -> None:
        services = services_of(request)
        self._request, self._runtime = request, services.runtime
        self._cookies = services.sessions.cookies(request)
        key = self._cookies.get(_COOKIE)
        self._key = key if len(key.strip()) >= MIN_KEY_CHARS else None

    async def keep(self, response: Response, owner: Identity, form: FormData, page: str) -> None:
        await self._runtime.credentials.of(owner.person)
        mask = self._runtime.policy.masks.of(owner.person).all_credentials
        values: dict[str, list[str]] = {}
        had_secret = False
        for name, value in form.multi_items():
            if _is_for_secret(name):
                had_secret = had_secret or bool(value)
            elif name != "csrf":
                values.setdefault(name, []).append(mask.text(str(value).replace("\r\n", "\n")))
        draft = Draft(page, self._request.scope["path"], values, had_secret)
        key, id_ = self._key or secrets.token_urlsafe(), new_id("draft")
        data = {"encrypted": Cipher(key).encrypt(_place(owner.person), json.dumps(asdict(draft)))}
        expires = now() + timedelta(seconds=_SECONDS)
        row = SessionRow(id_, owner.person, owner.principal, data, expires)
        await self._runtime.store.write(
            lambda t: t.sessions.add(row, "draft", limit=_MAX_PER_PERSON)
        )
        self._cookies.put(response, _COOKIE, key, _SECONDS)

    async def newest_page(self, person: str) -> str:
        """Empty if the person has no draft."""
        return next((draft.page for draft in (await self._read(person)).values()), "")

    async def take(self, person: str) -> Draft | None:
        """The person's newest draft for the page that is asked for. It is given only once."""
        for id_, draft in (await self._read(person)).items():
            if unquote(urlsplit(draft.page).path) == self._request.scope["path"]:
                await self._remove(id_)
                return draft
        return None

    async def _remove(self, id_: str) -> None:
        await self._runtime.store.write(lambda t: t.sessions.remove(id_))

    async def _read(self, person: str) -> dict[str, Draft]:
        """By id, newest first."""
        if self._key is None:
            return {}
        rows = await self._runtime.store.read(lambda t: t.sessions.of_person(person, "draft"))
        return {
            row.id: Draft(**json.loads(text))
            for row in rows
            if (text := Cipher(self._key).decrypt(_place(person), row.data["encrypted"]))
        }


def _is_for_secret(field: str) -> bool:
    """A field that is only called `key` usually has the key of a record, such as a ticket."""
    name = field.rpartition(".")[2]
    return is_credential_name(name) and name.lower() not in ("key", "keys")


def _place(person: str) -> CredentialKey:
    return CredentialKey(person, "draft", "")
