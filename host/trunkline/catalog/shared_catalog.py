"""The catalog of the tools that depend on nobody's own credentials. It owns the sources."""

import asyncio
from collections.abc import Callable, Mapping

from trunkline.catalog.builtin import RUN_CODE
from trunkline.catalog.catalog import Catalog, with_alias_names
from trunkline.catalog.tool import Tool
from trunkline.catalog.workflow_tools import WorkflowTools
from trunkline.registry.loader import Registry
from trunkline.sources.factory import create_source
from trunkline.sources.source import ListChange, SharedState, ToolSource


class SharedCatalog(Catalog):
    """Creates a source for each of the registry's servers, and follows its edits."""

    def __init__(
        self,
        builtins: dict[str, Tool],
        *,
        lazy: bool,
        is_wanted: Callable[[ToolSource], bool] = lambda _: True,
    ) -> None:
        super().__init__(builtins, {}, lazy=lazy)
        self._all_builtins = builtins
        self._is_wanted = is_wanted
        self._workflows: WorkflowTools | None = None
        self._table: dict[str, Tool] | None = None

    def reconfigure(self, registry: Registry, shared: SharedState) -> list[ToolSource]:
        """Keep each source whose connection settings are unchanged. Return the others, to close."""
        self.builtins = dict(self._all_builtins)
        if registry.settings.expose != "code":
            del self.builtins[RUN_CODE]
        old, self.sources = dict(self.sources), dict[str, ToolSource]()
        retired, self.left_out = list(self.left_out.values()), {}
        for name, settings in registry.settings.enabled_servers.items():
            disabled_reason = registry.disabled.get(("servers", name))
            is_same_kind = name in old and type(old[name].settings) is type(settings)
            aliases = registry.aliases.get(name, ())
            may_keep = is_same_kind and not disabled_reason and old[name].aliases == aliases
            if may_keep and old[name].reconfigure(registry) and self._is_wanted(old[name]):
                source = old.pop(name)
            else:
                source = create_source(name, registry, shared)
            source.disabled_reason, source.aliases = disabled_reason, aliases
            if not self._is_wanted(source):
                self.left_out[name] = source
                continue
            if self.is_lazy:
                source.use_cached_listing()
            self.sources[name] = source
        self._by_source, self._table = {}, None
        return [*old.values(), *retired]

    def use_current_cached_listings(self) -> None:
        """For a command that only lists. A personal server has no list here, so it starts."""
        for source in self.sources.values():
            if not source.disabled_reason and (listing := source.current_cached_listing()):
                source.listing = listing
                self.known_from_cache.add(source)
        self._table = None

    def set_workflows(self, workflows: WorkflowTools) -> None:
        self._workflows, self._table = workflows, None

    def note_change(self, change: ListChange) -> None:
        if change.source.base is not change.source:  # a person's catalog sees that by itself
            return
        known = self._by_source.get(change.source)
        if known is None or known.listing is not change.source.listing:
            self._table = None

    @property
    def tools(self) -> Mapping[str, Tool]:
        if self._table is None:
            found = [tool for source in self.sources.values() for tool in self.read(source).tools]
            self._table = self._by_unique_name(found)
            if self._workflows:
                self._table |= self._workflows.build(with_alias_names(self._table))
        return self._table

    @property
    def workflows(self) -> WorkflowTools | None:
        return self._workflows

    def forget_table(self) -> None:
        self._table = None

    async def close(self) -> None:
        await asyncio.gather(*(source.close() for source in self.all_sources.values()))
