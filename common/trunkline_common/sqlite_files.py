"""Detecting that the files of an open SQLite store were deleted or replaced.

SQLite continues to write to a deleted file with no error, and nobody can read those writes later.
"""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trunkline_common.errors import Code, Failure

_FileId = tuple[int, int]
"""A file's device and inode."""


class _FolderStamp(NamedTuple):
    """A folder's identity and last change. It changes when a file is added to it or removed."""

    device: int
    inode: int
    changed_ns: int


_SECOND_NS = 10**9
_CLOCK_TICK_NS = 20 * 10**6


class StoreFiles:
    """The database file and its `-wal` and `-shm` files, as they were when the store was opened.

    It keeps one idle connection. While that is open, SQLite deletes none of the three files, and
    the system gives their inode numbers to no other file.
    """

    def __init__(self, path: Path, connect: Callable[[], sqlite3.Connection]) -> None:
        self._path, self._connect = path, connect
        self._is_link = path.is_symlink()
        self._journals = [Path(f"{path.resolve()}-{kind}") for kind in ("wal", "shm")]
        self._database_id = _file_id(path)
        self._journal_ids: list[_FileId | None] = []
        self._idle_connection: sqlite3.Connection | None = None
        self._checked_folder: _FolderStamp | None = None
        self._lock = threading.Lock()

    def check(self) -> None:
        """Raise `UNAVAILABLE` unless the path still leads to the files that were opened."""
        with self._lock:
            folder = self._folder_stamp()
            can_trust_folder = (
                folder is not None
                and _is_older_than_clock_tick(folder.changed_ns)
                and not self._is_link
            )
            if _file_id(self._path) != self._database_id:
                self._remove_old_journals()
                raise self._replaced_error()
            if self._idle_connection is None:
                self._idle_connection = self._connect()
                self._journal_ids = self._current_journal_ids()
            elif self._current_journal_ids() != self._journal_ids:
                raise self._replaced_error()
            if can_trust_folder:
                self._checked_folder = folder

    def check_database_file(self) -> None:
        """The part of `check` that takes one `stat` and no lock. An emptied file fails too."""
        with suppress(OSError):
            status = self._path.stat()
            if status.st_size and (status.st_dev, status.st_ino) == self._database_id:
                return
        raise self._replaced_error()

    def is_known_unchanged(self) -> bool:
        """Check the folder with one `stat`. If this is False, call `check` to find out."""
        checked = self._checked_folder
        return checked is not None and checked == self._folder_stamp()

    def release(self) -> None:
        """Close the idle connection. The next `check` opens another."""
        with self._lock:
            self._checked_folder = None
            if self._idle_connection is None:
                return
            with suppress(OSError):
                if _file_id(self._path) != self._database_id:
                    self._remove_old_journals()
            self._idle_connection.close()
            self._idle_connection = None

    def _remove_old_journals(self) -> None:
        """SQLite would apply the old file's journal to the file that took its place."""
        if self._idle_connection is None or self._current_journal_ids() != self._journal_ids:
            return
        # The old file may only have been moved, so it first gets all that the journal holds.
        with suppress(sqlite3.Error, OSError):
            busy, pages, checkpointed = self._idle_connection.execute(
                "PRAGMA wal_checkpoint(PASSIVE)"
            ).fetchone()
            if not busy and pages == checkpointed:
                for journal in self._journals:
                    journal.unlink()

    def _current_journal_ids(self) -> list[_FileId | None]:
        return [_file_id(journal) for journal in self._journals]

    def _folder_stamp(self) -> _FolderStamp | None:
        try:
            status = self._path.parent.stat()
        except OSError:
            return None
        return _FolderStamp(status.st_dev, status.st_ino, status.st_ctime_ns)

    def _replaced_error(self) -> Failure:
        return Failure(
            Code.UNAVAILABLE,
            f"The store {self._path} was deleted or replaced while in use, so its journal is "
            "gone. Restart this process.",
        )


def _file_id(path: Path) -> _FileId | None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


def _is_older_than_clock_tick(changed_ns: int) -> bool:
    """Two changes in one tick of the file system's clock get the same time."""
    has_whole_seconds = changed_ns % _SECOND_NS == 0
    return time.time_ns() - changed_ns > (2 * _SECOND_NS if has_whole_seconds else _CLOCK_TICK_NS)
