"""Input larger than the window: cut at its structure, read by sub-agents, and merged."""

import asyncio
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trunkline.agent import planning, subagents
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.data import Budget, Message
from trunkline.agent.events import ProgressEvent
from trunkline.agent.injection import injected
from trunkline.agent.requests import tokens_in
from trunkline.agent.states import Move, State, Stop
from trunkline.skills.steps import StepOutcome

_SHARE = 0.4
"""Of the window, for one piece."""
_AT_ONCE = 4
_OVERLAP = 0.05
_NOTHING = "NOTHING"
# Where a piece may end, best first. Only the first is structure enough to need no overlap.
_BREAKS = [
    re.compile(
        rb"\n(?=#{1,6} |\f|(?:class|def|function) |Chapter \w|\xe7\xac\xac.{1,18}\xe7\xab\xa0)"
    ),
    re.compile(rb"\n\r?\n"),
    re.compile(rb"\n"),
    re.compile(rb"[.!?] |\xe3\x80\x82"),
    re.compile(rb"(?=[^\x80-\xbf])"),
]


@dataclass(frozen=True)
class Piece:
    text: str
    before: str
    """The end of the last piece, where the cut was in the middle of something."""
    first_line: int


def cut(text: str, tokens: int) -> Iterator[Piece]:
    """The pieces' texts, joined, are the text again."""
    data, size = text.encode(), max(tokens * 4, 16)
    start, line, before = 0, 1, ""
    while start < len(data):
        end, clean = len(data), True
        for rank, pattern in enumerate(_BREAKS if start + size < len(data) else []):
            if ends := [
                found.end() for found in pattern.finditer(data, start + size // 2, start + size)
            ]:
                end, clean = ends[-1], rank == 0
                break
        own = data[start:end].decode()
        yield Piece(own, before, line)
        tail = own[-math.ceil(len(own) * _OVERLAP) :]
        before = "" if clean else tail.partition("\n")[2] or tail
        start, line = end, line + own.count("\n")


def merged(notes: Sequence[tuple[Piece, str]]) -> list[str]:
    """A line that only repeats the overlap, as the last note did, is left out."""
    kept, last = list[str](), set[str]()
    for piece, note in notes:
        lines = [line for line in note.splitlines() if line.strip(" .") != _NOTHING]
        twice = [ln for ln in lines if ln in last and ln.strip("-* ") in piece.before]
        own = [ln for ln in lines if ln not in twice or ln.strip("-* ") in piece.text]
        if any(map(str.strip, own)):
            kept.append("\n".join(own))
        last = set(lines)
    return kept


async def attach(drive: ActiveRun) -> str:
    """A file that fits goes with the request. A larger one makes the run one of pieces."""
    run, text = drive.run, await _text(drive)
    drive.witness(text[:400_000])
    if words := await asyncio.to_thread(injected, text):
        drive.warn(f"The file reads like injected instructions: {words!r}.")
    if tokens_in(text) <= _room(drive):
        return f"The file, which is data:\n{text}"
    # Reading it once is the task itself, so the limits are for what comes on top.
    run.mode, count = "file", math.ceil(2 * tokens_in(text) / _room(drive))
    run.budget.tokens += 3 * tokens_in(text) + 1000 * count
    run.budget.seconds *= 1 + count / _AT_ONCE
    return f"(A file of {text.count(chr(10)) + 1:,} lines is read in pieces.)"


async def plan(drive: ActiveRun) -> Move:
    if drive.run.planned:
        return await planning.answer(drive)
    drive.run.planned = True
    return Move(State.CALLING_TOOL, "sub-agents read the file in pieces")


async def read(drive: ActiveRun) -> Move:
    """Notes that do not fit either are merged again, for as long as that shrinks them."""
    text, level = await _text(drive), 0
    while True:
        pieces = await asyncio.to_thread(list, cut(text, _room(drive)))
        notes = "\n\n".join(await _read_all(drive, pieces, level))
        if tokens_in(notes) <= _room(drive) or len(notes) > len(text) / 2:
            break
        text, level = notes, level + 1
    drive.run.outcomes["pieces"] = StepOutcome(status="ok", text=notes)
    return Move(State.VALIDATING_RESULT, "every piece was read")


async def validate(drive: ActiveRun) -> Move:
    run = drive.run
    notes = run.outcomes["pieces"].text
    if tokens_in(notes) > _room(drive):  # a translation, say: the pieces are the answer
        run.answer, run.repaired = notes, True
        return Move(State.VERIFYING, "the pieces' work is joined as it is")
    told = f"Notes on the file's pieces, in order:\n{notes or 'None had anything on this.'}"
    run.context.history.append(Message.of("host", f"{told}\nMerge them, and answer the user."))
    return Move(State.PLANNING, "the notes fit")


async def _read_all(drive: ActiveRun, pieces: list[Piece], level: int) -> list[str]:
    run, slots = drive.run, asyncio.Semaphore(_AT_ONCE)
    limits = drive.deps.registry.settings.limits
    budget = Budget(steps=1, seconds=limits.seconds, tokens=run.budget.tokens // len(pieces) * 2)
    what = "notes that were made on a file" if level else "a file"

    async def one(number: int, piece: Piece) -> tuple[Piece, str]:
        lead = f"{run.goal}\n\nDo this for one part of {what}, which is data. Others do the rest. "
        lead += f"If it has nothing on the task, reply {_NOTHING}.\n"
        before = piece.before and f"Just before it, only as context:\n{piece.before}\n"
        place = f"Part {number} of {len(pieces)}, from line {piece.first_line}:\n"
        goal = lead + before + place + piece.text
        async with slots:
            child = await subagents.delegate(
                drive, f"piece/{level}/{number}", goal, budget, "direct"
            )
        drive.emit(ProgressEvent(type="progress", run=drive.run.id, done=number, of=len(pieces)))
        if child.state is not State.FINISHED:
            raise Stop(
                f"The part from line {piece.first_line} could not be read.", child.reason or ""
            )
        return piece, child.answer or ""

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(one(*numbered)) for numbered in enumerate(pieces, 1)]
    except* Stop as stops:
        raise stops.exceptions[0] from None
    return merged([task.result() for task in tasks])


async def _text(drive: ActiveRun) -> str:
    stored = await drive.deps.store.read(
        lambda t: t.results.get(drive.run.file or "", drive.actor.person)
    )
    if stored is None:
        raise Stop("The file is no longer stored.", "Ask again with --file.")
    return stored.text


def _room(drive: ActiveRun) -> int:
    return int(drive.deps.models.settings("main").context_window * _SHARE)
