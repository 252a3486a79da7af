"""A write on its way through the journal."""

import uuid
from dataclasses import dataclass
from datetime import timedelta

from trunkline.calls.call import Cleared
from trunkline.calls.identity import fingerprint as fingerprint_of
from trunkline.store.rows import Earlier, Identity
from trunkline_common.json_values import Json, digest


@dataclass
class Write:
    """A call that changes something, with what the journal knows it by."""

    call: Cleared
    identity: Identity
    idempotency_value: str | None
    look_first: bool
    """Otherwise `begin`, which looks too, is tried at once."""
    former_identities: tuple[Identity, ...] = ()
    """What it would have been on each server that its own may be a renaming of."""
    resumes: Earlier | None = None
    """The unknown write that this one sends again, under the same idempotency value."""

    @property
    def id(self) -> str:
        return self.call.trail.id

    @property
    def sent_value(self) -> str | None:
        return self.resumes.idempotency_value if self.resumes else self.idempotency_value

    @property
    def arguments(self) -> Json:
        name = self.call.tool.idempotency_key
        return self.call.arguments | ({name: self.sent_value} if name else {})


def new_write(call: Cleared, hold_seconds: float, *, look_first: bool) -> Write:
    tool, who, place = call.tool, call.caller.principal.name, call.take_place()
    formers = [fingerprint_of(who, tool, call.arguments, id_) for id_ in tool.server.former_ids]
    own, *others = (
        _identity(call, one, place, hold_seconds) for one in [call.fingerprint, *formers]
    )
    value = str(uuid.uuid4()) if own.idempotent else None
    return Write(call, own, value, look_first or bool(others), tuple(others))


def _identity(call: Cleared, fingerprint: str, place: int, hold_seconds: float) -> Identity:
    caller = call.caller
    batch = caller.batch or caller.key
    return Identity(
        fingerprint,
        retry_key=f"{fingerprint[:32]}/{place}",
        replay_key=None if caller.key is None else digest([fingerprint, caller.key, place]),
        batch=batch and digest(batch)[:32],
        arrived=caller.arrived,
        hold=timedelta(seconds=hold_seconds),
        joins=not call.tool.settings.repeatable,
        idempotent=call.tool.idempotency_key is not None,
        retried=frozenset(caller.retried),
    )
