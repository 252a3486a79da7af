"""Finds registry.yaml and loads it into settings."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trunkline.registry.aliases import Alias
from trunkline.registry.document import Document, KeyPath
from trunkline.registry.locations import KEY_VARIABLE, find_registry, install_records_path
from trunkline.registry.openapi_settings import OpenApiSettings
from trunkline.registry.schema import Settings
from trunkline.registry.source_settings import PythonSettings
from trunkline.registry.variables import Environment, unset_reason
from trunkline.registry.watcher import file_version
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json, as_object, is_object
from trunkline_common.postgres_url import KEYWORD_FORM_ADVICE, is_keyword_form
from trunkline_common.search.settings import OFF, Embeddings

if TYPE_CHECKING:
    from trunkline.registry.ide.entries import IdeEntry
    from trunkline.registry.ide.inclusion import IncludedServers


Functions = Sequence[Callable[..., Any]]

# In these sections, an unset variable disables only the entry that needs it.
_INDEPENDENT_SECTIONS = ("servers", "principals", "models")
_PLACEHOLDERS = {
    "url": "http://unset.invalid",
    "command": "unset",
    "python": "unset",
    "openapi": "unset",
    "token": "",
    "model": "unset",
}
# Lists the registries that started an included server. The server may be a script that starts
# Trunkline on the same registry, which would otherwise repeat without end.
_STARTED_BY = "TRUNKLINE_STARTED_BY"
_COLLECTOR_HEADERS = [f"OTEL_EXPORTER_OTLP_{part}HEADERS" for part in ("", "TRACES_", "METRICS_")]


@dataclass(frozen=True)
class Registry:
    """A loaded registry.yaml: its validated settings, and where they came from."""

    document: Document
    settings: Settings
    disabled: dict[KeyPath, str]
    """Why an entry, such as ("servers", "crm"), cannot be used."""
    secrets: dict[str, str]
    """The value of each variable and file that the registry, an included server or
    telemetry reads."""
    watched_files: tuple[Path, ...] = ()
    """Every file whose change should reload it. Some may not exist."""
    included: "dict[str, IdeEntry]" = field(default_factory=dict[str, Any])
    """The servers that came from an IDE's file."""
    aliases: dict[str, tuple[Alias, ...]] = field(default_factory=dict[str, tuple[Alias, ...]])
    """The other names of each of those that has some."""
    defaults: dict[str, str] = field(default_factory=dict[str, str])
    """The default that was used for each unset variable that has one."""
    source_files: dict[Path, object] = field(default_factory=dict[Path, object])
    """The files of hooks, Python tools and OpenAPI documents, each with its version."""
    functions: Mapping[str, Functions] = field(default_factory=dict[str, Functions])
    """The tools that a program gave to `Host.open`, by the name of their server."""
    hook_objects: Sequence[object] = ()
    """The hooks that a program gave to `Host.open`."""

    @property
    def path(self) -> Path:
        return self.document.path

    @property
    def encryption_key(self) -> str | None:
        return self.secrets.get(f"env:{KEY_VARIABLE}")

    @property
    def store_file(self) -> Path | None:
        """The store's SQLite file. None if `store` is a database's URL."""
        return None if "://" in self.settings.store else self.locate(self.settings.store)

    @property
    def store_folder(self) -> Path:
        """Where the cache, the spool and the servers' logs are kept: beside the store's file."""
        return file.parent if (file := self.store_file) else self.locate(".trunkline")

    def locate(self, path: str) -> Path:
        """Resolve a path from the registry. A relative one starts at the registry's folder."""
        return self.path.parent / Path(path).expanduser()

    def embeddings(self) -> Embeddings:
        """The `embeddings` setting. If it names a model's folder, the path is resolved."""
        setting = self.settings.embeddings
        if not isinstance(setting, str) or setting == OFF:
            return setting
        folder = self.locate(setting)
        return folder if folder.is_dir() or setting.startswith((".", "/", "~")) else setting


def load_registry(given: str | Path | None = None) -> Registry:
    """Read, expand and validate a registry. Raises UsageError, naming the line of a mistake."""
    return read_registry(Document(find_registry(given)))


def read_registry(document: Document) -> Registry:
    env_file = document.path.with_name(".env")
    try:
        environment = Environment(document.path.parent)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read {env_file}: {error}") from None
    data = environment.expand(document.data)
    disabled = _disable_entries_with_unset_variables(document, data, environment)
    records_path = install_records_path(document.path)
    sources = [document.path, env_file, records_path]
    secrets = environment.used
    entries: dict[str, IdeEntry] = {}
    has_moved_servers = document.is_file and os.path.exists(records_path)  # noqa: PTH110
    if is_object(data) and (data.get("include") or has_moved_servers):
        included = _add_included_servers(document, data, environment, disabled)
        entries = included.entries
        disabled = included.disabled | disabled
        sources += included.sources
        for entry in entries.values():
            secrets = entry.secrets | secrets
    settings = document.validate(Settings, data)
    if is_keyword_form(settings.store):
        raise UsageError(document.problem(("store",), KEYWORD_FORM_ADVICE))
    registry = Registry(
        document=document,
        settings=settings,
        disabled=disabled,
        secrets=_own_variables(environment) | secrets,
        watched_files=tuple(dict.fromkeys(sources)),
        included=entries,
        aliases={name: entry.aliases for name, entry in entries.items() if entry.aliases},
        defaults=environment.defaults,
    )
    return replace(registry, source_files=find_source_files(registry))


def find_source_files(registry: Registry) -> dict[Path, object]:
    """The value for `Registry.source_files`, as the files are now."""
    files = map(registry.locate, _name_source_files(registry.settings))
    return {path: file_version(path) for path in files}


def names_a_python_file(text: str) -> bool:
    """False for the name of a module."""
    return text.lower().endswith(".py") or "/" in text or "\\" in text


def _name_source_files(settings: Settings) -> Iterator[str]:
    yield from filter(names_a_python_file, settings.hooks)
    for entry in settings.enabled_servers.values():
        if isinstance(entry, PythonSettings) and names_a_python_file(entry.python):
            yield entry.python
        elif isinstance(entry, OpenApiSettings) and not entry.is_fetched:
            yield entry.openapi


def _own_variables(environment: Environment) -> dict[str, str]:
    """The `env:` keeps these apart from the variables that the registry itself needs."""
    found = {name: os.environ[name] for name in _COLLECTOR_HEADERS if name in os.environ}
    if key := environment.get(KEY_VARIABLE):
        found[KEY_VARIABLE] = key
    return {f"env:{name}": value for name, value in found.items()}


def _disable_entries_with_unset_variables(
    document: Document, data: Any, environment: Environment
) -> dict[KeyPath, str]:
    """Edit `data` so that it validates without them, and return the reason for each entry."""
    disabled: dict[KeyPath, str] = {}
    for place, name in environment.unset.items():
        problem = document.problem(place, unset_reason(name))
        if len(place) >= 3 and place[0] in _INDEPENDENT_SECTIONS:
            _remove_unexpanded(data[place[0]][place[1]], place[2])
        elif place[:1] == ("embeddings",):
            data["embeddings"] = "off"
            problem += " Search uses keywords alone."
        elif place[:1] != ("include",) or len(place) < 2:
            raise UsageError(problem)
        disabled.setdefault(place[:2], problem)
    return disabled


def _add_included_servers(
    document: Document, data: Json, environment: Environment, disabled: dict[KeyPath, str]
) -> "IncludedServers":
    from trunkline.registry.ide.inclusion import IncludedServers, real_path

    ancestors = os.environ.get(_STARTED_BY, "").splitlines()
    if (own_path := real_path(document.path)) in ancestors:
        raise UsageError(
            f"{document.path} includes a server that starts Trunkline on it again. "
            "Name that server under the include's `skip`."
        )
    included = IncludedServers(document, environment, as_object(data.get("gateway")).get("url"))
    includes = document.validate(Settings, {"servers": {}, "include": data.get("include", [])})
    for index, include in enumerate(includes.include):
        if ("include", index) not in disabled:
            included.include(index, include)
    if document.is_file:
        included.include_moved(install_records_path(document.path))
    if is_object(servers := data.get("servers") or {}):
        data["servers"] = included.merge(servers, {_STARTED_BY: "\n".join([*ancestors, own_path])})
    return included


def _remove_unexpanded(entry: Any, key: str | int) -> None:
    """Remove or replace a value with an unset variable, so that the rest is still validated."""
    if key in _PLACEHOLDERS:
        entry[key] = _PLACEHOLDERS[key]
    elif isinstance(entry, dict):
        entry.pop(key, None)  # pyright: ignore[reportUnknownMemberType]
