"""What an import left out, and why."""

from collections.abc import Iterator
from pathlib import Path


class Skip(Exception):
    """This row or record is left out; the rest of its file is still read."""

    def __init__(self, reason: str, detail: str = "", *, fault: bool = True) -> None:
        super().__init__(reason)
        self.reason, self.detail, self.fault = reason, detail, fault


class Skipped:
    def __init__(self) -> None:
        self.places: dict[str, list[str]] = {}
        self.faulty: set[str] = set()
        """The reasons that mean something is wrong with a file, as a pull request does not."""

    def add(self, skip: Skip, path: Path, line: int) -> None:
        place = f"{path}, line {line}" + (f": {skip.detail}" if skip.detail else "")
        self.places.setdefault(skip.reason, []).append(place)
        if skip.fault:
            self.faulty.add(skip.reason)

    def __len__(self) -> int:
        return sum(map(len, self.places.values()))

    def lines(self, examples: int | None) -> Iterator[str]:
        """Each reason with its count, then that many of its places, or all of them."""
        for reason, places in self.places.items():
            yield f"Skipped {len(places):,}: {reason}"
            shown = places[:examples]
            yield from (f"  {place}" for place in shown)
            if len(shown) < len(places):
                yield f"  and {len(places) - len(shown):,} more (--list-skipped shows all)"
