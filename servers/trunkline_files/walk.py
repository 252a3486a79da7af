"""Going through folders in name order, without following links."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from trunkline_files import limits
from trunkline_files.names import shown


def entries_of(folder: str | Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: (entry.name.casefold(), entry.name))


@dataclass(frozen=True)
class Visit:
    entry: os.DirEntry[str]
    relative: str

    @property
    def is_folder(self) -> bool:
        return self.entry.is_dir(follow_symlinks=False)


class Walk:
    """Everything below a folder, depth first. It keeps count of what it could not look at."""

    def __init__(self, folder: Path, skip: Callable[[Visit], bool]) -> None:
        self._folder, self._skip = folder, skip
        self._deadline = limits.Deadline()
        self._ran_out = False
        self.unreadable = 0

    def __iter__(self) -> Iterator[Visit]:
        pending = _visits(self._folder, "")
        while pending and not self.out_of_time():
            visit = pending.pop()
            if self._skip(visit):
                continue
            yield visit
            if visit.is_folder:
                try:
                    pending += _visits(visit.entry.path, visit.relative + "/")
                except OSError:
                    self.unreadable += 1

    def out_of_time(self) -> bool:
        self._ran_out = self._deadline.passed
        return self._ran_out

    def note(self, cut: bool) -> str | None:
        """Why the results may not be all there are."""
        reasons = {
            "There are more results. Narrow the path or the pattern.": cut,
            f"Stopped after {limits.SECONDS} s. Narrow the path.": self._ran_out,
            f"Files or folders that could not be read: {self.unreadable}.": self.unreadable,
        }
        return " ".join(reason for reason, holds in reasons.items() if holds) or None


def _visits(folder: str | Path, prefix: str) -> list[Visit]:
    return [Visit(entry, prefix + shown(entry.name)) for entry in reversed(entries_of(folder))]
