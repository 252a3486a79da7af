"""What an import tells the user: its counts, and notes that are summed up where they are many."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

MAX_NOTES_OF_A_KIND = 10


@dataclass(slots=True)
class Report:
    """The outcome of one import."""

    counts: Counter[str] = field(default_factory=Counter[str])
    columns: list[str] = field(default_factory=list[str])
    """How each column was read. Only a dry run fills it."""
    notes: list[str] = field(default_factory=list[str])

    def __str__(self) -> str:
        outcomes = ["added", "updated", "unchanged", "skipped"]
        if self.counts["removed"]:
            outcomes.append("removed")
        return ", ".join(f"{self.counts[outcome]:,} {outcome}" for outcome in outcomes)

    def add_some(self, notes: Sequence[str], rest: str) -> None:
        """The first of some notes, and for the others their count followed by `rest`."""
        self.notes += notes[:MAX_NOTES_OF_A_KIND]
        if (more := len(notes) - MAX_NOTES_OF_A_KIND) > 0:
            self.notes.append(f"{more:,} more {rest}")

    def add_skipped(self, path: Path, lines: Sequence[int], why: str) -> None:
        """Every line is named. Past the first few, they share one note."""
        self.counts["skipped"] += len(lines)
        first, others = lines[: 2 * MAX_NOTES_OF_A_KIND], lines[2 * MAX_NOTES_OF_A_KIND :]
        self.notes += [f"{path}, line {line}: skipped: {why}." for line in first]
        if others:
            self.notes.append(f"{path}: also skipped for that reason: lines {_ranges(others)}.")


def indented_list(items: Sequence[str]) -> str:
    """The first of some items, a line each, and the count of the others."""
    lines = list(items[:MAX_NOTES_OF_A_KIND])
    if len(items) > len(lines):
        lines.append(f"and {len(items) - len(lines):,} more")
    return "\n".join(f"  {line}" for line in lines)


def _ranges(lines: Sequence[int]) -> str:
    runs = ([line for _, line in run] for _, run in groupby(enumerate(lines), _offset))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _offset(numbered: tuple[int, int]) -> int:
    return numbered[1] - numbered[0]
