"""Every call goes on record, masked. Writes get there by the journal; the rest in batches."""

import asyncio
import logging
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from mcp import MCPError

from trunkline.calls.batches import BatchWriter
from trunkline.calls.call import Call, Trail
from trunkline.calls.cuts import cut_text, cut_value
from trunkline.calls.result import Result
from trunkline.calls.telemetry import Telemetry
from trunkline.catalog.tool import CALL
from trunkline.catalog.values import canonical
from trunkline.guard.arguments import parse_arguments
from trunkline.guard.masking import Mask
from trunkline.guard.permissions import Principal
from trunkline.registry.schema import RecordSettings
from trunkline.store.rows import CANCELLED, OK, CallFilter, now, storable
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, digest

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

log = logging.getLogger(__name__)

_ARGUMENT_CHARS, _ANSWER_CHARS = 100_000, 500
_RESULT_DAYS = 30
_RETRY_LIFE = timedelta(hours=1)
"""How long an outcome is kept for a retry that arrived before it, and waits for a person."""
_IDS = ("call_id", "approval_id", "retry_after", "steps", "inputs")


@dataclass
class Kept:
    trail: Trail
    result: Result | None = None


class Record:
    def __init__(self, settings: RecordSettings, store: Store, mask: Mask) -> None:
        self._store = store
        self.configure(settings, mask)
        self.telemetry = Telemetry()
        self.under_way: dict[str, Trail] = {}
        self.batches = BatchWriter(store, self._purge)
        self.on_end: Callable[[str, str, float], None] | None = None
        """Told the server, the status and the seconds of each call."""

    def configure(self, settings: RecordSettings, mask: Mask) -> None:
        self._settings, self.mask = settings, mask
        self.masks_results = settings.mask_results
        self.mask_for_model = mask if settings.mask_results else mask.in_results
        self.mask_for_retry = mask if settings.mask_results else mask.patterns
        """For the result of a write with no key, which is kept a short while."""

    @contextmanager
    def keeping(self, call: Call) -> Generator[Kept]:
        """However the block ends, the call is on record."""
        kept, who = Kept(trail := Trail(call)), call.principal.name
        method = call.target.method if call.target else CALL
        self.under_way[trail.id] = trail
        with self.telemetry.observe(
            method, call.name, who, trail.id, call.tool_call_id, call.caller.meta
        ) as seen:
            try:
                yield kept
            finally:
                del self.under_way[trail.id]
                status = _status(kept.result)
                seen.ended(status, trail.tool and trail.tool.server.name, trail.attempts)
                self._tell(trail, status)
                if not trail.journalled:
                    self.batches.add(self.row(trail, status) | self.outcome(trail, kept.result))
                self.batches.flush_later()

    def row(self, trail: Trail, status: str) -> Json:
        call, tool = trail.call, trail.tool
        return {
            "id": trail.id,
            "started": trail.started,
            "principal": call.principal.name,
            "tool": tool.name if tool else self._line(call.name, 200),
            "tool_call_id": call.tool_call_id and self._line(call.tool_call_id, 200),
            "server": tool and tool.server.name,
            "effect": tool and tool.effect,
            "arguments": self._arguments(trail),
            "status": status,
            "attempts": trail.attempts,
            "approval_id": trail.approval_id,
            "note": trail.note,
            "run_id": None if trail.repeats else call.caller.run_id,
            "write": _write_in_run(trail),
        }

    def outcome(self, trail: Trail, result: Result | None) -> Json:
        error = result and result.error
        answer = error.message if error else not trail.call.target and result and result.text
        return {
            "status": _status(result),
            "duration_ms": round((time.perf_counter() - trail.clock) * 1000, 2),
            "attempts": trail.attempts,
            "approval_id": trail.approval_id or _asked_for(error),
            "note": trail.note,
            "answer": self._line(answer, _ANSWER_CHARS) if answer else None,
        }

    def masked_for_model(self, result: Result) -> Result:
        """What a server said has lost its credentials already. The host's own errors have not."""
        if error := result.error:
            mask = self.mask_for_model
            details = {k: v if k in _IDS else mask.value(v) for k, v in error.details.items()}
            masked = Failure(error.code, mask.text(error.message), **details)
            if isinstance(cause := error.__cause__, MCPError):  # a gateway may pass it on
                masked.__cause__ = MCPError(
                    cause.code, mask.text(cause.message), mask.value(cause.data)
                )
            return Result.failed(masked).with_meta_of(result)
        if self.masks_results:
            return Result(self.mask.answer(result.raw)).with_meta_of(result)
        return result

    async def find(self, wanted: CallFilter, limit: int) -> list[Json]:
        await self._catch_up()
        return await self._store.read(lambda t: [*map(self._shown, t.calls.newest(wanted, limit))])

    async def of_run(self, run_id: str) -> list[Json]:
        await self._catch_up()
        return await self._store.read(lambda t: [*map(self._shown, t.calls.of_run(run_id))])

    def _shown(self, row: Json) -> Json:
        """It may be older than the registry's knowledge of a credential."""
        return row | {key: self.mask.in_results.value(row[key]) for key in ("arguments", "answer")}

    async def get(self, who: Principal, id_: str) -> Json:
        await self._catch_up()

        def job(t: "Transaction") -> Json:
            call = t.calls.get(storable(id_))
            if call is None or not (call["principal"] == who.name or who.has("audit")):
                raise Failure(Code.NO_DATA, f"There is no call {id_} that {who.name} may see.")
            approval = t.approvals.get(call["approval_id"]) if call["approval_id"] else None
            return self._shown(call) | {"decided_by": approval and approval["decided_by"]}

        return await self._store.read(job)

    async def close(self) -> None:
        await self.batches.close()
        await asyncio.to_thread(self.telemetry.close)

    def _tell(self, trail: Trail, status: str) -> None:
        tool, seconds = trail.tool, time.perf_counter() - trail.clock
        if self.on_end:
            self.on_end(tool.server.name if tool else "", status, seconds)
        if log.isEnabledFor(logging.INFO):
            who, name = trail.call.principal.name, tool and tool.name
            fields = {"call_id": trail.id, "principal": who, "tool": name, "status": status}
            log.info(
                "%s called %s: %s",
                who,
                name,
                status,
                extra={"fields": fields | {"ms": round(seconds * 1000, 1)}},
            )

    def _line(self, text: str, most: int) -> str:
        return storable(cut_text(text, most, self.mask.text))

    def _arguments(self, trail: Trail) -> object:
        arguments = trail.arguments
        if arguments is None:
            try:
                arguments = parse_arguments(trail.call.arguments)
            except Failure:
                given = trail.call.arguments
                return self._line(given, _ARGUMENT_CHARS) if isinstance(given, str) else None
        return cut_value(arguments, _ARGUMENT_CHARS, self.mask.value)

    async def _catch_up(self) -> None:
        await self.batches.catch_up()
        await self._store.write(lambda t: t.journal.expire_leases())

    def _purge(self, t: "Transaction") -> bool:
        days = self._settings.days
        before = now() - timedelta(days) if days else None
        t.results.purge(now() - timedelta(min(days or _RESULT_DAYS, _RESULT_DAYS)))
        t.approvals.purge(before)
        t.journal.forget_retries(now() - _RETRY_LIFE)
        t.workflows.purge_finished(now() - _RETRY_LIFE)
        if before:
            t.runs.purge(before)
            t.workflows.purge(before)
        return before is not None and t.calls.purge(before)


def _write_in_run(trail: Trail) -> str | None:
    """Masked arguments cannot tell two writes apart, and a refused call has no fingerprint."""
    call, arguments = trail.call, trail.arguments
    may_write = trail.tool.writes if trail.tool else not call.reads_only
    if call.caller.run_id is None or not may_write:
        return None
    if arguments is None:
        try:
            arguments = parse_arguments(call.arguments)
        except Failure:
            arguments = {}
    same = digest([call.name, canonical(arguments), call.caller.place])
    return f"{same[:16]}/{digest(call.caller.batch)[:8]}"


def _asked_for(error: Failure | None) -> str | None:
    id_ = error and error.details.get("approval_id")
    return storable(id_[:100]) if isinstance(id_, str) else None


def _status(result: Result | None) -> str:
    if result is None:
        return CANCELLED
    return result.error.code.value if result.error else OK
