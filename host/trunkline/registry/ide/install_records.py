"""The stored record of what `install` did to each config file, with the servers it moved."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, field_validator

from trunkline.registry.ide.clients import CLIENTS
from trunkline.registry.ide.files import OWNER_ONLY, read_bytes, write_atomically
from trunkline_common.errors import TrunklineError
from trunkline_common.json_values import as_object


class MovedServer(BaseModel):
    """A server that `install --move` took out of a client's config file."""

    entry: Any
    written: str
    """The entry's own text, with its comments."""


class InstallRecord(BaseModel):
    """What `install` did to one config file, so that `uninstall` can undo it."""

    client: str
    path: str
    """The file's path as it was given, with links not resolved. It determines the project."""
    user_file: str | None = None
    """The client's file for this user. A variable that moves it may not reach the gateway."""
    moved: dict[str, MovedServer] = {}
    backup: str | None = None
    """The file before the first install. None if there was no file."""
    before: str | None = None
    """The digest of that backup."""
    after: str | None = None
    """The digest of what `install` wrote. None if the user edited the file between installs."""

    @field_validator("client")
    @classmethod
    def _check_client(cls, name: str) -> str:
        if name not in CLIENTS:
            raise ValueError("unknown client")
        return name


class InstallRecords(BaseModel):
    """The stored file: a record for each config file that has this registry's gateway."""

    version: Literal[1] = 1
    configs: dict[str, InstallRecord] = {}
    """By the file's real path. Of two names for one server, that of the earlier file is used."""
    other_names: dict[str, dict[str, list[str]]] = {}
    """By a file's real path and an entry's name: what other IDEs called that server.

    What the registry says of these names still applies after such an IDE is uninstalled."""


def read_install_records(path: Path) -> InstallRecords:
    try:
        data = as_object(json.loads(read_bytes(path)))
        if isinstance(version := data.get("version"), int) and version > 1:
            raise TrunklineError(f"{path} has format {version}, not 1. Upgrade Trunkline.")
        return InstallRecords.model_validate({"version": None} | data)
    except (FileNotFoundError, NotADirectoryError):
        return InstallRecords()
    except OSError as error:
        raise TrunklineError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise TrunklineError(
            f"{path} is damaged. Remove it, and take the servers that were moved from the "
            ".trunkline.bak file beside each IDE's config."
        ) from None


def write_install_records(path: Path, records: InstallRecords) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    (path.parent / ".gitignore").write_text("*\n")  # moved entries may hold secrets
    write_atomically(path, json.dumps(records.model_dump(), indent=2).encode() + b"\n", OWNER_ONLY)
