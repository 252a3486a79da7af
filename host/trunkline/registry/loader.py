"""Finding registry.yaml and turning it into settings."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_config_path

from trunkline.registry.document import Document, Place
from trunkline.registry.schema import Settings
from trunkline.registry.variables import Variables, unset_reason
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json, as_object, is_object
from trunkline_common.search.settings import OFF, Embeddings

if TYPE_CHECKING:
    from trunkline.registry.ide.entries import Entry
    from trunkline.registry.ide.including import Inclusion

FILE_NAME = "registry.yaml"

# An entry of these sections goes down alone when it needs a variable that is unset.
_INDEPENDENT = ("servers", "principals", "models")
_STAND_INS = {"url": "http://unset.invalid", "command": "unset", "token": "", "model": "unset"}
# An included program is told which registries started it, in case it is a gateway in disguise.
_STARTED_BY = "TRUNKLINE_STARTED_BY"


@dataclass(frozen=True)
class Registry:
    document: Document
    settings: Settings
    disabled: dict[Place, str]
    """Why an entry, such as ("servers", "crm"), cannot be used."""
    secrets: dict[str, str]
    """The variables and files that it and its included entries read, by name."""
    sources: tuple[Path, ...] = ()
    """Every file whose change should reload it. Some may not exist."""
    included: "dict[str, Entry]" = field(default_factory=dict[str, Any])
    """The servers that came from an IDE's file."""
    defaults: dict[str, str] = field(default_factory=dict[str, str])
    """What stood in for each variable that is unset and has a default."""

    @property
    def path(self) -> Path:
        return self.document.path

    def locate(self, path: str) -> Path:
        """A path in the registry, which starts at the registry's folder."""
        return self.path.parent / Path(path).expanduser()

    def embeddings(self) -> Embeddings:
        """The setting, with a model's folder located."""
        setting = self.settings.embeddings
        if not isinstance(setting, str) or setting == OFF:
            return setting
        folder = self.locate(setting)
        return folder if folder.is_dir() or setting.startswith((".", "/", "~")) else setting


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


def installs_file(registry: Path) -> Path:
    """Where `install` keeps the servers that it moved behind this registry."""
    return registry.parent / ".trunkline" / "ides" / f"{registry.name}.json"


def load_registry(given: str | Path | None = None) -> Registry:
    document = Document(find_registry(given))
    try:
        variables = Variables(document.path.parent)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read {document.path.with_name('.env')}: {error}") from None
    data = variables.expand(document.data)
    disabled: dict[Place, str] = {}
    for place, name in variables.unset.items():
        problem = document.problem(place, unset_reason(name))
        if len(place) >= 3 and place[0] in _INDEPENDENT:
            _set_aside(data[place[0]][place[1]], place[2])
        elif place[:1] == ("embeddings",):
            data["embeddings"], problem = "off", f"{problem} Search uses keywords alone."
        elif place[:1] != ("include",) or len(place) < 2:
            raise UsageError(problem)
        disabled.setdefault(place[:2], problem)
    moved = installs_file(document.path)
    sources = [document.path, document.path.with_name(".env"), moved]
    secrets, included = variables.used, {}
    if is_object(data) and (data.get("include") or os.path.exists(moved)):  # noqa: PTH110
        inclusion = _add_included(document, data, variables, disabled)
        disabled, included = inclusion.disabled | disabled, inclusion.entries
        sources += inclusion.sources
        for entry in included.values():
            secrets = entry.secrets | secrets
    settings = document.validate(Settings, data)
    watched = tuple(dict.fromkeys(sources))
    return Registry(document, settings, disabled, secrets, watched, included, variables.defaults)


def _add_included(
    document: Document, data: Json, variables: Variables, disabled: dict[Place, str]
) -> "Inclusion":
    from trunkline.registry.ide.including import Inclusion, real_path

    ancestors = os.environ.get(_STARTED_BY, "").splitlines()
    if (own := real_path(document.path)) in ancestors:
        raise UsageError(
            f"{document.path} includes a server that starts Trunkline on it again. "
            "Name that server under the include's `skip`."
        )
    inclusion = Inclusion(document, variables, as_object(data.get("gateway")).get("url"))
    includes = document.validate(Settings, {"servers": {}, "include": data.get("include", [])})
    for index, include in enumerate(includes.include):
        if ("include", index) not in disabled:
            inclusion.include(index, include)
    inclusion.include_moved(installs_file(document.path))
    if is_object(servers := data.get("servers") or {}):
        data["servers"] = inclusion.merge(servers, {_STARTED_BY: "\n".join([*ancestors, own])})
    return inclusion


def _set_aside(entry: Any, key: str | int) -> None:
    """Take out a value that could not be expanded, so that the rest is still checked."""
    if key in _STAND_INS:
        entry[key] = _STAND_INS[key]
    elif isinstance(entry, dict):
        entry.pop(key, None)  # pyright: ignore[reportUnknownMemberType]
