"""What a server's command would run now, as far as files and variables show it."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice, pairwise
from pathlib import Path

from trunkline.registry.source_settings import ServerSettings
from trunkline.registry.watcher import file_version
from trunkline.sources.errors import CannotStart
from trunkline.sources.mcp.programs import child_environment, find_program, own_program_name
from trunkline_common import server_kit
from trunkline_common.json_values import digest

_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".php", ".sh", ".ps1", ".jar")
_SCRIPTS_OF_A_FOLDER = ("__main__.py", "index.js")
"""What `python FOLDER` and `node FOLDER` run."""
_FOLDERS_OF_OTHERS = ("node_modules", "site-packages", "venv", "__pycache__")
_MAX_ENTRIES = 300
"""Under a script's folder, which may be a home folder. Each start waits for them."""
_DATA_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".duckdb", ".log")
"""A server writes such files itself, and they do not configure it."""


@dataclass(frozen=True)
class ProgramVersion:
    """Two digests. If either changes, the server may have other tools."""

    code: str
    """Of its program and its scripts."""
    inputs: str
    """Of its variables, and of the files that those and its arguments name."""


def read_program_version(settings: ServerSettings, folder: Path) -> ProgramVersion | None:
    """None if its program is missing."""
    try:
        program = find_program(settings, folder)
    except CannotStart:
        return None
    named = [_locate(value, folder) for value in _named_values(settings)]
    inputs: list[object] = [child_environment(settings), list(map(os.path.isdir, [folder, *named]))]
    if own_name := own_program_name(settings, folder):
        # The tools of our own servers do not depend on their stores, which change all the time.
        sources = _own_source_files(own_name)
    else:
        folders = [folder, *filter(os.path.isdir, named)]
        sources = _source_files(_scripts(settings, program, folders))
        if _modules(settings):
            sources += _package_folders(program)
        files = filter(os.path.isfile, named)
        inputs += [file_version(path) for path in files if path.suffix not in _DATA_SUFFIXES]
    code = [(path, file_version(path)) for path in (str(program), *sources)]
    return ProgramVersion(digest(code), digest(inputs))


def _named_values(settings: ServerSettings) -> Iterator[str]:
    """Every value that could be a path, also that of `--config=FILE`."""
    flag_values = (one.partition("=")[2] for one in settings.args if one.startswith("-"))
    return filter(None, (*settings.args, *flag_values, *settings.env.values()))


def _locate(value: str, folder: Path) -> Path:
    return folder / os.path.expanduser(value)  # noqa: PTH111 (Path's can raise)


def _scripts(settings: ServerSettings, program: Path, folders: list[Path]) -> Iterator[Path]:
    """Where a script may be. `folders` are the server's own, and those that its entry names."""
    yield program
    words = [word.strip("\"';") for value in settings.args for word in value.split()]  # `sh -c`
    names = [one for one in {*_named_values(settings), *words} if one.endswith(_SCRIPT_SUFFIXES)]
    for folder in folders:  # as in `uv run --directory FOLDER server.py`
        yield from (_locate(name, folder) for name in names)
    for folder in folders[1:]:
        yield from (folder / name for name in _SCRIPTS_OF_A_FOLDER)
    import_path = settings.env.get("PYTHONPATH", "").split(os.pathsep)
    roots = [*folders, *(folders[0] / one for one in ("src", *import_path))]
    for module in _modules(settings):
        top = module.partition(".")[0]
        for root in roots:
            yield from (root / f"{top}.py", root / top / "__init__.py")
            path = root.joinpath(*module.split("."))
            yield from (Path(f"{path}.py"), path / "__main__.py")


def _modules(settings: ServerSettings) -> list[str]:
    return [module for flag, module in pairwise(settings.args) if flag == "-m"]


def _source_files(scripts: Iterable[Path]) -> list[str]:
    """The scripts that exist, with the files of the same language that they may import."""
    found = {one for one in scripts if one.suffix in _SCRIPT_SUFFIXES and os.path.isfile(one)}  # noqa: PTH113 (as above)
    files = set(map(str, found))
    for folder, suffix in {(one.parent, one.suffix) for one in found}:
        files.update(_files_in(folder, suffix))
        nearest = islice(_entries_under(folder), _MAX_ENTRIES)
        files.update(path for path in nearest if path.endswith(suffix))
    return sorted(files)


def _entries_under(top: Path) -> Iterator[str]:
    """The nearest first, and none of a hidden folder or of installed packages."""
    folders = deque([str(top)])
    while folders:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in _FOLDERS_OF_OTHERS:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                yield entry.path


def _package_folders(program: Path) -> list[str]:
    """Those of a Python's environment. An install or an upgrade changes their time."""
    prefix = program.parent.parent
    found = [prefix / "Lib/site-packages", *prefix.glob("lib/python*/site-packages")]
    return sorted(map(str, found))


def _own_source_files(program_name: str) -> list[str]:
    """An upgrade changes them, and so does an edit in a checkout. Nothing is imported."""
    spec = find_spec(program_name.replace("-", "_"))
    package = _files_in(Path(spec.origin).parent, ".py") if spec and spec.origin else []
    return [*package, *_files_in(Path(server_kit.__file__).parent, ".py")]


def _files_in(folder: Path, suffix: str) -> list[str]:
    """As text, since making a `Path` takes longer than asking the disk about it."""
    with suppress(OSError):
        return sorted(f"{folder}/{name}" for name in os.listdir(folder) if name.endswith(suffix))  # noqa: PTH208
    return []
