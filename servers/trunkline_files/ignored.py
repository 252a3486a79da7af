"""Which paths the .gitignore files under a root rule out."""

import re
from pathlib import Path

import re2
from pathspec import GitIgnoreSpec

from trunkline_common.errors import Failure
from trunkline_files.disk import read_whole
from trunkline_files.names import shown

_LARGEST_IGNORE_FILE = 1024 * 1024

_Rules = list[tuple[str, GitIgnoreSpec]]


class Ignored:
    """For a search of `start`. Rules from above it hold, unless they rule out `start` itself."""

    def __init__(self, root: Path, start: Path) -> None:
        self._rules: dict[Path, _Rules] = {root: _own_rules(root)}
        folder = root
        for part in start.relative_to(root).parts:
            folder /= part
            if self(folder, is_folder=True):
                self._rules[folder] = _own_rules(folder)

    def __call__(self, path: Path, is_folder: bool) -> bool:
        """Ask about a folder before what is in it."""
        if path.name == ".git":
            return True
        above = self._rules[path.parent]
        name = shown(path) + ("/" if is_folder else "")
        for prefix, spec in above:
            verdict = spec.check_file(name.removeprefix(prefix)).include
            if verdict:
                return True
            if verdict is not None:
                break
        if is_folder:
            self._rules[path] = _own_rules(path) + above
        return False


def _own_rules(folder: Path) -> _Rules:
    try:
        data = read_whole(folder / ".gitignore", _LARGEST_IGNORE_FILE)
    except (OSError, Failure):
        return []
    lines = filter(_is_valid, data.decode("utf-8-sig", errors="replace").splitlines())
    return [(shown(folder).removesuffix("/") + "/", GitIgnoreSpec.from_lines(lines, backend="re2"))]


def _is_valid(line: str) -> bool:
    """Git passes over a malformed line, where pathspec refuses the whole file."""
    try:
        GitIgnoreSpec.from_lines([line], backend="re2")
    except (ValueError, re.error, re2.error):  # pyright: ignore[reportUnknownMemberType]
        return False
    return True
