"""Importing the files and modules that the registry names, for tools and for hooks."""

import asyncio
import importlib
import importlib.util
import math
import re
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path
from types import ModuleType

from trunkline.registry.loader import Registry, names_a_python_file
from trunkline.registry.source_settings import ServerSettings
from trunkline.registry.watcher import file_version
from trunkline.sources.python.running import UserCodeError, run_user_code
from trunkline.sources.python.stdout import move_log_handlers_to_stderr
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import digest

_RETRY_SECONDS = 5
"""After a failure, the import is not tried again for this long."""

_SDK_IMPORT = re.compile(rb"\b(from|import) +(fast)?mcp\b")
_STARTED = time.time()
_imported: dict[Path, tuple[bytes, ModuleType]] = {}
"""Each file's module, with the source that it was made from. As with `import`, all share it."""
_locks = defaultdict[Path, threading.Lock](threading.Lock)


class CannotImport(Exception):
    """The message names the file, the line if there is one, and the cause."""

    def __init__(self, message: str, traceback: str = "") -> None:
        super().__init__(message)
        self.traceback = traceback


class UserModule:
    """A file or a module that is imported, off the event loop, when it is first needed."""

    def __init__(self, written: str, registry: Registry) -> None:
        """`written` is the path or the module's name, as the registry has it."""
        self._written, self._folder = written, registry.path.parent
        self._file = registry.locate(written) if names_a_python_file(written) else None
        self.version = (self._file or written, self._file and file_version(self._file))
        """Equal for two that would import the same code."""
        self._has_remote_servers = any(
            isinstance(one, ServerSettings) and one.url
            for one in registry.settings.servers.values()
        )
        self._importing: asyncio.Task[ModuleType | CannotImport] | None = None
        self._failed_at = math.inf

    def __str__(self) -> str:
        return str(self._file or self._written)

    async def load(self, seconds: float) -> ModuleType:
        """Raises `CannotImport`. An import that takes longer than `seconds` continues."""
        if self._importing is None or time.monotonic() - self._failed_at > _RETRY_SECONDS:
            self._importing, self._failed_at = asyncio.create_task(self._import()), math.inf
        importing = self._importing
        if not (await asyncio.wait([importing], timeout=seconds))[0]:
            raise CannotImport(f"{self} was not imported within {seconds:g} s")
        if isinstance(outcome := importing.result(), CannotImport):
            raise CannotImport(str(outcome), outcome.traceback)
        return outcome

    def close(self) -> None:
        if self._importing:
            self._importing.cancel()

    async def _import(self) -> ModuleType | CannotImport:
        if self._has_remote_servers or (self._file and _imports_sdk(self._file)):
            # If two threads import the SDK at once, both can fail on its circular imports.
            importlib.import_module("mcp")
        try:
            return await run_user_code(self._import_now, is_async=False)
        except Failure as failure:
            outcome = CannotImport(f"{self}: {failure.message.rstrip('.')}")
        except UserCodeError as error:
            outcome = CannotImport(
                f"{error.place_in(self._file) or self}: {error}", error.traceback
            )
        self._failed_at = time.monotonic()
        return outcome

    def _import_now(self) -> ModuleType:
        for folder in filter(None, (self._file and self._file.parent, self._folder)):
            if str(folder) not in sys.path:
                sys.path.append(str(folder))  # last, so that no file there replaces a library
        importlib.invalidate_caches()
        try:
            if self._file is None:
                return importlib.import_module(self._written)
            with _locks[self._file.resolve()]:
                return _import_file(self._file)
        finally:
            move_log_handlers_to_stderr()


def _imports_sdk(file: Path) -> bool:
    try:
        return _SDK_IMPORT.search(file.read_bytes()) is not None
    except OSError:
        return False


def _import_file(file: Path) -> ModuleType:
    """A file that was edited is run again. No bytecode is used: it misses edits within a second."""
    try:
        source, real = file.read_bytes(), file.resolve()
    except OSError as error:
        raise Failure(Code.UNAVAILABLE, f"it cannot be read: {error.strerror}") from None
    name = _module_name(file)
    # The program or another file may have imported it. If it was edited since, that is old code.
    if real not in _imported and name in sys.modules and real.stat().st_mtime < _STARTED:
        _imported[real] = source, importlib.import_module(name)
    if real in _imported and _imported[real][0] == source:
        return _imported[real][1]
    module = ModuleType(name)
    module.__file__, module.__spec__ = str(file), importlib.util.spec_from_file_location(name, file)
    earlier, sys.modules[name] = sys.modules.get(name), module  # dataclasses look for it there
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except BaseException:
        if earlier:
            sys.modules[name] = earlier
        else:
            del sys.modules[name]
        raise
    _imported[real] = source, module
    return module


def _module_name(file: Path) -> str:
    """The name that `import` would give it, unless that is another module's, as `email` is."""
    if file.stem.isidentifier():
        origin = getattr(sys.modules.get(file.stem), "__file__", None)
        if file.stem not in sys.modules and (spec := importlib.util.find_spec(file.stem)):
            origin = spec.origin
        if origin and Path(origin).resolve() == file.resolve():
            return file.stem
    return f"trunkline_user_{digest(str(file.resolve()))[:12]}"
