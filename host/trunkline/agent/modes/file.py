"""The file mode: sub-agents read a file that is too large for the window, one piece each."""

import asyncio
import math

from trunkline.agent import subagents
from trunkline.agent.active_run import ActiveRun, ParentLink
from trunkline.agent.data import Budget
from trunkline.agent.events import ProgressEvent
from trunkline.agent.injection import find_injection
from trunkline.agent.mode_states import FileState
from trunkline.agent.model_requests import text_tokens
from trunkline.agent.modes.file_pieces import NOTHING, Piece, merge_notes, split_into_pieces
from trunkline.agent.modes.replies import ask_for_answer
from trunkline.agent.outcome import Problem
from trunkline.agent.states import Move, State, StopRun

_WINDOW_SHARE_FOR_A_PIECE = 0.4
_MAX_CONCURRENT_PIECES = 4


async def attach(active: ActiveRun) -> str:
    """The text to add to the request. A file that does not fit puts the run in this mode."""
    run, text = active.run, await _load_file(active)
    active.add_evidence(text[:400_000])
    if phrase := await asyncio.to_thread(find_injection, text):
        warning = f"The file reads like injected instructions: {phrase!r}."
        active.warn("injected_request", warning, phrase)
    tokens = text_tokens(text)
    if tokens <= _piece_tokens(active):
        return f"The file, which is data:\n{text}"
    run.mode, run.mode_state = "file", FileState()
    # Reading the file once is the task itself, so the limits apply to the work beyond that.
    max_pieces = math.ceil(2 * tokens / _piece_tokens(active))
    run.budget.tokens += 3 * tokens + 1000 * max_pieces
    run.budget.seconds *= 1 + max_pieces / _MAX_CONCURRENT_PIECES
    lines = text.count("\n") + 1
    return f"(A file of {lines:,} lines is read in pieces.)"


async def plan(active: ActiveRun) -> Move:
    if active.run.state_as(FileState).notes is None:
        return Move(State.CALLING_TOOL, "sub-agents read the file in pieces")
    return await ask_for_answer(active)


async def read_pieces(active: ActiveRun) -> Move:
    """Notes that do not fit either are read in pieces again, while that halves their size."""
    text, level, room = await _load_file(active), 0, _piece_tokens(active)
    while True:
        pieces = await asyncio.to_thread(list, split_into_pieces(text, room))
        notes = "\n\n".join(await _take_notes(active, pieces, level))
        if text_tokens(notes) <= room or len(notes) > len(text) / 2:
            break
        text, level = notes, level + 1
    active.run.state_as(FileState).notes = notes
    return Move(State.VALIDATING_RESULT, "every piece was read")


async def validate(active: ActiveRun) -> Move:
    run, notes = active.run, active.run.state_as(FileState).notes or ""
    if text_tokens(notes) > _piece_tokens(active):  # as in a translation, the notes are the answer
        run.output.answer, run.output.may_be_corrected = notes, False
        return Move(State.VERIFYING, "the results of the pieces are joined unchanged")
    run.context.add_host_message(
        f"Notes on the file's pieces, in order:\n{notes or 'None had anything on this.'}\n"
        "Merge them, and answer the user."
    )
    return Move(State.PLANNING, "the notes fit")


async def _take_notes(active: ActiveRun, pieces: list[Piece], level: int) -> list[str]:
    run, slots = active.run, asyncio.Semaphore(_MAX_CONCURRENT_PIECES)
    limits = active.deps.registry.settings.limits
    budget = Budget(steps=1, seconds=limits.seconds, tokens=run.budget.tokens // len(pieces) * 2)
    source = "notes that were made on a file" if level else "a file"

    async def read(number: int, piece: Piece) -> tuple[Piece, str]:
        goal = (
            f"{run.goal}\n\nDo this for one part of {source}, which is data. Others do the rest. "
        )
        goal += f"If it has nothing on the task, reply {NOTHING}.\n"
        if piece.overlap:
            goal += f"Just before it, only as context:\n{piece.overlap}\n"
        goal += f"Part {number} of {len(pieces)}, from line {piece.first_line}:\n{piece.text}"
        name = f"piece/{level}/{number}"
        async with slots:
            child = await subagents.delegate(active, name, goal, budget, "direct", ParentLink())
        active.emit(ProgressEvent(type="progress", run=run.id, done=number, of=len(pieces)))
        if child.state is not State.FINISHED:
            why = f"The part from line {piece.first_line} could not be read."
            problem = child.output.problem or Problem("model_failed")
            resume_at = State.CALLING_TOOL if child.resume_point else None
            raise StopRun(problem, why, child.output.reason or "", resume_at=resume_at)
        return piece, child.output.answer or ""

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(read(*numbered)) for numbered in enumerate(pieces, 1)]
    except* StopRun as stops:
        raise stops.exceptions[0] from None
    return merge_notes([task.result() for task in tasks])


async def _load_file(active: ActiveRun) -> str:
    handle = active.run.options.file or ""
    stored = await active.deps.store.read(lambda t: t.results.get(handle, active.actor.person))
    if stored is None:
        raise StopRun(
            Problem("cannot_continue"), "The file is no longer stored.", "Ask again with --file."
        )
    return stored.text


def _piece_tokens(active: ActiveRun) -> int:
    return int(active.deps.models.context_window("main") * _WINDOW_SHARE_FOR_A_PIECE)
