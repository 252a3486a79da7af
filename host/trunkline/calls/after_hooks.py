"""The step of the pipeline that runs each `after_call`. A hook that fails withholds the result."""

import copy

from pydantic_core import from_json

from trunkline.calls.call import AuthorizedCall
from trunkline.calls.hook_calls import as_hook_call, report_failure
from trunkline.catalog.tool import Tool
from trunkline.guard.failures import DO_NOT_RETRY, HOST_DETAILS
from trunkline.guard.hooks import Hook, HookError
from trunkline.guard.policy import Policy
from trunkline.sources.errors import DeliveryError, ProtocolFailure, RefusedBeforeSending
from trunkline.sources.request import CALL
from trunkline.sources.result import Result, text_block
from trunkline.sources.text_edits import with_plain_json
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, compact_json
from trunkline_common.protocol.errors import RpcError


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
        reason = f"a hook failed{report_failure(hook_error, policy, call.trace)}"
        return _withhold(call.tool, result, Failure(Code.UNAVAILABLE, reason), by_choice=False)
    except Failure as failure:
        return _withhold(call.tool, result, failure, by_choice=True)
    return result


async def run_after_hooks_on_reason(call: AuthorizedCall, error: DeliveryError) -> None:
    """For an error that quotes its source, such as an exception's message or an API's page."""
    if not error.quotes_source or not call.current_policy().hooks.are_set:
        return
    is_refusal = isinstance(error, RefusedBeforeSending)
    failure = error.failure if is_refusal else Failure(Code.DOWNSTREAM_ERROR, str(error))
    changed = await run_after_hooks(call, Result.failed(failure))
    message = changed.error.message if changed.error else changed.text
    if message != failure.message:
        error.replace_reason(message)


async def _run_after_hook(
    hook: Hook, policy: Policy, call: AuthorizedCall, result: Result
) -> Result:
    changed = await _ask_for_change(hook, policy, call, result)
    if changed is None:
        return result
    if result.error:
        return _changed_error(call.tool, result, changed)
    if changed.error:  # as if it had been raised, so that a write still counts as done
        raise changed.error
    if call.tool.method != CALL and "content" in changed.raw:  # a resource has another form
        return result.with_text(changed.text)
    is_read_by_code = call.caller.parent_id is not None and not call.tool.is_write
    if is_read_by_code and result.data is not None and changed.data is None:
        # The next step would take the missing fields for an empty result.
        raise hook.error(
            "dropped the structured data that a skill or code needs. Use `result.map_text`"
        )
    return changed.with_meta_of(result)


async def _ask_for_change(
    hook: Hook, policy: Policy, call: AuthorizedCall, result: Result
) -> Result | None:
    """The hook's new result, as valid JSON. None if it keeps the result as it is."""
    # The text has all of the data, unescaped, so a hook that reads only the text misses nothing.
    whole = with_plain_json(result.with_data_in_content().raw)
    own_copy = Result(copy.deepcopy(whole), result.error and _copy_of(result.error))
    hook_call = as_hook_call(call.trace, call.tool, call.arguments)
    returned = await hook.run(policy.settings.limits.hook_seconds, hook_call, own_copy)
    if returned is not None and not isinstance(returned, Result):
        raise hook.error(f"returned {type(returned).__name__}. It must return a Result or None")
    if returned is None or returned is own_copy:
        if own_copy.raw != whole or _as_dict(own_copy.error) != _as_dict(result.error):
            raise hook.error(
                "changed one part of the result in place. It must return a new one, as "
                "`result.with_text` and `result.map_text` make"
            )
        return None
    if returned.raw == whole:
        return None
    try:
        return Result.from_server(from_json(compact_json(returned.raw)))
    except (ValueError, TypeError, RecursionError):
        raise hook.error("returned a result that JSON cannot carry") from None


def _changed_error(tool: Tool, result: Result, changed: Result) -> Result:
    """Only a read of a tool may get another code, or succeed. A write's code is its outcome."""
    assert result.error
    has_same_code = changed.error is not None and changed.error.code is result.error.code
    if not has_same_code and (tool.is_write or tool.method != CALL):
        changed = result.with_text(changed.error.message if changed.error else changed.text)
    return _failed_like(result.error, changed.error) if changed.error else changed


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
        failure = ProtocolFailure(failure, RpcError(original.error.code, failure.message))
    return Result.failed(failure)


def _copy_of(failure: Failure) -> Failure:
    duplicate = Failure(failure.code, failure.message)
    duplicate.details = copy.deepcopy(failure.details)
    return duplicate


def _as_dict(failure: Failure | None) -> Json | None:
    return failure and {
        "code": failure.code,
        "message": failure.message,
        "details": failure.details,
    }
