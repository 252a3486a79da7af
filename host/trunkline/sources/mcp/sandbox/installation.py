"""Which files are a program's own installation."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from trunkline.sources.mcp.sandbox.paths import entries, is_within, links_on_the_way, real_path

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_INTERPRETER = re.compile(rf"{_PYTHON.pattern}|node|nodejs|bun|deno|(ba|da|z)?sh|ruby|perl|java")
_SCRIPT_SUFFIXES = (".py", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".jar")
_NODE_SUFFIXES = (".js", ".mjs", ".cjs", ".ts")
_OPTIONS_INSTEAD_OF_A_SCRIPT = ("-m", "-c", "-e", "--eval")
# Not the whole prefix, since it may be ~/.local, whose `share` holds the user's data.
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "include", "ssl", "pyvenv.cfg")
_PYENV_PARTS = ("bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions")
# The way that pip and uv start a script whose interpreter has a long path, or spaces in it.
_SHELL_TRAMPOLINE = re.compile(r"""'''exec' (?:'(/[^']+)'|"(/[^"]+)"|(/\S+))""")
_RELOCATABLE_TRAMPOLINE = "'''exec' \"$(dirname"
_MAX_TEXT_BYTES = 65_536


class Installation:
    """Collects the files that programs need in order to run. It reads files, and runs none."""

    def __init__(
        self, search_path: str, folder: Path, too_wide: Sequence[Path], untrusted: Sequence[Path]
    ) -> None:
        """No path is added that contains one of `too_wide`.

        Nothing in `untrusted` is followed: a server could write a link or a `#!` line there,
        and so choose what it may read at its next start.
        """
        self.paths: list[Path] = []
        self._search_path = os.pathsep.join(
            str(folder / one) for one in search_path.split(os.pathsep) if one
        )
        self._folder, self._too_wide, self._untrusted = folder, too_wide, untrusted

    def add_command(self, program: Path, args: Sequence[str]) -> None:
        """A program, and the script that it is given if it is an interpreter."""
        self.add_program(program)
        if not _INTERPRETER.fullmatch(program.name):
            return
        for argument in args:
            if argument in _OPTIONS_INSTEAD_OF_A_SCRIPT:
                return
            script = self._folder / argument
            is_script = script.suffix in _SCRIPT_SUFFIXES or _read_text(script).startswith("#!")
            if is_script and _is_file(script):
                self.add_program(script)
                return

    def add_from_search_path(self, name: str) -> None:
        if found := shutil.which(name, path=self._search_path):
            self.add_program(Path(found))

    def add_program(self, program: Path) -> None:
        if program in self.paths or not _is_file(program) or not self.add(program):
            return
        real = real_path(program)
        for location in (program, *links_on_the_way(program), real):
            if location.parent.name == "bin" and _is_file(location):
                self._add_prefix(location)
        if real.parent.name == "shims" and _is_file(real.parent.parent / "libexec" / "pyenv"):
            self._add_pyenv(real.parent.parent)
        if real.suffix in _NODE_SUFFIXES or "node_modules" in real.parts:
            self._add_node_package(real)
        if real.name == "uvx":
            self.add_program(real.with_name("uv"))
        self._add_interpreter(real)

    def add_node_modules(self, folder: Path) -> None:
        """The places where Node.js looks for the packages that a file in this folder imports."""
        for parent in (folder, *folder.parents):
            self.add(parent / "node_modules")

    def add(self, path: Path) -> bool:
        """Add one file or folder, if it exists and may be added."""
        real = real_path(path)
        if any(is_within(step, self._untrusted) for step in (*links_on_the_way(path), real)):
            return False
        if any(wide.is_relative_to(real) for wide in self._too_wide) or not os.access(
            real, os.F_OK
        ):
            return False
        self.paths.append(path)
        return True

    def _add_interpreter(self, script: Path) -> None:
        first_line, _, rest = _read_text(script).partition("\n")
        if not first_line.startswith("#!") or not (words := first_line[2:].split()):
            return
        self.add_program(self._folder / words[0])
        if Path(words[0]).name == "env":
            names = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
            if names:
                self.add_from_search_path(names[0])
        elif match := _SHELL_TRAMPOLINE.match(rest):
            self.add_program(Path(match[1] or match[2] or match[3]))
        elif rest.startswith(_RELOCATABLE_TRAMPOLINE):
            self.add_program(script.with_name("python"))

    def _add_prefix(self, program: Path) -> None:
        """For PREFIX/bin/python or PREFIX/bin/node, the libraries beside it."""
        prefix = program.parent.parent
        if _PYTHON.fullmatch(program.name):
            self._add_python(prefix)
        elif program.name == "node" and os.access(prefix / "lib" / "node_modules", os.F_OK):
            self.add(prefix / "lib")

    def _add_python(self, prefix: Path) -> None:
        config = prefix / "pyvenv.cfg"
        libraries = [one for one in entries(prefix / "lib") if _PYTHON.fullmatch(one.name)]
        is_base = any(_is_file(library / "os.py") for library in libraries)
        if prefix / "lib" in self.paths or not (is_base or _is_file(config)):
            return
        for part in _PREFIX_PARTS:
            self.add(prefix / part)
        for library in libraries:
            self._add_site_packages(library / "site-packages")
            if is_base:
                user_library = Path.home() / ".local" / "lib" / library.name
                self._add_site_packages(user_library / "site-packages")
        if config in self.paths and (home := re.search(r"(?m)^home *= *(/.*)", _read_text(config))):
            self._add_python(Path(home[1].strip()).parent)

    def _add_site_packages(self, folder: Path) -> None:
        """With the source folders of editable installs, which `.pth` files name."""
        if not self.add(folder):
            return
        for file in folder.glob("*.pth"):
            for line in _read_text(file).splitlines():
                if line.startswith("/"):
                    self.add(Path(line.rstrip()))

    def _add_pyenv(self, root: Path) -> None:
        for part in _PYENV_PARTS:
            self.add(root / part)
        for version in entries(root / "versions"):
            self._add_python(version)
        for parent in (self._folder, *self._folder.parents):
            self.add(parent / ".python-version")

    def _add_node_package(self, script: Path) -> None:
        self.add_node_modules(script.parent)
        for parent in script.parents:
            if _is_file(parent / "package.json"):
                self.add(parent / "package.json")
                self.add(parent)
                return


def _is_file(path: Path) -> bool:
    """Unlike `Path.is_file`, it does not raise for an argument that is no valid path."""
    return os.path.isfile(path)  # noqa: PTH113


def _read_text(path: Path) -> str:
    """The start of a regular file, or nothing."""
    if not _is_file(path) or not os.access(path, os.R_OK):
        return ""
    with path.open("rb") as file:
        return os.fsdecode(file.read(_MAX_TEXT_BYTES)).partition("\0")[0]
