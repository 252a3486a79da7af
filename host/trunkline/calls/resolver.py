"""Finding the tool that a call names, or the reason that there is none."""

from dataclasses import replace

from trunkline.calls.call import Call
from trunkline.catalog.builtin import CALL_ANY, CALL_READ
from trunkline.catalog.catalog import Catalog, could_have
from trunkline.catalog.tool import Tool
from trunkline.guard.arguments import read_arguments
from trunkline.guard.failures import DO_NOT_RETRY, denied, unavailable
from trunkline.guard.permissions import Actor, check_name, check_permission, may_not_use
from trunkline.guard.reasons import hide_store_reason, may_see_reasons
from trunkline.registry.document import find_similar
from trunkline.sources.source import ToolSource
from trunkline_common.errors import Code, Failure


def unwrap(catalog: Catalog, call: Call) -> Call:
    """A call through `call_tool` is a call of the tool that it names.

    One that cannot be unwrapped stays as it is, and the pipeline refuses it for the same reason.
    """
    while call.name in (CALL_ANY, CALL_READ) and call.target is None:
        wrapper = catalog.builtins[call.name]
        try:
            check_permission(call.actor, wrapper)
            check_complete(call)
            given = read_arguments(wrapper, call.arguments)
        except Failure:
            break
        call = replace(
            call,
            caller=replace(call.caller, shorten=True),
            name=given["name"],
            arguments=given.get("arguments"),
            reads_only=call.reads_only or call.name == CALL_READ,
        )
    return call


def check_complete(call: Call) -> None:
    if call.refusal:
        raise Failure(Code.INVALID_ARGUMENT, call.refusal)
    if call.cut_off:
        message = "The reply ended in the middle of this call, so it was not run."
        raise Failure(Code.INVALID_ARGUMENT, f"{message} Send the whole call again.")


def check_source_is_up(source: ToolSource, actor: Actor) -> None:
    """The failure gives the reason only to an `actor` who may see it."""
    if (refusal := source.refusal) and source.error:
        refusal = hide_store_reason(actor, refusal)
        raise Failure(refusal.code, refusal.message, **refusal.details)
    if source.error:
        raise unavailable(source.name, source.start_error if may_see_reasons(actor) else None)


async def check_may_see_result(catalog: Catalog, actor: Actor, name: str) -> None:
    """For a tool's stored result. The right to use the tool may have been taken away since."""
    if tool := catalog.tools.get(name) or await catalog.find(name):
        check_permission(actor, tool)
        return
    check_name(actor, name)  # it is a resource, or a tool that is gone
    owners = [source for source in catalog.possible_owners(name) if source.prefix]
    if owners and not any(map(actor.principal.has_any_scope_on, owners)):
        raise may_not_use(actor.principal, name, "they have no scope on its server")


def _check_owners_are_allowed(catalog: Catalog, call: Call) -> None:
    """For a name that was not found. A server that an allow list rules out may not be running."""
    principal, sources = call.actor.principal, catalog.all_sources.values()
    owners = [one for one in sources if one.prefix and could_have(one, call.name)]
    reasons = [why for one in owners if (why := principal.why_not_reach(one))]
    if owners and len(reasons) == len(owners):
        raise may_not_use(principal, call.name, reasons[0])


async def resolve(catalog: Catalog, call: Call) -> Tool:
    if tool := await catalog.find(call.name, call.caller.channel):
        if call.reads_only and tool.is_write and call.actor.may_use(tool):
            message = f"{tool.name} is not a read, so it was not run. Use {CALL_ANY}."
            raise Failure(Code.PERMISSION_DENIED, message)
        if not tool.is_write:  # a write may still be answered from the journal
            check_source_is_up(tool.source, call.actor)
        return tool
    _check_owners_are_allowed(catalog, call)
    owners = catalog.possible_owners(call.name)
    for source in owners:
        if call.actor.principal.has_any_scope_on(source):
            check_source_is_up(source, call.actor)
        elif source.prefix and (source.refusal or source.error):  # waiting would not help them
            role = call.actor.principal.name
            raise denied(f"{role} has no scope on the server {source.name}. {DO_NOT_RETRY}")
    if not any(source.prefix for source in owners):
        await catalog.discover()
    permitted = [tool for tool in catalog.tools.values() if call.actor.may_use(tool)]
    known_as = [t.name for t in permitted if call.name in (t.own_name, t.short_name, *t.all_names)]
    close = known_as[:3] or find_similar(call.name, (tool.name for tool in permitted), 3)
    advice = f"The nearest are: {', '.join(close)}." if close else "Use a tool that was offered."
    raise Failure(Code.UNKNOWN_TOOL, f"There is no tool named {call.name[:100]!r}. {advice}")
