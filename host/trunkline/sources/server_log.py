"""What a server wrote to stderr, kept on disk for `trunkline logs`.

Each server has a folder of numbered files. A process appends to the last one, and starts the next
when that is full. Nothing is renamed, so several processes need no lock.
"""

import logging
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from trunkline.registry.loader import Registry
from trunkline.registry.mask_patterns import compile_mask_patterns
from trunkline.registry.redaction import Redactor
from trunkline_common.json_values import digest
from trunkline_common.terminal import printable

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 1 << 20
MAX_LINE_CHARS = 16_000
CUT_MARK = " [cut]"
_MAX_PENDING_CHARS = 512 << 10
_MAX_BATCH_LINES = 20_000
_MAX_SECRET_CHARS = 4096
_PAUSE_SECONDS = 0.1
_FLUSH_SECONDS = 2
_SKIPPED = "[Trunkline left out some output here, because it came too fast.]"
_FILE_NAME = re.compile(r"[0-9]{1,18}\.log")
_RECORD = re.compile(r"(\d{4}-[\d:T+-]+)\t(\w*)\t(.*)")
_COLOR = re.compile(r"\x1b\[[0-9;]*m")
_OPEN_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


def logs_folder(registry: Registry) -> Path:
    """The folder of all servers' logs. It is beside the store."""
    return registry.store_folder / "server-logs"


class ServerLog:
    """The writing end of one server's log. It masks secrets, never blocks and never raises."""

    def __init__(
        self, registry: Registry, name: str, mask: Callable[[str], str], person: str | None = None
    ) -> None:
        """`mask` runs in another thread. What is logged for a `person` is shown only to them."""
        self._registry, self._mask = registry, mask
        self._folder, self._owner = _server_folder(registry, name), _owner_of(person)
        self._lock = threading.Lock()
        self._pending = deque[str]()
        self._pending_chars = 0
        self._has_skipped = False
        self._writer: threading.Thread | None = None
        self._is_awaited = threading.Event()

    def append(self, text: str) -> None:
        """Add whole lines, from any thread. If the disk cannot keep up, the oldest are left out.

        A text whose last line is incomplete must end with `CUT_MARK`.
        """
        with self._lock:
            self._pending.append(text)
            self._pending_chars += len(text)
            while self._pending_chars > _MAX_PENDING_CHARS and len(self._pending) > 1:
                self._pending_chars -= len(self._pending.popleft())
                self._has_skipped = True
            if self._writer is None:
                writer = threading.Thread(target=self._write_pending, name="trunkline-server-log")
                with suppress(RuntimeError):  # no thread can be started
                    writer.start()
                    self._writer = writer

    def flush(self) -> None:
        """Block until all that was appended is on disk, for at most two seconds."""
        if writer := self._writer:
            self._is_awaited.set()
            writer.join(_FLUSH_SECONDS)

    def reconfigure(self, registry: Registry) -> None:
        """Use the `record.mask` of an edited registry."""
        self._registry = registry
        vars(self).pop("_patterns", None)

    @cached_property
    def _patterns(self) -> Redactor:
        return Redactor({}, compile_mask_patterns(self._registry))

    def _write_pending(self) -> None:
        while True:
            with self._lock:
                texts, has_skipped = list(self._pending), self._has_skipped
                self._pending.clear()
                self._pending_chars, self._has_skipped = 0, False
                if not texts:
                    self._writer = None
                    self._is_awaited.clear()
                    return
            try:
                _append_to_last_file(self._folder, self._format(texts, has_skipped))
            except Exception as error:  # a log must never break its server
                log.debug("a server's output was not kept: %s", error)
            # Masking a flood without a pause would take the interpreter from the event loop.
            self._is_awaited.wait(_PAUSE_SECONDS)

    def _format(self, texts: list[str], has_skipped: bool) -> bytes:
        text = _COLOR.sub("", "\n".join(one.removesuffix("\n") for one in texts))
        lines = self._patterns.text(self._mask(text)).splitlines()
        start = f"{datetime.now(UTC).isoformat(timespec='seconds')}\t{self._owner}\t"
        records: list[bytes] = []
        size = 0
        for line in reversed(lines[-_MAX_BATCH_LINES:]):
            records.append(f"{start}{printable(_shorten(line))}\n".encode())
            size += len(records[-1])
            if size > MAX_FILE_BYTES:
                break
        if has_skipped or len(records) < len(lines):
            records.append(f"{start}{_SKIPPED}\n".encode())
        # The first newline ends a record that a full disk or a killed process left incomplete.
        return b"\n" + b"".join(reversed(records))


@dataclass(frozen=True)
class LogLine:
    """One line of a server's output, with the time at which it was stored."""

    time: datetime
    text: str


class LogReader:
    """The reading end of one server's log, for one person. It remembers how far it has read."""

    def __init__(self, registry: Registry, name: str, person: str) -> None:
        self._folder, self._owner = _server_folder(registry, name), _owner_of(person)
        self._offsets: dict[Path, int] = {}
        self.has_lines_of_others = False
        """Whether it has left out what the server wrote for another person."""

    @property
    def has_files(self) -> bool:
        return os.path.isdir(self._folder)  # noqa: PTH112

    def read_new(self) -> list[LogLine]:
        """The lines that were added since the last call, oldest first. Raises `OSError`."""
        files = _list_files(self._folder)
        self._offsets = {path: self._offsets.get(path, 0) for path in files}
        return [line for path in files for line in self._parse(self._read_rest(path))]

    def _read_rest(self, path: Path) -> str:
        try:
            with open(path, "rb", opener=_open_private) as file:
                if os.fstat(file.fileno()).st_size < self._offsets[path]:  # someone emptied it
                    self._offsets[path] = 0
                file.seek(self._offsets[path])
                data = file.read()
        except FileNotFoundError:
            return ""
        whole = data[: data.rfind(b"\n") + 1]
        self._offsets[path] += len(whole)
        return whole.decode(errors="replace")

    def _parse(self, text: str) -> Iterator[LogLine]:
        for record in filter(None, map(_RECORD.fullmatch, text.split("\n"))):
            if record[2] not in ("", self._owner):
                self.has_lines_of_others = True
                continue
            with suppress(ValueError):
                yield LogLine(datetime.fromisoformat(record[1]), printable(record[3]))


def _server_folder(registry: Registry, name: str) -> Path:
    """The digest keeps apart names that differ in case or in a character that is replaced."""
    readable = re.sub(r"[^A-Za-z0-9_]", "_", name)[:40]
    return logs_folder(registry) / f"{readable}-{digest(name)[:12]}"


def _owner_of(person: str | None) -> str:
    return "" if person is None else digest(person)[:24]


def _shorten(masked_line: str) -> str:
    """A line that was cut before it was masked may end with the start of a secret."""
    if masked_line.endswith(CUT_MARK):
        return masked_line[: -_MAX_SECRET_CHARS - len(CUT_MARK)][:MAX_LINE_CHARS] + CUT_MARK
    if len(masked_line) > MAX_LINE_CHARS:
        return masked_line[:MAX_LINE_CHARS] + CUT_MARK
    return masked_line


def _list_files(folder: Path) -> list[Path]:
    try:
        files = [path for path in folder.iterdir() if _FILE_NAME.fullmatch(path.name)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(files, key=lambda path: int(path.stem))


def _append_to_last_file(folder: Path, data: bytes) -> None:
    if not folder.is_dir():
        _create_folder(folder)
    files = _list_files(folder) or [folder / "1.log"]
    with suppress(FileNotFoundError):
        if files[-1].stat().st_size + len(data) > MAX_FILE_BYTES:
            files.append(folder / f"{int(files[-1].stem) + 1}.log")
    for old in files[:-2]:
        with suppress(OSError):
            old.unlink()
    with open(files[-1], "ab", buffering=0, opener=_open_private) as file:
        file.write(data)


def _create_folder(folder: Path) -> None:
    folder.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    with open(folder.parent / ".gitignore", "wb", opener=_open_private) as file:
        file.write(b"*\n")
    folder.mkdir(mode=0o700, exist_ok=True)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags | _OPEN_FLAGS, 0o600)
