"""What the caller of `run_code` is told: the value, or where the code stopped and what it wrote."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from trunkline.code_mode.call_log import CallLog, LoggedCall
from trunkline.code_mode.errors import CodeStopped, invalid_code
from trunkline.code_mode.requests import holds_awaitable
from trunkline.code_mode.values import NotJson, as_json
from trunkline.guard.failures import WRITTEN, must_wait
from trunkline.sources.result import Result, text_block
from trunkline_common.errors import Failure
from trunkline_common.json_values import compact_json

_MAX_LISTED = 20
_MAX_PRINTED_IN_ERROR = 2000
_ADVICE = "The same code repeats none of these. Changed code must leave them out."
_ADVICE_IN_RUN = (
    "The same code repeats none of these, and nor does changed code that gives them the very same "
    "arguments. Leave out only those whose arguments would differ."
)

KeepText = Callable[[str], Awaitable[str]]
"""Stores a long text, and returns its handle."""


async def value_text(value: object) -> str:
    """A string as it is, nothing for None, and any other value as JSON."""
    try:
        converted, _ = await as_json(value)
    except NotJson as problem:
        raise invalid_code(f"Its value {problem}.") from None
    if converted is None:
        return ""
    return converted if isinstance(converted, str) else compact_json(converted)


@dataclass(frozen=True)
class TryReport:
    """What one try of a program did, besides giving a value."""

    printed: str
    writes: Sequence[LoggedCall]
    """Those of earlier tries too."""
    reuse: str | None
    """A sentence on what it took from earlier tries, if anything."""


def describe_reuse(log: CallLog) -> str | None:
    """For a log that was just loaded. A stored read may be a day old, and must not seem fresh."""
    answered = [(entry, entry.answer) for entry in log.entries.values() if entry.answer]
    read_times = [answer.at for entry, answer in answered if not entry.is_write]
    parts: list[str] = []
    if done := sum(1 for entry in log.writes if entry.is_done):
        parts.append(f"writes that were not run again: {done:,}")
    if read_times:
        since = f"{min(read_times):%Y-%m-%d %H:%M} UTC"
        parts.append(f"reads from {since} or later that were not made again: {len(read_times):,}")
    return f"It went on from an earlier try ({'; '.join(parts)})." if parts else None


def make_result(value: str, report: TryReport) -> Result:
    """The notes come first, so that a long result is not cut before them."""
    failed = [one for one in report.writes if not one.is_done]
    repeats = [one for one in report.writes if one.answer and one.answer.is_repeat]
    notes = [report.reuse] if report.reuse else []
    if failed:
        notes.append(f"These failed, and the code went on: {_list(failed)}.")
    if repeats:
        notes.append(f"Not run again, since an earlier call made them: {_list(repeats)}.")
    if holds_awaitable(value) or holds_awaitable(report.printed):
        done = [one for one in report.writes if one.is_done]
        written = f"These writes were made: {_list(done)}." if done else "Nothing was written."
        notes.append(f"Something was not awaited, so its result is missing. {written}")
    if not value and not report.printed:
        notes.append("The code printed nothing, and its last line gave no value.")
    texts = [*(f"[{note}]" for note in notes), report.printed.removesuffix("\n"), value]
    return Result({"content": [text_block(text) for text in texts if text]})


async def make_failure(
    stop: CodeStopped, report: TryReport, keep: KeepText, *, has_run_keys: bool
) -> Failure:
    """It has the code and the details of what stopped the code, such as an approval's id."""
    place = f" at line {stop.line}" if stop.line else ""
    cause = stop.failure.message.rstrip()
    sentences = [f"The code stopped{place}: {cause if cause[-1:] in '.?。' else cause + '.'}"]
    done = [one for one in report.writes if one.is_done]
    in_doubt = [one for one in report.writes if one.may_have_written and not one.is_done]
    if done:
        sentences.append(f"Already written ({len(done):,}): {_list(done)}.")
    if len(done) > _MAX_LISTED:
        with suppress(Failure):
            handle = await keep("\n".join(map(_describe, done)))
            sentences.append(f'read_result(handle="{handle}") lists them all.')
    if in_doubt:
        sentences.append(f"May be written, or partly: {_list(in_doubt)}.")
    if done or in_doubt:
        sentences.append(_ADVICE_IN_RUN if has_run_keys else _ADVICE)
    else:
        sentences.append("Nothing was written.")
    if report.reuse and not must_wait(stop.failure):
        sentences.append(f"{report.reuse} Only changed code starts anew.")
    failure = Failure(stop.failure.code, " ".join(sentences))
    failure.details = {name: one for name, one in stop.failure.details.items() if name != WRITTEN}
    if stop.line:
        failure.details["line"] = stop.line
    if done or in_doubt:
        failure.details[WRITTEN] = len(done)
    if printed := report.printed:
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
