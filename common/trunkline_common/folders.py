"""The user's folders in which the host and the servers keep files."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("TRUNKLINE_CACHE") or user_cache_path("trunkline"))
