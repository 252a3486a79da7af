"""Confinement by Landlock, which is part of Linux and needs nothing installed."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from trunkline.sources.mcp.sandbox import landlock_launcher
from trunkline.sources.mcp.sandbox.access import Access
from trunkline.sources.mcp.sandbox.mechanism import Launch, Mechanism
from trunkline.sources.mcp.sandbox.seccomp import build_filter

# An earlier version cannot stop a process from sending signals to the host.
_MIN_VERSION = 6
_DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"]
# Not all of /proc, which has the command lines of other processes.
_PROC_PATHS = [
    "/proc/self",
    "/proc/cpuinfo",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/uptime",
    "/proc/version",
]


class Landlock(Mechanism):
    """The kernel's Landlock, which `landlock_launcher` applies in the new process."""

    def unavailable_reason(self) -> str | None:
        version = landlock_launcher.landlock_version()
        if version < 1:
            return "this kernel has no Landlock, or it is turned off"
        if version < _MIN_VERSION:
            return f"this kernel has version {version} of Landlock, and {_MIN_VERSION} is needed"
        error = self._trial_error()
        return error and f"Landlock failed ({error})"

    def launch(
        self, command: Sequence[str], env: dict[str, str], folder: Path, access: Access
    ) -> Launch:
        plan = landlock_launcher.Plan(
            env=env,
            folder=str(folder),
            read=[*map(str, access.read), *_PROC_PATHS],
            write=[*map(str, access.write)],
            listed=[*map(str, access.listed)],
            devices=_DEVICES,
            seccomp_filter=build_filter(network=access.network, has_namespaces=False).hex(),
        )
        launch = Launch()
        plan_file = launch.add_file(json.dumps(plan).encode())
        python = [sys.executable, "-I", "-S", "-X", "utf8"]
        launch.command = [*python, landlock_launcher.__file__, plan_file, *command]
        return launch
