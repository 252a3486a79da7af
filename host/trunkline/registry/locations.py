"""Where the registry is, and the files that are kept beside it."""

import os
from pathlib import Path

from trunkline_common.errors import UsageError

FILE_NAME = "registry.yaml"
KEY_VARIABLE = "TRUNKLINE_KEY"
"""Has the key that encrypts people's credentials."""


def find_registry(given: str | Path | None) -> Path:
    """The given path, else TRUNKLINE_REGISTRY, the current folder, or the user's config folder."""
    if chosen := given or os.environ.get("TRUNKLINE_REGISTRY"):
        path = Path(chosen).expanduser().absolute()
        return path / FILE_NAME if path.is_dir() else path
    if (here := Path.cwd() / FILE_NAME).is_file():
        return here
    if (users := _config_folder() / FILE_NAME).is_file():
        return users
    raise UsageError(
        f"There is no {FILE_NAME} in {here.parent} or {users.parent}. "
        "Run `trunkline init` to write one, or name one with --registry."
    )


def _config_folder() -> Path:
    from platformdirs import user_config_path

    return user_config_path("trunkline")


def key_path() -> Path:
    """The file with the key for people's credentials, if `KEY_VARIABLE` is unset."""
    return _config_folder() / "credentials.key"


def install_records_path(registry: Path) -> Path:
    """Where `install` keeps the servers that it moved behind this registry."""
    return registry.parent / ".trunkline" / "ides" / f"{registry.name}.json"


def edits_folder(registry: Path) -> Path:
    """Where `add` and `remove` keep their lock, and copies of the registry."""
    return registry.parent / ".trunkline" / "edits"
