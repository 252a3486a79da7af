"""What the steps before and after a call share: the call as a hook sees it, and its failure."""

import copy
import logging

from trunkline.calls.call import CallTrace
from trunkline.catalog.tool import Naming, Tool
from trunkline.guard.hooks import HookCall, HookError
from trunkline.guard.permissions import Principal
from trunkline.guard.policy import Policy
from trunkline.guard.reasons import may_see_reasons
from trunkline_common.json_values import Json

log = logging.getLogger(__name__)


def as_hook_call(trace: CallTrace, tool: Tool, arguments: Json) -> HookCall:
    actor = trace.call.actor
    naming = _naming_for_caller(tool, trace.call.name, actor.principal)
    return HookCall(
        tool=naming.name,
        effect=tool.effect,
        arguments=copy.deepcopy(arguments),
        principal=actor.principal.name,
        person=actor.person,
        server=naming.server,
        own_name=tool.shared_name or tool.own_name,
        client=actor.client,
        id=trace.id,
        method=tool.method,
        names=frozenset(tool.all_names),
        servers=frozenset(one.server for one in tool.namings),
    )


def _naming_for_caller(tool: Tool, called: str, principal: Principal) -> Naming:
    """The name that was called, unless the principal's permissions are for another one.

    Someone who may use only `b` is shown the tool as `a__charge` once `b` is merged into `a`.
    A hook that was written for `b__charge` must still stop them.
    """
    served = [one for one in tool.namings if one.is_served]
    if len(served) == 1:
        return served[0]
    candidates = [one for one in served if _is_granted_as(one, tool, principal)] or served
    return next((one for one in candidates if one.name == called), candidates[0])


def _is_granted_as(naming: Naming, tool: Tool, principal: Principal) -> bool:
    is_allowed = all(one.globs.match(*naming.names) for one in principal.allow_lists)
    return is_allowed and principal.has(tool.scope_as(naming.server))


def report_failure(error: HookError, policy: Policy, trace: CallTrace) -> str:
    """Log it, and return as much of it as the caller may see, to end a sentence with."""
    text = policy.masks.of(trace.call.actor.person).for_record.text(str(error)).rstrip(".")
    log.warning("a hook failed: %s", text)
    return f" ({text})" if may_see_reasons(trace.call.actor) else ""
