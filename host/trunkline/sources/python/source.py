"""Python functions as a source of tools."""

import asyncio
import os
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from trunkline.registry.loader import Registry
from trunkline.registry.source_settings import PythonSettings
from trunkline.sources.errors import CannotStart
from trunkline.sources.health import Outage, OutageKind
from trunkline.sources.listings import Listing
from trunkline.sources.python.caller import FunctionCaller
from trunkline.sources.python.decorator import options_of
from trunkline.sources.python.functions import FunctionTool, UnusableFunction, module_of, name_of
from trunkline.sources.python.modules import CannotImport, UserModule
from trunkline.sources.request import ToolRequest
from trunkline.sources.result import Result
from trunkline.sources.server_log import ServerLog
from trunkline.sources.source import Location, SharedState, ToolSource

_Function = Callable[..., Any]


class PythonSource(ToolSource[ToolRequest]):
    """The functions of a file or module, or those that a program gave to `Host.open`."""

    def __init__(self, name: str, registry: Registry, shared: SharedState) -> None:
        self._settings = registry.settings.entry(name, PythonSettings)
        super().__init__(name, self._settings, shared)
        self._given = registry.functions.get(name)
        self._module = UserModule(self._settings.python, registry)
        self._log = ServerLog(registry, name, self._mask)
        self._caller = FunctionCaller(self._log, self._mask)
        self._tools: dict[str, FunctionTool] = {}
        self._error: str | None = None
        self._reading = asyncio.Lock()

    async def list_tools(self) -> None:
        if self.is_ready:
            return
        functions, set_aside = (
            (self._given, {}) if self._given is not None else await self._import()
        )
        async with self._reading:
            if not self.is_ready:
                self._tools, unusable = await asyncio.to_thread(_read_functions, functions)
                definitions: list[object] = [tool.definition for tool in self._tools.values()]
                self.health.check_passed()
                await self.publish(
                    Listing(definitions, "Python", {"tools": {}}, set_aside=set_aside | unusable)
                )

    async def connect(self, channel: object) -> None:
        await self.list_tools()

    async def call(self, request: ToolRequest) -> Result:
        tool = self._tools[request.definition["name"]]
        return await self._caller.call(tool, request, self.settings.concurrency)

    async def close(self) -> None:
        await self._caller.close()
        self._module.close()
        await asyncio.to_thread(self._log.flush)

    @property
    def start_error(self) -> str | None:
        return self.disabled_reason or self._error

    @property
    def location(self) -> Location:
        if self._given is None:
            place = os.path.normpath(str(self._module))
            return Location(place, place)
        # Under another key, the same functions may be bound to another account.
        modules = " ".join(sorted({module_of(function) for function in self._given}))
        return Location(modules, f"{modules} as {self.name}")

    def reconfigure(self, registry: Registry) -> bool:
        settings = registry.settings.entry(self.name, PythonSettings)
        if UserModule(settings.python, registry).version != self._module.version:
            return False
        self.settings = self._settings = settings
        self._log.reconfigure(registry)
        return True

    async def _import(self) -> tuple[list[_Function], dict[str, str]]:
        try:
            module = await self._module.load(self._settings.start_timeout)
            functions, set_aside = _find_functions(module)
            if not functions and not set_aside:
                raise CannotImport(f"{self._module} has no function with @trunkline.tool")
        except CannotImport as error:
            reason = self._mask(str(error))
            if reason != self._error:
                self._log.append(error.traceback or reason)
            self._error = reason
            self.health.check_failed(Outage(OutageKind.CANNOT_START, reason))
            raise CannotStart(reason) from None
        self._error = None
        return functions, set_aside

    def _mask(self, text: str) -> str:
        return self.shared.secrets().in_errors.text(text)


def _read_functions(
    functions: Iterable[_Function],
) -> tuple[dict[str, FunctionTool], dict[str, str]]:
    """The tools by name, and why each other function is set aside."""
    by_name: dict[str, list[_Function]] = {}
    for function in functions:
        if function not in (same := by_name.setdefault(name_of(function), [])):
            same.append(function)
    tools: dict[str, FunctionTool] = {}
    set_aside: dict[str, str] = {}
    for name, (function, *others) in by_name.items():
        try:
            if others:
                raise UnusableFunction("several functions have this name")
            tools[name] = FunctionTool.of(function)
        except UnusableFunction as error:
            set_aside[name] = str(error)
    return tools, set_aside


def _find_functions(module: ModuleType) -> tuple[list[_Function], dict[str, str]]:
    """The marked functions that it offers, and why each other one is set aside.

    A tool that it imports only to call it must not be offered by that alone.
    """
    functions: list[_Function] = []
    set_aside: dict[str, str] = {}
    exported = getattr(module, "__all__", ())
    for attribute, value in list(vars(module).items()):
        if isinstance(value, type) and value.__module__ == module.__name__:
            for method in filter(options_of, vars(value).values()):
                why = f"it is a method of {attribute}. Write `name = instance.method` in the module"
                set_aside[name_of(method)] = why
        if not (options := options_of(value)):
            continue
        home = options.module
        if attribute in exported or f"{home}.".startswith(f"{module.__name__}."):
            functions.append(value)
        else:
            set_aside[name_of(value)] = (
                f"it is imported from {home}. To offer it, list it in __all__"
            )
    offered = set(map(name_of, functions))
    return functions, {name: why for name, why in set_aside.items() if name not in offered}
