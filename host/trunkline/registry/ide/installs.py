"""What `install` did to each config file, and the servers that it moved out of them."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, field_validator

from trunkline.registry.ide.clients import CLIENTS
from trunkline.registry.ide.files import PRIVATE, read_bytes, write_whole
from trunkline_common.errors import TrunklineError
from trunkline_common.json_values import as_object


class Moved(BaseModel):
    entry: Any
    written: str
    """The entry's own text, with its comments."""


class Install(BaseModel):
    client: str
    path: str
    """The file as it was named, which tells its project."""
    moved: dict[str, Moved] = {}
    backup: str | None = None
    """The file before the first install. None if there was no file."""
    before: str | None = None
    after: str | None = None
    """Digests of that backup and of what was written. `after` is None once the file was edited."""

    @field_validator("client")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in CLIENTS:
            raise ValueError("unknown client")
        return name


class Installs(BaseModel):
    version: Literal[1] = 1
    configs: dict[str, Install] = {}
    """By the file's real path."""


def read_installs(path: Path) -> Installs:
    try:
        data = as_object(json.loads(read_bytes(path)))
        if isinstance(version := data.get("version"), int) and version > 1:
            raise TrunklineError(f"{path} has format {version}, not 1. Upgrade Trunkline.")
        return Installs.model_validate({"version": None} | data)
    except (FileNotFoundError, NotADirectoryError):
        return Installs()
    except OSError as error:
        raise TrunklineError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise TrunklineError(
            f"{path} is damaged. Remove it, and take the servers that were moved from the "
            ".trunkline.bak file beside each IDE's config."
        ) from None


def write_installs(path: Path, installs: Installs) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    (path.parent / ".gitignore").write_text("*\n")  # moved entries may hold secrets
    write_whole(path, installs.model_dump_json(indent=2).encode() + b"\n", PRIVATE)
