"""Confinement by bubblewrap: the process gets namespaces that hold only what it may reach."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from trunkline.sources.mcp.sandbox.access import Access
from trunkline.sources.mcp.sandbox.mechanism import Launch, Mechanism
from trunkline.sources.mcp.sandbox.paths import is_within, links_on_the_way, real_path
from trunkline.sources.mcp.sandbox.seccomp import build_filter


class Bubblewrap(Mechanism):
    """The `bwrap` program on the host's PATH."""

    def __init__(self) -> None:
        self._program = shutil.which("bwrap")

    def unavailable_reason(self) -> str | None:
        if self._program is None:
            return "bwrap is not on PATH"
        error = self._trial_error()
        return error and f"{self._program} failed ({error})"

    def launch(
        self, command: Sequence[str], env: dict[str, str], folder: Path, access: Access
    ) -> Launch:
        assert self._program
        # No --new-session or --die-with-parent: the host ends the group, with SIGTERM first.
        options = ["--unshare-all", "--cap-drop", "ALL", *_mounts(access, folder)]
        if access.network:
            options.append("--share-net")
        for name, value in env.items():
            options += ["--setenv", name, value]
        if any("\0" in option for option in options):  # it would start another option
            raise ValueError("embedded null byte")
        launch = Launch()
        launch.command = [
            str(Path(self._program).absolute()),
            "--args",
            launch.add_file(b"".join(os.fsencode(option) + b"\0" for option in options)),
            "--seccomp",
            launch.add_file(build_filter(network=access.network, has_namespaces=True)),
            "--",
            *command,
        ]
        return launch


def _mounts(access: Access, folder: Path) -> list[str]:
    options = ["--proc", "/proc", "--dev", "/dev"]
    for path in access.read:
        options += ["--ro-bind-try", str(path), str(path)]
    for path in access.write:
        options += ["--bind", str(path), str(path)]
    mounted = [*access.read, *access.write]
    for path in (*access.listed, real_path(folder)):
        if not is_within(path, mounted):
            options += ["--dir", str(path)]
    for link in sorted({*access.links, *links_on_the_way(folder)}):
        if not is_within(link, mounted):
            options += ["--symlink", str(link.readlink()), str(link)]
    return [*options, "--remount-ro", "/", "--chdir", str(real_path(folder))]
