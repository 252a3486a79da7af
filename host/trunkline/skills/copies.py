"""A user's copies of shipped skills: making one, and telling whether it was edited.

A copy that nobody edited must not hide the fixes of later releases, so the package's file is used
in its place. Once a release has shipped a file, its digest stays in `shipped/digests.txt`.
"""

import hashlib
import shutil
from functools import cache
from pathlib import Path

from trunkline.registry.document import format_suggestion
from trunkline.registry.loader import Registry
from trunkline_common.errors import TrunklineError, UsageError

SHIPPED_FOLDER = Path(__file__).parent / "shipped"


def copy_shipped_skill(name: str, registry: Registry) -> Path:
    """Copy it into the registry's first skills folder. An edited file is never replaced."""
    names = [folder.name for folder in SHIPPED_FOLDER.iterdir() if folder.is_dir()]
    if name not in names:
        raise UsageError(f"There is no shipped skill {name!r}. {format_suggestion(name, names)}")
    if not registry.settings.skills:
        raise UsageError("The registry names no folder of skills. Add `skills: [skills]` to it.")
    target = registry.locate(registry.settings.skills[0]) / name
    for file in (SHIPPED_FOLDER / name).iterdir():
        if (target / file.name).exists() and not is_unedited(name, target / file.name):
            raise TrunklineError(f"{target / file.name} has your edits. Move it away first.")
    try:
        return shutil.copytree(
            SHIPPED_FOLDER / name, target, copy_function=shutil.copyfile, dirs_exist_ok=True
        )
    except OSError as error:
        raise TrunklineError(f"Cannot write {target}: {error.strerror or error}.") from None


def is_unedited(skill: str, file: Path) -> bool:
    """Whether the file is as some release shipped it, apart from its white space."""
    try:
        return digest_line(skill, file) in _shipped_digests()
    except (OSError, UnicodeError):
        return False


def digest_line(skill: str, file: Path) -> str:
    words = file.read_text(encoding="utf-8-sig").split()
    return f"{skill}/{file.name} {hashlib.sha256(' '.join(words).encode()).hexdigest()[:16]}"


@cache
def _shipped_digests() -> frozenset[str]:
    return frozenset((SHIPPED_FOLDER / "digests.txt").read_text(encoding="utf-8").splitlines())
