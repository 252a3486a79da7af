"""Which program a server's `command` means, and the environment that it gets."""

import os
import shutil
import sys
import sysconfig
from functools import cache
from pathlib import Path

from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.errors import CannotStart

_OWN_PREFIX = "trunkline"
_WINDOWS_SUFFIXES = (".com", ".exe", ".bat", ".cmd")
_POSIX_VARIABLES = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER")
_WINDOWS_VARIABLES = (
    *("APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATH", "PATHEXT"),
    *("PROCESSOR_ARCHITECTURE", "PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)"),
    *("PROGRAMW6432", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "USERNAME", "USERPROFILE", "WINDIR"),
)


def child_environment(settings: ServerSettings) -> dict[str, str]:
    """Of the host's environment it has only what any program needs, and no shell function."""
    names = _WINDOWS_VARIABLES if sys.platform == "win32" else _POSIX_VARIABLES
    inherited = {name: os.environ[name] for name in names if name in os.environ}
    values = {name: value for name, value in inherited.items() if not value.startswith("()")}
    return values | _entry_environment(settings)


def find_program(settings: ServerSettings, folder: Path) -> Path:
    """As a shell in `folder` would find it, or else among the programs installed with us.

    Our own servers are taken from this installation first, unless the entry sets PATH.
    """
    command = settings.command or ""
    hint = " Put its arguments in `args`." if " " in command else ""
    if Path(command).name != command:
        program = folder / Path(command).expanduser()
        if found := _executable(program):
            return found
        raise CannotStart(f"{program} does not exist, or is not executable.{hint}")
    path = child_environment(settings).get("PATH", os.defpath).split(os.pathsep)
    on_path, ours = [folder / one.strip('"') for one in path if one], _script_folders()
    prefers_ours = command.startswith(_OWN_PREFIX) and "PATH" not in _entry_environment(settings)
    folders = dict.fromkeys(ours + on_path if prefers_ours else on_path + ours)
    if found := next(filter(None, (_executable(one / command) for one in folders)), None):
        return found
    searched = os.pathsep.join(map(str, folders))
    raise CannotStart(f"the command {command} was not found in {searched}.{hint}")


def own_program_name(settings: ServerSettings, folder: Path) -> str | None:
    """The command's name, if it is a program of this installation. Any program could take it."""
    if not Path(settings.command or "").stem.startswith(_OWN_PREFIX):
        return None
    try:
        program = find_program(settings, folder).resolve()
    except CannotStart:
        return None
    is_ours = any((one / program.name).resolve() == program for one in _script_folders())
    return program.stem if is_ours else None


def _entry_environment(settings: ServerSettings) -> dict[str, str]:
    if sys.platform == "win32":  # `Path` is its usual spelling, and names ignore case
        return {name.upper(): value for name, value in settings.env.items()}
    return settings.env


@cache
def _script_folders() -> list[Path]:
    return [
        Path(sys.executable).parent,
        Path(sysconfig.get_path("scripts")),
        Path(sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user"))),
    ]


def _executable(program: Path) -> Path | None:
    names = [str(program)]
    # Node.js installs a shell script `npx` beside `npx.cmd`, and Windows cannot run the first.
    if sys.platform == "win32" and program.suffix.lower() not in _WINDOWS_SUFFIXES:
        names = [f"{program}{suffix}" for suffix in _WINDOWS_SUFFIXES]
    return next((Path(name).absolute() for name in names if shutil.which(name)), None)
