"""Questions about paths that the parts of the sandbox share."""

import os
from collections.abc import Iterable
from pathlib import Path

_MAX_LINKS = 40


def real_path(path: Path) -> Path:
    """Unlike `Path.resolve`, it does not raise for a loop of links."""
    return Path(os.path.realpath(path))


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    """Whether it is one of the folders, or below one."""
    return any(path.is_relative_to(folder) for folder in folders)


def outermost(paths: Iterable[Path]) -> list[Path]:
    """The paths that are not below another of them."""
    unique = set(paths)
    return sorted(path for path in unique if unique.isdisjoint(path.parents))


def links_on_the_way(path: Path) -> list[Path]:
    """The symbolic links that the kernel follows to open an absolute path."""
    links: list[Path] = []
    current, remaining = Path("/"), list(path.parts)
    while remaining and len(links) < _MAX_LINKS:
        step = Path(os.path.normpath(current / remaining.pop(0)))
        try:
            remaining[:0] = step.readlink().parts
            links.append(step)
        except OSError:
            current = step
    return links


def entries(folder: Path) -> list[Path]:
    """Empty for a file, and for a folder that cannot be listed."""
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []
