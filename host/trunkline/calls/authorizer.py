"""The first half of the pipeline: the guards that need no person, in order."""

from dataclasses import replace

from trunkline.calls.audit_log import AuditLog
from trunkline.calls.before_hooks import run_before_hooks
from trunkline.calls.call import AuthorizedCall, Call, Caller, CallTrace
from trunkline.calls.identity import fingerprint
from trunkline.calls.resolver import check_complete, resolve, unwrap
from trunkline.catalog.personal_catalog import Catalogs
from trunkline.catalog.tool import Tool
from trunkline.guard.arguments import check_arguments
from trunkline.guard.failures import denied
from trunkline.guard.permissions import Actor, check_permission
from trunkline.guard.pins import Pins
from trunkline.guard.policy import CurrentPolicy, Policy
from trunkline.guard.rates import check_rate
from trunkline.guard.source_ids import load_source_id
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json


class Authorizer:
    """The step that turns a `Call` into an `AuthorizedCall`, or raises `Failure`.

    A new guard usually goes in `_check_call`. `_check_tool` also decides whether the console shows
    a tool at all. Both run again before a call is sent, if the policy changed while it waited.
    """

    def __init__(
        self,
        policy: CurrentPolicy,
        catalogs: Catalogs,
        store: Store,
        pins: Pins,
        audit_log: AuditLog,
    ) -> None:
        self._policy, self._catalogs, self._store = policy, catalogs, store
        self._pins, self._audit_log = pins, audit_log

    async def authorize(self, trace: CallTrace) -> AuthorizedCall:
        self._audit_log.check_can_record()
        tool = await self._resolve(trace)
        policy, listing = self._policy(), tool.source.listing
        call = trace.call = _under(policy, trace.call)
        self._check_tool(policy, call.actor, tool)
        check_complete(call)
        arguments = await check_arguments(tool, call.arguments)
        trace.arguments = trace.requested_arguments = arguments
        if policy.hooks.are_set:
            arguments = trace.arguments = await run_before_hooks(policy, trace, tool, arguments)
        self._check_call(policy, call.caller, tool, arguments)
        await check_rate(self._store, call.actor)
        return AuthorizedCall(
            trace, policy, self._policy, tool, listing, arguments, self._check_again
        )

    async def usable_tool(self, actor: Actor, name: str) -> Tool:
        """The tool of this name. Raises as a call of it would, whatever its arguments."""
        tool = await resolve(await self._catalogs.of(actor.person), Call(Caller(actor), name, None))
        policy = self._policy()
        self._check_tool(policy, policy.current_actor(actor), tool)
        return tool

    def check_request(self, actor: Actor, target: Tool, arguments: Json) -> None:
        """The same guards for a request that is no call, such as watching a resource."""
        policy = self._policy()
        self._check_tool(policy, actor, target)
        self._check_call(policy, Caller(actor), target, arguments)

    def has_lost_permission(self, trace: CallTrace) -> bool:
        """Whether a reload took away the tool of a call that was already sent."""
        before = trace.call.actor.principal
        current = self._policy().principals.all.get(before.name)
        if current is None or current is before or trace.tool is None or not trace.attempts:
            return False
        return not replace(trace.call.actor, principal=current).may_use(trace.tool)

    async def fingerprint_of(self, call: Call) -> str | None:
        """What the journal will know a write by. None for a read, or a call that cannot be read."""
        catalog = await self._catalogs.of(call.actor.person)
        call = unwrap(catalog, call)
        try:
            tool = await catalog.find(call.name)
            if tool is None or not tool.is_write or not call.actor.may_use(tool):
                return None
            arguments = await check_arguments(tool, call.arguments)
            await load_source_id(tool.source, self._catalogs.shared, self._store)
        except Failure:
            return None
        return fingerprint(call.actor.person, tool, arguments)

    def _check_tool(self, policy: Policy, actor: Actor, tool: Tool) -> None:
        check_permission(actor, tool)
        self._pins.check(tool, policy)

    def _check_call(self, policy: Policy, caller: Caller, tool: Tool, arguments: Json) -> None:
        if tool.is_builtin:
            return
        policy.rules.check(caller.actor, tool, arguments)
        if caller.run_rules and (reason := caller.run_rules(tool, arguments)):
            raise denied(reason)

    async def _resolve(self, trace: CallTrace) -> Tool:
        catalog = await self._catalogs.of(trace.call.actor.person)
        tool = trace.tool = trace.call.target or await resolve(catalog, trace.call)
        if self._pins.needs_review(tool):
            await tool.source.review_pins()
            tool = trace.tool = await resolve(catalog, trace.call)
        return tool

    def _check_again(self, call: AuthorizedCall) -> None:
        """For a call that waited for a person, a server or its turn."""
        policy = self._policy()
        caller = _under(policy, call.trace.call).caller
        tool = self._catalogs.known(call.actor.person).current_version(call.tool)
        if tool is None:
            raise denied(f"{call.tool.name} was withdrawn while this call waited. It was not run.")
        self._check_tool(policy, caller.actor, tool)
        self._check_call(policy, caller, tool, call.arguments)
        source = call.tool.source
        is_outdated = (
            (policy.needs_approval(tool, by_agent=caller.is_agent) and not call.needs_approval)
            or (tool.is_write and not call.tool.is_write)
            or policy.hooks is not call.policy.hooks
            or tool.settings.fixed != call.tool.settings.fixed
            or (not tool.is_workflow and tool.source is not source)
            or caller.actor.meta_for(source) != call.actor.meta_for(source)
        )
        if is_outdated:
            raise Failure(
                Code.UNAVAILABLE,
                f"The settings for {tool.name} changed while this call waited. It was not run. "
                "Make the call again.",
            )


def _under(policy: Policy, call: Call) -> Call:
    """The call, with the permissions that this policy gives its actor."""
    actor = policy.current_actor(call.actor)
    return call if actor is call.actor else replace(call, caller=replace(call.caller, actor=actor))
