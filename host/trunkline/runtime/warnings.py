"""The warnings of `doctor`: settings that have no effect, and services that do not answer."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import get_args

from trunkline.catalog.catalog import Catalog, with_alias_names
from trunkline.catalog.examples import find_example_warnings
from trunkline.catalog.names import could_own, plain_name
from trunkline.catalog.tool import Tool
from trunkline.code_mode.installation import why_code_cannot_run
from trunkline.guard.arguments import find_wrong_fixed_arguments
from trunkline.guard.policy import ASSUMED
from trunkline.registry.document import KeyPath, find_similar, format_suggestion
from trunkline.registry.fields import as_list
from trunkline.registry.globs import Globs
from trunkline.registry.loader import Registry
from trunkline.registry.openapi_settings import OpenApiSettings
from trunkline.registry.source_settings import Effect
from trunkline.runtime.health import find_source
from trunkline.runtime.runtime import Runtime
from trunkline.skills.skill_set import SkillSet
from trunkline.sources.mcp.server import McpServer
from trunkline.sources.source import ToolSource
from trunkline.store.store import Store
from trunkline_common.errors import Failure, TrunklineError
from trunkline_common.json_values import as_array, as_object


async def find_warnings(runtime: Runtime, catalog: Catalog) -> list[str]:
    await catalog.discover()
    temporal = await _temporal_warnings(runtime.current_registry())
    tools = list(catalog.tools.values())
    examples = await asyncio.to_thread(find_example_warnings, runtime.current_registry(), tools)
    store = await _store_warnings(runtime.store)
    return [*store, *registry_warnings(runtime, catalog), *examples, *temporal]


async def find_server_warnings(runtime: Runtime, catalog: Catalog, name: str) -> list[str]:
    """Those about one server. No other is started."""
    registry = runtime.current_registry()
    if (source := find_source(registry, catalog, name)) is None:
        return []
    if not source.is_ready and not source.error:
        await source.check()
    globs = _unmatched_globs(registry, catalog, source)
    return [*globs, *_server_warnings(registry, catalog, source)]


def registry_warnings(runtime: Runtime, catalog: Catalog) -> list[str]:
    """Those that the tools known so far show. It asks no server."""
    registry = runtime.current_registry()
    warnings = [*_unmatched_globs(registry, catalog)]
    for source in catalog.sources.values():
        warnings += _server_warnings(registry, catalog, source)
    warnings += [why for place, why in registry.disabled.items() if place[0] != "servers"]
    if registry.settings.expose == "code" and (problem := why_code_cannot_run()):
        warnings.append(problem)
    return [*warnings, *_skill_warnings(runtime.skills, catalog)]


def find_unmatched_only(catalog: Catalog, globs: Sequence[str]) -> Iterator[str]:
    """The globs of `--only` that the known lists show to match nothing. It asks no server."""
    names = [name for tool in catalog.tools.values() for name in tool.served_names]
    for glob in globs:
        only = Globs([glob])
        sources = catalog.sources.values()
        owners = [source for source in sources if only.could_match_under(source.served_prefixes)]
        if owners and all(source.listing for source in owners) and not only.match(*names):
            listed = " and ".join(source.name for source in owners)
            hints = [f"Did you mean `{name}`?" for name in find_similar(glob, names)]
            yield " ".join([f"--only {glob} matches no tool that {listed} last listed.", *hints])


async def _store_warnings(store: Store) -> list[str]:
    try:
        await store.write(lambda t: t.journal.expire_leases())
    except Failure as failure:
        return [f"{failure.message} Until that is fixed, writes are refused."]
    return []


async def _temporal_warnings(registry: Registry) -> list[str]:
    if "temporal" not in registry.settings.model_fields_set:
        return []
    try:
        from trunkline.runtime.temporal_client import connect

        await connect(registry.settings.temporal)
    except TrunklineError as error:
        return [registry.document.problem(("temporal",), str(error))]
    return []


def _unmatched_globs(
    registry: Registry, catalog: Catalog, owner: ToolSource | None = None
) -> Iterator[str]:
    names = [name for tool in catalog.tools.values() for name in tool.all_names]
    for place, glob in _tool_globs(registry):
        if owner and owner not in catalog.possible_owners(glob):
            continue
        if _owner_is_off(registry, glob):
            continue
        if not _owner_is_unlisted(catalog, glob) and not Globs([glob]).match(*names):
            yield registry.document.problem(place, f"{glob} matches no tool.")


def _tool_globs(registry: Registry) -> Iterator[tuple[KeyPath, str]]:
    for index, rule in enumerate(registry.settings.rules):
        for glob in rule.tools:
            yield ("rules", index, "tools"), glob
    for index, glob in enumerate(registry.settings.approve):
        if glob not in (*get_args(Effect), ASSUMED):
            yield ("approve", index), glob
    for name, principal in registry.settings.principals.items():
        for index, glob in enumerate(principal.deny):
            yield ("principals", name, "deny", index), glob
        for index, glob in enumerate(principal.allow or ()):
            yield ("principals", name, "allow", index), glob


def _server_warnings(registry: Registry, catalog: Catalog, source: ToolSource) -> Iterator[str]:
    problem, place = registry.document.problem, ("servers", source.name)
    if registry.settings.principals and _should_be_told_the_caller(source):
        yield problem(
            place,
            "it is not told who calls, so each principal has the rights of the host's token "
            "there. Set `forward_principal`.",
        )
    listed = source.listing.tools if source.listing else []
    own_names = [str(as_object(definition).get("name")) for definition in listed]
    own_names += source.listing.set_aside if source.listing else ()
    if own_names:
        for name in (source.name, *(alias.name for alias in source.base.aliases)):
            yield from _unknown_own_names(registry, name, own_names)
    for tool in catalog.tools_of(source):
        for key, message in _unused_tool_settings(tool):
            yield problem((*place, "tools", tool.own_name, key), message)


def _unknown_own_names(registry: Registry, server: str, own_names: list[str]) -> Iterator[str]:
    problem, place = registry.document.problem, ("servers", server)
    # Settings that came from an IDE's file may name a tool in several spellings.
    written = as_object(as_object(registry.document.data).get("servers")).get(server)
    if isinstance(entry := registry.settings.servers.get(server), OpenApiSettings):
        written = {"tools": entry.tools, "only": entry.only}  # operationIds, as names of tools
    for name in as_object(as_object(written).get("tools")):
        if name not in own_names:
            message = f"the server has no such tool. {format_suggestion(name, own_names)}"
            yield problem((*place, "tools", name), message)
    for glob in as_array(as_list(as_object(written).get("only"))):
        if "${" not in str(glob) and not Globs([str(glob)]).match(*own_names):
            yield problem((*place, "only"), f"{glob} matches none of the server's own names.")


def _should_be_told_the_caller(source: ToolSource) -> bool:
    if not isinstance(source, McpServer) or not source.is_remote:
        return False
    return source.reads_caller and source.server_settings.forward_principal is None


def _unused_tool_settings(tool: Tool) -> Iterator[tuple[str, str]]:
    if tool.settings.idempotency_key and not tool.idempotency_key:
        yield "idempotency_key", "the tool has no such argument, so its calls are never retried."
    if tool.settings.status_tool and not tool.status_tool:
        yield "status_tool", "the server has no read tool of this name."
    if tool.settings.name and tool.name != plain_name(tool.source.prefix, tool.settings.name):
        yield "name", f"with the prefix it is too long or is taken, so the tool is {tool.name}."
    for problem in find_wrong_fixed_arguments(tool):
        yield "fixed", f"{problem.text}. Every call of the tool is refused."
    if tool.settings.cache and tool.is_write:
        yield "cache", "only a read is cached."


def _skill_warnings(skills: SkillSet, catalog: Catalog) -> Iterator[str]:
    yield from skills.set_aside
    tools = with_alias_names(catalog.tools)
    for skill in skills.skills.values():
        yield from skill.problems
        if not (skill.workflow and skill.document):
            continue
        for index, step in enumerate(skill.workflow.steps):
            if not step.tool or step.tool in tools or step.tool in catalog.builtins:
                continue
            if not _owner_is_unlisted(catalog, step.tool):
                hints = [
                    f"Did you mean `{name}`?" for name in find_similar(step.tool, catalog.tools)
                ]
                message = " ".join([f"there is no tool {step.tool}.", *hints])
                yield skill.document.problem(("steps", index, "tool"), message)


def _owner_is_off(registry: Registry, glob: str) -> bool:
    """Its rules apply again when it is switched on, so they are not worth a warning."""
    return any(
        could_own(entry.prefix_for(name), glob)
        for name, entry in registry.settings.servers.items()
        if not entry.enabled and entry.prefix != ""
    )


def _owner_is_unlisted(catalog: Catalog, name: str) -> bool:
    """If so, a tool of this name may exist although the catalog has none."""
    return any(source.error or source.listing is None for source in catalog.possible_owners(name))
