"""The step of the pipeline that runs each `before_call`. A hook that fails refuses the call."""

from trunkline.calls.call import CallTrace
from trunkline.calls.hook_calls import as_hook_call, report_failure
from trunkline.catalog.tool import Tool
from trunkline.guard.arguments import check_arguments
from trunkline.guard.failures import DO_NOT_RETRY
from trunkline.guard.hooks import Hook, HookError
from trunkline.guard.policy import Policy
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, compact_json, is_object


async def run_before_hooks(policy: Policy, trace: CallTrace, tool: Tool, arguments: Json) -> Json:
    """The arguments to send, valid by the tool's schema. Raises `Failure` to refuse the call."""
    try:
        hooks = await policy.hooks.load()
        for hook in () if tool.is_builtin else hooks.before:
            arguments = await _run_before_hook(hook, policy, trace, tool, arguments)
    except HookError as error:
        cause = report_failure(error, policy, trace)
        message = f"{tool.name} was not run, because a hook failed{cause}. {DO_NOT_RETRY}"
        raise Failure(Code.UNAVAILABLE, message) from None
    except Failure as failure:
        if failure.code is Code.OUTCOME_UNKNOWN:  # nothing was sent, so there is no doubt
            raise Failure(Code.UNAVAILABLE, failure.message) from None
        raise
    return arguments


async def _run_before_hook(
    hook: Hook, policy: Policy, trace: CallTrace, tool: Tool, arguments: Json
) -> Json:
    shown = as_hook_call(trace, tool, arguments)
    returned = await hook.run(policy.settings.limits.hook_seconds, shown)
    if returned is None:
        returned = shown.arguments  # it may have changed its copy
        if returned == arguments:
            return arguments
    if not is_object(returned):
        raise hook.error(
            f"returned {type(returned).__name__}. It must return the new arguments or None, or "
            "raise trunkline.Failure"
        )
    try:
        checked = await check_arguments(tool, returned)
        return await check_arguments(tool, compact_json(checked))  # a copy, and only of JSON
    except Failure as failure:
        cause = report_failure(
            hook.error(f"gave these arguments: {failure.message}"), policy, trace
        )
        message = f"{tool.name} was not run: a hook gave it wrong arguments{cause}."
        raise Failure(Code.INVALID_ARGUMENT, message) from None
