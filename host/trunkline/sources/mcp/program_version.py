"""What a server's command would run now, as far as files and variables show it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

from trunkline.registry.source_settings import ServerSettings
from trunkline.registry.watcher import file_version
from trunkline.sources.errors import CannotStart
from trunkline.sources.mcp.programs import child_environment, find_program, own_program_name
from trunkline_common import server_kit
from trunkline_common.json_values import digest

_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".php", ".sh", ".ps1", ".jar")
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
    named = list(_named_paths(settings, folder))
    inputs: list[object] = [child_environment(settings), list(map(os.path.isdir, [folder, *named]))]
    if own_name := own_program_name(settings, folder):
        # The tools of our own servers do not depend on their stores, which change all the time.
        sources = _own_source_files(own_name)
    else:
        sources = [*_scripts(named), *_local_module_files(settings, folder)]
        files = filter(os.path.isfile, named)
        inputs += [file_version(path) for path in files if path.suffix not in _DATA_SUFFIXES]
    code = [(path, file_version(path)) for path in (str(program), *sources)]
    return ProgramVersion(digest(code), digest(inputs))


def _named_paths(settings: ServerSettings, folder: Path) -> Iterator[Path]:
    """Every value that could be a path, also that of `--config=FILE`."""
    flag_values = (one.partition("=")[2] for one in settings.args if one.startswith("-"))
    for value in filter(None, (*settings.args, *flag_values, *settings.env.values())):
        yield folder / os.path.expanduser(value)  # noqa: PTH111 (Path's can raise)


def _scripts(named: list[Path]) -> Iterator[str]:
    """With the files of the same language beside each, which it may import."""
    for path in named:
        if path.suffix in _SCRIPT_SUFFIXES and os.path.isfile(path):  # noqa: PTH113 (as above)
            yield str(path)
            yield from _files_in(path.parent, path.suffix)


def _local_module_files(settings: ServerSettings, folder: Path) -> Iterator[str]:
    """For `python -m MODULE`, if the module is in the server's folder."""
    for flag, module in pairwise(settings.args):
        if flag == "-m":
            path = folder.joinpath(*module.split("."))
            yield from _scripts([path / "__main__.py", Path(f"{path}.py")])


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
