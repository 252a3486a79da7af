"""Progress on stderr: a bar on a terminal, an occasional line anywhere else."""

import sys
import time
from collections.abc import Generator, Iterable
from typing import TypeVar

from trunkline_common.terminal import printable

T = TypeVar("T")


def track(
    items: Iterable[T], label: str, total: int | None = None, *, every: float = 5.0
) -> Generator[T]:
    """Yield `items` and show how many are done. With no terminal, log `every` N seconds."""
    label = printable(label)
    if sys.stderr.isatty():
        return _with_bar(items, label, total)
    return _with_lines(items, label, total, every)


def _with_bar(items: Iterable[T], label: str, total: int | None) -> Generator[T]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.completed:,.0f}"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=total)
        for item in items:
            yield item
            bar.advance(task)


def _with_lines(items: Iterable[T], label: str, total: int | None, every: float) -> Generator[T]:
    of_total = f" of {total:,}" if total else ""
    due = time.monotonic() + every
    for count, item in enumerate(items, 1):
        yield item
        if time.monotonic() >= due:
            print(f"{label}: {count:,}{of_total}", file=sys.stderr, flush=True)
            due = time.monotonic() + every
