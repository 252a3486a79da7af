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
    recorded_unsent: set[str] = Field(default_factory=set[str])
    """The calls that are on record as not sent, so that a later try does not add them again."""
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

    def __init__(self, opened: OpenProgress[CodeProgress], entries: dict[int, LoggedCall]) -> None:
        self._opened, self.entries = opened, entries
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
        return [entry for _, entry in sorted(self.entries.items()) if entry.is_write]

    @property
    def tools(self) -> set[str]:
        """Those whose results the code has got."""
        return {entry.tool for entry in self.entries.values() if entry.is_done}

    def put(self, number: int, entry: LoggedCall) -> None:
        self.entries[number] = entry
        self._unstored.add(number)

    async def store_before_write(self) -> None:
        """Only what is new is stored, so that many writes take linear time."""
        await self._store(has_written=True, with_progress=not self._has_stored_progress)

    async def store_at_stop(self) -> None:
        has_written = any(entry.may_have_written for entry in self.writes)
        await self._store(has_written=has_written, with_progress=True)

    def forget_after_last_write(self) -> None:
        """The reads and failures that no write has acted on are then tried anew."""
        for number in list(self._unstored):
            entry = self.entries[number]
            if not entry.is_write:
                self._unstored.remove(number)
            elif not entry.is_done:
                entry.answer = None

    async def clear(self, *, has_written: bool) -> None:
        """For code that has nothing left to go on from."""
        await self._opened.save_calls(None, has_written=has_written)

    async def _store(self, *, has_written: bool, with_progress: bool) -> None:
        new = {number: self.entries[number].model_dump_json() for number in self._unstored}
        await self._opened.save_calls(new, has_written=has_written, with_progress=with_progress)
        self._unstored -= new.keys()
        self._has_stored_progress = True
