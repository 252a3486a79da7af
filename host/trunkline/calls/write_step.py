"""The steps of the pipeline that only a write takes."""

from trunkline.calls.approval_step import ApprovalStep
from trunkline.calls.cache import ReadCache
from trunkline.calls.call import AuthorizedCall
from trunkline.calls.duplicates import DuplicateCheck
from trunkline.calls.journal import Journal
from trunkline.calls.resolver import check_source_is_up
from trunkline.calls.unknown_outcomes import outcome_unknown
from trunkline.calls.writes import Write
from trunkline.catalog.catalog import Catalog
from trunkline.guard.reasons import start_error_for
from trunkline.guard.source_ids import load_source_id
from trunkline.registry.secrets import RESULT_LABEL
from trunkline.sources.result import Result
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, compact_json


class WriteStep:
    """Runs an authorized write at most once: replay or hold, approval, journal, send."""

    def __init__(
        self,
        catalog: Catalog,
        store: Store,
        duplicates: DuplicateCheck,
        approval_step: ApprovalStep,
        journal: Journal,
        cache: ReadCache,
    ) -> None:
        self._catalog, self._store, self._duplicates = catalog, store, duplicates
        self._approval_step, self._journal, self._cache = approval_step, journal, cache
        self._principals_before_persons: frozenset[str] | None = None

    async def run(self, call: AuthorizedCall) -> Result:
        _check_no_masked_secret(call.arguments)
        source = call.tool.source
        source_id = await load_source_id(source, self._catalog, self._store)
        write = Write.of(call, source_id, may_predate_persons=await self._may_predate_persons(call))
        # `begin` also checks for duplicates. An earlier check is needed only if a person would be
        # asked for nothing, or if the source is down or may have been renamed.
        has_other_names = write.former_identities or write.alias_identities
        check_duplicates = call.needs_approval or bool(source.error or has_other_names)
        while True:
            # This also sets `write.resends`, if the write is to be sent again under its old value.
            if check_duplicates and (
                earlier_result := await self._duplicates.replay_or_hold(write)
            ):
                return earlier_result
            _check_source_is_up(write)
            approval_id = await self._obtain_approval(write)
            call.check_again()
            if await self._journal.begin(write, approval_id):
                break
            check_duplicates = True  # an identical write is in the journal, or the approval is gone
        with self._cache.invalidating(source):
            result = await self._journal.send(write)
        if write.resends and not result.error:
            return result.not_run_again("resent", write.resends.id)
        return result

    async def _obtain_approval(self, write: Write) -> str | None:
        if (earlier := write.resends) is None:
            return await self._approval_step.obtain(write.call)
        # Sending again under the same idempotency value is the write that was approved.
        write.call.trace.approved_by = await self._store.read(
            lambda t: t.journal.approver_of(earlier.id)
        )
        return None

    async def _may_predate_persons(self, call: AuthorizedCall) -> bool:
        principal = call.actor.principal.name
        if call.actor.person == principal:
            return False
        if self._principals_before_persons is None:  # no later write adds to them
            self._principals_before_persons = await self._store.read(
                lambda t: t.journal.principals_before_persons()
            )
        return principal in self._principals_before_persons


def _check_no_masked_secret(arguments: Json) -> None:
    if label := RESULT_LABEL.search(compact_json(arguments)):
        raise Failure(
            Code.INVALID_ARGUMENT,
            f"Not run: {label[0]} stands for a secret that a result held, and writing it "
            "would destroy the true value. Leave that part out, or change only other parts.",
        )


def _check_source_is_up(write: "Write") -> None:
    tool, actor = write.call.tool, write.call.actor
    if write.resends and tool.source.error:
        reason = (
            f"no answer came, and now its server is down: {start_error_for(actor, tool.source)}"
        )
        raise outcome_unknown(tool, write.resends.id, reason)
    check_source_is_up(tool.source, actor)
