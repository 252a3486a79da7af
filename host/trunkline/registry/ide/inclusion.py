"""The servers that a registry gets from IDEs: those it includes, and those that were moved."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from trunkline.registry.credentials import find_credentials
from trunkline.registry.document import Document, KeyPath, format_suggestion
from trunkline.registry.ide.clients import CLIENTS, GATEWAY_NAME, detect_client
from trunkline.registry.ide.entries import IdeEntry
from trunkline.registry.ide.files import ConfigFile
from trunkline.registry.ide.folders import folder_key
from trunkline.registry.ide.inheritance import inherited_folder, inherited_variables
from trunkline.registry.ide.install_records import read_install_records
from trunkline.registry.ide.limits.model import ServerLimits
from trunkline.registry.ide.limits.settings import SettingsFiles
from trunkline.registry.ide.origin import EntryOrigin, real_path
from trunkline.registry.locations import install_records_path
from trunkline.registry.schema import SOURCE_KEYS, IncludeSettings
from trunkline.registry.variables import Environment
from trunkline_common.errors import TrunklineError
from trunkline_common.json_values import Json, as_object, is_object


def read_entries(
    file: ConfigFile,
    folder: Path,
    environment: Environment,
    installed_in: Collection[str] = (),
    recorded_user_file: str | None = None,
) -> list[IdeEntry]:
    """The file's servers for a registry in `folder`, with those that are switched off.

    `installed_in` names the clients that have the registry's gateway in any of their files.
    """
    data, client = file.data, detect_client(file.path, file.data)
    written = as_object(as_object(data.get("mcp")).get("servers")) | file.servers(client.key)
    origin = EntryOrigin(
        client,
        file.path,
        folder,
        environment,
        has_gateway=GATEWAY_NAME in written or client.name in installed_in,
        files=SettingsFiles(file),
        recorded_user_file=recorded_user_file,
    )
    entries = {name: IdeEntry(name, entry, origin) for name, entry in written.items()}
    # Claude Code keeps a section for each project. Only the one that holds the registry applies.
    projects = {folder_key(key): one for key, one in as_object(data.get("projects")).items()}
    resolved = folder.resolve()
    project = next((p for p in (resolved, *resolved.parents) if folder_key(p) in projects), None)
    section = as_object(projects[folder_key(project)]) if project else {}
    for name, entry in as_object(section.get("mcpServers")).items():
        entries[name] = IdeEntry(name, entry, replace(origin, section=project))
    return [entry for entry in entries.values() if not (entry.is_extension or entry.is_gateway)]


def is_full_definition(server: object) -> bool:
    """False for an entry under `servers` that only adds settings to an included server."""
    return not is_object(server) or any(key in server for key in SOURCE_KEYS)


class IncludedServers:
    """The servers collected from IDEs, with their limits, to merge with the registry's own."""

    def __init__(self, document: Document, environment: Environment, gateway_url: object) -> None:
        self._document = document
        self._environment = environment
        self._gateway_url = gateway_url
        self._folder = document.path.parent
        self._includes: dict[str, IncludeSettings] = {}
        self._left_out: set[str] = set()
        self._limits: dict[str, ServerLimits] = {}
        self._moved: dict[str, list[IdeEntry]] = {}
        self.entries: dict[str, IdeEntry] = {}
        self.disabled: dict[KeyPath, str] = {}
        self.sources: list[Path] = []

    def include(self, index: int, settings: IncludeSettings) -> None:
        """Add the servers of the file that `include[index]` names."""
        path = self._folder / os.path.expanduser(settings.path)  # noqa: PTH111
        self.sources.append(path)
        self._includes[real_path(path)] = settings
        try:
            file = ConfigFile(path)
            entries = self._read_entries(file)
        except TrunklineError as error:
            self._warn(("include", index), f"{error} Its servers are left out.")
            return
        self._left_out.update(as_object(file.data.get(detect_client(path, file.data).key)))
        self._collect(entries, ("include", index))

    def include_moved(self, records_path: Path) -> None:
        """Add the servers that `install --move` took out of config files."""
        try:
            records = read_install_records(records_path).configs.values()
        except TrunklineError as error:
            self.disabled["moved",] = str(error)
            return
        for record in records:
            origin = EntryOrigin(
                CLIENTS[record.client],
                Path(record.path),
                self._folder,
                self._environment,
                has_gateway=True,
                recorded_user_file=record.user_file,
            )
            entries = [IdeEntry(name, moved.entry, origin) for name, moved in record.moved.items()]
            for entry in entries:
                self._moved.setdefault(entry.name, []).append(entry)
            self._collect(entries, ("moved", record.path))

    def merge(self, own: Json, extra_env: Json) -> Json:
        """The registry's `own` servers and the included ones, whose `env` gets `extra_env`."""
        servers = {
            name: self._limit_own_server(name, server)
            for name, server in own.items()
            if is_full_definition(server)
        }
        self.entries = {name: entry for name, entry in self.entries.items() if name not in servers}
        for name, entry in self.entries.items():
            servers[name] = self._build_settings(entry, own.get(name, {}), extra_env)
        for name, overrides in own.items():
            if name not in servers and name not in self._left_out:
                problem = "needs `command` or `url`: no included file has a server of this name."
                if self.entries:
                    problem += f" {format_suggestion(name, self.entries)}"
                self._warn(("servers", name), problem)
                servers[name] = _placeholder_server(overrides, remote=False)
        return servers

    def _build_settings(self, entry: IdeEntry, overrides: Json, extra_env: Json) -> Json:
        name, settings = entry.name, entry.settings
        limits = self._limits[name]
        problem = self._explain_not_served(name, limits.unsupported)
        if problem := problem or entry.find_problem(overrides):
            self.disabled["servers", name] = f"{entry.origin.path}: {name}: {problem}"
            return _placeholder_server(overrides, remote="url" in settings)
        include = self._includes.get(real_path(entry.origin.path))
        if include and name in include.trust:
            settings = settings | {"trusted": True}
        if "command" in settings:
            _inherit_variables(entry)
            settings = _merge_settings(settings | inherited_folder(entry), {"env": extra_env})
        return limits.apply_to(_merge_settings(settings, overrides))

    def _read_entries(self, file: ConfigFile) -> list[IdeEntry]:
        try:
            records = read_install_records(install_records_path(self._document.path)).configs
        except TrunklineError:  # any client may have the gateway; `include_moved` reports the error
            return read_entries(file, self._folder, self._environment, CLIENTS)
        clients = {record.client for record in records.values()}
        own = records.get(real_path(file.path))
        user_file = own.user_file if own else None
        return read_entries(file, self._folder, self._environment, clients, user_file)

    def _limit_own_server(self, name: str, server: object) -> object:
        """A server defined in the registry gets the limits of a moved server of the same name."""
        for entry in self._moved.get(name, []):
            if why := self._explain_not_served(name, entry.limits.off or entry.limits.unsupported):
                self.disabled["servers", name] = f"{entry.origin.path}: {name}: {why}"
            if is_object(server):
                server = entry.limits.apply_to(server)
        return server

    def _explain_not_served(self, name: str, why: str | None) -> str | None:
        if why is None:
            return None
        if moved := self._moved.get(name):
            command = f"trunkline uninstall {moved[0].origin.client.name}"
            return f"{why} It is not served. `{command}` puts it back in the IDE."
        return f"{why} It is not served. Use it in the IDE, and name it under the include's `skip`."

    def _collect(self, entries: list[IdeEntry], place: KeyPath) -> None:
        for entry in entries:
            name, limits = entry.name, entry.limits
            include = self._includes.get(real_path(entry.origin.path))
            url = str(entry.settings.get("url", "")).rstrip("/")
            if (include and name in include.skip) or url == str(self._gateway_url).rstrip("/"):
                self._left_out.add(name)
            elif limits.off:
                self._left_out.add(name)
                # No warning if the user sees in the IDE, in this project, that it is off.
                if place[0] == "moved" or not entry.read_limits(every_project=False).off:
                    self.disabled[*place, name, "off"] = f"{name} is left out: {limits.off}"
            else:
                self._add(entry, place)
        for files in dict.fromkeys(entry.origin.files for entry in entries):
            self.sources += files.paths
            files.release()

    def _add(self, entry: IdeEntry, place: KeyPath) -> None:
        name = entry.name
        self.sources += entry.references.files
        first = self.entries.setdefault(name, entry)
        if first.launch == entry.launch or place[0] == "moved":
            self._limits[name] = self._limits.get(name, ServerLimits()).combine(entry.limits)
        if first.connection != entry.connection:
            problem = f"{name} is left out: {first.origin.path} has another server of this name."
            self.disabled[*place, name, "name"] = f"{entry.origin.path}: {problem}"

    def _warn(self, place: KeyPath, what: str) -> None:
        self.disabled[place] = self._document.problem(place, what)


def _inherit_variables(entry: IdeEntry) -> None:
    """They stay out of the settings, which must not change with each shell session."""
    entry.inherited_env = inherited_variables(entry)
    for name, value in entry.inherited_env.items():
        if any(credential.certain for credential in find_credentials(name, value)):
            entry.secrets[name] = value


def _merge_settings(settings: Json, overrides: Json) -> Json:
    theirs, ours = as_object(settings.get("oauth")), as_object(overrides.get("oauth"))
    if "port" in ours or ours.get("client_id") not in (None, theirs.get("client_id")):
        # The IDE's redirect address is registered only for the IDE's OAuth client.
        settings = settings | {"oauth": {k: v for k, v in theirs.items() if k != "redirect_uri"}}
    if overrides.get("oauth") is True and is_object(settings.get("oauth")):
        overrides = overrides | {"oauth": {}}  # `true` must not widen the IDE's scopes
    both = [key for key in ("env", "headers", "oauth") if is_object(overrides.get(key))]
    merged = {key: as_object(settings.get(key)) | overrides[key] for key in both}
    return settings | overrides | merged


def _placeholder_server(overrides: Json, *, remote: bool) -> Json:
    """A server that is never started, so that it is listed as down and its settings are checked."""
    if remote or overrides.keys() & {"headers", "transport", "oauth"}:
        return {"url": "http://unset.invalid"} | overrides
    return {"command": "unset"} | overrides
