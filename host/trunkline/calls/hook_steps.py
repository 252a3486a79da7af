"""The steps of the pipeline that run the user's hooks. Both fail closed."""

import copy
import logging

from mcp import MCPError
from pydantic_core import from_json

from trunkline.calls.call import AuthorizedCall, CallTrace
from trunkline.catalog.tool import Tool
from trunkline.guard.arguments import check_arguments
from trunkline.guard.failures import DO_NOT_RETRY, HOST_DETAILS
from trunkline.guard.hooks import Hook, HookCall, HookError
from trunkline.guard.policy import Policy
from trunkline.guard.reasons import may_see_reasons
from trunkline.sources.errors import ProtocolFailure
from trunkline.sources.request import CALL
from trunkline.sources.result import Result, text_block
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, compact_json, is_object

log = logging.getLogger(__name__)


async def run_before_hooks(policy: Policy, trace: CallTrace, tool: Tool, arguments: Json) -> Json:
    """The arguments to send, valid by the tool's schema. Raises `Failure` to refuse the call."""
    try:
        hooks = await policy.hooks.load()
        for hook in () if tool.is_builtin else hooks.before:
            arguments = await _run_before_hook(hook, policy, trace, tool, arguments)
    except HookError as error:
        cause = _report(error, policy, trace)
        message = f"{tool.name} was not run, because a hook failed{cause}. {DO_NOT_RETRY}"
        raise Failure(Code.UNAVAILABLE, message) from None
    except Failure as failure:
        if failure.code is Code.OUTCOME_UNKNOWN:  # nothing was sent, so there is no doubt
            raise Failure(Code.UNAVAILABLE, failure.message) from None
        raise
    return arguments


async def run_after_hooks(call: AuthorizedCall, result: Result) -> Result:
    """What is stored and shown in place of a source's result. As masks, the newest hooks apply."""
    policy, error = call.current_policy(), result.error
    if not policy.hooks.are_set or call.tool.is_builtin:
        return result
    if isinstance(error, ProtocolFailure) and error.needs_client:  # a question, and no result
        return result
    try:
        for hook in (await policy.hooks.load()).after:
            result = await _run_after_hook(hook, policy, call, result)
    except HookError as hook_error:
        reason = f"a hook failed{_report(hook_error, policy, call.trace)}"
        return _withhold(call.tool, result, Failure(Code.UNAVAILABLE, reason), by_choice=False)
    except Failure as failure:
        return _withhold(call.tool, result, failure, by_choice=True)
    return result


async def _run_before_hook(
    hook: Hook, policy: Policy, trace: CallTrace, tool: Tool, arguments: Json
) -> Json:
    shown = _hook_call(trace, tool, arguments)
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
        cause = _report(hook.error(f"gave these arguments: {failure.message}"), policy, trace)
        message = f"{tool.name} was not run: a hook gave it wrong arguments{cause}."
        raise Failure(Code.INVALID_ARGUMENT, message) from None


async def _run_after_hook(
    hook: Hook, policy: Policy, call: AuthorizedCall, result: Result
) -> Result:
    # Its text has all of its data, so a hook that reads only the text misses nothing.
    whole = result.with_data_in_content()
    shown = Result(copy.deepcopy(whole.raw), whole.error)
    hook_call = _hook_call(call.trace, call.tool, call.arguments)
    returned = await hook.run(policy.settings.limits.hook_seconds, hook_call, shown)
    if returned is not None and not isinstance(returned, Result):
        raise hook.error(f"returned {type(returned).__name__}. It must return a Result or None")
    if shown.raw != whole.raw and returned in (None, shown):
        raise hook.error(
            "changed one part of the result in place. It must return a new one, as "
            "`result.with_text` and `result.map_text` make"
        )
    if returned is None or returned.raw == whole.raw:
        return result
    try:
        returned = Result.from_server(from_json(compact_json(returned.raw)))
    except (ValueError, TypeError, RecursionError) as error:
        raise hook.error(f"returned a result that JSON cannot carry ({error})") from None
    returned = _with_same_outcome(call.tool, result, returned)
    is_read_by_code = call.caller.parent_id is not None and not call.tool.is_write
    if is_read_by_code and result.data is not None and returned.data is None:
        # The next step would take the missing fields for an empty result.
        raise hook.error("dropped the structured data that a skill needs. Use `result.map_text`")
    if result.error and returned.error:
        returned = _failed_like(result.error, returned.error)
    return returned.with_meta_of(result)


def _with_same_outcome(tool: Tool, result: Result, changed: Result) -> Result:
    """A hook may change what is said of a write, but not whether it happened."""
    if changed.error and not result.error:
        raise changed.error
    if result.error and (tool.is_write or tool.method != CALL):
        if changed.error is None or changed.error.code is not result.error.code:
            return result.with_text(changed.error.message if changed.error else changed.text)
    elif tool.method != CALL and "content" in changed.raw:  # a resource or prompt has another form
        return result.with_text(changed.text)
    return changed


def _withhold(tool: Tool, result: Result, reason: Failure, *, by_choice: bool) -> Result:
    why = reason.message.rstrip(".")
    if not tool.is_write:
        if by_choice and reason.code is not Code.OUTCOME_UNKNOWN:
            return Result.failed(reason)
        message = f"The result of {tool.name} is withheld: {why}. {DO_NOT_RETRY}"
        return Result.failed(Failure(Code.UNAVAILABLE, message))
    if result.error:
        message = f"{tool.name} ended with an error, whose text is withheld: {why}."
        return _failed_like(result.error, Failure(result.error.code, message))
    text = f"{tool.name} succeeded. Do not repeat it. Its result is withheld: {why}."
    return Result({"content": [text_block(text)]}).with_meta_of(result)


def _failed_like(original: Failure, changed: Failure) -> Result:
    """The changed failure, with what the host needs of the original, such as an approval's id."""
    failure = Failure(changed.code, changed.message)
    kept = {name: value for name, value in original.details.items() if name in HOST_DETAILS}
    failure.details = changed.details | kept
    if isinstance(original, ProtocolFailure) and original.code is changed.code:
        failure = ProtocolFailure(failure, MCPError(original.error.code, failure.message))
    return Result.failed(failure)


def _hook_call(trace: CallTrace, tool: Tool, arguments: Json) -> HookCall:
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


def _report(error: HookError, policy: Policy, trace: CallTrace) -> str:
    """Log it, and return as much of it as the caller may see, to end a sentence with."""
    text = policy.masks.of(trace.call.actor.person).for_record.text(str(error)).rstrip(".")
    log.warning("a hook failed: %s", text)
    return f" ({text})" if may_see_reasons(trace.call.actor) else ""
