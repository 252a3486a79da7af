"""The registry and the sample company that `trunkline init` writes."""

import json
import shutil
from pathlib import Path

from trunkline.registry.schema import Settings
from trunkline_common.errors import TrunklineError

_FOLDERS = ("examples",)


def write_starter(registry: Path) -> None:
    """Write the registry and what it refers to. No file that exists is touched."""
    if registry.exists():
        raise TrunklineError(f"{registry} exists already. Name another folder, or remove it.")
    source, folder = _source(), registry.parent
    try:
        for name in _FOLDERS:
            for file in (source / name).rglob("*"):
                target = folder / file.relative_to(source)
                if file.is_file() and "__pycache__" not in file.parts and not target.exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, target)
        schema = json.dumps(Settings.model_json_schema(), indent=2)
        (folder / "registry.schema.json").write_text(schema + "\n")
        shutil.copyfile(source / "registry.yaml", registry)
    except OSError as error:
        raise TrunklineError(f"Cannot write {error.filename}: {error.strerror}.") from None


def _source() -> Path:
    """A wheel carries the files in the package; a checkout has them at its root."""
    package = Path(__file__).parents[1]
    return package / "starter" if (package / "starter").is_dir() else package.parents[1]
