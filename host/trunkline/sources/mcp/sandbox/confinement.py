"""The preparation of one start of a sandboxed server."""

import asyncio
import fcntl  # pyright: ignore[reportUnusedImport] (when checked for Windows)
import os
import platform
import sys
from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.mcp.own_servers import model_access
from trunkline.sources.mcp.programs import child_environment
from trunkline.sources.mcp.sandbox import environment, seccomp
from trunkline.sources.mcp.sandbox.access import Access
from trunkline.sources.mcp.sandbox.bubblewrap import Bubblewrap
from trunkline.sources.mcp.sandbox.grants import Sandbox
from trunkline.sources.mcp.sandbox.host_files import HostFiles
from trunkline.sources.mcp.sandbox.installation import Installation
from trunkline.sources.mcp.sandbox.landlock import Landlock
from trunkline.sources.mcp.sandbox.mechanism import Launch, Mechanism
from trunkline.sources.mcp.sandbox.package_cache import PackageCache
from trunkline.sources.mcp.sandbox.package_runners import find_package_runner
from trunkline.sources.mcp.sandbox.paths import is_within, real_path

_LOCK_POLL_SECONDS = 0.1


class Confinement:
    """A sandbox that is ready for its server. The constructor blocks, and raises `CannotStart`."""

    def __init__(
        self,
        sandbox: Sandbox,
        settings: ServerSettings,
        command: Sequence[str],
        folder: Path,
        temporary: Path,
    ) -> None:
        self._sandbox, self._command, self._folder = sandbox, command, folder
        host = HostFiles.of(sandbox.registry)
        self._write = sandbox.checked_paths("write", host)
        self._read = sandbox.checked_paths("read", host)
        self._mechanism = _choose_mechanism(sandbox)
        self._hidden = host.hidden
        self._personal = [real_path(Path.home()), real_path(sandbox.registry_path.parent)]

        self._runner = find_package_runner(command, folder)
        identity = [str(sandbox.registry_path), str(folder), command, repr(sandbox)]
        self._cache = PackageCache(sandbox.server_name, identity)
        self._private = [temporary]
        if self._runner:
            self._cache.create()
            self._private.append(self._cache.folder)

        env = environment.host_certificates() | child_environment(settings)
        models, model_env = model_access(settings, folder)
        caches = environment.cache_variables(env, self._private[-1], folder, self._write)
        self._env = env | model_env | caches | {"TMPDIR": str(temporary)}
        self._uses_own_cache = self._runner is not None and self._runner.cache_variable in caches
        self._installation = self._find_installation(models)

    def server_launch(self) -> Launch:
        env = self._env
        if self._runner and not self._sandbox.network:
            env = env | {self._runner.offline_variable: "true"}
        access = self._access(self._read, self._write, self._sandbox.network)
        program = real_path(Path(self._command[0]))
        if not is_within(program, [*access.read, *access.write]):
            raise self._sandbox.refusal(
                f"does not include {program}, since a sandboxed server can change the path to it. "
                "Add the folder of its installation to `read`."
            )
        return self._mechanism.launch(self._command, env, self._folder, access)

    @asynccontextmanager
    async def pending_download(self) -> AsyncGenerator[Launch | None]:
        """The download that a server with no network needs before its first start, if any.

        It is never repeated in a cache that the server has used. The server could have left code
        there, which would get the network.
        """
        runner, marker = self._runner, self._cache.downloaded_marker
        command = runner.download_command() if runner else None
        if not runner or self._sandbox.network or not self._uses_own_cache:
            yield None
            return
        async with _locked(self._cache.lock_file):
            if command is None or marker.exists():
                yield None
            else:
                config = [path for path in self._read if path.name in runner.config_names]
                access = await asyncio.to_thread(self._access, config, [], True)
                env = environment.download_environment(self._env)
                yield self._mechanism.launch(command, env, self._folder, access)
                await asyncio.to_thread(runner.finish_download, self._cache.folder)
            marker.touch()

    def _find_installation(self, models: Sequence[Path]) -> list[Path]:
        installation = Installation(
            self._env.get("PATH", os.defpath),
            self._folder,
            too_wide=self._personal,
            untrusted=self._sandbox.writable_by_servers(),
        )
        installation.add_command(Path(self._command[0]), self._command[1:])
        data = [*models, *environment.certificate_paths(self._env, self._folder)]
        if self._runner:
            self._runner.add_to(installation, self._env)
            data += self._runner.local_paths()
        for path in data:
            installation.add_program(path)
            installation.add(path)
        return installation.paths

    def _access(self, read: Sequence[Path], write: Sequence[Path], network: bool) -> Access:
        return Access.of(
            installation=self._installation,
            read=read,
            write=[*write, *self._private],
            network=network,
            hidden=self._hidden,
            personal=self._personal,
        )


def _choose_mechanism(sandbox: Sandbox) -> Mechanism:
    if not seccomp.is_supported():
        raise sandbox.refusal(
            f"needs a 64-bit Python on x86_64 or aarch64, and this is {platform.machine()}. "
            "Run the server in a container, and remove this key."
        )
    reasons: list[str] = []
    for mechanism in (Bubblewrap(), Landlock()):
        if (reason := mechanism.unavailable_reason()) is None:
            return mechanism
        reasons.append(reason)
    raise sandbox.refusal(
        f"cannot be made here: {', and '.join(reasons)}. Install bubblewrap and allow it to "
        "create user namespaces, or use Linux 6.12 or later with Landlock."
    )


@asynccontextmanager
async def _locked(path: Path) -> AsyncGenerator[None]:
    """Several hosts, or several sessions of one host, may start the same server at once."""
    assert sys.platform == "linux"
    with path.open("a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await anyio.sleep(_LOCK_POLL_SECONDS)
        yield
