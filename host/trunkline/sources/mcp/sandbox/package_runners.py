"""`npx` and `uvx`, which download a package and then run it."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from platformdirs import user_data_path

from trunkline.sources.mcp.sandbox.installation import Installation
from trunkline.sources.mcp.sandbox.paths import entries, real_path

_LOCAL_SUFFIXES = (".tgz", ".tar.gz", ".whl", ".txt")


class PackageRunner(ABC):
    """A command line of a program that downloads the server."""

    cache_variable: ClassVar[str]
    offline_variable: ClassVar[str]
    config_names: ClassVar[tuple[str, ...]]
    """The names of its config files, which a download may read if the entry grants them."""
    options_with_a_value: ClassVar[Sequence[str]]

    def __init__(self, launcher: Sequence[str], args: Sequence[str], folder: Path) -> None:
        self._launcher, self._folder = launcher, folder
        self._options: list[str] = []
        remaining = list(args)
        while remaining and remaining[0].startswith("-"):
            if (option := remaining.pop(0)) == "--":
                break
            self._options.append(option)
            if option in self.options_with_a_value and remaining:
                self._options.append(remaining.pop(0))
        self._target = remaining[0] if remaining else None

    @abstractmethod
    def add_to(self, installation: Installation, env: dict[str, str]) -> None:
        """Add what the runner needs besides its own program."""

    @abstractmethod
    def download_command(self) -> list[str] | None:
        """A command that fills the cache and does not start the server, if one is needed."""

    def finish_download(self, cache: Path) -> None:  # noqa: B027
        """Prepare the cache for the server's first start."""

    def local_paths(self) -> list[Path]:
        """The paths among the runner's own arguments, such as a package's folder or archive."""
        words = [word.rpartition("=")[2] for word in self._options] + [self._target or ""]
        specs = [word.removeprefix("file:") for word in words]
        are_paths = [
            one for one in specs if one.startswith((".", "/")) or one.endswith(_LOCAL_SUFFIXES)
        ]
        return [self._folder / spec for spec in are_paths]

    def _has_option(self, *names: str) -> bool:
        return any(option.partition("=")[0] in names for option in self._options)


class Npx(PackageRunner):
    """`npx`, or `npm exec`."""

    cache_variable = "npm_config_cache"
    offline_variable = "npm_config_offline"
    config_names = (".npmrc",)
    options_with_a_value = """
        -p --package -c --call -w --workspace --cache --loglevel --node-options --prefix
        --registry --userconfig
    """.split()  # noqa: SIM905

    def add_to(self, installation: Installation, env: dict[str, str]) -> None:
        installation.add_node_modules(self._folder)
        env.setdefault("npm_config_update_notifier", "false")
        # Otherwise npm links to a package's folder, and fails to change the mode of a file there.
        env.setdefault("npm_config_install_links", "true")

    def download_command(self) -> list[str] | None:
        if self._target is None or self._has_option("--offline", "--no", "--no-install", "--cache"):
            return None
        options = [*self._options, "--yes", "--ignore-scripts", "--loglevel=error"]
        if not self._has_option("-p", "--package"):
            if self._is_installed(self._target):
                return None
            options.append(f"--package={self._target}")
        return [*self._launcher, *options, "--call", "exit 0"]

    def finish_download(self, cache: Path) -> None:
        # npx then installs again from its cache, and runs the install scripts with no network.
        shutil.rmtree(cache / "npm" / "_npx", ignore_errors=True)

    def _is_installed(self, target: str) -> bool:
        if "/" in target:
            return False
        folders = [one / "node_modules" / ".bin" for one in (self._folder, *self._folder.parents)]
        folders.append(Path(self._launcher[0]).parent)
        return any(os.access(folder / target, os.X_OK) for folder in folders)


class Uvx(PackageRunner):
    """`uvx`, or `uv tool run`."""

    cache_variable = "UV_CACHE_DIR"
    offline_variable = "UV_OFFLINE"
    config_names = ("uv.toml", ".netrc")
    options_with_a_value = """
        --from -w --with --with-editable --with-requirements -c --constraints -b
        --build-constraints --overrides --env-file -p --python --python-platform --python-preference
        --torch-backend --index --default-index -i --index-url --extra-index-url -f --find-links
        --index-strategy --keyring-provider -P --upgrade-package --resolution --prerelease
        --fork-strategy --exclude-newer --exclude-newer-package --reinstall-package --link-mode -C
        --config-setting --no-build-isolation-package --no-build-package --no-binary-package
        --cache-dir --refresh-package --color --allow-insecure-host --directory --project
        --config-file
    """.split()  # noqa: SIM905

    def add_to(self, installation: Installation, env: dict[str, str]) -> None:
        # uv looks for its own Pythons in the server's cache, so the user's go on PATH.
        managed = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or user_data_path("uv") / "python")
        for version in reversed(entries(managed)):
            if os.access(version / "bin" / "python3", os.X_OK):
                installation.add_program(version / "bin" / "python3")
                env["PATH"] = f"{env.get('PATH', os.defpath)}{os.pathsep}{version / 'bin'}"
        for name in ("python3", "python"):
            installation.add_from_search_path(name)
        # uv looks for a local project's workspace, and fails on a file that it may not read.
        for path in filter(Path.is_dir, self.local_paths()):
            for parent in real_path(path).parents:
                installation.add(parent / "pyproject.toml")

    def download_command(self) -> list[str] | None:
        if self._target is None or self._has_option("--offline", "--cache-dir"):
            return None
        source = [] if self._has_option("--from") else ["--from", self._target]
        return [*self._launcher, *self._options, "--quiet", *source, "python", "-I", "-S", "-c", ""]


def find_package_runner(command: Sequence[str], folder: Path) -> PackageRunner | None:
    match [Path(command[0]).name, *command[1:]]:
        case ["npx", *args]:
            return Npx(command[:1], args, folder)
        case ["npm", "exec" | "x", *args]:
            return Npx(command[:2], args, folder)
        case ["uvx", *args]:
            return Uvx(command[:1], args, folder)
        case ["uv", "tool", "run", *args]:
            return Uvx(command[:3], args, folder)
        case _:
            return None
