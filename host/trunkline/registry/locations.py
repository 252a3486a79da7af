"""Where the registry is, and the files that are kept beside it."""

import os
from pathlib import Path

from platformdirs import user_config_path

from trunkline_common.errors import UsageError

FILE_NAME = "registry.yaml"
KEY_VARIABLE = "TRUNKLINE_KEY"
"""Has the key that encrypts people's credentials."""


def find_registry(given: str | Path | None) -> Path:
    """The given path, else TRUNKLINE_REGISTRY, the current folder, or the user's config folder."""
    if chosen := given or os.environ.get("TRUNKLINE_REGISTRY"):
        path = Path(chosen).expanduser().absolute()
        return path / FILE_NAME if path.is_dir() else path
    usual = [Path.cwd() / FILE_NAME, user_config_path("trunkline") / FILE_NAME]
    for path in usual:
        if path.is_file():
            return path
    raise UsageError(
        f"There is no {FILE_NAME} in {usual[0].parent} or {usual[1].parent}. "
        "Run `trunkline init` to write one, or name one with --registry."
    )


def key_path() -> Path:
    """The file with the key for people's credentials, if `KEY_VARIABLE` is unset."""
    return user_config_path("trunkline") / "credentials.key"


def install_records_path(registry: Path) -> Path:
    """Where `install` keeps the servers that it moved behind this registry."""
    return registry.parent / ".trunkline" / "ides" / f"{registry.name}.json"


def edits_folder(registry: Path) -> Path:
    """Where `add` and `remove` keep their lock, and copies of the registry."""
    return registry.parent / ".trunkline" / "edits"
