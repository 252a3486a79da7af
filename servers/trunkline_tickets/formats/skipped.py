"""What an import left out, and why."""

from collections.abc import Iterator
from pathlib import Path


class SkipRow(Exception):
    """Raised to leave out one row or record. The rest of its file is still read."""

    def __init__(self, reason: str, detail: str = "", *, is_error: bool = True) -> None:
        super().__init__(reason)
        self.reason, self.detail, self.is_error = reason, detail, is_error


class SkippedRows:
    """The rows that an import left out, by reason."""

    def __init__(self) -> None:
        self.locations: dict[str, list[str]] = {}
        self.error_reasons: set[str] = set()
        """The reasons that show a problem in a file. A skipped pull request, for one, does not."""

    def add(self, skip: SkipRow, path: Path, line: int) -> None:
        location = f"{path}, line {line}" + (f": {skip.detail}" if skip.detail else "")
        self.locations.setdefault(skip.reason, []).append(location)
        if skip.is_error:
            self.error_reasons.add(skip.reason)

    def __len__(self) -> int:
        return sum(map(len, self.locations.values()))

    def format_lines(self, examples: int | None) -> Iterator[str]:
        """Yield each reason with its count, then `examples` of its locations, or all of them."""
        for reason, locations in self.locations.items():
            yield f"Skipped {len(locations):,}: {reason}"
            shown = locations[:examples]
            yield from (f"  {location}" for location in shown)
            if len(shown) < len(locations):
                yield f"  and {len(locations) - len(shown):,} more (--list-skipped shows all)"
