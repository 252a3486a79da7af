"""Making one call for code, and deciding what the code may learn of how it ended."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic_core import to_json

from trunkline.calls.audit_log import AuditLog
from trunkline.calls.authorizer import Authorizer
from trunkline.calls.call import AuthorizedCall, Call
from trunkline.calls.children import ChildCalls, is_known_not_written, may_have_written
from trunkline.calls.resolver import unwrap
from trunkline.catalog.catalog import Catalog
from trunkline.catalog.tool import Tool
from trunkline.code_mode.call_log import CallLog, CodeProgress, LoggedAnswer, LoggedCall
from trunkline.code_mode.errors import CodeStopped
from trunkline.code_mode.requests import CodeRequest
from trunkline.guard.failures import FailureDetails, must_wait
from trunkline.guard.summaries import describe_arguments
from trunkline.sources.result import Result
from trunkline.store.rows import now
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import as_object


@dataclass
class InnerCall:
    """A call that the code has made."""

    number: int
    """Its place among the code's calls, from 0."""
    request: CodeRequest
    call: Call
    """As a child call, and unwrapped if it was made through `call_tool`."""
    tool: Tool | None = None
    """None until it is looked up, or if there is none."""
    is_started: bool = False


class CodeCalls:
    """The calls of one try of a program. A call whose answer is in the log is not made again."""

    def __init__(
        self,
        parent: AuthorizedCall,
        children: ChildCalls,
        progress: CodeProgress,
        log: CallLog,
        catalog: Catalog,
        authorizer: Authorizer,
        audit_log: AuditLog,
    ) -> None:
        self._parent, self._children, self._progress = parent, children, progress
        self._log, self._catalog = log, catalog
        self._authorizer, self._audit_log = authorizer, audit_log
        self._done_writes = Counter[str]()
        self._partly_done: dict[str, str] = {}
        """By fingerprint, the step id of each workflow that failed after a write."""

    def make(self, number: int, request: CodeRequest) -> InnerCall:
        logged = self._log.entries.get(number)
        if logged and logged.digest != request.digest:
            message = (
                "Run again, the code made another call than before, so it cannot go on. "
                "Send changed code that leaves out what is written."
            )
            raise CodeStopped(Failure(Code.CONFLICT, message), request.line)
        step_id = logged.step_id if logged else f"code[{number}]"
        call = self._children.make_call(step_id, request.name, request.arguments)
        call = replace(unwrap(self._catalog, call), caller=call.caller)  # its result stays whole
        return InnerCall(number, request, call)

    def logged_answer(self, inner: InnerCall) -> LoggedAnswer | None:
        logged = self._log.entries.get(inner.number)
        return logged.answer if logged else None

    async def find_tool(self, name: str) -> Tool | None:
        return await self._catalog.find(name, self._parent.caller.channel)

    def is_write(self, inner: InnerCall) -> bool:
        """An unknown tool counts as a write: its server may be up when the call is made."""
        if logged := self._log.entries.get(inner.number):
            return logged.is_write
        return not inner.call.reads_only and (inner.tool is None or inner.tool.is_write)

    async def read(self, inner: InnerCall) -> LoggedCall:
        """It is not in the log until `note_answered`. Raises `CodeStopped` if it must wait."""
        self._parent.check_again()
        inner.is_started = True
        result = await self._children.read(replace(inner.call, reads_only=True))
        _stop_if_uncatchable(result, inner)
        logged = self._new_entry(inner)
        logged.answer = _as_answer(result)
        return logged

    async def write(self, inner: InnerCall) -> LoggedCall:
        """Every earlier call must have had its `note_answered`."""
        self._parent.check_again()  # an edit may have taken `run_code` away
        logged = self._log.entries.get(inner.number) or await self._new_write(inner)
        was_begun = logged.may_have_written
        logged.may_have_written = True
        self._log.put(inner.number, logged)
        try:
            await self._log.store_before_write()
        except Failure:
            logged.may_have_written = was_begun
            raise
        inner.is_started = True
        child = self._children.make_call(logged.step_id, inner.call.name, inner.call.arguments)
        result = await self._children.write(child, self._done_writes[_identity_of(logged)])
        # A refusal of this try does not show that an earlier try was not sent.
        is_in_doubt = was_begun and not (may_have_written(result) or is_known_not_written(result))
        logged.may_have_written = is_in_doubt or may_have_written(result)
        self._log.put(inner.number, logged)
        if result.error and is_in_doubt:
            raise CodeStopped(result.error, inner.request.line)
        _stop_if_uncatchable(result, inner)
        if result.error and result.is_stored_for_key:
            self._progress.note_failed(logged.step_id)
        logged.answer = _as_answer(result)
        return logged

    def note_answered(self, inner: InnerCall, logged: LoggedCall | None = None) -> None:
        """In the order of the calls. With no `logged`, the answer came from the log."""
        if logged:
            self._log.put(inner.number, logged)
        logged = self._log.entries[inner.number]
        if logged.is_write:
            identity = _identity_of(logged)
            if logged.is_done:
                self._done_writes[identity] += 1
                self._partly_done.pop(identity, None)
            elif logged.may_have_written:
                self._partly_done[identity] = logged.step_id

    def record_unsent(self, made: Sequence[InnerCall]) -> None:
        """Put the calls on record that had not had their turn when the code stopped, once each."""
        for inner in made:
            logged = self._log.entries.get(inner.number)
            if inner.is_started or (logged and (logged.answer or logged.may_have_written)):
                continue
            name = f"{inner.number}/{inner.request.digest[:12]}"
            if name not in self._progress.recorded_unsent:
                self._progress.recorded_unsent.add(name)
                with self._audit_log.recording(inner.call) as trace:
                    trace.tool = inner.tool or self._catalog.tools.get(inner.call.name)
                    trace.note = "not sent, because its code had stopped"

    def _new_entry(self, inner: InnerCall) -> LoggedCall:
        return LoggedCall(
            digest=inner.request.digest,
            step_id=inner.call.tool_call_id or "",
            tool=inner.tool.name if inner.tool else inner.call.name,
            line=inner.request.line,
        )

    async def _new_write(self, inner: InnerCall) -> LoggedCall:
        logged = self._new_entry(inner)
        # It goes into errors, and so into the record. Once it is cut, no mask would match.
        shown = self._parent.masks.for_record.value(as_object(inner.call.arguments))
        logged.is_write, logged.summary = True, f"{logged.tool}({describe_arguments(shown)})"
        logged.is_repeatable = inner.tool is not None and inner.tool.settings.repeatable
        logged.fingerprint = await self._authorizer.fingerprint_of(inner.call)
        # A loop that retries a workflow must continue it, and not begin it again.
        logged.step_id = self._partly_done.get(_identity_of(logged), logged.step_id)
        return logged


def _stop_if_uncatchable(result: Result, inner: InnerCall) -> None:
    """Code that went on would take a write that is undecided, or was forbidden, as settled."""
    if (error := result.error) and (must_wait(error) or FailureDetails.of(error).refused_approval):
        raise CodeStopped(error, inner.request.line)


def _identity_of(logged: LoggedCall) -> str:
    return logged.fingerprint or logged.digest


def _as_answer(result: Result) -> LoggedAnswer:
    if result.error:
        return LoggedAnswer(at=now(), error=result.error.as_text())
    value = to_json(result.text if result.data is None else result.data).decode()
    return LoggedAnswer(at=now(), value=value, is_repeat=result.earlier_call is not None)
