"""A copy on disk of the rows that wait for their batch, so that a killed host loses none."""

import json
import logging
import os
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import cast

from pydantic_core import to_json

from trunkline.store.rows import NewCall, new_id

log = logging.getLogger(__name__)

_ABANDONED_SECONDS = 10


class Spool:
    """A folder with a file for each batch that is not yet in the store. Nothing is synced."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._own: list[Path] = []
        self._open: int | None = None

    def add(self, row: NewCall) -> None:
        try:
            if self._open is None:
                self._open = self._start_file()
            os.write(self._open, to_json(row) + b"\n")
        except (OSError, ValueError) as error:  # the row is still in memory
            log.debug("a call was not spooled: %s", error)
            self.end_batch()

    def end_batch(self) -> list[Path]:
        """The files of all rows so far. Later rows go to a new one."""
        if self._open is not None:
            os.close(self._open)
            self._open = None
        return list(self._own)

    def remove(self, files: list[Path]) -> None:
        self._own = [file for file in self._own if file not in files]
        for file in files:
            with suppress(OSError):
                file.unlink()

    def of_other_hosts(self) -> tuple[list[NewCall], list[Path]]:
        """Their rows, and those of their files that nobody is still writing. It blocks."""
        rows, abandoned = list[NewCall](), list[Path]()
        for file in set(self._folder.glob("*.jsonl")).difference(self._own):
            with suppress(OSError):
                if file.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    abandoned.append(file)
                rows += filter(None, map(_row, file.read_bytes().splitlines()))
        return rows, abandoned

    def _start_file(self) -> int:
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        file = self._folder / f"{new_id('batch')}.jsonl"
        opened = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._own.append(file)
        return opened


def _row(line: bytes) -> NewCall | None:
    """None for a line that a kill or a full disk cut short."""
    try:
        row = json.loads(line)
    except ValueError:
        return None
    started = datetime.fromisoformat(row["started"])
    # A host from before an upgrade wrote fewer columns.
    return cast(NewCall, {"parent": None, "person": row["principal"], **row, "started": started})
