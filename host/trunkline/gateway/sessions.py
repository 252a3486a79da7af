"""The sessions of clients that begin with `initialize` (revisions up to 2025-11-25)."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

from mcp import types
from mcp.server.session import ServerSession

from trunkline.guard.permissions import Identity
from trunkline_common.json_values import Json


@dataclass(eq=False)
class GatewaySession:
    """The gateway's state for one client, from `initialize` until the client leaves."""

    who: Identity
    capabilities: Json
    peer: ServerSession
    log_level: str | None = None
    watches: dict[str, asyncio.Task[None]] = field(default_factory=dict[str, asyncio.Task[None]])
    open_requests: int = 0
    last_seen: float = field(default_factory=time.monotonic)
    user_agent: str | None = None
    """Stands in for the client's name, if this process did not see its `initialize`."""

    @property
    def client_name(self) -> str | None:
        params = self.peer.client_params
        return params.client_info.name if params else self.user_agent

    def cancel_watches(self) -> None:
        for watch in self.watches.values():
            watch.cancel()
        self.watches.clear()


def make_notification(method: str, params: Json | None = None) -> Any:
    return types.Notification[Json | None, str](method=method, params=params)


def relayable_capabilities(declared: Json) -> Json:
    """Those of the declared capabilities that the gateway can relay, in a normal form."""
    known = {"elicitation": ("form", "url"), "sampling": ("tools", "context"), "roots": ()}
    kept: Json = {}
    for name, details in known.items():
        if declared.get(name) is not None:
            kept[name] = {key: {} for key in details if declared[name].get(key) is not None}
    if kept.get("elicitation") == {}:  # older revisions have no modes, and mean a form
        kept["elicitation"] = {"form": {}}
    if "roots" in kept and declared["roots"].get("listChanged"):
        kept["roots"] = {"listChanged": True}
    return kept
