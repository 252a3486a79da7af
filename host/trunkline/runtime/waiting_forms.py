"""Forms that wait for an approval. Any console sends one as soon as it is approved."""

import asyncio
import json
import logging
from contextlib import suppress
from typing import TYPE_CHECKING

from trunkline.calls.call import Call, Caller
from trunkline.guard.failures import FailureDetails, denied
from trunkline.guard.permissions import Actor
from trunkline.runtime.runtime import Runtime
from trunkline.sources.result import Result, text_block
from trunkline.store.forms import StoredForm
from trunkline.store.rows import LEASE, LEASE_RENEWAL_SECONDS, CredentialKey, now
from trunkline_common.errors import Code, Failure, TrunklineError, UsageError
from trunkline_common.json_values import Json, compact_json, digest

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

log = logging.getLogger(__name__)

CLIENT = "console"
_POLL_SECONDS = 1
_MAX_SENDING = 8
_MAX_RESULT_CHARS = 1_000_000


class WaitingForms:
    """Keeps the arguments of such forms, encrypted, and makes each call as its own person."""

    def __init__(self, runtime: Runtime) -> None:
        """From now on it sends the forms that any process approves."""
        self._runtime, self._store = runtime, runtime.store
        self._sending: dict[str, asyncio.Task[None]] = {}
        self._polling = asyncio.create_task(self._poll())

    def is_busy(self) -> bool:
        return bool(self._sending)

    async def add(
        self, actor: Actor, tool: str, arguments: Json, key: str, approval_id: str
    ) -> StoredForm:
        id_ = form_id(actor, tool, arguments, key)
        try:
            encrypted = self._runtime.credentials.cipher.encrypt(
                CredentialKey(actor.person, "form", id_), json.dumps(arguments)
            )
        except Failure as failure:
            log.warning("a form will not be sent by itself: %s", failure)
            encrypted = None
        form = StoredForm(
            id=id_,
            person=actor.person,
            principal=actor.principal.name,
            tool=tool,
            key=key,
            request=digest([tool, arguments]),
            arguments=encrypted,
            approval_id=approval_id,
            updated=now(),
        )
        await self._store.write(lambda t: t.forms.put(form))
        return form

    async def find(self, actor: Actor, id_: str) -> StoredForm | None:
        """Only its own person finds a form."""
        form = await self._store.read(lambda t: t.forms.get(id_))
        return form if form and form.person == actor.person else None

    async def of_approvals(self, ids: list[str]) -> dict[str, StoredForm]:
        return await self._store.read(lambda t: t.forms.of_approvals(ids))

    async def others_of(self, form: StoredForm) -> list[StoredForm]:
        return await self._store.read(lambda t: t.forms.others_of(form))

    async def never_decided(self, actor: Actor, limit: int) -> list[StoredForm]:
        return await self._store.read(lambda t: t.forms.never_decided(actor.person, limit))

    def arguments_of(self, form: StoredForm) -> Json | None:
        """None if they are no longer kept, or were encrypted with a key that this host lacks."""
        place, text = CredentialKey(form.person, "form", form.id), None
        with suppress(Failure):
            text = form.arguments and self._runtime.credentials.cipher.decrypt(
                place, form.arguments
            )
        return json.loads(text) if text else None

    async def try_again(self, form: StoredForm) -> None:
        """For one that could not be sent, so that its approval is still unused."""
        await self._store.write(lambda t: t.forms.clear_result(form))

    async def send_approved(self, wait_seconds: float = 0, approval_id: str = "") -> None:
        """Start sending what is approved, and wait that long for the form of one approval."""
        for form in await self._store.read(lambda t: t.forms.due(1000)):
            is_room = len(self._sending) < _MAX_SENDING
            if is_room and form.approval_id not in self._sending:
                self._start(form)
        if task := self._sending.get(approval_id):
            await asyncio.wait([task], timeout=wait_seconds)

    async def close(self) -> None:
        """A form that is stopped here is sent again under its key, so it still runs only once."""
        tasks = [self._polling, *self._sending.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(Failure):
                await self.send_approved()

    def _start(self, form: StoredForm) -> None:
        if (arguments := self.arguments_of(form)) is not None:
            task = asyncio.create_task(self._send_if_free(form, arguments))
            self._sending[form.approval_id] = task
            task.add_done_callback(lambda _: self._sending.pop(form.approval_id))

    async def _send_if_free(self, form: StoredForm, arguments: Json) -> None:
        try:
            if await self._store.write(lambda t: t.forms.claim(form, now() + LEASE)):
                renewing = asyncio.create_task(self._renew_lease(form))
                try:
                    await self._keep_result(form, await self._call(form, arguments))
                finally:
                    renewing.cancel()
        except TrunklineError as failure:
            log.warning("a form will be sent again, under its key: %s", failure)

    async def _renew_lease(self, form: StoredForm) -> None:
        while True:
            await asyncio.sleep(LEASE_RENEWAL_SECONDS)
            self._store.write_soon(lambda t: t.forms.renew(form, now() + LEASE))

    async def _call(self, form: StoredForm, arguments: Json) -> Result:
        try:
            actor = self._runtime.actor(form.principal, form.person, CLIENT)
        except UsageError:
            return Result.failed(denied(f"{form.person} no longer has access."))
        return await self._runtime.pipeline.run(Call(Caller(actor, form.key), form.tool, arguments))

    async def _keep_result(self, form: StoredForm, result: Result) -> None:
        failure = result.error
        if failure and failure.code is Code.APPROVAL_REQUIRED:
            awaited = FailureDetails.of(failure).approval_id
            if awaited and awaited != form.approval_id:
                await self._wait_again(form, awaited)
                return
        raw = self._runtime.policy.masks.of(form.person).for_record.answer(result.raw)
        if len(compact_json(raw)) > 2 * _MAX_RESULT_CHARS:
            # One character more than a page shows, so that the page says that it is cut.
            raw = {"content": [text_block(Result(raw).text[: _MAX_RESULT_CHARS + 1])]}

        def finish(t: "Transaction") -> None:
            t.forms.finish(form, raw, keep_arguments=failure is not None)
            if failure is None or failure.code is Code.OUTCOME_UNKNOWN:
                t.approvals.mark_used(form.approval_id)

        await self._store.write(finish)

    async def _wait_again(self, form: StoredForm, approval_id: str) -> None:
        """If the first approval was withdrawn just as it was sent, it must not be asked anew."""
        first = await self._store.read(lambda t: t.approvals.get(form.approval_id))
        if first and first.status == "withdrawn" and first.call_id is None:
            actor = self._runtime.actor(form.principal, form.person, CLIENT)
            await self._runtime.approvals.withdraw(actor, approval_id)
        else:
            await self._store.write(lambda t: t.forms.wait_again(form, approval_id))


def form_id(actor: Actor, tool: str, arguments: Json, key: str) -> str:
    """The same for a form that is sent again with the same values."""
    return f"form_{digest([*actor.identity, tool, arguments, key])[:24]}"
