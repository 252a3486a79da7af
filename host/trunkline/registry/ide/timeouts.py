"""How long a client waits for a server, and how long it must wait for the gateway."""

import math
from collections.abc import Sequence

from trunkline.registry.ide.clients import IdeClient
from trunkline.registry.ide.origin import EntryOrigin
from trunkline.registry.schema import AnySourceSettings
from trunkline.registry.source_settings import ServerSettings
from trunkline.registry.time_limits import ANSWER_TIMEOUT_SECONDS, TOTAL_TIME_FACTOR
from trunkline_common.json_values import Json

_START_SECONDS: float = ServerSettings.model_fields["start_timeout"].default
_FILES_IN_SECONDS = ("cline_mcp_settings.json", "mcp_settings.json", ".roo/mcp.json")
# The key of an entry's time limit for a call, and its units per second.
_CALL_LIMIT_KEYS = {
    "claude-code": ("timeout", 1000),
    "codex": ("tool_timeout_sec", 1),
    "gemini": ("timeout", 1000),
    "zed": ("timeout", 1),
}
_SPARE_SECONDS = 3600
"""For a server's start, the steps of a workflow, and several questions."""
_START_MARGIN_SECONDS = 30
"""For the gateway's own start. Codex does not start at all if it waits for the gateway in vain."""
_ZED_MAX_SECONDS = 600
_MAX_SECONDS = 24 * 86_400
"""A JavaScript timer of more than 2**31 ms fires at once."""


def translate_timeouts(written: Json, origin: EntryOrigin) -> dict[str, float | None]:
    """The registry's `timeout` and `start_timeout` for an entry."""
    own = _read_seconds(written.get("tool_timeout_sec")) or _read_timeout(written, origin)
    start = _read_seconds(written.get("startup_timeout_sec"))
    start = start or _read_seconds(written.get("startup_timeout_ms"), 1000)
    shared = None
    match origin.client.name:
        case "gemini" if own:  # it has one limit for both
            start = start or max(own, _START_SECONDS)
        case "claude-code":
            shared = _read_seconds(origin.environment.get("MCP_TOOL_TIMEOUT"), 1000)
            start = start or _read_seconds(origin.environment.get("MCP_TIMEOUT"), 1000)
        case "zed":
            shared = _read_seconds(origin.read_top_level("context_server_timeout"))
        case _:
            pass
    return {"timeout": own or shared or origin.client.call_seconds, "start_timeout": start}


def states_timeout(written: Json) -> bool:
    """False if its time limit for a call is only its client's default."""
    return any(_read_seconds(written.get(key)) for key in ("tool_timeout_sec", "timeout"))


def gateway_timeouts(
    client: IdeClient, servers: Sequence[AnySourceSettings], existing: Json
) -> Json:
    """The keys that make the client wait for all that the gateway waits for.

    A limit in the `existing` entry is kept, unless it is shorter than that of a server.
    """
    if client.name not in _CALL_LIMIT_KEYS:
        return {}
    limits = [server.timeout for server in servers]
    limits += [tool.timeout or 0 for server in servers for tool in server.tools.values()]
    longest = max(limits, default=0)
    key, units_per_second = _CALL_LIMIT_KEYS[client.name]
    maximum = _ZED_MAX_SECONDS if client.name == "zed" else _MAX_SECONDS
    if own := _read_seconds(existing.get(key), units_per_second):
        is_enough = own >= longest
    else:
        is_enough = client.call_seconds > longest + ANSWER_TIMEOUT_SECONDS
    keys: Json = {}
    if client.name == "codex":
        start = max([_START_SECONDS, *(server.start_timeout for server in servers)])
        if (_read_seconds(existing.get("startup_timeout_sec")) or 0) <= start:
            keys["startup_timeout_sec"] = math.ceil(min(start + _START_MARGIN_SECONDS, maximum))
    if not is_enough:
        seconds = min(longest * TOTAL_TIME_FACTOR + _SPARE_SECONDS, maximum)
        keys[key] = math.ceil(seconds) * units_per_second
    return keys


def _read_timeout(written: Json, origin: EntryOrigin) -> float | None:
    """`timeout` is in seconds in some clients, and in milliseconds in others."""
    value = _read_seconds(written.get("timeout"))
    if value is None or any(map(origin.path.match, _FILES_IN_SECONDS)):
        return value
    if origin.client.name == "zed":
        return min(value, _ZED_MAX_SECONDS)
    return value / 1000 if value >= 1000 else value  # nobody means less than a second


def _read_seconds(value: object, units_per_second: int = 1) -> float | None:
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number / units_per_second if 0 < number < 1e12 else None
