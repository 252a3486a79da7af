"""Ends our children's process groups if this process dies with no chance to, as by SIGKILL.

A shell reads the current list of groups from a pipe. The pipe closes only when we are gone.
"""

import subprocess
import threading
from contextlib import suppress

_SCRIPT = """
while read -r line; do groups=$line; done
[ -n "$groups" ] || exit 0
for group in $groups; do kill -TERM "-$group"; done
sleep 2
for group in $groups; do kill -KILL "-$group"; done
"""


class ProcessGroupReaper:
    """The list of process groups that a watching shell ends when this process is gone."""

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


reaper = ProcessGroupReaper()
