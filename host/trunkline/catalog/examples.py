"""The lessons of `search.examples`. The file is read when a search needs it, and after an edit."""

import asyncio
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from trunkline.catalog.lessons import MAX_LESSON_CHARS, Lesson
from trunkline.catalog.tool import Tool
from trunkline.registry.document import find_similar
from trunkline.registry.loader import Registry
from trunkline.registry.watcher import file_version
from trunkline_common.errors import TrunklineError, UsageError

if TYPE_CHECKING:
    from trunkline.catalog.labelled_queries import LabelledQuery

log = logging.getLogger(__name__)

MAX_EXAMPLES = 10_000
_MAX_WARNINGS = 10


class ExampleFile:
    """The file that a registry names. While it is faulty, its last valid examples are kept."""

    def __init__(self) -> None:
        self._lessons: Sequence[Lesson] = ()
        self._version: object = None
        self._problem: str | None = None
        self._has_warned = False
        self._reading = asyncio.Lock()

    async def lessons(self, registry: Registry) -> Sequence[Lesson]:
        """The same object while they are unchanged."""
        await self._follow(registry)
        if self._problem and not self._has_warned:
            log.warning("search goes on without these examples: %s", self._problem)
            self._has_warned = True
        return self._lessons

    async def check(self, registry: Registry) -> None:
        await self._follow(registry)
        if self._problem:
            raise UsageError(self._problem)

    async def _follow(self, registry: Registry) -> None:
        name = registry.settings.search.examples
        path = registry.locate(name) if name else None
        version = path and (path, file_version(path))
        if version == self._version:
            return
        async with self._reading:
            if version == self._version:
                return
            try:
                self._lessons = (
                    await asyncio.to_thread(_read_lessons, registry, path) if path else ()
                )
                self._problem = None
            except TrunklineError as error:
                self._problem, self._has_warned = str(error), False
            self._version = version


def label_names(tool: Tool) -> tuple[str, ...]:
    """Those that `eval search` accepts, and those that it had before `name` renamed it."""
    return tuple(sorted({tool.own_name, f"{tool.source.name}__{tool.own_name}", *tool.all_names}))


def find_example_warnings(registry: Registry, tools: Iterable[Tool]) -> list[str]:
    """For `doctor`: a faulty file, or names that none of these tools has. It blocks."""
    if not (name := registry.settings.search.examples):
        return []
    path, names = registry.locate(name), {one for tool in tools for one in label_names(tool)}
    try:
        rows = list(_read_rows(registry, path))
    except TrunklineError as error:
        return [str(error)]
    unknown = {
        label: row.line for row in reversed(rows) for label in row.labels if label not in names
    }
    return [
        f"{path}, line {unknown[label]}: {label} is no known tool, so its examples have no effect."
        + "".join(f" Did you mean `{close}`?" for close in find_similar(label, names, 1))
        for label in sorted(unknown, key=unknown.__getitem__)[:_MAX_WARNINGS]
    ]


def _read_lessons(registry: Registry, path: Path) -> list[Lesson]:
    return [Lesson(row.query[:MAX_LESSON_CHARS], row.labels) for row in _read_rows(registry, path)]


def _read_rows(registry: Registry, path: Path) -> Iterator["LabelledQuery"]:
    """A case that no tool fits teaches nothing, and is left out."""
    from trunkline.catalog.labelled_queries import read_labelled_queries

    if not path.is_file():
        problem = registry.document.problem(("search", "examples"), f"there is no file {path}.")
        raise UsageError(problem)
    if not path.stat().st_size:
        return
    for count, row in enumerate((row for row in read_labelled_queries(path) if row.labels), 1):
        if count > MAX_EXAMPLES:
            raise UsageError(f"{path}, line {row.line}: the limit is {MAX_EXAMPLES:,} examples.")
        yield row
