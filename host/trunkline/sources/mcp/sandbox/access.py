"""The list of paths that a mechanism enforces."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from trunkline.sources.mcp.sandbox.paths import (
    entries,
    is_within,
    links_on_the_way,
    outermost,
    real_path,
)
from trunkline.sources.mcp.sandbox.system_files import KERNEL_FOLDERS, SYSTEM_PATHS, system_secrets


@dataclass(frozen=True)
class Access:
    """All that one confined process may reach. No path leads through a symbolic link."""

    read: list[Path]
    write: list[Path]
    listed: list[Path]
    """Folders that may be listed, and of which only some entries are in `read`."""
    links: list[Path]
    """The symbolic links by which the process finds these paths."""
    network: bool

    @classmethod
    def of(
        cls,
        *,
        installation: Sequence[Path],
        read: Sequence[Path],
        write: Sequence[Path],
        network: bool,
        hidden: Sequence[Path],
        personal: Sequence[Path],
    ) -> Self:
        """`hidden` is left out of every readable folder, and `personal` unless `read` has it."""
        tree = _ReadableTree()
        hidden = [*hidden, *KERNEL_FOLDERS]
        implied = [path for path in (*SYSTEM_PATHS, *installation) if os.access(path, os.F_OK)]
        secrets = [*hidden, *system_secrets()]
        for path in set(map(real_path, implied)):
            if not is_within(path, secrets):
                tree.add(path, [*secrets, *personal])
        # Landlock lets a process list all that is below a folder that it may list.
        tree.listed = {folder for folder in tree.listed if not _inside(personal, folder)}
        for path in read:
            tree.add(real_path(path), hidden)
        writable = outermost(map(real_path, write))
        readable = [path for path in outermost(tree.whole) if not is_within(path, writable)]
        links = {link for path in (*implied, *read, *write) for link in links_on_the_way(path)}
        return cls(readable, writable, sorted(tree.listed), sorted(links | tree.links), network)


class _ReadableTree:
    """Readable paths, with exceptions.

    A folder that contains an exception is replaced by its other entries. Landlock cannot take back
    a right, and a mount that covers a file is lost when an editor replaces that file.
    """

    def __init__(self) -> None:
        self.whole: set[Path] = set()
        self.listed: set[Path] = set()
        self.links: set[Path] = set()

    def add(self, path: Path, exceptions: Sequence[Path]) -> None:
        if not (inside := _inside(exceptions, path)):
            self.whole.add(path)
            return
        self.listed.add(path)
        for entry in entries(path):
            if entry in inside or not os.access(entry, os.F_OK):
                continue
            if entry.is_symlink():
                self.links.add(entry)
            else:
                self.add(entry, inside)


def _inside(paths: Sequence[Path], folder: Path) -> list[Path]:
    return [path for path in paths if path != folder and path.is_relative_to(folder)]
