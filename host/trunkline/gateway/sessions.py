"""The sessions of clients that begin with `initialize` (revisions up to 2025-11-25)."""

import asyncio
from dataclasses import dataclass, field

from trunkline.guard.permissions import Identity
from trunkline.protocol.messages import PostMessage
from trunkline.sources.mcp.open_requests import OpenRequests
from trunkline_common.json_values import Json


@dataclass(eq=False)
class GatewaySession:
    """The gateway's state for one client, until the client leaves."""

    who: Identity
    post: PostMessage
    """Sends a message that belongs to none of the client's requests."""
    questions: OpenRequests = field(default_factory=OpenRequests)
    is_initialized: bool = False
    capabilities: Json = field(default_factory=Json)
    client_name: str | None = None
    log_level: str | None = None
    watches: dict[str, asyncio.Task[None]] = field(default_factory=dict[str, asyncio.Task[None]])

    def cancel_watches(self) -> None:
        for watch in self.watches.values():
            watch.cancel()
        self.watches.clear()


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
