"""Lists of globs, and what they can match among the names of one server's tools."""

import fnmatch
import re
from collections.abc import Iterable

from trunkline.registry.prefixes import name_starts

_ONE_CHARACTER = re.compile(r"\[!?+\]?+[^\]]*\]|.", re.DOTALL)


class Globs:
    """A list of glob patterns, compiled as one."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        self._pattern = re.compile("|".join(map(fnmatch.translate, self.patterns)) or "(?!)")

    def match(self, *names: str) -> bool:
        return any(map(self._pattern.match, names))

    def could_match_under(self, prefixes: Iterable[str]) -> bool:
        """Whether a server with these prefixes could have a tool that matches."""
        starts = _starts(prefixes)
        return any(_could_start_with(glob, start) for glob in self.patterns for start in starts)

    def match_all_under(self, prefixes: Iterable[str]) -> bool:
        """Whether every tool matches that a server with these prefixes could have."""
        open_ended = Globs(glob for glob in self.patterns if glob.endswith("*"))
        return open_ended.match(*_starts(prefixes))


def _starts(prefixes: Iterable[str]) -> set[str]:
    return {start for prefix in prefixes for start in name_starts(prefix)}


def _could_start_with(glob: str, start: str) -> bool:
    parts: list[str] = _ONE_CHARACTER.findall(glob)
    for part, character in zip(parts, start, strict=False):
        if part == "*":
            return True
        if not fnmatch.fnmatchcase(character, part):
            return False
    return len(parts) > len(start)
