"""The environment variables of a sandboxed server."""

import os
from collections.abc import Sequence
from pathlib import Path

from trunkline.sources.mcp.sandbox.paths import is_within, real_path
from trunkline_common.proxies import CERTIFICATE_VARIABLES, PROXY_VARIABLES

_CERTIFICATE_VARIABLES = (*CERTIFICATE_VARIABLES, "NODE_EXTRA_CA_CERTS")
_CACHE_FOLDERS = {
    "XDG_CACHE_HOME": "cache",
    "TRUNKLINE_CACHE": "trunkline",
    "npm_config_cache": "npm",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "UV_PYTHON_INSTALL_DIR": "uv-python",
}
_DOWNLOAD_VARIABLES = ("PATH", "HOME", "TMPDIR", *_CERTIFICATE_VARIABLES, *PROXY_VARIABLES)
_DOWNLOAD_PREFIXES = ("NPM_", "UV_", "XDG_")


def host_certificates() -> dict[str, str]:
    """A company's own certificates are often named in config files that a sandbox hides."""
    names = [name for name in _CERTIFICATE_VARIABLES if os.environ.get(name)]
    return {name: str(Path(os.environ[name]).absolute()) for name in names}


def certificate_paths(env: dict[str, str], folder: Path) -> list[Path]:
    return [folder / env[name] for name in _CERTIFICATE_VARIABLES if env.get(name)]


def cache_variables(
    env: dict[str, str], cache: Path, folder: Path, writable: Sequence[Path]
) -> dict[str, str]:
    """Move each cache to `cache`, unless the entry has put it in a folder of `write`."""
    real = [real_path(path) for path in writable]
    kept = {name.upper() for name, value in env.items() if _is_path_in(value, folder, real)}
    return {
        name: str(cache / part) for name, part in _CACHE_FOLDERS.items() if name.upper() not in kept
    }


def download_environment(env: dict[str, str]) -> dict[str, str]:
    """Without the server's own secrets, since a download has the network."""
    return {
        name: value
        for name, value in env.items()
        if name.upper() in _DOWNLOAD_VARIABLES or name.upper().startswith(_DOWNLOAD_PREFIXES)
    }


def _is_path_in(value: str, folder: Path, writable: Sequence[Path]) -> bool:
    return bool(value) and "\0" not in value and is_within(real_path(folder / value), writable)
