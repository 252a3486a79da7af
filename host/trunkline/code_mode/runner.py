"""A call of `run_code`. Code grants nothing: each of its calls is a call of its caller's."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import partial
from weakref import WeakValueDictionary

from trunkline.calls.audit_log import AuditLog
from trunkline.calls.authorizer import Authorizer
from trunkline.calls.call import AuthorizedCall
from trunkline.calls.children import ChildCalls, RunCall
from trunkline.calls.long_results import LongResults
from trunkline.calls.progress import OpenProgress, open_progress
from trunkline.calls.resolver import check_may_see_result
from trunkline.catalog.personal_catalog import Catalogs
from trunkline.code_mode.call_log import CallLog, CodeProgress
from trunkline.code_mode.clock import CodeClock
from trunkline.code_mode.code_calls import CodeCalls
from trunkline.code_mode.errors import CodeStopped
from trunkline.code_mode.execution import Execution
from trunkline.code_mode.limits import MAX_PROGRAMS, MAX_PROGRAMS_OF_PERSON
from trunkline.code_mode.results import (
    TryReport,
    describe_reuse,
    make_failure,
    make_result,
    value_text,
)
from trunkline.code_mode.sandbox import Sandbox, SandboxUnavailable
from trunkline.code_mode.source import prepare_source
from trunkline.guard.failures import must_wait
from trunkline.guard.reasons import hide_store_reason, may_see_reasons
from trunkline.sources.result import Result
from trunkline.store.retries import Ending
from trunkline.store.rows import now
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure

log = logging.getLogger(__name__)

_is_in_code: ContextVar[bool] = ContextVar("code", default=False)


class CodeRunner:
    """The built-in tool `run_code`. Code that stopped goes on when the same call is made again."""

    def __init__(
        self,
        catalogs: Catalogs,
        store: Store,
        authorizer: Authorizer,
        audit_log: AuditLog,
        long_results: LongResults,
        run_call: RunCall,
    ) -> None:
        self._catalogs, self._store, self._authorizer = catalogs, store, authorizer
        self._audit_log, self._long_results, self._run_call = audit_log, long_results, run_call
        self._sandbox = Sandbox()
        self._slots = asyncio.Semaphore(MAX_PROGRAMS)
        self._slots_of_person = WeakValueDictionary[str, asyncio.Semaphore]()

    async def run(self, call: AuthorizedCall) -> Result:
        if _is_in_code.get():
            raise Failure(Code.INVALID_ARGUMENT, "Code cannot run other code. Use a function.")
        token = _is_in_code.set(True)
        try:
            async with open_progress(self._store, call, CodeProgress, may_be_retry=True) as opened:
                if not opened.joined:
                    return await self._run_or_replay(call, opened)
                if opened.progress.result and opened.progress.may_be_retried:
                    return await self._replay(call, opened)
            # The call that this one waited for left nothing that must not be repeated.
            async with open_progress(self._store, call, CodeProgress, may_be_retry=False) as opened:
                return await self._run_or_replay(call, opened)
        finally:
            _is_in_code.reset(token)

    async def close(self) -> None:
        await self._sandbox.close()

    async def _replay(self, call: AuthorizedCall, opened: OpenProgress[CodeProgress]) -> Result:
        await self._check_may_see(call, opened.progress.tools)
        assert opened.earlier_call and opened.progress.result
        how = "joined" if opened.joined else "replayed"
        call.trace.relate(how, opened.earlier_call)
        result = Result.from_server(call.masks.credentials.answer(opened.progress.result))
        return result.not_run_again(how, opened.earlier_call)

    async def _run_or_replay(
        self, call: AuthorizedCall, opened: OpenProgress[CodeProgress]
    ) -> Result:
        if opened.progress.is_finished:
            opened.ending = "finished"
            return await self._replay(call, opened)
        call_log = await CallLog.load(opened)
        await self._check_may_see(call, opened.progress.tools | call_log.tools)
        if call_log.entries and opened.earlier_call:
            call.trace.relate("continued", opened.earlier_call)
        else:
            opened.progress.began = now()
        reuse, printed = describe_reuse(call_log), list[str]()
        try:
            value = await self._execute(call, opened.progress, call_log, printed)
        except CodeStopped as stop:
            failure = await make_failure(
                stop,
                TryReport("".join(printed), call_log.writes, reuse),
                partial(self._long_results.keep, call.actor),
                has_run_keys=call.caller.run_inner_write is not None,
            )
            result = Result.failed(failure)
        else:
            result = make_result(value, TryReport("".join(printed), call_log.writes, reuse))
        # If this fails, the same call goes on from what was stored before the last write.
        with suppress(Failure):
            opened.ending = await self._store_ending(call, opened, call_log, result)
        return result

    async def _execute(
        self, call: AuthorizedCall, progress: CodeProgress, call_log: CallLog, printed: list[str]
    ) -> str:
        """The code's value as text. Whatever else ends it is raised as `CodeStopped`."""
        source = prepare_source(call.arguments["code"])
        limits, execution = call.policy.settings.limits, None
        clock = CodeClock(
            progress.began, timedelta(seconds=progress.utc_offset), limits.code_seconds
        )
        children = ChildCalls(self._run_call, call, progress)
        catalog = await self._catalogs.of(call.actor.person)
        code_calls = CodeCalls(
            call, children, progress, call_log, catalog, self._authorizer, self._audit_log
        )
        loading = self._sandbox.load(
            source,
            seconds=limits.code_seconds,
            clock=clock,
            seed=progress.seed,
            printed=printed,
        )
        try:
            async with self._slot(call), loading as program:
                execution = Execution(program, code_calls, clock, limits.code_calls)
                return await value_text(await execution.run())
        except SandboxUnavailable as error:
            log.warning("the sandbox for code did not start: %s", error)
            why = f": {str(error).rstrip('.')}" if may_see_reasons(call.actor) else ""
            failure = Failure(Code.UNAVAILABLE, f"Its sandbox did not start{why}.")
            raise CodeStopped(failure) from None
        except Failure as failure:
            raise CodeStopped(hide_store_reason(call.actor, failure)) from None
        finally:
            if execution:
                code_calls.record_unsent(execution.made)

    async def _store_ending(
        self,
        call: AuthorizedCall,
        opened: OpenProgress[CodeProgress],
        call_log: CallLog,
        result: Result,
    ) -> Ending:
        progress = opened.progress
        waits = result.error is not None and must_wait(result.error)
        written = [one for one in call_log.writes if one.may_have_written]
        if not waits and not written:
            # The same call starts anew, even with the same key: what it read may have changed.
            opened.progress = CodeProgress()
            await call_log.clear(has_written=False)
            return "finished"
        for_key = call.caller.key is not None
        progress.result = self._audit_log.stored_result(call.trace, result, for_key=for_key)
        progress.tools, progress.is_finished = call.trace.inner_tools, result.error is None
        progress.may_be_retried = not (written and all(one.is_repeatable for one in written))
        if progress.is_finished:
            await call_log.clear(has_written=True)
            return "finished"
        if not waits:
            call_log.forget_after_last_write()
        await call_log.store_at_stop()
        return "waiting" if waits else "failed"

    async def _check_may_see(self, call: AuthorizedCall, tools: set[str]) -> None:
        """For the tools whose results an earlier try has stored."""
        catalog = await self._catalogs.of(call.actor.person)
        for name in sorted(tools):
            await check_may_see_result(catalog, call.actor, name)
        call.trace.inner_tools |= tools

    @asynccontextmanager
    async def _slot(self, call: AuthorizedCall) -> AsyncGenerator[None]:
        """One person's programs cannot take all the workers."""
        person, seconds = call.actor.person, call.policy.settings.limits.code_seconds
        own = self._slots_of_person.setdefault(person, asyncio.Semaphore(MAX_PROGRAMS_OF_PERSON))
        async with AsyncExitStack() as slots:
            try:
                async with asyncio.timeout(seconds):
                    await slots.enter_async_context(own)
                    await slots.enter_async_context(self._slots)
            except TimeoutError:
                message = (
                    f"It waited {seconds:g} s for other code, which runs or waits for a person."
                )
                raise Failure(Code.UNAVAILABLE, message) from None
            yield
