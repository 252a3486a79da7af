"""The folders that are served. Every path from a caller passes through here."""

import os
from collections.abc import Sequence
from pathlib import Path

from trunkline_common.errors import Code, Failure, UsageError
from trunkline_files.names import on_disk, shown


class Roots:
    def __init__(self, folders: Sequence[Path]) -> None:
        real = (_real(folder.expanduser()) for folder in folders)
        self.folders = tuple(dict.fromkeys(real))
        for folder in self.folders:
            if not folder.is_dir():
                raise UsageError(f"{folder} is not a folder. Create it, or name another root.")

    def resolve(self, path: str) -> Path:
        """Where `path` leads once its links are followed. Nothing need exist there."""
        return self._inside(_real(self._spelled(path)), path)

    def entry(self, path: str) -> Path:
        """Like `resolve`, but if the last part is a link, that link itself."""
        resolved, spelled = self.resolve(path), self._spelled(path)
        if resolved in self.folders or not spelled.is_symlink():
            return resolved
        return self._inside(_real(spelled.parent), path) / spelled.name

    def holding(self, path: Path) -> Path:
        """The outermost root above a resolved path."""
        return min(folder for folder in self.folders if path.is_relative_to(folder))

    def _inside(self, real: Path, typed: str) -> Path:
        # At a loop of links `realpath` gives up, and leaves the links after it unfollowed.
        if _real(real) == real and any(map(real.is_relative_to, self.folders)):
            return real
        raise Failure(
            Code.PERMISSION_DENIED,
            f"{typed} leads outside the allowed directories. "
            f"Use a path under: {', '.join(map(shown, self.folders))}.",
        )

    def _spelled(self, path: str) -> Path:
        if "\0" in path:
            raise Failure(Code.INVALID_ARGUMENT, "path: a NUL character cannot be in a path.")
        typed = Path(path).expanduser() if path.startswith("~/") else Path(path)
        if typed.is_absolute():
            return _follow(Path(typed.anchor), typed.parts[1:])
        candidates = [_follow(folder, typed.parts) for folder in self.folders]
        # A new file goes to the first root that has its folder.
        existing = [found for found in candidates if os.path.lexists(found)]
        placeable = [found for found in candidates if os.path.lexists(found.parent)]
        return (existing or placeable or candidates)[0]


def _follow(folder: Path, parts: Sequence[str]) -> Path:
    for part in parts:
        folder /= on_disk(folder, part)
    return folder


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
