"""What is remembered of a client of the handshake era, from `initialize` until it leaves."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

from mcp import types
from mcp.server.session import ServerSession

from trunkline_common.json_values import Json


@dataclass(eq=False)
class Session:
    principal: str
    capabilities: Json
    peer: ServerSession
    log_level: str | None = None
    watches: dict[str, asyncio.Task[None]] = field(default_factory=dict[str, asyncio.Task[None]])
    open_requests: int = 0
    last_seen: float = field(default_factory=time.monotonic)

    def end(self) -> None:
        for watch in self.watches.values():
            watch.cancel()


def notification(method: str, params: Json | None = None) -> Any:
    return types.Notification[Json | None, str](method=method, params=params)


def passed_on(declared: Json) -> Json:
    """The capabilities that the gateway can relay, in one spelling."""
    known = {"elicitation": ("form", "url"), "sampling": ("tools", "context"), "roots": ()}
    kept: Json = {}
    for name, details in known.items():
        if declared.get(name) is not None:
            kept[name] = {key: {} for key in details if declared[name].get(key) is not None}
    if kept.get("elicitation") == {}:  # from before there were modes
        kept["elicitation"] = {"form": {}}
    if "roots" in kept and declared["roots"].get("listChanged"):
        kept["roots"] = {"listChanged": True}
    return kept
