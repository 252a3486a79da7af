"""A write, with the values by which the journal recognises a repeat of it."""

import uuid
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Self

from trunkline.calls.call import AuthorizedCall
from trunkline.calls.identity import fingerprint
from trunkline.catalog.tool import Tool
from trunkline.store.locks import Locks, journal_lock
from trunkline.store.retries import EarlierWrite, WriteIdentity
from trunkline.store.rows import StoredId
from trunkline_common.json_values import Json, digest


@dataclass
class Write:
    """An authorized call that changes something."""

    call: AuthorizedCall
    identity: WriteIdentity
    idempotency_value: str | None
    """The UUID for the tool's `idempotency_key` argument, if it has one."""
    former_identities: tuple[WriteIdentity, ...] = ()
    """Its identity on each source that its own may be a renaming of, and before persons.

    Also its identity from before its tool had to share its name.
    """
    alias_identities: tuple[WriteIdentity, ...] = ()
    """Its identity under each other name of its source."""
    resends: EarlierWrite | None = None
    """The unknown write that this one sends again, under the same idempotency value."""

    @classmethod
    def of(cls, call: AuthorizedCall, source_id: StoredId, *, may_predate_persons: bool) -> Self:
        """If it `may_predate_persons`, the journal may have it under its principal's name."""
        position, actor = call.take_position(), call.actor

        def identity_as(person: str, source: str, tool: Tool = call.tool) -> WriteIdentity:
            former = fingerprint(person, tool, call.requested_arguments, source)
            return _identity(call, former, position)

        identity = _identity(call, call.fingerprint, position)
        former_identities = [identity_as(actor.person, id_) for id_ in source_id.former_ids]
        all_ids = (source_id.id, *source_id.former_ids, *source_id.alias_ids)
        if former_tool := call.tool.under_shared_name:
            former_identities += [identity_as(actor.person, id_, former_tool) for id_ in all_ids]
        if may_predate_persons:
            former_identities += [
                replace(identity_as(actor.principal.name, id_), only_before_persons=True)
                for id_ in all_ids
            ]
        value = str(uuid.uuid4()) if identity.idempotent else None
        aliases = tuple(identity_as(actor.person, id_) for id_ in source_id.alias_ids)
        return cls(call, identity, value, tuple(former_identities), aliases)

    @property
    def id(self) -> str:
        return self.call.trace.id

    @property
    def lock(self) -> Locks:
        return journal_lock(self.identity.fingerprint)

    @property
    def sent_value(self) -> str | None:
        return self.resends.idempotency_value if self.resends else self.idempotency_value

    @property
    def arguments(self) -> Json:
        name = self.call.tool.idempotency_key
        return self.call.arguments | ({name: self.sent_value} if name else {})


def _identity(call: AuthorizedCall, fingerprint: str, position: int) -> WriteIdentity:
    caller = call.caller
    batch = caller.batch or caller.key
    return WriteIdentity(
        fingerprint,
        retry_key=f"{fingerprint[:32]}/{position}",
        replay_key=None if caller.key is None else digest([fingerprint, caller.key, position]),
        batch=digest(batch)[:32] if batch else None,
        arrived=caller.arrived,
        hold=timedelta(seconds=call.policy.settings.limits.hold_seconds),
        may_be_retry=not call.tool.settings.repeatable,
        idempotent=call.tool.idempotency_key is not None,
        original_arrivals=frozenset(caller.original_arrivals),
    )
