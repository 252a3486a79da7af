"""Routing a server's own requests and notifications to the right client."""

import asyncio
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

import anyio

from trunkline.registry.secrets import Secrets
from trunkline.sources.channel import NOTICES, QUESTIONS, ClientChannel
from trunkline.sources.mcp.answers import with_finite_numbers
from trunkline.sources.mcp.roots import RootsSetting
from trunkline.sources.mcp.roots_wait import RootsWait
from trunkline.sources.source import LIST_NAMES, ListName
from trunkline_common.json_values import Json, as_object
from trunkline_common.protocol.errors import METHOD_NOT_FOUND, RpcError
from trunkline_common.protocol.revisions import SUBSCRIPTION_ID_META_KEY

LIST_CHANGES: dict[str, ListName] = {
    f"notifications/{name}/list_changed": name for name in LIST_NAMES
}
UPDATED = "notifications/resources/updated"
_ATTRIBUTION_SECONDS = 10
_LINGER_SECONDS = 600
"""How long a server may still work on a request that was cancelled."""

# Over HTTP, what comes on a request's own stream is handled in that request's context.
_sender: ContextVar[ClientChannel | None] = ContextVar("sender", default=None)


class InboundRouter:
    """The router of one connection. If it cannot tell whose a message is, no client gets it."""

    def __init__(
        self,
        owner: ClientChannel | None,
        roots: RootsSetting,
        secrets: Callable[[], Secrets],
    ) -> None:
        self.roots, self.secrets = roots, secrets
        self.roots_wait = RootsWait()
        self.owner = owner
        """The client whose connection this is, if it is one client's."""
        self.streams: dict[object, Callable[[str, Json], None]] = {}
        """By the id of each `subscriptions/listen` request."""
        self.watchers: dict[str, list[Callable[[str], None]]] = {}
        """By each URI that an old server was asked to watch."""
        self._waiting: list[ClientChannel | None] = []
        self._cancelled_at: dict[str, float] = {}
        """When each person last cancelled a request."""

    @contextmanager
    def serving(self, channel: ClientChannel | None) -> Generator[None]:
        self._waiting.append(channel)
        token = _sender.set(channel)
        try:
            yield
        except asyncio.CancelledError:
            if channel:
                self._cancelled_at[channel.person] = time.monotonic()
            raise
        finally:
            _sender.reset(token)
            self._waiting.remove(channel)

    async def on_request(self, _: object, method: str, params: Json) -> Json:
        if method == "ping":
            return {}
        channel = await self._client_to_ask(method)
        if QUESTIONS.get(method) not in self.roots.capabilities(channel):
            raise RpcError(METHOD_NOT_FOUND, f"This client does not take {method}.")
        masked = self.secrets().in_results.answer(with_finite_numbers(params))
        with self.roots_wait.answering() if method == "roots/list" else nullcontext():
            answers = await self.roots.ask(channel, {"only": {"method": method, "params": masked}})
        return answers["only"]

    def on_notification(
        self, on_list_changed: Callable[[ListName], None], method: str, given: Json
    ) -> None:
        if method in NOTICES:
            if channel := self._recipient():
                channel.notify(method, self.secrets().in_errors.answer(with_finite_numbers(given)))
            return
        params = self.secrets().in_results.answer(given)
        stream = as_object(params.get("_meta")).get(SUBSCRIPTION_ID_META_KEY)
        if isinstance(stream, str) and stream in self.streams:
            self.streams[stream](method, params)
        elif method in LIST_CHANGES:
            on_list_changed(LIST_CHANGES[method])
        elif method == UPDATED and isinstance(uri := params.get("uri"), str):
            for watched, watchers in self.watchers.items():
                if uri == watched or uri.startswith(watched.rstrip("/") + "/"):
                    for watcher in watchers:
                        watcher(uri)

    async def _client_to_ask(self, method: str) -> ClientChannel | None:
        """One person may have two clients. The call that asks is the one that does not end."""
        recipient = self._recipient()
        if recipient is None or recipient is _sender.get() or method == "roots/list":
            return recipient
        callers = [caller for caller in self._waiting if caller]
        with anyio.move_on_after(_ATTRIBUTION_SECONDS):
            while len({caller.session for caller in callers}) > 1:
                await asyncio.sleep(0.05)
                callers = [caller for caller in callers if caller in self._waiting]
            return callers[-1] if callers else recipient
        return None

    def _recipient(self) -> ClientChannel | None:
        if (sender := _sender.get()) and sender in self._waiting:
            return sender
        callers = [c for c in self._waiting if c or not self.owner]
        if not callers:
            return self.owner
        since = time.monotonic() - _LINGER_SECONDS
        recent = {person for person, when in self._cancelled_at.items() if when > since}
        persons = {caller.person if caller else None for caller in callers}
        return callers[-1] if len(recent | persons) == 1 else None
