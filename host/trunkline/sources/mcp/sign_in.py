"""Signing a gateway's caller in to a server, in their own browser.

A link can be passed on. If someone else follows it, their tokens must not become the caller's.
A browser on this machine comes back to a loopback port, which no other machine's can. Any other
comes back to the gateway and is shown a code, which the caller must then enter in their client.
"""

import asyncio
import json
import secrets
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, quote, urljoin, urlsplit

from mcp.client import oauth as sdk

from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.channel import ClientChannel
from trunkline.sources.credentials import Credentials
from trunkline.sources.mcp.oauth import OAuthAccount
from trunkline.sources.mcp.oauth_messages import find_advice, reason_of
from trunkline.store.rows import CredentialKey, now
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object, compact_json, digest
from trunkline_common.protocol.errors import RpcError
from trunkline_common.server_kit.http_access import is_loopback

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

_STARTED, _RETURNED = "sign-in started", "sign-in returned"
"""Kinds of rows: a browser was sent to the issuer, or has come back and was given a code."""
_LIFETIME = timedelta(minutes=10)
_CODE_LETTERS, _CODE_LENGTH = "23456789ABCDEFGHJKMNPQRSTVWXYZ", 10
_WAIT_SECONDS = 45
"""How long a call waits for the browser. Many clients give up on a call after a minute."""


class SignIn:
    """One person's sign-in to one server."""

    def __init__(
        self, name: str, settings: ServerSettings, credentials: Credentials, person: str
    ) -> None:
        self._name, self._settings = name, settings
        self._credentials, self._person = credentials, person
        self._on_loopback: asyncio.Task[object] | None = None
        self._link: asyncio.Future[str] | None = None

    async def in_client(self, channel: ClientChannel, gateway_url: str | None) -> bool:
        """Have the client open the link. Returns whether the person then signed in."""
        link, needs_code = await self.start(channel, gateway_url)
        message = f"Sign in to {self._name}, so that its tools act as you."
        if await _elicit(channel, {"mode": "url", "url": link, "message": message}) is None:
            return False
        if not needs_code:
            assert self._on_loopback
            finished, _ = await asyncio.wait([self._on_loopback], timeout=_WAIT_SECONDS)
            return any(not task.cancelled() and task.result() for task in finished)
        field = {"type": "string", "title": "Code"}
        form = {
            "mode": "form",
            "message": f"Enter the code that your browser shows after you sign in to {self._name}.",
            "requestedSchema": {
                "type": "object",
                "properties": {"code": field},
                "required": ["code"],
            },
        }
        if (content := await _elicit(channel, form)) is None:
            return False
        await self.finish(str(content.get("code")))
        return True

    async def start(self, channel: ClientChannel, gateway_url: str | None) -> tuple[str, bool]:
        """The link to open, and whether the browser will show a code for `finish`."""
        is_public = gateway_url and not is_loopback(urlsplit(gateway_url).hostname or "")
        if channel.on_stdio or (channel.is_local and not is_public):
            return await self._start_on_loopback(), False
        if not gateway_url:
            raise self._failed("the browser has no address to come back to. Set `gateway.url`.")
        return await self._start_at_gateway(gateway_url), True

    async def finish(self, code: str) -> None:
        """With the code that the person's browser was shown."""
        place, store = _code_place(self._person, self._name, code), self._credentials.store
        encrypted = await store.read(lambda t: t.credentials.get(place))
        callback_url = encrypted and self._credentials.cipher.decrypt(place, encrypted)
        if not callback_url:
            raise self._failed("that code is wrong, or is more than ten minutes old.")
        try:
            await self._account().finish_at(callback_url)
        except sdk.OAuthError as error:
            raise self._explain(error) from None
        await store.write(lambda t: t.credentials.remove(place))

    def close(self) -> None:
        if self._on_loopback:
            self._on_loopback.cancel()

    async def _start_on_loopback(self) -> str:
        """The port stays open for five minutes, also after the call that opened it has ended."""
        if self._link is None or self._on_loopback is None or self._on_loopback.done():
            link = self._link = asyncio.get_running_loop().create_future()

            async def show(url: str) -> None:
                if not link.done():
                    link.set_result(url)

            async def sign_in() -> bool:
                try:
                    await self._account().sign_in(show)
                except sdk.OAuthError as error:
                    raise self._explain(error) from None
                return True

            self._on_loopback = asyncio.create_task(sign_in())
            # Retrieved, so that asyncio does not log a failure that nobody waits for.
            self._on_loopback.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([self._link, self._on_loopback], return_when="FIRST_COMPLETED")
        if self._on_loopback.done():
            self._on_loopback.result()
        return self._link.result()

    async def _start_at_gateway(self, gateway_url: str) -> str:
        has_client = self._settings.oauth and self._settings.oauth.client_id
        # An administrator registers a client's address by hand, so it must be known beforehand.
        part = quote(self._name, safe="") if has_client else "{issuer_hash}"
        address = urljoin(gateway_url.rstrip("/"), f"sign-in/{part}/callback")
        try:
            request = await self._account().start_at(address)
        except sdk.PreRegistrationRequiredError as error:
            address = urljoin(gateway_url.rstrip("/"), f"sign-in/{quote(self._name)}/callback")
            raise self._failed(
                f"an administrator must register a client at {error.issuer} with the redirect "
                f"address {address}, and put its `client_id` under servers.{self._name}.oauth."
            ) from None
        except sdk.OAuthError as error:
            raise self._explain(error) from None
        redirect_uri = parse_qs(urlsplit(request.url).query)["redirect_uri"][0]
        place = _state_place(request.state)
        started = compact_json([self._person, self._name, redirect_uri])
        encrypted = self._credentials.cipher.encrypt(place, started)
        await self._credentials.store.write(
            lambda t: t.credentials.put(place, encrypted, now() + _LIFETIME)
        )
        return request.url

    def _account(self) -> OAuthAccount:
        return OAuthAccount.of(self._settings, self._credentials, self._person)

    def _explain(self, error: sdk.OAuthError) -> Failure:
        advice = find_advice(error, self._name, self._settings.oauth)
        return self._failed(f"{reason_of(error)}. {advice or ''}".strip())

    def _failed(self, why: str) -> Failure:
        return Failure(Code.PERMISSION_DENIED, f"Signing in to {self._name} failed: {why}")


async def take_callback(credentials: Credentials, query: str) -> tuple[str, str, str] | None:
    """Keep what a browser brought back. Return the person, the server and the code to show.

    None if no sign-in waits for it.
    """
    place, cipher = _state_place(parse_qs(query).get("state", [""])[0]), credentials.cipher
    encrypted = await credentials.store.read(lambda t: t.credentials.get(place))
    if not (started := encrypted and cipher.decrypt(place, encrypted)):
        return None
    person, server, redirect_uri = json.loads(started)
    code = "".join(secrets.choice(_CODE_LETTERS) for _ in range(_CODE_LENGTH))
    code_place = _code_place(person, server, code)
    callback_url = cipher.encrypt(code_place, f"{redirect_uri}?{query}")

    def job(t: "Transaction") -> bool:
        if is_first := t.credentials.remove(place):
            t.credentials.put(code_place, callback_url, now() + _LIFETIME)
        return is_first

    return (
        (person, server, f"{code[:5]}-{code[5:]}") if await credentials.store.write(job) else None
    )


def _state_place(state: str) -> CredentialKey:
    return CredentialKey("", _STARTED, digest(state))


def _code_place(person: str, server: str, code: str) -> CredentialKey:
    typed = "".join(filter(str.isalnum, code.upper()))
    return CredentialKey(person, _RETURNED, digest([server, typed]))


async def _elicit(channel: ClientChannel, params: Json) -> Json | None:
    """The content of the person's answer. None unless they accepted."""
    with suppress(RpcError):
        answers = await channel.ask({"sign_in": {"method": "elicitation/create", "params": params}})
        if (answer := as_object(answers.get("sign_in"))).get("action") == "accept":
            return as_object(answer.get("content"))
    return None
