"""What code has asked and was answered. With it, the code can be run again to where it stopped.

Given the same results in the same order, the same times and the same random numbers, code makes
the same calls. So a write is stored here before it is sent, with every result that led to it.
"""

import secrets
from datetime import datetime
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from trunkline.calls.progress import OpenProgress, Progress
from trunkline.store.rows import now
from trunkline_common.json_values import Json

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction


def _local_utc_offset() -> float:
    offset = now().astimezone().utcoffset()
    return offset.total_seconds() if offset else 0


class CodeProgress(Progress):
    """What is stored about a call of `run_code`, besides its `LoggedCall`s."""

    seed: str = Field(default_factory=lambda: secrets.token_hex(16))
    utc_offset: float = Field(default_factory=_local_utc_offset)
    requested: int = 0
    """How many calls the code has asked for. Each is on record, whether or not it was sent."""
    result: Json | None = None
    """How the last try ended, unless it left nothing to go on from and wrote nothing."""
    is_finished: bool = False
    """The code wrote, and ran to its end. The same call now gets `result`."""
    tools: set[str] = Field(default_factory=set[str])
    """Those whose results went into `result` and the stored calls."""
    may_be_retried: bool = True
    """False if all its writes were to `repeatable` tools."""


class LoggedAnswer(BaseModel):
    """How a call ended."""

    at: datetime
    value: str = "null"
    """What the code gets, as JSON text."""
    error: str | None = None
    """A failure, as `Failure.as_text` writes it."""
    is_repeat: bool = False
    """It is the result of an earlier write, and nothing was sent."""


class LoggedCall(BaseModel):
    """One call of the code. It is stored as JSON, so new fields need defaults."""

    digest: str
    """Of what the code asked for, to notice that it has taken another path."""
    step_id: str
    tool: str
    line: int | None = None
    is_write: bool = False
    is_repeatable: bool = False
    fingerprint: str | None = None
    summary: str = ""
    """A write's tool and arguments, for messages."""
    may_have_written: bool = False
    answer: LoggedAnswer | None = None

    @property
    def is_done(self) -> bool:
        return self.answer is not None and self.answer.error is None


class CallLog:
    """The calls of one program by their number, which is the order in which it made them."""

    def __init__(self, opened: OpenProgress[CodeProgress], calls: dict[int, LoggedCall]) -> None:
        self._opened, self.calls = opened, calls
        self._unstored: set[int] = set()
        self._has_stored_progress = False

    @classmethod
    async def load(cls, opened: OpenProgress[CodeProgress]) -> "CallLog":
        def read(t: "Transaction") -> dict[int, LoggedCall]:
            stored = t.progress.calls_of(opened.id)
            return {number: LoggedCall.model_validate_json(data) for number, data in stored}

        assert opened.store
        return cls(opened, await opened.store.read(read) if opened.earlier_call else {})

    @property
    def writes(self) -> list[LoggedCall]:
        return [call for _, call in sorted(self.calls.items()) if call.is_write]

    @property
    def tools(self) -> set[str]:
        """Those whose results the code has got."""
        return {call.tool for call in self.calls.values() if call.is_done}

    def put(self, number: int, call: LoggedCall) -> None:
        self.calls[number] = call
        self._unstored.add(number)

    async def clear(self) -> None:
        """For code that has nothing left to go on from."""
        await self._opened.save_calls(None, with_progress=True)

    async def store(self) -> None:
        """Before a write. Only what is new is stored, so that many writes take linear time."""
        await self._store(self._unstored, with_progress=not self._has_stored_progress)

    async def store_at_stop(self, *, with_reads: bool) -> None:
        """What came after the last write may be tried again, unless it is a write that is done."""
        for number in self._unstored:
            call = self.calls[number]
            if not call.is_done and not with_reads:
                call.answer = None
        kept = {number for number in self._unstored if with_reads or self.calls[number].is_write}
        await self._store(kept, with_progress=True)

    async def _store(self, numbers: set[int], *, with_progress: bool) -> None:
        calls = {number: self.calls[number].model_dump_json() for number in numbers}
        await self._opened.save_calls(calls, with_progress=with_progress)
        self._unstored -= calls.keys()
        self._has_stored_progress = True
