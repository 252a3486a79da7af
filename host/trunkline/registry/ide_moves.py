"""Which of a client's servers `install --move` takes, and what the user is told about them."""

import json
from collections.abc import Sequence

from trunkline.registry.globs import Globs
from trunkline.registry.ide.entries import IdeEntry
from trunkline.registry.ide.files import ConfigFile
from trunkline.registry.ide.inclusion import is_full_definition
from trunkline.registry.ide.install_records import InstallRecord, MovedServer
from trunkline.registry.ide.merging import IdeServer
from trunkline.registry.ide.origin import EntryOrigin, real_path
from trunkline.registry.ide.sameness import CONNECTION_KEYS
from trunkline.registry.ide.tool_choice import FLAG, explain_hidden
from trunkline.registry.loader import Registry
from trunkline.registry.source_settings import ServerSettings
from trunkline.registry.variables import Environment
from trunkline_common.json_values import Json, as_object

_SKILLS_PREFIX = "skills"


def served_entries(registry: Registry) -> list[tuple[str, IdeEntry]]:
    """Every entry of an IDE that the registry has, with the name under which it is served."""
    included = registry.included.items()
    return [(name, entry) for name, first in included for entry in (first, *first.twins)]


def move_servers(
    file: ConfigFile,
    origin: EntryOrigin,
    registry: Registry,
    record: InstallRecord,
    only: Sequence[str],
    messages: list[str],
) -> list[IdeEntry]:
    """Move each server that can be moved, and add a message for every server."""
    client = origin.client
    moved: list[IdeEntry] = []
    for name, written in file.servers(client.key).items():
        entry = IdeEntry(name, written, origin)
        if entry.is_gateway:
            continue
        twin = _find_twin(entry, registry)
        why = _find_limit_mismatch(entry) or _find_reason_to_stay(entry, registry)
        if why := why or _find_why_unusable(entry, twin, registry, only):
            messages.append(f"Left {name} in {client.name}: {why}")
            continue
        as_json = json.loads(json.dumps(written, default=str))  # TOML also has dates
        record.moved[name] = MovedServer(entry=as_json, written=file.remove_entry(client.key, name))
        moved.append(entry)
        messages.append(f"Moved {name} behind the gateway.")
        if twin and real_path(twin.origin.path) != real_path(origin.path):
            continue  # it has the sign-in of the server that is there
        if "oauth" in entry.settings:
            messages.append(f"  Sign in to it again with `trunkline login {name}`.")
        elif "url" in entry.settings and "headers" not in entry.settings:
            messages.append(
                f"  If it needs a sign-in, set `oauth: true` under `servers.{name}` in the "
                "registry, and run `trunkline login`."
            )
    return moved


def describe_merges(registry: Registry, moved: list[IdeEntry]) -> list[str]:
    """For the registry as it is after the move."""
    places = {_place(entry) for entry in moved}
    messages: list[str] = []
    for name, first in registry.included.items():
        entries = [first, *first.twins]
        others = [entry for entry in entries if _place(entry) not in places]
        for entry in (one for one in entries if others and _place(one) in places):
            other = others[0]
            is_also = (
                "is also" if other.name == entry.name else f"is the same server as {other.name}"
            )
            messages.append(
                f"{entry.name} {is_also} in {other.origin.path}. "
                f"It is served once, as {name}, with the limits of both."
            )
    apart = (("include", entry.name, "apart") for entry in moved)
    return messages + [registry.disabled[place] for place in apart if place in registry.disabled]


def describe_tool_choice(
    registry: Registry, record: InstallRecord, only: Sequence[str]
) -> list[str]:
    """Warnings about globs that can match nothing, and about moved servers that they leave out."""
    servers = registry.settings.enabled_servers
    prefixes = [_SKILLS_PREFIX, *(one for name in servers for one in _prefixes(name, registry))]
    messages = [
        f"Warning: {FLAG} {glob} matches no tool: no server's tools begin like that."
        for glob in only
        if not Globs([glob]).could_match_under(prefixes)
    ]
    served_as = {entry.name: name for name, entry in served_entries(registry)}
    for name in record.moved:
        if hidden := explain_hidden(only, _prefixes(served_as.get(name, name), registry)):
            messages.append(f"Warning: {name} was moved from {record.client}, and {hidden}")
    return messages


def _place(entry: IdeEntry) -> tuple[str, str]:
    return real_path(entry.origin.path), entry.name


def _own_entry(name: str, registry: Registry) -> Json:
    """What the registry has under `servers.<name>`."""
    written = as_object(registry.document.data.get("servers")).get(name)
    return as_object(Environment(registry.path.parent).expand(written))


def _prefixes(name: str, registry: Registry) -> list[str]:
    prefix = _own_entry(name, registry).get("prefix")
    aliases = [alias.prefix for alias in registry.aliases.get(name, ()) if alias.is_served]
    return [name if prefix is None else prefix, *aliases]


def _find_twin(entry: IdeEntry, registry: Registry) -> IdeEntry | None:
    """The first entry of the registry's server that this one would be served as."""
    new = IdeServer([entry], entry.limits, _own_entry(entry.name, registry))
    for name, first in registry.included.items():
        known = IdeServer([first, *first.twins], first.limits, _own_entry(name, registry))
        if any(one.name == entry.name for one in known.entries) or known.is_twin_of(new):
            return first
    return None


def _find_limit_mismatch(entry: IdeEntry) -> str | None:
    """Why the gateway would not enforce the IDE's limits exactly as the IDE does."""
    limits = entry.limits
    if why := limits.off or limits.unsupported or limits.inexact:
        return why
    if limits != entry.read_limits(every_project=False):
        return (
            "another project has its own limits for it, but the gateway cannot tell projects apart."
        )
    return None


def _find_why_unusable(
    entry: IdeEntry, twin: IdeEntry | None, registry: Registry, only: Sequence[str]
) -> str | None:
    """Why the client would have none of the server's tools after the move."""
    names = [twin.name, entry.name] if twin else [entry.name]
    server = registry.settings.servers.get(names[0])
    if (server and not server.enabled) or _own_entry(entry.name, registry).get("enabled") is False:
        return "the registry switches it off."
    for other in (twin, *twin.twins) if twin else ():
        if other.limits.unsupported:
            return f"{other.origin.path} has a limit for it that the gateway cannot enforce."
    prefixes = [prefix for name in names for prefix in _prefixes(name, registry)]
    if only and not Globs(only).could_match_under(prefixes):
        return explain_hidden(only, prefixes)
    return None


def _find_reason_to_stay(entry: IdeEntry, registry: Registry) -> str | None:
    """Why a server would not work behind the gateway as it does in the IDE."""
    name, path = entry.name, real_path(entry.origin.path)
    own = _own_entry(name, registry)
    if entry.is_extension:
        return "it is an extension."
    if problem := entry.find_problem({} if is_full_definition(own) else own):
        return problem
    if entry.sign_in_difference and not as_object(own.get("oauth")):
        return f"{entry.sign_in_difference} To move it, give `servers.{name}` its own `oauth`."
    if entry.follows_workspace:
        return "it works on the open project, which only the IDE knows."
    if entry.settings.get("url", "").rstrip("/") == str(registry.settings.gateway.url).rstrip("/"):
        return "it is the gateway."
    for include in registry.settings.include:
        if name in include.skip and real_path(registry.locate(include.path)) == path:
            return "the registry skips it."
    if is_full_definition(own):
        is_same = _is_defined_alike(entry, registry.settings.mcp_servers.get(name))
        return None if is_same else "the registry has another server of this name."
    first = next((one for _, one in served_entries(registry) if one.name == name), None)
    if first and real_path(first.origin.path) != path and first.connection != entry.connection:
        return f"{first.origin.path} has another server of this name."
    return None


def _is_defined_alike(entry: IdeEntry, server: ServerSettings | None) -> bool:
    keys = set[str](CONNECTION_KEYS)
    if server is None or entry.find_problem({}):
        return False
    theirs = ServerSettings.model_validate(entry.settings)
    return server.model_dump(include=keys) == theirs.model_dump(include=keys)
