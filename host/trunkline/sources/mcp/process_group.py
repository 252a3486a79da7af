"""On Linux and macOS, a child and all that it starts are one process group."""

import asyncio
import os
import signal  # pyright: ignore[reportUnusedImport] (when checked for Windows)
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

assert sys.platform != "win32"

_SCRIPT = """
while read -r line; do groups=$line; done
[ -n "$groups" ] || exit 0
for group in $groups; do kill -TERM "-$group"; done
sleep 2
for group in $groups; do kill -KILL "-$group"; done
"""


class ProcessGroup:
    """The `ProcessTree` of Linux and macOS."""

    async def start(
        self,
        protocol: Callable[[], asyncio.SubprocessProtocol],
        command: Sequence[str],
        env: dict[str, str],
        folder: Path,
        descriptors: Sequence[int] = (),
    ) -> None:
        process, _ = await asyncio.get_running_loop().subprocess_exec(
            protocol, *command, env=env, cwd=folder, start_new_session=True, pass_fds=descriptors
        )
        self._id = process.get_pid()
        _reaper.watch(self._id)

    def end(self, *, force: bool) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._id, signal.SIGKILL if force else signal.SIGTERM)

    def close(self) -> None:
        _reaper.forget(self._id)


class _Reaper:
    """Ends the groups if this process dies with no chance to, as by SIGKILL.

    A shell reads the current list of groups from a pipe. The pipe closes only when we are gone.
    """

    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._shell: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def watch(self, group: int) -> None:
        with self._lock:
            self._groups.add(group)
            self._send_groups()

    def forget(self, group: int) -> None:
        with self._lock:
            self._groups.discard(group)
            self._send_groups()
            if not self._groups and self._shell:
                self._shell.communicate()
                self._shell = None

    def _send_groups(self) -> None:
        # With no shell on the system, children still end when their stdin closes.
        with suppress(OSError):
            self._shell = self._shell or subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            assert self._shell.stdin
            self._shell.stdin.write(f"{' '.join(map(str, self._groups))}\n".encode())


_reaper = _Reaper()
