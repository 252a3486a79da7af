"""The servers that a registry gets from IDEs: those it includes, and those that were moved."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from trunkline.registry.document import Document, Place, suggestion
from trunkline.registry.ide.clients import CLIENTS, client_of
from trunkline.registry.ide.entries import GATEWAY, Entry, Origin
from trunkline.registry.ide.files import ConfigFile
from trunkline.registry.ide.installs import read_installs
from trunkline.registry.ide.limits.model import Limits
from trunkline.registry.ide.limits.settings import SettingsFiles
from trunkline.registry.loader import installs_file
from trunkline.registry.schema import IncludeSettings
from trunkline.registry.variables import Variables
from trunkline_common.errors import TrunklineError
from trunkline_common.json_values import Json, as_object, is_object


def entries_in(
    file: ConfigFile, folder: Path, variables: Variables, installed_in: Collection[str] = ()
) -> list[Entry]:
    """The file's servers for a registry in `folder`, with those that are switched off.

    `installed_in` names the clients that have the registry's gateway in any of their files.
    """
    data, client = file.data, client_of(file.path, file.data)
    written = as_object(as_object(data.get("mcp")).get("servers")) | file.servers(client.key)
    origin = Origin(
        client,
        file.path,
        client.project_of(file.path),
        folder,
        variables,
        has_gateway=GATEWAY in written or client.name in installed_in,
        files=SettingsFiles(file),
    )
    entries = {name: Entry(name, entry, origin) for name, entry in written.items()}
    # Claude Code keeps a section for each project. The one around the registry applies.
    projects, around = as_object(data.get("projects")), folder.resolve()
    project = next((p for p in (around, *around.parents) if p.as_posix() in projects), None)
    section = as_object(projects[project.as_posix()]) if project else {}
    for name, entry in as_object(section.get("mcpServers")).items():
        entries[name] = Entry(name, entry, replace(origin, project=project))
    return [entry for entry in entries.values() if not (entry.is_extension or entry.is_gateway)]


def is_whole(server: object) -> bool:
    """False for an entry under `servers` that only adds settings to an included server."""
    return not is_object(server) or "command" in server or "url" in server


def real_path(path: Path) -> str:
    return os.path.realpath(path)


class Inclusion:
    """Collects the IDEs' servers and their limits, and merges them with the registry's own."""

    def __init__(self, document: Document, variables: Variables, own_url: object) -> None:
        self._document, self._variables, self._own_url = document, variables, own_url
        self._folder = document.path.parent
        self._choices: dict[str, IncludeSettings] = {}
        self._left_out: set[str] = set()
        self._limits: dict[str, Limits] = {}
        self._moved: dict[str, list[Entry]] = {}
        self.entries: dict[str, Entry] = {}
        self.disabled: dict[Place, str] = {}
        self.sources: list[Path] = []

    def include(self, index: int, settings: IncludeSettings) -> None:
        path = self._folder / os.path.expanduser(settings.path)  # noqa: PTH111
        self.sources.append(path)
        self._choices[real_path(path)] = settings
        try:
            file = ConfigFile(path)
            entries = entries_in(file, self._folder, self._variables, self._installed_in())
        except TrunklineError as error:
            self._warn(("include", index), f"{error} Its servers are left out.")
            return
        self._left_out.update(as_object(file.data.get(client_of(path, file.data).key)))
        self._collect(entries, ("include", index))

    def include_moved(self, record: Path) -> None:
        try:
            installs = read_installs(record).configs.values()
        except TrunklineError as error:
            self.disabled["moved",] = str(error)
            return
        for install in installs:
            client, path = CLIENTS[install.client], Path(install.path)
            project = client.project_of(path)
            origin = Origin(client, path, project, self._folder, self._variables, has_gateway=True)
            entries = [Entry(name, moved.entry, origin) for name, moved in install.moved.items()]
            for entry in entries:
                self._moved.setdefault(entry.name, []).append(entry)
            self._collect(entries, ("moved", install.path))

    def merge(self, own: Json, marks: Json) -> Json:
        """The registry's `servers` with the included ones. Each child's `env` gets `marks`."""
        servers = {name: self._own(name, s) for name, s in own.items() if is_whole(s)}
        self.entries = {name: e for name, e in self.entries.items() if name not in servers}
        for name, entry in self.entries.items():
            additions, limits = own.get(name, {}), self._limits[name]
            if problem := self._refusal(name, limits.unsupported) or entry.problem(additions):
                self.disabled["servers", name] = f"{entry.origin.path}: {name}: {problem}"
                servers[name] = _stand_in(additions, remote="url" in entry.settings)
                continue
            choice = self._choices.get(real_path(entry.origin.path))
            trust = {"trusted": True} if choice and name in choice.trust else {}
            marked = {"env": marks} if "command" in entry.settings else {}
            settings = _merged(_merged(entry.settings | trust, marked), additions)
            servers[name] = limits.applied_to(settings)
        for name in [name for name in own if name not in servers and name not in self._left_out]:
            said = "needs `command` or `url`: no included file has a server of this name."
            hint = f" {suggestion(name, self.entries)}" if self.entries else ""
            self._warn(("servers", name), said + hint)
            servers[name] = _stand_in(own[name], remote=False)
        return servers

    def _installed_in(self) -> Collection[str]:
        try:
            installs = read_installs(installs_file(self._document.path))
        except TrunklineError:
            return CLIENTS  # unknown, so any of them; `include_moved` reports the error
        return {install.client for install in installs.configs.values()}

    def _own(self, name: str, server: object) -> object:
        """A server of the registry's own has the limits of a moved one that it stands for."""
        for entry in self._moved.get(name, []):
            if why := self._refusal(name, entry.limits.off or entry.limits.unsupported):
                self.disabled["servers", name] = f"{entry.origin.path}: {name}: {why}"
            if is_object(server):
                server = entry.limits.applied_to(server)
        return server

    def _refusal(self, name: str, why: str | None) -> str | None:
        if why is None:
            return None
        if moved := self._moved.get(name):
            command = f"trunkline uninstall {moved[0].origin.client.name}"
            return f"{why} It is not served. `{command}` puts it back in the IDE."
        return f"{why} It is not served. Use it in the IDE, and name it under the include's `skip`."

    def _collect(self, entries: list[Entry], place: Place) -> None:
        for entry in entries:
            name, limits = entry.name, entry.limits
            choice = self._choices.get(real_path(entry.origin.path))
            url = str(entry.settings.get("url", "")).rstrip("/")
            if (choice and name in choice.skip) or url == str(self._own_url).rstrip("/"):
                self._left_out.add(name)
            elif limits.off:
                self._left_out.add(name)
                # No warning if the user sees in the IDE, in this project, that it is off.
                if place[0] == "moved" or not entry.limits_in(every_project=False).off:
                    self.disabled[*place, name, "off"] = f"{name} is left out: {limits.off}"
            else:
                self._add(entry, place)
        for files in dict.fromkeys(entry.origin.files for entry in entries):
            self.sources += files.paths
            files.release()

    def _add(self, entry: Entry, place: Place) -> None:
        name = entry.name
        self.sources += entry.files
        first = self.entries.setdefault(name, entry)
        if first.launch == entry.launch or place[0] == "moved":
            self._limits[name] = self._limits.get(name, Limits()).joined(entry.limits)
        if first.settings != entry.settings:
            said = f"{name} is left out: {first.origin.path} has another server of this name."
            self.disabled[*place, name, "name"] = f"{entry.origin.path}: {said}"

    def _warn(self, place: Place, what: str) -> None:
        self.disabled[place] = self._document.problem(place, what)


def _merged(settings: Json, additions: Json) -> Json:
    if additions.get("oauth") is True and is_object(settings.get("oauth")):
        additions = additions | {"oauth": {}}  # `true` must not widen the IDE's scopes
    both = [key for key in ("env", "headers", "oauth") if is_object(additions.get(key))]
    merged = {key: as_object(settings.get(key)) | additions[key] for key in both}
    return settings | additions | merged


def _stand_in(additions: Json, *, remote: bool) -> Json:
    """A server that is never started, so that it is listed as down and its settings are checked."""
    if remote or additions.keys() & {"headers", "transport", "oauth"}:
        return {"url": "http://unset.invalid"} | additions
    return {"command": "unset"} | additions
