"""The report of an import: its counts and notes. Long lists of notes are shortened."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

MAX_NOTES_PER_TOPIC = 10


@dataclass(slots=True)
class RowCounts:
    """How many rows an import added, updated, left unchanged, skipped and removed."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    skipped: int = 0
    removed: int = 0

    def recount_as_updated(self) -> None:
        """A row that was counted as added turned out to replace a stored one."""
        self.added -= 1
        self.updated += 1


@dataclass(slots=True)
class ImportReport:
    """The outcome of one import."""

    counts: RowCounts = field(default_factory=RowCounts)
    columns: list[str] = field(default_factory=list[str])
    """How each column was read. Only a dry run fills it."""
    notes: list[str] = field(default_factory=list[str])

    def __str__(self) -> str:
        counts = self.counts
        text = (
            f"{counts.added:,} added, {counts.updated:,} updated, "
            f"{counts.unchanged:,} unchanged, {counts.skipped:,} skipped"
        )
        return f"{text}, {counts.removed:,} removed" if counts.removed else text

    def add_notes(self, notes: Sequence[str], rest: str) -> None:
        """Add the first few notes. For the others, add their count followed by `rest`."""
        self.notes += notes[:MAX_NOTES_PER_TOPIC]
        if (more := len(notes) - MAX_NOTES_PER_TOPIC) > 0:
            self.notes.append(f"{more:,} more {rest}")

    def add_skipped(self, path: Path, lines: Sequence[int], why: str) -> None:
        """Every line is named. Past the first few, they share one note."""
        self.counts.skipped += len(lines)
        first, others = lines[: 2 * MAX_NOTES_PER_TOPIC], lines[2 * MAX_NOTES_PER_TOPIC :]
        self.notes += [f"{path}, line {line}: skipped: {why}." for line in first]
        if others:
            self.notes.append(
                f"{path}: also skipped for that reason: lines {_format_ranges(others)}."
            )


def indented_list(items: Sequence[str]) -> str:
    """The first of some items, a line each, and the count of the others."""
    lines = list(items[:MAX_NOTES_PER_TOPIC])
    if len(items) > len(lines):
        lines.append(f"and {len(items) - len(lines):,} more")
    return "\n".join(f"  {line}" for line in lines)


def _format_ranges(lines: Sequence[int]) -> str:
    runs = ([line for _, line in run] for _, run in groupby(enumerate(lines), _offset))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _offset(numbered: tuple[int, int]) -> int:
    return numbered[1] - numbered[0]
