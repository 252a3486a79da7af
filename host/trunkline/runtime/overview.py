"""The servers as one person may see them now: their health, and their changed or blocked tools."""

from dataclasses import dataclass
from typing import Literal

from trunkline.catalog.catalog import Catalog, wait_briefly
from trunkline.guard.permissions import Actor
from trunkline.guard.reasons import may_see_reasons
from trunkline.guard.tool_changes import ServerChanges
from trunkline.runtime.runtime import Runtime
from trunkline.runtime.warnings import registry_warnings
from trunkline.sources.health import Outage
from trunkline.sources.source import ToolSource
from trunkline_common.json_values import as_object

_WAIT_SECONDS = 2
_SLOW_SECONDS = 1
"""A server that has not answered a check for this long is not called up."""
_RESTART_SECONDS = 10
"""While an overview is kept up to date, a server that cannot start is tried this often."""

ServerStatus = Literal["up", "down", "starting", "checking", "needs credentials"]


@dataclass(frozen=True)
class ServerView:
    """One server. `outage` and `log` are empty unless the reader `may_see_reasons`."""

    name: str
    status: ServerStatus
    usable_tools: int
    """How many of its tools the reader may use."""
    outage: Outage | None = None
    log: tuple[str, ...] = ()
    """The last lines of its stderr, if it cannot start."""
    protocol: str = ""
    capabilities: tuple[str, ...] = ()


@dataclass(frozen=True)
class BlockedTool:
    """A tool that a server lists, and that nobody can use."""

    server: str
    name: str
    cause: Literal["changed", "added", "set aside", "switched off"]
    problem: str = ""
    """Why it was set aside."""


@dataclass(frozen=True)
class Overview:
    """All that one person may know about the servers and the registry."""

    servers: list[ServerView]
    changes: list[ServerChanges]
    blocked: list[BlockedTool]
    skills_set_aside: list[str]
    warnings: list[str]


async def read_overview(runtime: Runtime, actor: Actor, max_age: float = 0) -> Overview:
    """Checks each server that was not checked within `max_age` seconds, and waits only briefly."""
    catalog = await runtime.catalogs.of(actor.person)
    sees_reasons, sources = may_see_reasons(actor), [*catalog.sources.values()]
    shown = [one for one in sources if sees_reasons or actor.principal.has_any_scope_on(one)]
    checked = sources if actor.is_reviewer else shown

    async def check(source: ToolSource) -> None:
        age = max(max_age, _RESTART_SECONDS) if max_age and source.start_error else max_age
        await runtime.pins.check_source(catalog, source, age)

    await wait_briefly(checked, check, _WAIT_SECONDS)
    answered = [one for one in checked if not _is_slow(one)]
    changes = await runtime.pins.known_changes(actor, catalog, answered)
    servers = [_view(runtime, catalog, actor, one) for one in shown]
    blocked = _blocked_by_pins(changes) if runtime.policy.settings.pins == "enforce" else []
    if not sees_reasons:
        return Overview(servers, changes, blocked, [], [])
    blocked += [tool for source in shown for tool in _left_out(catalog, source)]
    skills = runtime.skills.set_aside
    warnings = [one for one in registry_warnings(runtime, catalog) if one not in skills]
    mask = runtime.policy.secrets.in_errors.text
    return Overview(servers, changes, blocked, [*map(mask, skills)], [*map(mask, warnings)])


def _is_slow(source: ToolSource) -> bool:
    return (source.pending_seconds or 0) > _SLOW_SECONDS


def _status(source: ToolSource) -> ServerStatus:
    if source.refusal:
        return "needs credentials"
    if source.outage:
        return "down"
    if not source.is_ready:
        return "starting"
    return "checking" if _is_slow(source) else "up"


def _view(runtime: Runtime, catalog: Catalog, actor: Actor, source: ToolSource) -> ServerView:
    status, listing = _status(source), source.listing
    tools = catalog.tools_of(source) if status in ("up", "checking") else []
    usable = len([tool for tool in tools if actor.may_use(tool) and runtime.pins.may_show(tool)])
    if status == "down" and may_see_reasons(actor):
        log = source.stderr_tail.splitlines() if source.start_error else []
        return ServerView(source.name, status, usable, source.outage, tuple(filter(str.strip, log)))
    if listing is None:
        return ServerView(source.name, status, usable)
    capabilities = tuple(sorted(listing.capabilities))
    return ServerView(
        source.name, status, usable, protocol=listing.protocol, capabilities=capabilities
    )


def _blocked_by_pins(changes: list[ServerChanges]) -> list[BlockedTool]:
    return [
        BlockedTool(server.source.name, one.definition["name"], one.kind)
        for server in changes
        for one in server.tools
        if one.is_unaccepted and one.kind != "removed"
    ]


def _left_out(catalog: Catalog, source: ToolSource) -> list[BlockedTool]:
    listed = source.listing.tools if source.listing else []
    names = [name for one in listed if isinstance(name := as_object(one).get("name"), str)]
    usable = {tool.own_name for tool in catalog.tools_of(source)}
    set_aside = [
        BlockedTool(source.name, name, "set aside", problem)
        for name, problem in catalog.set_aside(source).items()
        if name not in usable  # of two with one name, the first is used
    ]
    switched_off = [name for name in names if name and not source.settings.offers(name)]
    return set_aside + [BlockedTool(source.name, name, "switched off") for name in switched_off]
