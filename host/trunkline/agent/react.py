"""A step at a time: the model proposes calls, code runs them and judges what came of it."""

import asyncio
import re
import secrets
from collections import defaultdict

from trunkline.agent import prompts
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.context import ask_main, clear
from trunkline.agent.data import Answer, Message, Part
from trunkline.agent.places import place_in_message
from trunkline.agent.requests import Reply
from trunkline.agent.states import Move, State, Stop
from trunkline.calls.call import Call
from trunkline.calls.resolver import unwrap
from trunkline.dialects.reader import MAX_CALLS
from trunkline.guard.arguments import parse_arguments
from trunkline.store.rows import OK, UNKNOWN
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import compact_json, digest

_MOST_MISTAKES = 3
_MOST_STALE_STEPS = 3
_MOST_CALLS = 50
_SHARE_FOR_RESULTS = 0.3
_PLAIN = re.compile(r"[A-Za-z0-9_-]{1,40}")
_VOLATILE = re.compile(r"\b(?:res|call|apr)_[0-9a-f]+")
REPLAYED = "[Not run again: this very write was already made. Its result was:]\n"


async def plan(drive: ActiveRun) -> Move:
    run = drive.run
    reply = await ask_main(drive, () if run.mode == "direct" else await prompts.offered(drive))
    message = tidied(reply, run.context.history)
    if run.mode == "direct":
        message.parts = [part for part in message.parts if part.kind != "call"]
    if message.calls:
        if run.usage.steps >= run.budget.steps:
            why = f"It used all {run.budget.steps} steps, and still wanted {_names(message.calls)}."
            raise Stop(why, "Narrow the task, or raise limits.steps.")
        await propose(drive, message)
        return Move(State.CALLING_TOOL, f"the model calls {_names(message.calls)}")
    if not message.text.strip():
        _count_mistake(drive, "an empty reply", "The model gave no answer.")
        run.context.measured = (0, 0)
        run.context.history.append(Message.of("host", "Your reply was empty. Go on."))
        return Move(State.NEED_REPLAN, "the reply was empty")
    run.context.history.append(message)
    run.answer = message.text.strip()
    warn_if_cut(drive, reply)
    return Move(State.VERIFYING, "the model answers")


def warn_if_cut(drive: ActiveRun, reply: Reply) -> None:
    if reply.cut_off:
        drive.warn("The model ran out of tokens, so the answer is cut off.")
    if reply.refused:
        drive.warn("The model's reply ended in a refusal, so the answer may be cut off.")


async def propose(drive: ActiveRun, message: Message) -> None:
    run, taken = drive.run, defaultdict[str, list[int]](list)
    await _sign(drive, message.calls)
    for call in message.calls:
        call.place = place_in_message(run, call.signature, taken[call.signature])
        taken[call.signature].append(call.place)
        await drive.assign_key(call)
    run.usage.steps += 1
    run.context.history.append(message)


def tidied(reply: Reply, history: list[Message]) -> Message:
    """Fit to be sent back: ids unique and short, names plain, arguments a JSON object."""
    message, taken = reply.message, {call.id for earlier in history for call in earlier.calls}
    if len(message.calls) > MAX_CALLS:
        raise Stop(f"The model made over {MAX_CALLS:,} calls at once.", "Narrow the task.")
    for call in message.calls[_MOST_CALLS:]:
        call.objection = f"Not run: a reply may have {_MOST_CALLS} calls. Make this one again."
    for call in message.calls:
        if call.id in taken or not _PLAIN.fullmatch(call.id):
            call.id = f"call_{secrets.token_hex(6)}"
        taken.add(call.id)
        call.name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "_"
        try:
            call.text = compact_json(parse_arguments(call.text))
        except Failure:
            call.garbled, call.text = call.text, "{}"
    if reply.cut_off and message.parts and message.parts[-1].kind == "call":
        message.parts[-1].cut_off = True
    return message


async def call_tools(drive: ActiveRun) -> Move:
    """Reads run side by side. With a write among them, all keep their order."""
    run = drive.run
    open_ = [part for part in run.context.history[-1].calls if part.answer is None]
    await _sign(drive, open_)
    calls = [_call_of(drive, part) for part in open_]
    tools = await asyncio.gather(*(drive.deps.catalog.find(call.name) for call in calls))
    writes = [bool(tool and tool.is_write) for tool in tools]
    if not any(writes) and all(part.name != prompts.ASK_USER.name for part in open_):
        waits = await asyncio.gather(*map(_run, [drive] * len(calls), open_, calls, writes))
        return next(filter(None, waits), None) or _all_answered(drive)
    for part, call, wrote in zip(open_, calls, writes, strict=True):
        if wait := _question(drive, part):
            return wait
        if part.answer is None and (wait := await _run(drive, part, call, wrote)):
            return wait
        await drive.save()
    return _all_answered(drive)


async def validate(drive: ActiveRun) -> Move:
    run, calls = drive.run, drive.run.context.history[-1].calls
    results = [(call, call.answer) for call in calls if call.answer]
    marks = [digest([c.signature, _evidence(answer)])[:16] for c, answer in results]
    run.stale_steps = run.stale_steps + 1 if set(marks) <= set(run.seen) else 0
    run.seen += marks
    if run.stale_steps >= _MOST_STALE_STEPS:
        why = f"It was going round in a loop: calling {_names(calls)} again brought nothing new."
        raise Stop(why, "Say more exactly what you need, or check that a tool can give it.")
    wrong = {
        c.name: a.text for c, a in results if a.status in (Code.INVALID_ARGUMENT, Code.UNKNOWN_TOOL)
    }
    for name in {call.name for call in calls} - set(wrong):
        run.mistakes.pop(name, None)
    for name, text in wrong.items():
        _count_mistake(drive, name, f"The model could not call {name} correctly: {text[:300]}")
    room = int(drive.deps.models.settings("main").context_window * _SHARE_FOR_RESULTS)
    for call in calls:
        await clear(drive, call, room // len(calls))
    if run.stale_steps:
        nudge = "That gave nothing new. Do something else, or answer with what you have."
        run.context.history.append(Message.of("host", nudge))
        return Move(State.NEED_REPLAN, "the calls brought nothing new")
    if failed := [f"{c.name} gave {answer.status}" for c, answer in results if answer.status != OK]:
        return Move(State.NEED_REPLAN, "; ".join(failed))
    return Move(State.PLANNING, "the results are good")


def _call_of(drive: ActiveRun, part: Part) -> Call:
    caller = drive.caller(part.key, shorten=drive.run.mode != "skill")
    call = Call(caller, part.name, part.garbled or part.text, part.id, part.cut_off, part.objection)
    return unwrap(drive.deps.catalog, call)


async def _run(drive: ActiveRun, part: Part, call: Call, wrote: bool) -> Move | None:
    """Give the call its result, or else the move by which the run waits."""
    run, result = drive.run, await drive.call(call)
    error = result.error
    if error and error.code is Code.APPROVAL_REQUIRED and "approval_id" in error.details:
        run.approval_ids.append(str(error.details["approval_id"]))
        return Move(State.WAITING_APPROVAL, f"{call.name} needs approval")
    part.answer = answer = drive.take_in(call.name, result, wrote=wrote)
    if run.mode == "skill":
        run.last_result = result.data
    if wrote and not call.reads_only:
        drive.note_write(call.name, part, result)
        if error is None and result.earlier_call:
            answer.text = REPLAYED + answer.text
    return None


def _question(drive: ActiveRun, part: Part) -> Move | None:
    if part.name != prompts.ASK_USER.name or drive.run.parent:
        return None
    question = parse_arguments(part.text).get("question")
    if not isinstance(question, str) or not question.strip():
        part.answer = Answer(text="Give the `question`, as text.", status=Code.INVALID_ARGUMENT)
        return None
    drive.run.question = question
    return Move(State.WAITING_INPUT, "the model asks the user")


def _all_answered(drive: ActiveRun) -> Move:
    return Move(State.VALIDATING_RESULT, "every call has its result")


async def _sign(drive: ActiveRun, calls: list[Part]) -> None:
    async def sign(call: Part) -> None:
        call.signature = await drive.signature_of(call.name, call.garbled or call.text)

    await asyncio.gather(*(sign(call) for call in calls if not call.signature))


def _evidence(answer: Answer) -> str:
    return (
        UNKNOWN
        if answer.status == UNKNOWN
        else _VOLATILE.sub("", answer.text.removeprefix(REPLAYED))
    )


def _count_mistake(drive: ActiveRun, about: str, why: str) -> None:
    mistakes = drive.run.mistakes
    mistakes[about] = mistakes.get(about, 0) + 1
    if mistakes[about] > _MOST_MISTAKES or sum(mistakes.values()) > 2 * _MOST_MISTAKES:
        raise Stop(why, "Give the missing detail in your request, or use a more capable model.")


def _names(calls: list[Part]) -> str:
    return ", ".join(dict.fromkeys(call.name for call in calls))
