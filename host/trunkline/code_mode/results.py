"""What the caller of `run_code` is told: the value, or where the code stopped and what it wrote."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from trunkline.code_mode.call_log import LoggedCall
from trunkline.code_mode.errors import CodeStopped, invalid_code
from trunkline.code_mode.requests import holds_awaitable
from trunkline.code_mode.values import NotJson, as_json
from trunkline.guard.failures import WRITTEN
from trunkline.sources.result import Result, text_block
from trunkline_common.errors import Failure
from trunkline_common.json_values import compact_json

_MAX_LISTED = 20
_MAX_PRINTED_IN_ERROR = 2000
_UNSTARTED = re.compile(r"<coroutine object (\w+)>")

KeepText = Callable[[str], Awaitable[str]]
"""Stores a long text, and returns its handle."""


async def value_text(value: object) -> str:
    """A string as it is, nothing for None, and any other value as JSON."""
    if isinstance(value, str) and (unstarted := _UNSTARTED.fullmatch(value)):
        raise invalid_code(f"{unstarted[1]}() was not awaited, so it did not run. Add `await`.")
    try:
        converted, _ = await as_json(value)
    except NotJson as problem:
        raise invalid_code(f"Its value {problem}.") from None
    if converted is None:
        return ""
    return converted if isinstance(converted, str) else compact_json(converted)


def make_result(value: str, printed: str, writes: Sequence[LoggedCall], done_before: int) -> Result:
    """The notes come first, so that a long result is not cut before them."""
    failed = [one for one in writes if not one.is_done]
    repeats = [one for one in writes if one.answer and one.answer.is_repeat]
    notes: list[str] = []
    if failed:
        notes.append(f"Writes that failed, after which the code went on: {_list(failed)}.")
    if done_before:
        notes.append(f"Writes that an earlier try made, and were not run again: {done_before}.")
    if repeats:
        notes.append(f"Not run again, since an earlier call made them: {_list(repeats)}.")
    if holds_awaitable(value):
        notes.append("A call in the value was made but not awaited, so its result is missing.")
    texts = [*(f"[{note}]" for note in notes), printed.removesuffix("\n"), value]
    return Result({"content": [text_block(text) for text in texts if text] or [text_block("None")]})


async def make_failure(
    stop: CodeStopped, printed: str, writes: Sequence[LoggedCall], keep: KeepText
) -> Failure:
    """It has the code and the details of what stopped the code, such as an approval's id."""
    place = f" at line {stop.line}" if stop.line else ""
    cause = stop.failure.message.rstrip()
    sentences = [f"The code stopped{place}: {cause if cause[-1:] in '.?。' else cause + '.'}"]
    done = [one for one in writes if one.is_done]
    in_doubt = [one for one in writes if one.may_have_written and not one.is_done]
    if done:
        sentences.append(f"Already written ({len(done)}): {_list(done)}.")
    if len(done) > _MAX_LISTED:
        with suppress(Failure):
            handle = await keep("\n".join(map(_describe, done)))
            sentences.append(f'read_result(handle="{handle}") lists them all.')
    if in_doubt:
        sentences.append(f"May be written, or partly: {_list(in_doubt)}.")
    if done or in_doubt:
        sentences.append("The same code repeats none of these. Changed code must leave them out.")
    else:
        sentences.append("Nothing was written.")
    failure = Failure(stop.failure.code, " ".join(sentences))
    failure.details = dict(stop.failure.details)
    if stop.line:
        failure.details["line"] = stop.line
    if done or in_doubt:
        failure.details[WRITTEN] = len(done)
    if printed:
        is_cut = len(printed) > _MAX_PRINTED_IN_ERROR
        failure.details["printed"] = f"…{printed[-_MAX_PRINTED_IN_ERROR:]}" if is_cut else printed
    return failure


def _list(writes: Sequence[LoggedCall]) -> str:
    """The first and the last, which show how far a loop got."""
    if len(writes) <= _MAX_LISTED:
        return "; ".join(map(_describe, writes))
    half = _MAX_LISTED // 2
    return f"{_list(writes[:half])}; {len(writes) - _MAX_LISTED:,} more; {_list(writes[-half:])}"


def _describe(write: LoggedCall) -> str:
    text = f"{write.summary} at line {write.line}" if write.line else write.summary
    failure = write.answer and write.answer.error and Failure.from_text(write.answer.error)
    return f"{text} ({failure.code.value})" if failure else text
