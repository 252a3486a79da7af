"""The runtime: all services of one host, built from a registry and kept up to date with it."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import anyio

from trunkline.guard.permissions import Actor, Principal
from trunkline.guard.policy import Policy
from trunkline.notifications.dispatcher import Dispatcher
from trunkline.notifications.outbox import Outbox
from trunkline.registry.globs import Globs
from trunkline.registry.loader import Registry, load_registry
from trunkline.registry.watcher import watch_files
from trunkline.runtime.slow_checks import check_apprise_urls, load_rules
from trunkline.sources.channel import ClientChannel
from trunkline.sources.credentials import Credentials
from trunkline.sources.disk_cache import DiskCache
from trunkline.sources.source import ListChange, SharedState, ToolSource
from trunkline.store.events import StoreEvent, StoreEventKind
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure

if TYPE_CHECKING:
    from trunkline.agent.active_run import AgentDeps
    from trunkline.agent.memory import Memories
    from trunkline.agent.models import Models
    from trunkline.agent.runs import Agent
    from trunkline.calls.approval_step import ApprovalStep
    from trunkline.calls.audit_log import AuditLog
    from trunkline.calls.authorizer import Authorizer
    from trunkline.calls.export import RecordExport
    from trunkline.calls.exposure import ToolExposure
    from trunkline.calls.long_results import LongResults
    from trunkline.calls.pipeline import CallPipeline
    from trunkline.calls.resource_links import ResourceLinks
    from trunkline.calls.resources import ResourceProxy
    from trunkline.calls.search_history import SearchHistory
    from trunkline.catalog.personal_catalog import Catalogs
    from trunkline.catalog.shared_catalog import SharedCatalog
    from trunkline.catalog.tool import Tool
    from trunkline.code_mode.runner import CodeRunner
    from trunkline.guard.approvals import Approvals
    from trunkline.guard.pins import Pins
    from trunkline.runtime.changes import ChangeNotifier
    from trunkline.runtime.configuration import ConfigurationLoader, RefusedEdit
    from trunkline.runtime.resource_reader import ResourceReader
    from trunkline.skills.skill_resources import SkillResources
    from trunkline.skills.skill_set import SkillSet
    from trunkline.skills.workflows import WorkflowRunner

log = logging.getLogger(__name__)

_DRAIN_POLL_SECONDS = 0.3


class Runtime:
    """The services of a host. `Host`, the gateway, the console and workers each run on one.

    Most are imported and built when they are first used, so that a command loads only what it
    needs. They then live as long as the runtime does. A reload swaps `policy` and `skills`, and the
    services drop what they built from the old ones, such as sources whose settings changed.
    """

    def __init__(
        self,
        registry: Registry,
        *,
        lazy: bool = False,
        owns_loop: bool = False,
        only: Globs | None = None,
    ) -> None:
        """See `Catalog` for `lazy`, `CallPipeline` for `owns_loop`, and `Policy` for `only`."""
        self._is_lazy, self._owns_loop = lazy, owns_loop
        self.store, self._cache = _open_storage(registry)
        self._first_content = registry.document.content
        check_apprise_urls(registry, self._cache)
        self.policy = Policy(registry, load_rules(registry, self._cache), only=only)
        self.credentials = Credentials(
            self.store, self._cache, self.current_registry, lambda: self.policy.secrets
        )
        self._outbox = Outbox(
            self.store,
            settings=lambda: self.policy.settings.notify,
            mask_for=lambda person: self.policy.masks.of(person).for_record,
        )
        self._dispatcher = Dispatcher(self.store, self._outbox)
        # These services call each other, so the functions look them up only when they are called.
        self._shared = SharedState(
            self._cache,
            secrets=lambda: self.policy.secrets,
            compare_with_pins=lambda source, listing: self.pins.compare(source, listing),
            max_listing_age=lambda: self.pins.max_listing_age(),
            on_change=self._on_list_change,
            on_health=self._outbox.note_health,
            credentials=self.credentials,
        )
        self._models: list[Models] = []
        self._retired_sources: set[ToolSource] = set()

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        registry: Registry | str | Path | None,
        *,
        lazy: bool = False,
        owns_loop: bool = False,
        only: Globs | None = None,
    ) -> AsyncGenerator[Self]:
        loaded = registry if isinstance(registry, Registry) else load_registry(registry)
        runtime = cls(loaded, lazy=lazy, owns_loop=owns_loop, only=only)
        runtime._dispatcher.start()
        try:
            yield runtime
        finally:
            with anyio.CancelScope(shield=True):
                await runtime._close()

    def current_policy(self) -> Policy:
        return self.policy

    def current_registry(self) -> Registry:
        return self.policy.registry

    @property
    def refused_edit(self) -> "RefusedEdit | None":
        """Set from an invalid edit of the registry's files until they are valid again."""
        return self._loader.refused_edit

    def actor(self, principal: str, person: str | None = None, client: str | None = None) -> Actor:
        """Raises `UsageError` for a principal who does not exist or is disabled."""
        return self.policy.actor(principal, person, client)

    def find_principal(self, name: str) -> Principal | None:
        """None for one who does not exist or is disabled."""
        return self.policy.principals.find(name)

    @cached_property
    def skills(self) -> "SkillSet":
        from trunkline.skills.skill_set import SkillSet

        return SkillSet(self.policy.registry)

    @cached_property
    def catalog(self) -> "SharedCatalog":
        """The tools that do not depend on anyone's own credentials."""
        from trunkline.catalog.shared_catalog import SharedCatalog

        only = self.policy.only
        catalog = SharedCatalog(
            self._builtin_tools(),
            lazy=self._is_lazy,
            is_wanted=lambda source: only is None or only.could_match_under(source.served_prefixes),
        )
        catalog.reconfigure(self.policy.registry, self._shared)
        self._add_workflows(catalog)
        return catalog

    @cached_property
    def catalogs(self) -> "Catalogs":
        from trunkline.catalog.personal_catalog import Catalogs

        return Catalogs(self.catalog, self.credentials)

    @cached_property
    def pins(self) -> "Pins":
        from trunkline.guard.pins import Pins

        return Pins(self.current_policy, self.store, self.catalogs, self._outbox)

    @cached_property
    def approvals(self) -> "Approvals":
        from trunkline.guard.approvals import Approvals

        return Approvals(self.current_policy, self.store, self._outbox)

    @cached_property
    def audit_log(self) -> "AuditLog":
        from trunkline.calls.audit_log import AuditLog

        audit_log = AuditLog(self.current_policy, self.store)
        audit_log.on_call_end(lambda call: self._outbox.note_call_status(call.status))
        return audit_log

    @cached_property
    def export(self) -> "RecordExport":
        from trunkline.calls.export import RecordExport

        return RecordExport(self.current_policy, self.store, self.audit_log)

    @cached_property
    def long_results(self) -> "LongResults":
        from trunkline.calls.long_results import LongResults

        return LongResults(self.current_policy, self.store, self.catalogs)

    @cached_property
    def exposure(self) -> "ToolExposure":
        from trunkline.calls.exposure import ToolExposure

        return ToolExposure(self.current_policy, self.catalogs, self.pins, self._new_search_history)

    @cached_property
    def authorizer(self) -> "Authorizer":
        from trunkline.calls.authorizer import Authorizer

        return Authorizer(self.current_policy, self.catalogs, self.store, self.pins, self.audit_log)

    @cached_property
    def pipeline(self) -> "CallPipeline":
        from trunkline.calls.pipeline import CallPipeline

        return CallPipeline(
            self.current_policy,
            self.catalogs,
            self.store,
            self.authorizer,
            self._approval_step,
            self.audit_log,
            self.long_results,
            self._links,
            owns_loop=self._owns_loop,
        )

    @cached_property
    def resources(self) -> "ResourceProxy":
        from trunkline.calls.resources import ResourceProxy

        return ResourceProxy(
            self.current_policy,
            self.catalogs,
            self.authorizer,
            self.pipeline,
            self.audit_log,
            self._links,
        )

    @cached_property
    def skill_resources(self) -> "SkillResources":
        from trunkline.skills.skill_resources import SkillResources

        return SkillResources(lambda: self.skills)

    @cached_property
    def resource_reader(self) -> "ResourceReader":
        from trunkline.runtime.resource_reader import ResourceReader

        return ResourceReader(
            self.resources, self.skill_resources, self.audit_log, self.long_results
        )

    @cached_property
    def changes(self) -> "ChangeNotifier":
        from trunkline.runtime.changes import ChangeNotifier

        return ChangeNotifier(self.current_policy, self.catalogs)

    @cached_property
    def agent(self) -> "Agent":
        from trunkline.agent.runs import Agent

        return Agent(self._agent_deps)

    @cached_property
    def memories(self) -> "Memories":
        from trunkline.agent.memory import Memories

        return Memories(self.current_policy, self.store, self.credentials)

    @cached_property
    def _loader(self) -> "ConfigurationLoader":
        from trunkline.runtime.configuration import ConfigurationLoader

        return ConfigurationLoader(self._first_content, self._cache)

    @cached_property
    def _approval_step(self) -> "ApprovalStep":
        from trunkline.calls.approval_step import ApprovalStep

        return ApprovalStep(self.approvals, self.catalog, self.store)

    @cached_property
    def _workflow_runner(self) -> "WorkflowRunner":
        from trunkline.skills.workflows import WorkflowRunner

        return WorkflowRunner(
            self.catalogs,
            self.store,
            self._approval_step,
            run_call=self.pipeline.run,
            run_goal_step=lambda call, step: self.agent.run_goal_step(call, step),
        )

    @cached_property
    def _links(self) -> "ResourceLinks":
        from trunkline.calls.resource_links import ResourceLinks

        return ResourceLinks(self.catalogs, self._cache)

    @cached_property
    def _code_runner(self) -> "CodeRunner":
        from trunkline.code_mode.installation import why_code_cannot_run

        if problem := why_code_cannot_run():
            raise Failure(Code.UNAVAILABLE, problem)
        from trunkline.code_mode.runner import CodeRunner

        return CodeRunner(
            self.catalogs,
            self.store,
            self.authorizer,
            self.audit_log,
            self.long_results,
            self.pipeline.run,
        )

    def set_stdio_client(self, channel: ClientChannel) -> None:
        """Servers that start from now on are told of this client's capabilities."""
        self._shared.stdio_client = channel

    async def roots_changed(self, person: str) -> None:
        """Pass on a client's notice to the servers that have its roots."""
        from trunkline.sources.mcp.server import McpServer

        servers = [
            one
            for one in self.catalogs.known(person).sources.values()
            if isinstance(one, McpServer)
        ]
        sessions = [one for server in servers for one in server.sessions_with_roots(person)]
        for session in sessions:  # before any wait, since the client's next call may have come
            session.router.roots_wait.expect()
        await asyncio.gather(*(session.announce_roots() for session in sessions))

    def listen_to_replicas(self) -> None:
        """From now on, act on what other processes do in a store that is shared with them."""
        self.store.listen(self._on_store_event)

    @asynccontextmanager
    async def following_edits(
        self,
        check: Callable[[Registry], object] = lambda _: None,
        on_reload: Callable[[], None] = lambda: None,
    ) -> AsyncGenerator[None]:
        """Within the block, reload whenever the registry's files change.

        `check` may refuse an edit with `UsageError`. What a refused edit takes away still applies.
        `on_reload` runs before clients are told of the new lists.
        """
        tasks = [
            asyncio.create_task(self._follow_edits(check, on_reload)),
            asyncio.create_task(self._close_retired_sources()),
            asyncio.create_task(self.catalogs.follow_credentials()),
        ]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    async def reload(
        self,
        check: Callable[[Registry], object] = lambda _: None,
        on_reload: Callable[[], None] = lambda: None,
    ) -> None:
        """Read the registry's files again, and apply them if their meaning has changed."""
        from trunkline.runtime.configuration import Configuration

        current, catalog = Configuration(self.policy, self.skills), self.catalog
        configuration = await asyncio.to_thread(self._loader.load_changes, current, check)
        if configuration is None:
            return
        # Nothing from here on awaits, so no call can see a part of the change.
        configuration.policy.secrets.learn_from(self.policy.secrets)
        self.policy, self.skills = configuration.policy, configuration.skills
        try:
            self._retired_sources.update(catalog.reconfigure(self.policy.registry, self._shared))
            self.pipeline.note_reload()
            self.exposure.note_reload()
            self._add_workflows(catalog)
            self._dispatcher.start()
            log.info("the registry was reloaded")
        finally:
            on_reload()
            self.resources.forget_lists()
            self.changes.notify_all()

    async def _follow_edits(
        self, check: Callable[[Registry], object], on_reload: Callable[[], None]
    ) -> None:
        def files() -> list[Path]:
            registry = self.policy.registry
            return [*registry.watched_files, *registry.source_files, *self.skills.watched_files]

        async for _ in watch_files(files):
            try:
                await self.reload(check, on_reload)
            except Exception:  # later edits must still be followed
                log.exception("the registry could not be reloaded")

    async def _close_retired_sources(self) -> None:
        """A source that an edit removed or changed first finishes the calls that it has."""
        while True:
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
            busy = {
                trace.tool.source.base for trace in self.audit_log.running.values() if trace.tool
            }
            idle = self._retired_sources - busy
            await asyncio.gather(*(source.close() for source in idle), return_exceptions=True)
            self._retired_sources -= idle

    def _new_search_history(self) -> "SearchHistory":
        from trunkline.calls.search_history import SearchHistory

        return SearchHistory(self.current_policy, self.store, self.audit_log)

    def _builtin_tools(self) -> "dict[str, Tool]":
        from trunkline.calls.internal_sources import BuiltinHandler, BuiltinSource
        from trunkline.catalog import builtin
        from trunkline.catalog.tool import read_tools
        from trunkline.skills.workflow_source import load_skill

        handlers: dict[str, BuiltinHandler] = {
            builtin.SEARCH: lambda call: self.exposure.search_tools(call),
            builtin.DESCRIBE: lambda call: self.exposure.describe_tools(call),
            builtin.READ_RESULT: lambda call: self.long_results.read_result(call),
            builtin.READ_RESOURCE: lambda call: self.resource_reader.read_resource(call),
            builtin.RUN_CODE: lambda call: self._code_runner.run(call),
            builtin.LOAD_SKILL: lambda call: load_skill(self.skills, call),
        }
        tools, _ = read_tools(BuiltinSource(self._shared, handlers))
        return {tool.name: tool for tool in tools}

    def _add_workflows(self, catalog: "SharedCatalog") -> None:
        from trunkline.catalog.workflow_tools import WorkflowTools
        from trunkline.skills.workflow_source import WorkflowSource

        skills = self.skills
        definitions = skills.workflow_definitions()
        source = WorkflowSource(
            self._shared, definitions, lambda call: self._workflow_runner.run(skills, call)
        )
        served = [
            one for one in definitions if not any(map(catalog.is_left_out, one.required_tools))
        ]
        catalog.set_workflows(WorkflowTools(source, served))

    def _agent_deps(self) -> "AgentDeps":
        from trunkline.agent.active_run import AgentDeps
        from trunkline.agent.models import Models

        registry = self.policy.registry
        if not self._models or self._models[-1].registry is not registry:
            # A run that has begun keeps its models, so all stay open until the runtime closes.
            self._models.append(Models(registry, self.policy.secrets))
        return AgentDeps(
            policy=self.current_policy,
            registry=registry,
            skills=self.skills,
            models=self._models[-1],
            store=self.store,
            catalogs=self.catalogs,
            exposure=self.exposure,
            authorizer=self.authorizer,
            pipeline=self.pipeline,
            audit_log=self.audit_log,
            long_results=self.long_results,
            links=self._links,
        )

    def _on_list_change(self, change: ListChange) -> None:
        self.catalog.note_change(change)
        if change.list_name != "tools" and self._is_built("resources"):
            self.resources.forget_lists(change.source)
        self.changes.notify(change)

    def _on_store_event(self, event: StoreEvent) -> None:
        if event.kind is StoreEventKind.WRITE_SENT:
            self.pipeline.drop_cached_reads(event.subject)
        elif event.kind is StoreEventKind.EVENTS_MISSED:
            self.pipeline.drop_cached_reads()
        elif event.kind is StoreEventKind.PINS_ACCEPTED and event.subject in self.catalog.sources:
            self.changes.notify(ListChange(self.catalog.sources[event.subject], "tools"))

    def _is_built(self, service: str) -> bool:
        return service in vars(self)

    async def _close(self) -> None:
        for name in ("exposure", "_code_runner", "pipeline", "_links"):
            if self._is_built(name):
                await getattr(self, name).close()
        self.policy.hooks.close()
        if self._is_built("audit_log"):
            await self.audit_log.close()
        await self._dispatcher.close()
        await self.credentials.close()
        for models in self._models:
            await models.close()
        closing = [source.close() for source in self._retired_sources]
        if self._is_built("catalog"):
            closing.append(self.catalog.close())
        await asyncio.gather(self.store.close(), *closing)


def _open_storage(registry: Registry) -> tuple[Store, DiskCache]:
    target, folder = registry.store_file or registry.settings.store, registry.store_folder
    return Store(target, folder), DiskCache(folder / "cache")
