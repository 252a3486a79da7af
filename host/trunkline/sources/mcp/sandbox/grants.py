"""What a server's entry grants, and the checks of those paths."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from trunkline.registry.loader import Registry
from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.errors import CannotStart
from trunkline.sources.mcp.sandbox.paths import is_within, links_on_the_way, real_path
from trunkline.sources.mcp.sandbox.system_files import KERNEL_FOLDERS

if TYPE_CHECKING:
    from trunkline.sources.mcp.sandbox.host_files import HostFiles

_SQLITE_HEADER = b"SQLite format 3\0"


@dataclass(frozen=True)
class Sandbox:
    """A server's `sandbox` setting. Its paths are checked at each start, since files change."""

    read: tuple[str, ...]
    write: tuple[str, ...]
    network: bool
    registry_path: Path
    server_name: str = field(compare=False)
    registry: Registry = field(compare=False, repr=False)

    @classmethod
    def of(cls, settings: ServerSettings, registry: Registry) -> Self | None:
        if (given := settings.sandbox) is None:
            return None
        servers = registry.settings.mcp_servers
        name = next((name for name in servers if servers[name].sandbox is given), "")
        read, write = tuple(given.read), tuple(given.write)
        return cls(read, write, given.network, registry.path, name, registry)

    def refusal(self, reason: str, *keys: str | int) -> CannotStart:
        """The error for a server that is not started. It names the line of `sandbox`, or a key."""
        place = ("servers", self.server_name, "sandbox", *keys)
        return CannotStart(self.registry.document.problem(place, reason))

    def checked_paths(self, key: Literal["read", "write"], host: "HostFiles") -> list[Path]:
        """The paths under a key. Creates the missing folders of `write`. Raises `CannotStart`."""
        paths: list[Path] = []
        writable = self.writable_by_servers()
        for index, text in enumerate(self.read if key == "read" else self.write):
            try:
                path = self.registry.locate(text)
                _check_reachable(path, host, writable)
                if key == "write":
                    _check_writable(path, host)
                    _create_folder(path)
                elif not path.exists():
                    raise _BadPath(f"{path} does not exist. Create it, or remove it from `read`.")
            except _BadPath as error:
                raise self.refusal(str(error), key, index) from None
            except (OSError, RuntimeError) as error:  # the second is for `~name` of no user
                raise self.refusal(f"{text} cannot be used: {error}", key, index) from None
            paths.append(path)
        return paths

    def writable_by_servers(self) -> list[Path]:
        """What any sandboxed server of the registry may write. Its content cannot be trusted."""
        paths: list[Path] = []
        registry_file = real_path(self.registry_path)
        for server in self.registry.settings.mcp_servers.values():
            for text in server.sandbox.write if server.sandbox else []:
                with suppress(RuntimeError):
                    paths.append(real_path(self.registry.locate(text)))
        # A server that asks to write the registry never starts.
        return [path for path in paths if not registry_file.is_relative_to(path)]


class _BadPath(Exception):
    """A path that cannot be granted. The message gives the reason and the fix."""


def _check_reachable(path: Path, host: "HostFiles", writable: list[Path]) -> None:
    real = real_path(path)
    if is_within(real, KERNEL_FOLDERS):
        raise _BadPath(f"{path} is in /proc or /dev, which cannot be granted. Remove it.")
    if real == real_path(host.state_folder):
        raise _BadPath(
            f"{path} holds Trunkline's own state. Give the server a folder inside it, "
            f"such as {host.state_folder.name}/data."
        )
    if is_within(real, map(real_path, host.private)):
        raise _BadPath(f"{path} holds Trunkline's own secrets or state. Remove it.")
    for link in links_on_the_way(path):
        if is_within(link.parent, writable):
            raise _BadPath(
                f"{link} is a symbolic link that a sandboxed server can change. "
                "Name the path that you mean."
            )


def _check_writable(path: Path, host: "HostFiles") -> None:
    real = real_path(path)
    for own in (*host.private, host.state_folder, *host.code):
        if any(step.is_relative_to(real) for step in (*links_on_the_way(own), real_path(own))):
            raise _BadPath(
                f"{path} holds {own}, which a server must not change. "
                "Give the server a folder of its own."
            )
    if is_within(real, map(real_path, host.code)):
        raise _BadPath(f"{path} is part of Trunkline's installation. Choose another folder.")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER:
                raise _BadPath(
                    f"{path} is a SQLite database, and SQLite creates files beside it. "
                    "Move it to a folder of its own, and name that folder."
                )


def _create_folder(path: Path) -> None:
    if path.exists():
        return
    if path.suffix:
        raise _BadPath(
            f"{path} does not exist, and may be meant as a file. "
            "Create it, or name a folder for it."
        )
    for folder in reversed([path, *path.parents]):
        if not folder.exists():
            folder.mkdir(mode=0o700, exist_ok=True)
