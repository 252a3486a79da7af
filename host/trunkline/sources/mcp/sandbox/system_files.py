"""The system's folders, which every sandboxed server may read."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from trunkline.sources.mcp.sandbox.paths import entries

KERNEL_FOLDERS = (Path("/proc"), Path("/dev"))
"""Each mechanism provides the harmless part of these in its own way."""

SYSTEM_PATHS = tuple(
    map(
        Path,
        (
            "/usr",
            "/bin",
            "/sbin",
            "/lib",
            "/lib32",
            "/lib64",
            "/etc",
            "/etc/resolv.conf",  # often a link into /run
            "/nix/store",
            "/sys/devices/system/cpu",
            "/sys/fs/cgroup",
        ),
    )
)


def system_secrets(folder: Path = Path("/etc")) -> list[Path]:
    """What this user may read in /etc and others may not, such as /etc/shadow for root."""
    secrets: list[Path] = []
    for path in entries(folder):
        with suppress(OSError):
            mode = path.lstat().st_mode
            if not mode & stat.S_IROTH and os.access(path, os.R_OK):
                secrets.append(path)
            elif stat.S_ISDIR(mode):
                secrets += system_secrets(path)
    return secrets
