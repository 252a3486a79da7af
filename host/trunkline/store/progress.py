"""How far each workflow or piece of code got. One call at a time continues it, under a lease."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from trunkline.store.retries import (
    CLOCK,
    KEPT_AFTER_WRITE,
    Ending,
    ProgressRequest,
    is_timed_like_a_retry,
    was_running_at,
)
from trunkline.store.rows import LEASE, new_id, now
from trunkline.store.tables import code_calls, workflows
from trunkline_common.database import UtcDateTime

_c = workflows.c


def _can_continue(since: object, moment: object) -> sa.ColumnElement[bool]:
    return (_c.updated > since) | (_c.kept_until > moment)


_WITH_KEY = workflows.select().where(_c.id == sa.bindparam("id"))

_IS_OF_OTHER_MESSAGE = _c.arrived.is_distinct_from(sa.bindparam("arrived"))
_HAS_JUST_ENDED = _c.ended >= sa.bindparam("arrived")
_IDENTICAL = sa.select(_c.id).where(
    _c.fingerprint == sa.bindparam("fingerprint"), _IS_OF_OTHER_MESSAGE
)
# Each part is one range of an index, so the many calls that finished earlier are not read.
_CANDIDATES = sa.union_all(
    sa.select(_c.id).where(_c.id.in_([sa.bindparam("id"), sa.bindparam("awaited")])),
    _IDENTICAL.where(_c.finished.is_(None)),
    _IDENTICAL.where(_c.finished == sa.false()),
    _IDENTICAL.where(_c.finished == sa.true(), _HAS_JUST_ENDED),
)
_WITHOUT_KEY = (
    workflows.select()
    .where(
        _c.id.in_(_CANDIDATES),
        _IS_OF_OTHER_MESSAGE,
        _c.finished.is_not(True) | _HAS_JUST_ENDED | (_c.id == sa.bindparam("awaited")),
        _can_continue(
            sa.bindparam("since", type_=UtcDateTime), sa.bindparam("now", type_=UtcDateTime)
        ),
    )
    .order_by(_c.updated)
)


@dataclass(frozen=True)
class ProgressClaim:
    """The store's answer to a `ProgressRequest`: what to do, and with which progress."""

    action: Literal["run", "wait", "join"]
    id: str
    data: str
    earlier_call: str | None = None
    finished: bool = False


class ProgressTable:
    """The queries on stored progress, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def claim(self, call: ProgressRequest, fresh: str) -> ProgressClaim:
        """Continue a workflow that stopped, wait for or join a running one, or start `fresh`."""
        values = {
            "id": call.id,
            "fingerprint": call.fingerprint,
            "arrived": call.arrived,
            "awaited": call.awaited,
            "since": call.since,
            "now": now(),
        }
        rows = self._conn.execute(_WITH_KEY if call.keyed else _WITHOUT_KEY, values).all()
        claims = [claim for row in rows if (claim := _claim_on(row, call))]
        claim = min(claims, key=lambda one: ("join", "wait", "run").index(one.action), default=None)
        mine = {"owner": call.call_id, "arrived": call.arrived, "updated": now()}
        mine |= {"lease": now() + LEASE, "ended": None, "finished": None, "clock": CLOCK}
        if claim is None:
            claim = ProgressClaim("run", call.id if call.keyed else new_id("flow"), fresh)
            new = {
                "id": claim.id,
                "data": fresh,
                "fingerprint": call.fingerprint,
                "keyed": call.keyed,
            }
            self._conn.execute(workflows.insert(), mine | new)
        elif claim.action == "run":
            self._conn.execute(workflows.update().where(_c.id == claim.id), mine)
        elif claim.action == "join":  # a retry that overtook its original is its only retry
            later = workflows.update().where(_c.id == claim.id, _c.arrived > call.arrived)
            self._conn.execute(later.values(arrived=call.arrived))
        return claim

    def save(self, id_: str, owner: str, data: str | None, has_written: bool) -> bool:
        """False if another call has taken over. With no `data`, that stays as it is."""
        kept_until = now() + KEPT_AFTER_WRITE if has_written else None
        values = {"updated": now(), "lease": now() + LEASE, "kept_until": kept_until}
        return self._change(id_, owner, **values, **({} if data is None else {"data": data}))

    def save_calls(self, id_: str, calls: dict[int, str] | None) -> None:
        """Add or replace some of the calls of code. If `calls` is None, all are removed."""
        own = code_calls.delete().where(code_calls.c.progress_id == id_)
        if calls is None:
            self._conn.execute(own)
        elif calls:
            rows = [{"progress_id": id_, "number": n, "data": call} for n, call in calls.items()]
            replaced = own.where(code_calls.c.number == sa.bindparam("which"))
            self._conn.execute(replaced, [{"which": number} for number in calls])
            self._conn.execute(code_calls.insert(), rows)

    def calls_of(self, id_: str) -> list[tuple[int, str]]:
        query = sa.select(*code_calls.c["number", "data"]).where(code_calls.c.progress_id == id_)
        return [(row.number, row.data) for row in self._conn.execute(query)]

    def renew(self, id_: str, owner: str) -> None:
        running = workflows.update().where(_c.id == id_, _c.owner == owner, _c.lease.is_not(None))
        self._conn.execute(running.values(lease=now() + LEASE, updated=now()))

    def release(self, id_: str, owner: str, ending: Ending) -> None:
        values: dict[str, object] = {"lease": None, "updated": now()}
        values["ended"] = None if ending == "no result" else now()
        values["finished"] = ending == "finished"
        if ending in ("failed", "finished"):
            values["kept_until"] = None
        self._change(id_, owner, **values)

    def purge_finished(self, before: datetime) -> None:
        """Those with a key stay, for its replays."""
        old = _c.keyed.is_not(True) & _c.finished.is_(True) & (_c.updated < before)
        self._conn.execute(workflows.delete().where(old))

    def purge(self, before: datetime) -> None:
        self._conn.execute(workflows.delete().where(_c.updated < before))

    def purge_calls(self, before: datetime) -> None:
        """Those of code that is gone, or that has no key and stopped too long ago to continue."""
        can_continue = _c.keyed.is_(True) | _can_continue(before, now())
        kept = sa.select(_c.id).where(_c.id == code_calls.c.progress_id, can_continue)
        self._conn.execute(code_calls.delete().where(~kept.exists()))

    def _change(self, id_: str, owner: str, **values: object) -> bool:
        mine = workflows.update().where(_c.id == id_, _c.owner == owner)
        return self._conn.execute(mine.values(values)).rowcount == 1


def _claim_on(row: sa.Row[Any], call: ProgressRequest) -> ProgressClaim | None:
    """None if the stored workflow is a separate call's."""

    def claim(action: Literal["run", "wait", "join"]) -> ProgressClaim:
        return ProgressClaim(action, row.id, row.data, row.owner, bool(row.finished))

    running = row.lease is not None and row.lease > now()
    if call.keyed:
        return claim("wait" if running else "run")
    if row.id in call.taken:
        return None
    awaited = row.id == call.awaited
    if running or was_running_at(
        call.arrived, ended=row.ended, clock=row.clock, was_seen_running=awaited
    ):
        retries = call.may_be_retry and is_timed_like_a_retry(
            call.arrived, row.arrived, other_has_key=bool(row.keyed)
        )
        return claim("wait" if running else "join") if retries or awaited else None
    if awaited and row.keyed:  # its host died, and this retry finishes it
        return claim("run")
    return None if row.finished or row.keyed else claim("run")
