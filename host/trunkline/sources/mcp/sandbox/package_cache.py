"""The folder in which one sandboxed `npx` or `uvx` server keeps its packages."""

import hashlib
import json
from pathlib import Path

from trunkline_common.folders import cache_folder


def caches_folder() -> Path:
    return (cache_folder() / "sandboxes").absolute()


class PackageCache:
    """One server's cache. It can write there, so no other server and no other program uses it."""

    def __init__(self, server_name: str, identity: object) -> None:
        """`identity` has all that decides what the server runs and what it may reach."""
        digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
        self._root = caches_folder() / f"{server_name}-{digest}"
        self.folder = self._root / "packages"
        # These are outside `folder`, where the server cannot change them.
        self.lock_file = self._root / "lock"
        self.downloaded_marker = self._root / "downloaded"

    def create(self) -> None:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(exist_ok=True)
