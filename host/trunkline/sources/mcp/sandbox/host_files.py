"""The host's own files, which a sandboxed server must not reach."""

import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import user_data_path

from trunkline.registry.loader import Registry
from trunkline.registry.locations import edits_folder, key_path
from trunkline.sources.mcp.sandbox.package_cache import caches_folder
from trunkline.sources.mcp.sandbox.paths import real_path
from trunkline.sources.server_log import logs_folder

_HOST_PACKAGES = ("trunkline", "trunkline_common")
_SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")


@dataclass(frozen=True)
class HostFiles:
    """Where the host of one registry keeps its secrets, its state and its code."""

    private: list[Path]
    """Never readable or writable. Some may not exist."""
    state_folder: Path
    """`.trunkline`. Servers keep their data there too, so a path in it can be granted."""
    code: list[Path]
    """Never writable, since the host runs it with no sandbox."""

    @classmethod
    def of(cls, registry: Registry) -> Self:
        state_folder = registry.locate(".trunkline")
        private = [
            registry.path,
            *registry.watched_files,
            state_folder / "ides",
            *_store_files(registry),
            edits_folder(registry.path),
            logs_folder(registry),
            key_path(),
            user_data_path("trunkline") / "oauth",
            caches_folder(),
        ]
        packages = [Path(sys.modules[name].__path__[0]) for name in _HOST_PACKAGES]
        libraries = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "scripts")]
        code = [Path(sys.executable), *libraries, *packages, *registry.source_files]
        return cls(private, state_folder, code)

    @property
    def hidden(self) -> list[Path]:
        """What is left out of a readable folder."""
        return [real_path(path) for path in (*self.private, self.state_folder)]


def _store_files(registry: Registry) -> list[Path]:
    folder = registry.store_folder
    database: list[Path] = []
    if file := registry.store_file:
        database = [file, *(Path(f"{real_path(file)}{suffix}") for suffix in _SQLITE_SUFFIXES)]
    return [*database, folder / "cache", *folder.glob("spool-*")]
