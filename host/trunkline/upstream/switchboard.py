"""Who gets what a server sends unasked. When that is in doubt, nobody does."""

import asyncio
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from mcp import MCPError, types
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY

from trunkline.registry.secrets import Secrets
from trunkline.upstream.answers import finite
from trunkline.upstream.channel import QUESTIONS, Channel
from trunkline.upstream.roots import Roots
from trunkline_common.json_values import Json, as_object

if TYPE_CHECKING:
    from trunkline.upstream.link import Link

CHANGES = {f"notifications/{kind}/list_changed": kind for kind in ("tools", "prompts", "resources")}
UPDATED = "notifications/resources/updated"
_ECHO_SECONDS = 600
"""How long a server may still be at work on a request that was given up."""

# Over HTTP, what comes on a request's own stream is handled in that request's context.
_sender: ContextVar[Channel | None] = ContextVar("sender", default=None)


class Switchboard:
    def __init__(
        self,
        owner: Channel | None,
        on_change: Callable[["Link", str], None],
        roots: Roots,
        secrets: Callable[[], Secrets],
    ) -> None:
        self.roots, self.secrets = roots, secrets
        self.owner = owner
        """The client whose link this is, if it is one client's."""
        self.streams: dict[object, Callable[[str, Json], None]] = {}
        """By the id of each `subscriptions/listen` request."""
        self.watchers: dict[str, list[Callable[[str], None]]] = {}
        """By each URI that an old server was asked to watch."""
        self._on_change = on_change
        self._waiting: list[Channel | None] = []
        self._gave_up: dict[str, float] = {}
        """When each principal last gave up a request."""

    @contextmanager
    def serving(self, channel: Channel | None) -> Generator[None]:
        self._waiting.append(channel)
        token = _sender.set(channel)
        try:
            yield
        except asyncio.CancelledError:
            if channel:
                self._gave_up[channel.principal] = time.monotonic()
            raise
        finally:
            _sender.reset(token)
            self._waiting.remove(channel)

    async def asked(self, _: object, method: str, params: Mapping[str, Any] | None) -> Json:
        if method == "ping":
            return {}
        channel = self._addressee()
        if QUESTIONS.get(method) not in self.roots.capabilities(channel):
            raise MCPError(types.METHOD_NOT_FOUND, f"This client does not take {method}.")
        masked = self.secrets().in_results.answer(finite(dict(params or {})))
        return (await self.roots.ask(channel, {"only": {"method": method, "params": masked}}))[
            "only"
        ]

    async def told(self, _: object, method: str, params: Mapping[str, Any] | None) -> None:
        if channel := self._addressee():
            channel.tell(method, self.secrets().in_errors.answer(finite(dict(params or {}))))

    def intercept(self, link: "Link", method: str, given: Mapping[str, Any] | None) -> bool:
        """Take notifications in order. False leaves one to `told`, in its request's context."""
        params = self.secrets().in_results.answer(dict(given or {}))
        stream = as_object(params.get("_meta")).get(SUBSCRIPTION_ID_META_KEY)
        if isinstance(stream, str) and stream in self.streams:
            self.streams[stream](method, params)
        elif method in CHANGES:
            self._on_change(link, CHANGES[method])
        elif method == UPDATED and isinstance(uri := params.get("uri"), str):
            for watched, watchers in self.watchers.items():
                if uri == watched or uri.startswith(watched.rstrip("/") + "/"):
                    for watcher in watchers:
                        watcher(uri)
        return method not in ("notifications/message", "notifications/elicitation/complete")

    def _addressee(self) -> Channel | None:
        if (sender := _sender.get()) and sender in self._waiting:
            return sender
        callers = [c for c in self._waiting if c or not self.owner]
        if not callers:
            return self.owner
        since = time.monotonic() - _ECHO_SECONDS
        lately = {principal for principal, when in self._gave_up.items() if when > since}
        return callers[-1] if len(lately | {c and c.principal for c in callers}) == 1 else None
