"""A tool's text within the size limits, with a note when it is incomplete."""

from collections.abc import Iterable
from dataclasses import dataclass

from trunkline_files import limits


@dataclass(frozen=True)
class Output:
    """A tool's text, and a note on what it leaves out."""

    text: str
    note: str | None = None

    def with_note(self, note: str | None) -> "Output":
        return Output(self.text, " ".join(filter(None, (self.note, note))) or None)


def take_within_limits(lines: Iterable[str]) -> tuple[list[str], bool]:
    """Return as many lines as fit in one result, and whether there were more."""
    taken: list[str] = []
    size = 0
    for line in lines:
        size += len(line) + 1
        if len(taken) == limits.MAX_RESULT_ENTRIES or size > limits.MAX_RESULT_CHARS:
            return taken, True
        taken.append(line)
    return taken, False
