"""Adds the gateway to a client's config file, and removes it again."""

import hashlib
import os
import shlex
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from trunkline.registry.document import format_suggestion
from trunkline.registry.ide.clients import GATEWAY_NAME, IdeClient, find_client
from trunkline.registry.ide.entries import IdeEntry
from trunkline.registry.ide.files import ConfigFile
from trunkline.registry.ide.gateway_entry import GatewayContents, build_gateway_entry
from trunkline.registry.ide.install_records import (
    InstallRecord,
    InstallRecords,
    read_install_records,
    write_install_records,
)
from trunkline.registry.ide.limits.model import ServerLimits
from trunkline.registry.ide.limits.settings import SettingsFiles
from trunkline.registry.ide.origin import EntryOrigin, real_path
from trunkline.registry.ide.tool_choice import FLAG, as_arguments, read_flag
from trunkline.registry.ide_moves import (
    describe_merges,
    describe_tool_choice,
    move_servers,
    served_entries,
)
from trunkline.registry.loader import Registry, load_registry
from trunkline.registry.locations import find_registry, install_records_path
from trunkline.registry.source_settings import ServerSettings
from trunkline.registry.variables import Environment
from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.json_values import Json, as_array, as_object


def install(
    client_name: str,
    config: Path | None,
    registry_path: Path | None,
    principal: str | None,
    *,
    move: bool,
    person: str | None = None,
    only: Sequence[str] | None = None,
) -> list[str]:
    """Add or update the gateway's entry. Returns the lines to show to the user.

    `only` has the globs of the client's tools. Empty is all tools, and None keeps the entry's.
    With no `principal`, the entry keeps its own, and its person: a new install must widen nothing.
    """
    client = find_client(client_name)
    registry = load_registry(registry_path)
    file = _open_config(client, config)
    existing = as_object(file.servers(client.key).get(GATEWAY_NAME))
    messages: list[str] = []
    if principal is None:
        principal = _keep_flag(existing, "--as", messages) or "local"
        person = person or _keep_flag(existing, "--person", messages)
    if principal not in (known := ["local", *registry.settings.principals]):
        raise UsageError(
            f"There is no principal {principal!r}. {format_suggestion(principal, known)}"
        )
    _check_no_servers_moved_elsewhere(file, client, existing, registry.path)
    records_path = install_records_path(registry.path)
    records = read_install_records(records_path)
    order = [path for path, one in records.configs.items() if one.moved]
    earlier = _take_record(records, file, client)
    record = earlier or InstallRecord(client=client.name, path=str(file.path))
    record.user_file = str(client.user_file)
    records.configs[real_path(file.path)] = record
    # The order decides which of its names a server is listed under, so it must not change.
    in_order = {path: records.configs[path] for path in order if path in records.configs}
    records.configs = in_order | records.configs

    if only is None and (only := read_flag(existing, FLAG)):
        messages.append(f"Kept {shlex.join(as_arguments(only))}. `--all-tools` removes that.")
    origin = _build_origin(file, client, registry)
    serve_args = ["--registry", os.path.normpath(registry.path)]
    if principal != "local":
        serve_args += ["--as", principal]
    if person is not None:
        serve_args += ["--person", person]
    serve_args += as_arguments(only)
    entry = build_gateway_entry(origin, serve_args, _list_contents(registry, []), existing)
    moved: list[IdeEntry] = []
    gateway_limits = IdeEntry(GATEWAY_NAME, entry, origin).read_limits(every_project=False)
    if reason := _find_blocking_limit(gateway_limits):
        messages.append(f"{client.name} will not use the gateway: {reason}")
        if move:
            messages.append(
                "No server was moved. Allow `trunkline` there, and run this command again."
            )
    elif move:
        moved = move_servers(file, origin, registry, record, only, messages)
        entry = build_gateway_entry(origin, serve_args, _list_contents(registry, moved), existing)
    if entry.get("required") and "required" not in existing:
        messages.append(
            "Codex will wait for the gateway, and will not start if the gateway cannot. "
            "To change that, set `required = false` in its entry."
        )
    if entry != existing:
        if GATEWAY_NAME in file.servers(client.key):
            file.remove_entry(client.key, GATEWAY_NAME)
        file.add_entry(client.key, GATEWAY_NAME, file.format_entry(client.key, GATEWAY_NAME, entry))
    if file.content == file.original:
        messages += describe_tool_choice(registry, record, only)
        return [*messages, f"{file.path} has the gateway already."]

    with _report_write_errors():
        backup = file.back_up()
        if earlier is None:
            record.backup = str(backup) if backup else None
            record.before = _digest(file.original)
            can_restore_backup = not existing
        else:
            can_restore_backup = record.after == _digest(file.original)
        record.after = _digest(file.content) if can_restore_backup else None
        try:
            # The record is written first, so that a moved server is always in one of the files.
            write_install_records(records_path, records)
        except OSError:
            if record.moved:  # if nothing was moved, `uninstall` works without the record
                raise
        file.save(file.content)
    if moved:
        try:
            registry = load_registry(registry.path)
            _note_other_names(records, registry)
            with _report_write_errors():
                write_install_records(records_path, records)
        except TrunklineError as error:  # the move is done, and the user must still be told so
            messages.append(f"Warning: {error}")
    messages += describe_merges(registry, moved) + describe_tool_choice(registry, record, only)
    summary = f"Added the gateway to {file.path}."
    if backup:
        summary += f" The old file is saved as {backup}."
    return [*messages, f"{summary} Restart {client.name} to use it."]


def uninstall(client_name: str, config: Path | None, registry_path: Path | None) -> list[str]:
    """Remove the gateway's entry and restore moved servers. Returns the lines to show."""
    client = find_client(client_name)
    file = _open_config(client, config or _find_installed_file(client))
    existing = as_object(file.servers(client.key).get(GATEWAY_NAME))
    registry = _find_registry_argument(existing)
    if registry is None or (registry_path and not install_records_path(registry).exists()):
        with suppress(UsageError):
            registry = find_registry(registry_path)
    records = read_install_records(install_records_path(registry)) if registry else InstallRecords()
    record = _take_record(records, file, client)
    if registry and record and record.moved:
        with suppress(TrunklineError):  # a mistake in the registry must not prevent this command
            _note_other_names(records, load_registry(registry))
        for name in record.moved:
            records.other_names.get(real_path(file.path), {}).pop(name, None)
    if not existing and not record:
        return [f"{file.path} does not have the gateway."]
    if existing:
        file.remove_entry(client.key, GATEWAY_NAME)
    messages = _restore_servers(file, client, record) if record else []
    with _report_write_errors():
        file.back_up()
        _save_after_uninstall(file, record)
        if registry and record:
            write_install_records(install_records_path(registry), records)
    return [*messages, f"Took the gateway out of {file.path}."]


def _save_after_uninstall(file: ConfigFile, record: InstallRecord | None) -> None:
    """A file that nobody edited since `install` returns to its exact state before `install`."""
    content = file.content
    if record and record.after == _digest(file.original):
        if record.backup is None and file.original is not None:
            file.path.resolve().unlink()  # `install` created it
            return
        if (backup := _read_first_backup(record)) is not None:
            content = backup
    if file.text or file.original is not None:
        file.save(content)


def _open_config(client: IdeClient, config: Path | None) -> ConfigFile:
    path = Path(os.path.normpath((config or client.user_file).expanduser().absolute()))
    is_toml = client.name == "codex"
    wrong_suffix = ".json" if is_toml else ".toml"
    if path.suffix.lower() == wrong_suffix:
        raise UsageError(f"{path} is not in the format that {client.name} reads.")
    return ConfigFile(path, is_toml=is_toml, missing_ok=True)


def _find_installed_file(client: IdeClient) -> Path | None:
    """The user's file that has the gateway. An update of the client can change which it reads."""
    for path in filter(os.path.exists, client.user_files):
        if GATEWAY_NAME in _open_config(client, path).servers(client.key):
            return path
    return None


def _take_record(
    records: InstallRecords, file: ConfigFile, client: IdeClient
) -> InstallRecord | None:
    """Remove the file's record. It follows a file that the client has copied to a new place."""
    paths = [file.path]
    if file.path in client.user_files and GATEWAY_NAME in file.servers(client.key):
        paths += client.user_files
    for path in paths:
        if record := records.configs.pop(real_path(path), None):
            return (
                record if path == file.path else record.model_copy(update={"path": str(file.path)})
            )
    return None


def _keep_flag(existing: Json, flag: str, messages: list[str]) -> str | None:
    if not (values := read_flag(existing, flag)):
        return None
    messages.append(f"Kept {shlex.join([flag, values[-1]])}. `--as local` removes that.")
    return values[-1]


def _list_contents(registry: Registry, just_moved: list[IdeEntry]) -> GatewayContents:
    servers = registry.settings.enabled_servers
    entries = [(name, entry) for name, entry in served_entries(registry) if name in servers]
    for entry in just_moved:
        if entry.name not in servers or ("servers", entry.name) in registry.disabled:
            with suppress(ValidationError):  # it is complete only with the registry's additions
                servers[entry.name] = ServerSettings.model_validate(entry.settings)
                entries.append((entry.name, entry))
        elif entry.name in registry.included:
            entries.append((entry.name, entry))
    environment = Environment(registry.path.parent)
    environment.expand(registry.document.data)
    return GatewayContents(servers, entries, environment.referenced)


def _note_other_names(records: InstallRecords, registry: Registry) -> None:
    """Remember all the names of each server that several IDEs have."""
    for first in registry.included.values():
        names = [first.name, *(alias.name for alias in first.aliases if alias.is_served)]
        for entry in (first, *first.twins) if len(names) > 1 else ():
            of_file = records.other_names.setdefault(real_path(entry.origin.path), {})
            known = dict.fromkeys([*of_file.get(entry.name, []), *names])
            of_file[entry.name] = [name for name in known if name != entry.name]


def _build_origin(file: ConfigFile, client: IdeClient, registry: Registry) -> EntryOrigin:
    return EntryOrigin(
        client=client,
        path=file.path,
        registry_folder=registry.path.parent,
        environment=Environment(registry.path.parent),
        has_gateway=True,
        files=SettingsFiles(file),
    )


def _find_blocking_limit(gateway: ServerLimits) -> str | None:
    """Why the client's settings would keep it from using the gateway."""
    if gateway.only == set():
        return gateway.off or "its settings allow only the tools that they list."
    return gateway.off


def _restore_servers(file: ConfigFile, client: IdeClient, record: InstallRecord) -> list[str]:
    messages: list[str] = []
    names = list(record.moved)
    if client.name != "codex":
        names.reverse()  # a JSON entry is added first in its section, and a TOML entry last
    for name in names:
        if name in file.servers(client.key):
            messages.append(f"Kept your own {name}. The one that was moved is in a backup.")
        else:
            file.add_entry(client.key, name, record.moved[name].written)
            messages.append(f"Put {name} back.")
    return messages


def _read_first_backup(record: InstallRecord) -> bytes | None:
    """The file before the first install. None if its backup is missing or was changed."""
    if not record.backup or not Path(record.backup).is_file():
        return None
    content = Path(record.backup).read_bytes()
    return content if _digest(content) == record.before else None


def _check_no_servers_moved_elsewhere(
    file: ConfigFile, client: IdeClient, existing: Json, registry: Path
) -> None:
    """Servers that were moved to another registry would be lost if the gateway left it."""
    earlier = _find_registry_argument(existing)
    if earlier and real_path(install_records_path(earlier)) != real_path(
        install_records_path(registry)
    ):
        record = read_install_records(install_records_path(earlier)).configs.get(
            real_path(file.path)
        )
        if record and record.moved:
            raise TrunklineError(
                f"The servers of {file.path} were moved to {earlier}. "
                f"Run `trunkline uninstall {client.name}` first."
            )


def _find_registry_argument(entry: Json) -> Path | None:
    args = as_array(entry.get("args"))
    if "--registry" not in args[:-1]:
        return None
    return Path(str(args[args.index("--registry") + 1]))


def _digest(content: bytes | None) -> str:
    return "absent" if content is None else hashlib.sha256(content).hexdigest()


@contextmanager
def _report_write_errors() -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise TrunklineError(f"Cannot write {error.filename}: {error.strerror}.") from None
