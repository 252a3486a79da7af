"""Keeping a running server's index in sync with its folders."""

import logging
import threading
import time

from trunkline_common.errors import TrunklineError
from trunkline_common.terminal import printable
from trunkline_knowledge.indexer import Indexer
from trunkline_knowledge.sample import MIX_WARNING

logger = logging.getLogger(__name__)

POLL_SECONDS = 2.0
MAX_POLL_SECONDS = 60
MAX_WARNINGS = 20

_FIRST_PASS_SECONDS = 3
_JOIN_SECONDS = 10


class Watcher:
    """A thread that syncs every source. It polls, since network drives send no events."""

    def __init__(self, indexer: Indexer, seconds: float = POLL_SECONDS) -> None:
        self._indexer, self._seconds = indexer, seconds
        self._stop, self._first_pass_done = threading.Event(), threading.Event()
        self._wait_until = 0.0
        self._warned: set[str] = set()
        # A network drive that hangs must not keep the process from exiting.
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)

    def start(self) -> None:
        self._wait_until = time.monotonic() + _FIRST_PASS_SECONDS
        self._thread.start()

    def wait_for_first_pass(self) -> None:
        """Wait, in the first seconds only, so that an early call cites no deleted file."""
        self._first_pass_done.wait(max(0, self._wait_until - time.monotonic()))

    def close(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(_JOIN_SECONDS)

    def _run(self) -> None:
        while not self._stop.is_set():
            started = time.monotonic()
            has_changed = self._sync()
            self._first_pass_done.set()
            # A large folder is scanned less often, so that searches keep most of the CPU time.
            pause = 0 if has_changed else min(MAX_POLL_SECONDS, 10 * (time.monotonic() - started))
            self._stop.wait(max(self._seconds, pause))

    def _sync(self) -> bool:
        """Sync all sources, and return whether the index changed. No error stops the thread."""
        try:
            report = self._indexer.sync(self._indexer.sources(), self._stop, is_unattended=True)
        except TrunklineError as error:
            self._warn([f"The index cannot be updated for now: {error}"])
            return False
        except Exception:
            logger.exception("Updating the index failed.")
            self._stop.wait(MAX_POLL_SECONDS)
            return False
        mix = [MIX_WARNING] if report.mixes_sample else []
        self._warn(mix + report.restricted + report.problems)
        return bool(report.read or report.removed)

    def _warn(self, lines: list[str]) -> None:
        """Log each line once, and again only if it stopped applying in between."""
        new = [line for line in lines if line not in self._warned]
        self._warned = set(lines)
        for line in new[:MAX_WARNINGS]:
            logger.warning("%s", printable(line))
        if rest := new[MAX_WARNINGS:]:
            logger.warning("And %d more. `trunkline-knowledge index` lists them.", len(rest))
