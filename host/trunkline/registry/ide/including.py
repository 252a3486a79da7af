"""The servers that a registry gets from IDEs: those it includes, and those that were moved."""

import os
from collections.abc import Iterator
from pathlib import Path

from trunkline.registry.document import Document, Place, suggestion
from trunkline.registry.ide.clients import CLIENTS, client_of
from trunkline.registry.ide.entries import Entry, Origin
from trunkline.registry.ide.files import ConfigFile
from trunkline.registry.ide.installs import read_installs
from trunkline.registry.schema import IncludeSettings
from trunkline.registry.variables import Variables
from trunkline_common.errors import TrunklineError
from trunkline_common.json_values import Json, as_array, as_object, is_object


def entries_in(file: ConfigFile, folder: Path, variables: Variables) -> list[Entry]:
    """The servers that the client would start, for a registry in `folder`."""
    data, client = file.data, client_of(file.path, file.data)
    mcp = as_object(data.get("mcp"))
    origin = Origin(client, file.path, client.project_of(file.path), folder, variables)
    written = as_object(mcp.get("servers")) | file.servers(client.key)
    entries = {name: Entry(name, entry, origin) for name, entry in written.items()}
    # Claude Code keeps a section for each project. The one around the registry applies.
    projects, around = as_object(data.get("projects")), folder.resolve()
    project = next((p for p in (around, *around.parents) if p.as_posix() in projects), None)
    section = as_object(projects[project.as_posix()]) if project else {}
    for name, entry in as_object(section.get("mcpServers")).items():
        entries[name] = Entry(name, entry, Origin(client, file.path, project, folder, variables))
    off = as_array(section.get("disabledMcpServers")) + as_array(mcp.get("excluded"))
    allowed = as_array(mcp.get("allowed")) or entries
    return [e for name, e in entries.items() if name in allowed and name not in off and runs(e)]


def runs(entry: Entry) -> bool:
    return not (entry.is_off or entry.is_extension or entry.is_gateway)


def is_whole(server: object) -> bool:
    """False for an entry under `servers` that only adds settings to an included server."""
    return not is_object(server) or "command" in server or "url" in server


def real_path(path: Path) -> str:
    return os.path.realpath(path)


class Inclusion:
    def __init__(self, document: Document, variables: Variables, own_url: object) -> None:
        self._document, self._variables, self._own_url = document, variables, own_url
        self._folder = document.path.parent
        self._choices: dict[str, IncludeSettings] = {}
        self._left_out: set[str] = set()
        self.entries: dict[str, Entry] = {}
        self.disabled: dict[Place, str] = {}
        self.sources: list[Path] = []

    def include(self, index: int, settings: IncludeSettings) -> None:
        path = self._folder / os.path.expanduser(settings.path)  # noqa: PTH111
        self.sources.append(path)
        self._choices[real_path(path)] = settings
        try:
            file = ConfigFile(path)
            entries = entries_in(file, self._folder, self._variables)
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
            origin = Origin(client, path, client.project_of(path), self._folder, self._variables)
            entries = [Entry(name, moved.entry, origin) for name, moved in install.moved.items()]
            self._collect(entries, ("moved", install.path))

    def merge(self, own: Json, marks: Json) -> Json:
        """The registry's `servers` with the included ones. Each child's `env` gets `marks`."""
        servers = {name: server for name, server in own.items() if is_whole(server)}
        self.entries = {name: e for name, e in self.entries.items() if name not in servers}
        for name, entry in self.entries.items():
            additions = own.get(name, {})
            if problem := entry.problem(additions):
                self.disabled["servers", name] = f"{entry.origin.path}: {name}: {problem}"
                servers[name] = _stand_in(additions, remote="url" in entry.settings)
                continue
            choice = self._choices.get(real_path(entry.origin.path))
            trust = {"trusted": True} if choice and name in choice.trust else {}
            marked = {"env": marks} if "command" in entry.settings else {}
            servers[name] = _merged(_merged(entry.settings | trust, marked), additions)
        for name in [name for name in own if name not in servers and name not in self._left_out]:
            said = "needs `command` or `url`: no included file has a server of this name."
            hint = f" {suggestion(name, self.entries)}" if self.entries else ""
            self._warn(("servers", name), said + hint)
            servers[name] = _stand_in(own[name], remote=False)
        return servers

    def _collect(self, entries: list[Entry], place: Place) -> None:
        for entry in entries:
            choice = self._choices.get(real_path(entry.origin.path))
            url = str(entry.settings.get("url", "")).rstrip("/")
            if (choice and entry.name in choice.skip) or url == str(self._own_url).rstrip("/"):
                self._left_out.add(entry.name)
                continue
            self.sources += entry.files
            for kind, said in _doubts(entry, self.entries.setdefault(entry.name, entry)):
                self.disabled[*place, entry.name, kind] = f"{entry.origin.path}: {said}"

    def _warn(self, place: Place, what: str) -> None:
        self.disabled[place] = self._document.problem(place, what)


def _doubts(entry: Entry, first: Entry) -> Iterator[tuple[str, str]]:
    name = entry.name
    if first.settings != entry.settings:
        yield "name", f"{name} is left out: {first.origin.path} has another server of this name."
    elif key := entry.tool_filter:
        yield "tools", f"{name}: `{key}` does not apply here. Use a principal's `deny`."


def _merged(settings: Json, additions: Json) -> Json:
    both = [key for key in ("env", "headers") if is_object(additions.get(key))]
    return settings | additions | {key: settings.get(key, {}) | additions[key] for key in both}


def _stand_in(additions: Json, *, remote: bool) -> Json:
    """A server that is never started, so that it is listed as down and its settings are checked."""
    if remote or additions.keys() & {"headers", "transport", "oauth"}:
        return {"url": "http://unset.invalid"} | additions
    return {"command": "unset"} | additions
