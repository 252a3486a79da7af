"""The user's hooks: loading them, and running one under a time limit."""

import asyncio
import difflib
import hashlib
import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from trunkline.registry.loader import Registry
from trunkline.registry.source_settings import Effect
from trunkline.sources.python.modules import CannotImport, UserModule
from trunkline.sources.python.running import UserCodeError, run_user_code
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json

log = logging.getLogger(__name__)

_IMPORT_SECONDS = 60
_MIN_MISSPELLING_RATIO = 0.8
_PARAMETERS = {"before_call": ("call",), "after_call": ("call", "result")}


@dataclass(frozen=True)
class HookCall:
    """A call, as a hook sees it."""

    tool: str
    """Such as `shop__find_order`. If its server has several names, under the caller's."""
    effect: Effect
    arguments: Json
    """The hook's own copy, with the fixed arguments and the changes of earlier hooks."""
    principal: str
    person: str
    server: str
    """The name of the server that goes with `tool`."""
    own_name: str
    """The server's own name for the tool. It stays the same when the tool is renamed."""
    client: str | None
    id: str
    """The call's id in the record."""
    method: str
    """`tools/call`, `resources/read` or `prompts/get`."""
    names: frozenset[str] = frozenset()
    """Every name of the tool: under each name of its server, and from before a rename."""
    servers: frozenset[str] = frozenset()
    """Every name of its server. One that two IDEs have may have two."""


class HookError(Exception):
    """A hook cannot be loaded, or did not do its work. The message names it, and the cause."""


class Hook:
    """One `before_call` or `after_call` function."""

    def __init__(self, function: Callable[..., Any], name: str, origin: str) -> None:
        self._function, self._name, self._origin = function, name, origin
        self._is_async = inspect.iscoroutinefunction(function)

    async def run(self, seconds: float, *arguments: object) -> object:
        """Raises `Failure` if the hook does, and `HookError` if it fails in any other way."""
        try:
            async with asyncio.timeout(seconds):
                work = partial(self._function, *arguments)
                return await run_user_code(work, is_async=self._is_async)
        except TimeoutError:
            raise self.error(f"did not end within {seconds:g} s") from None
        except UserCodeError as error:
            log.debug("%s", error.traceback)
            code = getattr(inspect.unwrap(self._function), "__code__", None)
            place = error.place_in(code and Path(code.co_filename)) or self._origin
            # The message may quote the very result that is now withheld.
            cause = type(error.error).__name__ if self._name == "after_call" else error
            raise HookError(f"{place}: {self._name} raised {cause}") from None

    def error(self, what: str) -> HookError:
        return HookError(f"{self._origin}: {self._name} {what}")


@dataclass(frozen=True)
class LoadedHooks:
    """The functions of each kind, in the order in which they run."""

    before: list[Hook]
    after: list[Hook]


class Hooks:
    """The hooks of one version of the registry. Its files are imported at the first call."""

    def __init__(self, registry: Registry) -> None:
        """Raises `UsageError` for an object from the program that is no hook."""
        self._modules = [
            UserModule(one, registry) for one in dict.fromkeys(registry.settings.hooks)
        ]
        try:
            self._given = [_read_hooks(one, _describe(one)) for one in registry.hook_objects]
        except HookError as error:
            raise UsageError(f"{error}.") from None
        self.version = [one.version for one in self._modules]
        self.are_set = bool(self._modules or self._given)
        self._loaded: LoadedHooks | None = None
        self.code_digests: list[str] = []
        """Once they are loaded, one for each file. They are the same on every machine."""

    async def load(self) -> LoadedHooks:
        """Raises `HookError`."""
        if self._loaded is None:
            imported = [await _import(module) for module in self._modules]
            found = [*map(_read_hooks, imported, map(str, self._modules)), *self._given]
            self.code_digests = await asyncio.to_thread(lambda: [*map(_code_digest, imported)])
            self._loaded = LoadedHooks(
                [one["before_call"] for one in found if "before_call" in one],
                [one["after_call"] for one in found if "after_call" in one],
            )
        return self._loaded

    async def find_error(self) -> str | None:
        try:
            await self.load()
        except HookError as error:
            return str(error)
        return None

    def close(self) -> None:
        for module in self._modules:
            module.close()


async def _import(module: UserModule) -> ModuleType:
    try:
        return await module.load(_IMPORT_SECONDS)
    except CannotImport as error:
        raise HookError(str(error)) from None


def _code_digest(module: ModuleType) -> str:
    try:
        return hashlib.sha256(Path(module.__file__ or "").read_bytes()).hexdigest()
    except (OSError, AttributeError):
        return ""


def _read_hooks(owner: object, origin: str) -> dict[str, Hook]:
    """A mistake is an error here, since a hook that never runs would guard nothing."""
    functions = {name: getattr(owner, name) for name in _PARAMETERS if hasattr(owner, name)}
    if not functions and callable(owner) and getattr(owner, "__name__", None) in _PARAMETERS:
        functions = {owner.__name__: owner}
    functions = {name: function for name, function in functions.items() if function is not None}
    if not functions:
        raise HookError(f"{origin} has no function before_call or after_call")
    for meant in _PARAMETERS.keys() - functions.keys():
        others = {name.lower(): name for name in dir(owner) if name not in _PARAMETERS}
        for close in difflib.get_close_matches(meant, others, cutoff=_MIN_MISSPELLING_RATIO):
            if not close.startswith("_") and callable(getattr(owner, name := others[close], None)):
                raise HookError(f"{origin} has {name}, which would never run. Name it {meant}")
    for name, function in functions.items():
        if not _takes(function, _PARAMETERS[name]):
            signature = f"{name}({', '.join(_PARAMETERS[name])})"
            raise HookError(f"{origin}: {name} must be a function that is called as {signature}")
    return {name: Hook(function, name, origin) for name, function in functions.items()}


def _takes(function: Any, parameters: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*parameters)
    except TypeError:
        return False
    except ValueError:  # its parameters cannot be told
        pass
    return True


def _describe(owner: object) -> str:
    return f"The hook {getattr(owner, '__name__', None) or type(owner).__name__}"
