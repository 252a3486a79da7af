"""Putting the gateway in a client's config file, and taking it out again."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from trunkline.registry.document import suggestion
from trunkline.registry.ide.clients import Client, client_named
from trunkline.registry.ide.entries import GATEWAY, Entry, Origin
from trunkline.registry.ide.files import ConfigFile
from trunkline.registry.ide.including import is_whole, real_path
from trunkline.registry.ide.installs import Install, Moved, read_installs, write_installs
from trunkline.registry.ide.limits.model import Limits
from trunkline.registry.ide.limits.settings import SettingsFiles
from trunkline.registry.loader import Registry, find_registry, installs_file, load_registry
from trunkline.registry.schema import ServerSettings
from trunkline.registry.variables import Variables
from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.json_values import Json, as_array, as_object


def install(
    name: str, config: Path | None, given: Path | None, principal: str, *, move: bool
) -> list[str]:
    """Returns what to tell the user."""
    client, registry = client_named(name), load_registry(given)
    if principal not in (known := ["local", *registry.settings.principals]):
        raise UsageError(f"There is no principal {principal!r}. {suggestion(principal, known)}")
    file = _open(client, config)
    present = as_object(file.servers(client.key).get(GATEWAY))
    _refuse_to_strand(file, client, present, registry.path)
    record_file = installs_file(registry.path)
    installs = read_installs(record_file)
    record = installs.configs.get(real_path(file.path))
    first = record is None
    record = record or Install(client=client.name, path=str(file.path))
    origin = _origin(file, client, registry)
    gateway = Entry(GATEWAY, _gateway_entry(client, registry, principal, present, record), origin)
    blocked = _why_blocked(gateway.limits_in(every_project=False))
    said = [f"{client.name} will not use the gateway: {blocked}"] if blocked else []
    if move and blocked:
        said.append("No server was moved. Allow `trunkline` there, and run this command again.")
    elif move:
        said += _move(file, origin, registry, record)
    entry = _gateway_entry(client, registry, principal, present, record)
    if entry != present:
        if GATEWAY in file.servers(client.key):
            file.take(client.key, GATEWAY)
        file.add(client.key, GATEWAY, file.spell(client.key, GATEWAY, entry))
    if file.content == file.original:
        return [*said, f"{file.path} has the gateway already."]
    with _writing():
        backup = file.back_up()
        if first:
            record.backup, record.before = backup and str(backup), _digest(file.original)
        untouched = not present if first else record.after == _digest(file.original)
        record.after = _digest(file.content) if untouched else None
        installs.configs[real_path(file.path)] = record
        # The record comes first, so that a moved server is never in neither file.
        with suppress(*() if record.moved else (OSError,)):
            write_installs(record_file, installs)
        file.save(file.content)
    kept = f" The file as it was is {backup}." if backup else ""
    return [*said, f"Added the gateway to {file.path}.{kept} Restart {client.name} to use it."]


def uninstall(name: str, config: Path | None, given: Path | None) -> list[str]:
    client = client_named(name)
    file = _open(client, config)
    present = as_object(file.servers(client.key).get(GATEWAY))
    registry = _registry_of(present)
    if registry is None or (given and not installs_file(registry).exists()):
        with suppress(UsageError):
            registry = find_registry(given)
    installs = read_installs(installs_file(registry)) if registry else None
    record = installs.configs.pop(real_path(file.path), None) if installs else None
    if not present and not record:
        return [f"{file.path} does not have the gateway."]
    if present:
        file.take(client.key, GATEWAY)
    said = _put_back(file, client, record) if record else []
    with _writing():
        file.back_up()
        untouched = record if record and record.after == _digest(file.original) else None
        if untouched and untouched.backup is None and file.original is not None:
            file.path.resolve().unlink()  # `install` made it
        elif file.text or file.original is not None:
            first = _first_content(untouched)
            file.save(file.content if first is None else first)
        if registry and installs and record:
            write_installs(installs_file(registry), installs)
    return [*said, f"Took the gateway out of {file.path}."]


def _open(client: Client, config: Path | None) -> ConfigFile:
    path = Path(os.path.normpath((config or client.user_file).expanduser().absolute()))
    if path.suffix.lower() == (".json" if client.name == "codex" else ".toml"):
        raise UsageError(f"{path} is not in the format that {client.name} reads.")
    return ConfigFile(path, is_toml=client.name == "codex", missing_ok=True)


def _gateway_entry(
    client: Client, registry: Registry, principal: str, present: Json, record: Install
) -> Json:
    """What the user added to an earlier entry, such as `env`, stays."""
    python = Path(sys.executable).absolute()
    script = shutil.which(GATEWAY, path=python.parent)
    command, *args = [script] if script else [str(python), "-P", "-m", GATEWAY]
    args += ["serve", "--registry", os.path.normpath(registry.path)]
    args += ["--as", principal] if principal != "local" else []
    entry = (present if "command" in present else {}) | {"command": command, "args": args}
    if client.name in ("vscode", "claude-code"):
        entry = {"type": "stdio"} | entry
    variables = Variables(registry.path.parent)
    origin = Origin(client, Path(record.path), None, registry.path.parent, variables)
    moved = [Entry(name, moved.entry, origin) for name, moved in record.moved.items()]
    commands = [server.command for server in registry.settings.servers.values()]
    commands += [server.settings.get("command") for server in moved]
    if any(c and not shutil.which(c, path=python.parent) and os.sep not in c for c in commands):
        # A desktop app has a bare PATH, in which `npx` and its `node` are not found.
        path = os.pathsep.join(dict.fromkeys(filter(os.path.isabs, os.get_exec_path())))
        entry["env"] = {"PATH": path} | as_object(entry.get("env"))
    if client.name == "codex":  # it hands a server only the variables that are named
        names = {name for name in registry.secrets if name.isidentifier()}
        names.update(map(str, as_array(entry.get("env_vars"))), *(s.variables for s in moved))
        entry = entry | {"startup_timeout_sec": entry.get("startup_timeout_sec", 60)}
        entry |= {"env_vars": sorted(names)} if names else {}
    return entry


def _origin(file: ConfigFile, client: Client, registry: Registry) -> Origin:
    folder, project = registry.path.parent, client.project_of(file.path)
    variables, files = Variables(folder), SettingsFiles(file)
    return Origin(client, file.path, project, folder, variables, has_gateway=True, files=files)


def _why_blocked(gateway: Limits) -> str | None:
    if gateway.only == set():
        return gateway.off or "its settings allow only the tools that they list."
    return gateway.off


def _move(file: ConfigFile, origin: Origin, registry: Registry, record: Install) -> list[str]:
    client = origin.client
    said: list[str] = []
    for name, written in file.servers(client.key).items():
        entry = Entry(name, written, origin)
        if entry.is_gateway:
            continue
        if why := _limit_in_the_way(entry, registry) or _must_stay(entry, registry):
            said.append(f"Left {name} in {client.name}: {why}")
            continue
        plain = json.loads(json.dumps(written, default=str))
        record.moved[name] = Moved(entry=plain, written=file.take(client.key, name))
        said.append(f"Moved {name} behind the gateway.")
        if "url" in entry.settings and "headers" not in entry.settings:
            said.append(
                f"  If it needs a sign-in, set `oauth: true` under `servers.{name}` in the "
                "registry, and run `trunkline login`."
            )
    return said


def _limit_in_the_way(entry: Entry, registry: Registry) -> str | None:
    """Why the gateway would not limit a server exactly as the IDE does."""
    limits = entry.limits
    if why := limits.off or limits.unsupported or limits.inexact:
        return why
    if limits != entry.limits_in(every_project=False):
        return "another project has its own limits for it, and the gateway serves all alike."
    first = registry.included.get(entry.name)
    if first and first.launch == entry.launch and first.limits.joined(limits) != limits:
        return f"{first.origin.path} has more limits for it, which the gateway would apply too."
    return None


def _must_stay(entry: Entry, registry: Registry) -> str | None:
    """Why a server would not work behind the gateway as it does in the IDE."""
    name, path = entry.name, real_path(entry.origin.path)
    own = as_object(registry.document.data.get("servers")).get(name, {})
    if entry.is_extension:
        return "it is an extension."
    if problem := entry.problem({} if is_whole(own) else own):
        return problem
    if entry.follows_workspace:
        return "it works on the open project, which only the IDE knows."
    if entry.settings.get("url", "").rstrip("/") == str(registry.settings.gateway.url).rstrip("/"):
        return "it is the gateway."
    for include in registry.settings.include:
        if name in include.skip and real_path(registry.locate(include.path)) == path:
            return "the registry skips it."
    if is_whole(own):
        other = registry.settings.servers[name]
        same = other == ServerSettings.model_validate(other.model_dump() | _launch(entry))
        return None if same else "the registry has another server of this name."
    first = registry.included.get(name)
    if first and real_path(first.origin.path) != path and first.settings != entry.settings:
        return f"{first.origin.path} has another server of this name."
    return None


def _launch(entry: Entry) -> Json:
    keys = {"command", "args", "env", "cwd", "url", "headers", "transport", "oauth"}
    return ServerSettings.model_validate(entry.settings).model_dump(include=keys)


def _put_back(file: ConfigFile, client: Client, record: Install) -> list[str]:
    said: list[str] = []
    names = list(record.moved)
    for name in names if client.name == "codex" else reversed(names):  # JSON is added at the top
        if name in file.servers(client.key):
            said.append(f"Kept your own {name}. The one that was moved is in a backup.")
        else:
            file.add(client.key, name, record.moved[name].written)
            said.append(f"Put {name} back.")
    return said


def _first_content(record: Install | None) -> bytes | None:
    """The file before the first install, if its backup is still as it was written."""
    backup = Path(record.backup) if record and record.backup else None
    content = backup.read_bytes() if backup and backup.is_file() else None
    return content if record and _digest(content) == record.before else None


def _refuse_to_strand(file: ConfigFile, client: Client, present: Json, registry: Path) -> None:
    earlier = _registry_of(present)
    if earlier and real_path(installs_file(earlier)) != real_path(installs_file(registry)):
        record = read_installs(installs_file(earlier)).configs.get(real_path(file.path))
        if record and record.moved:
            raise TrunklineError(
                f"The servers of {file.path} were moved to {earlier}. "
                f"Run `trunkline uninstall {client.name}` first."
            )


def _registry_of(entry: Json) -> Path | None:
    args = as_array(entry.get("args"))
    return Path(str(args[args.index("--registry") + 1])) if "--registry" in args[:-1] else None


def _digest(content: bytes | None) -> str:
    return "absent" if content is None else hashlib.sha256(content).hexdigest()


@contextmanager
def _writing() -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise TrunklineError(f"Cannot write {error.filename}: {error.strerror}.") from None
