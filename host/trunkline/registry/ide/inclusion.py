"""The servers that a registry gets from IDEs: those it includes, and those that were moved."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from trunkline.registry.credentials import find_credentials
from trunkline.registry.document import Document, KeyPath, format_suggestion
from trunkline.registry.ide.additions import ConflictingAdditions, with_additions
from trunkline.registry.ide.clients import CLIENTS, GATEWAY_NAME, detect_client
from trunkline.registry.ide.entries import IdeEntry
from trunkline.registry.ide.files import ConfigFile
from trunkline.registry.ide.folders import folder_key
from trunkline.registry.ide.inheritance import inherited_folder, inherited_variables, is_started_by
from trunkline.registry.ide.install_records import read_install_records
from trunkline.registry.ide.limits.settings import SettingsFiles
from trunkline.registry.ide.merging import IdeServer, merge_twins
from trunkline.registry.ide.origin import EntryOrigin, real_path
from trunkline.registry.ide.sameness import program_of
from trunkline.registry.ide.timeouts import states_timeout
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
        self._servers: dict[str, IdeServer] = {}
        self._switched_off: list[IdeServer] = []
        self._other_names: dict[str, dict[str, list[str]]] = {}
        self._moved: dict[str, list[IdeEntry]] = {}
        self.entries: dict[str, IdeEntry] = {}
        """After `merge`, the first entry of each server."""
        self.disabled: dict[KeyPath, str] = {}
        """Messages for `Registry.disabled`. The key ("servers", NAME) takes that server down.

        A key that starts with "include" or "moved" is only a warning for `doctor`. The rest of
        such a key keeps the warnings apart.
        """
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
            records = read_install_records(records_path)
        except TrunklineError as error:
            self.disabled["moved",] = str(error)
            return
        self._other_names = records.other_names
        for record in records.configs.values():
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
        for server in self._merge_twins(own, taken=set(servers)):
            self.entries[server.name] = _as_one_entry(server)
            servers[server.name] = self._build_settings(server, extra_env)
            self._left_out.update(server.names)
        for name, overrides in own.items():
            if name not in servers and name not in self._left_out:
                problem = "needs `command` or `url`: no included file has a server of this name."
                if self.entries:
                    problem += f" {format_suggestion(name, self.entries)}"
                self._warn(("servers", name), problem)
                servers[name] = _placeholder_server(overrides, remote=False)
        return servers

    def _merge_twins(self, own: Json, taken: set[str]) -> list[IdeServer]:
        """`taken` has the names that the registry defines itself."""
        incomplete = {place[:2] for place in self._environment.unset}
        for server in (*self._servers.values(), *self._switched_off):
            written: Json = {} if server.name in taken else own.get(server.name, {})
            server.additions = self._stated_outside_servers(server) | written
            server.has_unset_variable = ("servers", server.name) in incomplete
        free = {name: server for name, server in self._servers.items() if name not in taken}
        servers, reasons = merge_twins(free)
        for name, reason in reasons.items():
            self.disabled["include", name, "apart"] = reason
        for server in servers.values():
            if server.connection is not None:
                self._keep_restrictions_of_inactive_twins(server, own, taken)
                self._warn_of_overruled_keys(server, own)
        return list(servers.values())

    def _stated_outside_servers(self, server: IdeServer) -> Json:
        """An include's `trust` and an entry's own time limit, which combine as additions do."""
        stated: Json = {}
        if any(map(self._is_trusted, server.entries)):
            stated["trusted"] = True
        with_timeout = [entry for entry in server.entries if states_timeout(entry.written)]
        if with_timeout:
            stated["timeout"] = min(entry.settings["timeout"] for entry in with_timeout)
        return stated

    def _keep_restrictions_of_inactive_twins(
        self, server: IdeServer, own: Json, taken: set[str]
    ) -> None:
        """A restriction must not end because its entry is switched off, down or uninstalled."""
        recorded = self._recorded_names(server)
        switched_off = [
            one for one in self._switched_off if server.is_limited_by(one) or one.name in recorded
        ]
        down = [
            one for one in self._servers.values() if one.name in recorded and one.connection is None
        ]
        for twin in (*switched_off, *down):
            server.add_limits(twin.limits)

        with_entry = [twin.name for twin in (*switched_off, *down)]
        working = {name for name, one in self._servers.items() if one.connection is not None}
        in_use = taken | working | set(server.names)
        for name in dict.fromkeys([*with_entry, *recorded]):
            if name not in in_use:
                is_uninstalled = name not in with_entry and name not in self._servers
                self._add_name(server, name, own.get(name, {}), is_served=is_uninstalled)

    def _recorded_names(self, server: IdeServer) -> list[str]:
        """What other IDEs called the server, as `install` and `uninstall` noted it."""
        names: list[str] = []
        for entry in server.entries:
            names += self._other_names.get(real_path(entry.origin.path), {}).get(entry.name, [])
        return names

    def _add_name(self, server: IdeServer, name: str, additions: Json, *, is_served: bool) -> None:
        """If its additions cannot apply, the server is down: they may be restrictions."""
        try:
            server.add_name(name, additions, is_served=is_served)
        except ConflictingAdditions as conflict:
            problem = (
                f"is also a name of {server.name}, and its `{conflict.key}` cannot be used "
                f"there. Move its settings under {server.name}."
            )
            place = ("servers", server.name)
            self.disabled[place] = self._document.problem(("servers", name), problem)
            self._left_out.add(name)

    def _warn_of_overruled_keys(self, server: IdeServer, own: Json) -> None:
        for name, key in server.find_overruled_keys():
            others = " and ".join(one for one in server.names if one != name)
            because = f"because {name} is the same server as {others}"
            if key == ("trusted",) and "trusted" not in own.get(name, {}):
                place: KeyPath = ("include",)
                problem = f"`trust` has no effect, {because}. Trust each of its names."
            else:
                place = ("servers", name, *key)
                problem = f"a stricter value is used, {because}. Set it under each of its names."
            warning = self._document.problem(place, problem)
            self.disabled["include", name, *key, "overruled"] = warning

    def _build_settings(self, server: IdeServer, extra_env: Json) -> Json:
        entry, name, additions = server.entries[0], server.name, server.additions
        settings = entry.settings | _longest_timeouts(server.entries)
        problem = self._explain_not_served(server.names, server.limits.unsupported)
        if problem := problem or entry.find_problem(additions):
            self.disabled["servers", name] = f"{entry.origin.path}: {name}: {problem}"
            return _placeholder_server(additions, remote="url" in settings)
        if "command" in settings:
            settings |= _inherit_from_client(server.entries)
            settings = with_additions(settings, {"env": extra_env})
        return server.limits.apply_to(with_additions(settings, additions))

    def _is_trusted(self, entry: IdeEntry) -> bool:
        include = self._includes.get(real_path(entry.origin.path))
        return include is not None and entry.name in include.trust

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
            if as_object(server).keys() & {"python", "openapi"}:
                problem = f"{name} is left out: the registry has another server of this name."
                self.disabled["moved", str(entry.origin.path), name, "name"] = (
                    f"{entry.origin.path}: {problem}"
                )
                continue
            if why := self._explain_not_served(
                [name], entry.limits.off or entry.limits.unsupported
            ):
                self.disabled["servers", name] = f"{entry.origin.path}: {name}: {why}"
            if is_object(server):
                server = entry.limits.apply_to(server)
        return server

    def _explain_not_served(self, names: list[str], why: str | None) -> str | None:
        if why is None:
            return None
        moved = [entry for name in names for entry in self._moved.get(name, [])]
        if moved:
            cause = next((entry for entry in moved if entry.limits.unsupported), moved[0])
            command = f"trunkline uninstall {cause.origin.client.name}"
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
                self._switched_off.append(IdeServer([entry], limits))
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
        if (server := self._servers.get(name)) is None:
            self._servers[name] = IdeServer([entry], entry.limits)
            return
        first = server.entries[0]
        if program_of(first.settings) == program_of(entry.settings) or place[0] == "moved":
            server.limits = server.limits.combine(entry.limits)
        if first.connection == entry.connection:
            server.entries.append(entry)
        else:
            problem = f"{name} is left out: {first.origin.path} has another server of this name."
            self.disabled[*place, name, "name"] = f"{entry.origin.path}: {problem}"

    def _warn(self, place: KeyPath, what: str) -> None:
        self.disabled[place] = self._document.problem(place, what)


def _as_one_entry(server: IdeServer) -> IdeEntry:
    """Its first entry, which stands for the others in the loaded registry."""
    first = server.entries[0]
    first.twins = server.entries[1:]
    first.aliases = tuple(server.aliases)
    first.switched_off_under = server.find_names_switched_off()
    for twin in first.twins:
        for name, value in twin.secrets.items():
            first.secrets.setdefault(name, value)
    return first


def _inherit_from_client(entries: list[IdeEntry]) -> Json:
    """Returns the `cwd`. Variables stay out of the settings, which must not change with a shell."""
    first = entries[0]
    of_starter = next((entry for entry in entries if is_started_by(entry.origin)), first)
    first.inherited_env = inherited_variables(of_starter)
    for name, value in first.inherited_env.items():
        if any(credential.certain for credential in find_credentials(name, value)):
            first.secrets[name] = value
    return inherited_folder(of_starter)


def _longest_timeouts(entries: list[IdeEntry]) -> Json:
    """All that worked in an IDE still works. A `timeout` that a user set overrides this."""
    timeouts: Json = {}
    for key in ("timeout", "start_timeout"):
        if values := [entry.settings[key] for entry in entries if key in entry.settings]:
            timeouts[key] = max(values)
    return timeouts


def _placeholder_server(overrides: Json, *, remote: bool) -> Json:
    """A server that is never started, so that it is listed as down and its settings are checked."""
    if remote or overrides.keys() & {"headers", "transport", "oauth"}:
        return {"url": "http://unset.invalid"} | overrides
    return {"command": "unset"} | overrides
