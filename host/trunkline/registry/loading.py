"""Finding registry.yaml and turning it into settings."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_config_path

from trunkline.registry.document import Document, Place
from trunkline.registry.schema import Settings
from trunkline.registry.variables import Variables
from trunkline_common.errors import UsageError

FILE_NAME = "registry.yaml"

# An entry of these sections goes down alone when it needs a variable that is unset.
_INDEPENDENT = ("servers", "principals")
_STAND_INS = {"url": "http://unset.invalid", "command": "unset", "token": ""}


@dataclass(frozen=True)
class Registry:
    document: Document
    settings: Settings
    disabled: dict[Place, str]
    """Why an entry, such as ("servers", "crm"), cannot be used."""
    secrets: dict[str, str]
    """The variables that it read, by name."""

    @property
    def path(self) -> Path:
        return self.document.path

    def locate(self, path: str) -> Path:
        """A path in the registry, which starts at the registry's folder."""
        return self.path.parent / Path(path).expanduser()


def find_registry(given: str | Path | None) -> Path:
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


def load_registry(given: str | Path | None = None) -> Registry:
    document = Document(find_registry(given))
    try:
        variables = Variables(document.path.parent)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read {document.path.with_name('.env')}: {error}") from None
    data = variables.expand(document.data)
    disabled: dict[Place, str] = {}
    for place, name in variables.unset.items():
        reason = f"the variable {name} is not set. Export it, or put it in .env."
        if len(place) < 3 or place[0] not in _INDEPENDENT:
            raise UsageError(document.problem(place, reason))
        disabled.setdefault(place[:2], document.problem(place, reason))
        _set_aside(data[place[0]][place[1]], place[2])
    return Registry(document, document.validate(Settings, data), disabled, variables.used)


def _set_aside(entry: Any, key: str | int) -> None:
    """Take out a value that could not be expanded, so that the rest is still checked."""
    if key in _STAND_INS:
        entry[key] = _STAND_INS[key]
    elif isinstance(entry, dict):
        entry.pop(key, None)  # pyright: ignore[reportUnknownMemberType]
