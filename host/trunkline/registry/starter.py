"""The registry and the sample company that `trunkline init` writes."""

import json
import shutil
from pathlib import Path

import yaml

from trunkline.registry.ide.clients import find_config_files
from trunkline.registry.ide.entries import IdeEntry
from trunkline.registry.ide.files import ConfigFile
from trunkline.registry.ide.inclusion import read_entries
from trunkline.registry.schema import Settings
from trunkline.registry.variables import Environment
from trunkline_common.errors import TrunklineError
from trunkline_common.json_values import Json

_EMPTY_REGISTRY = Path(__file__).with_name("empty_registry.yaml")


def write_starter(registry: Path, *, with_sample: bool = True) -> None:
    """Write the registry and what it refers to. No file that exists is touched."""
    if registry.exists():
        raise TrunklineError(f"{registry} exists already. Name another folder, or remove it.")
    source, folder = _starter_folder(), registry.parent
    if not with_sample and any((folder / ".trunkline").glob("*.db")):
        raise TrunklineError(
            f"{folder / '.trunkline'} has stores already, so they would not be empty. "
            "Name another folder."
        )
    try:
        _copy_missing(source / "skills", folder / "skills")
        if with_sample:
            _copy_missing(source / "examples", folder / "examples")
        else:
            (folder / "files").mkdir(exist_ok=True)
        schema = json.dumps(Settings.model_json_schema(), indent=2)
        (folder / "registry.schema.json").write_text(schema + "\n")
        shutil.copyfile(source / "registry.yaml" if with_sample else _EMPTY_REGISTRY, registry)
    except OSError as error:
        raise TrunklineError(f"Cannot write {error.filename}: {error.strerror}.") from None


def _copy_missing(source: Path, target: Path) -> None:
    for file in source.rglob("*"):
        copy = target / file.relative_to(source)
        if file.is_file() and "__pycache__" not in file.parts and not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def find_ide_servers(folder: Path) -> dict[str, list[IdeEntry]]:
    """The servers in each IDE config that has some, by the path that a registry would give."""
    folder = folder.resolve()
    found: dict[str, list[IdeEntry]] = {}
    for path in find_config_files(folder):
        try:
            entries = read_entries(ConfigFile(path), folder, Environment(folder))
        except (TrunklineError, OSError, UnicodeError):
            continue
        usable = [entry for entry in entries if not (entry.limits.off or entry.limits.unsupported)]
        if usable:
            found[_shorten_path(path, folder)] = usable
    return found


def format_includes(includes: list[Json]) -> str:
    """The `include` section for these files, as YAML."""
    items = [item if item.get("trust") else item["path"] for item in includes]
    return yaml.safe_dump({"include": items}, allow_unicode=True, width=1000).replace("${", "$${")


def _shorten_path(path: Path, folder: Path) -> str:
    for start, root in (("", folder), ("~/", Path.home())):
        if path.is_relative_to(root):
            return start + path.relative_to(root).as_posix()
    return str(path)


def _starter_folder() -> Path:
    """A wheel has the starter files in the package. A checkout has them at its root."""
    package = Path(__file__).parents[1]
    return package / "starter" if (package / "starter").is_dir() else package.parents[1]
