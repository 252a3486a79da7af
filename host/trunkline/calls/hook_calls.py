"""What the steps before and after a call share: the call as a hook sees it, and its failure."""

import copy
import logging

from trunkline.calls.call import CallTrace
from trunkline.catalog.tool import Tool
from trunkline.guard.hooks import HookCall, HookError
from trunkline.guard.policy import Policy
from trunkline.guard.reasons import may_see_reasons
from trunkline_common.json_values import Json

log = logging.getLogger(__name__)


def as_hook_call(trace: CallTrace, tool: Tool, arguments: Json) -> HookCall:
    actor = trace.call.actor
    return HookCall(
        tool=tool.name,
        effect=tool.effect,
        arguments=copy.deepcopy(arguments),
        principal=actor.principal.name,
        person=actor.person,
        server=tool.source.name,
        own_name=tool.own_name,
        client=actor.client,
        id=trace.id,
        method=tool.method,
    )


def report_failure(error: HookError, policy: Policy, trace: CallTrace) -> str:
    """Log it, and return as much of it as the caller may see, to end a sentence with."""
    text = policy.masks.of(trace.call.actor.person).for_record.text(str(error)).rstrip(".")
    log.warning("a hook failed: %s", text)
    return f" ({text})" if may_see_reasons(trace.call.actor) else ""
