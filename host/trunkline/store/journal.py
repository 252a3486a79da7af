"""The journal of writes: the rows of the record that hold back or answer a repeat."""

import sqlalchemy as sa

from trunkline.store.prepared import Prepared
from trunkline.store.rows import LEASE, OK, RUNNING, UNKNOWN, Earlier, Identity, now
from trunkline.store.tables import calls
from trunkline_common.json_values import Json

_c = calls.c
_EARLIER = sa.select(
    *_c["id", "status", "holds", "lease", "replay_key", "idempotency_value", "result"]
).where((_c.holds == sa.bindparam("fingerprint")) | (_c.replay_key == sa.bindparam("key")))
_ANY_EARLIER = Prepared(_EARLIER)
_INSERT = Prepared(calls.insert())
_UPDATE_OPEN = Prepared(
    calls.update().where(
        _c.id == sa.bindparam("which"), (_c.status == RUNNING) | (_c.status == UNKNOWN)
    )
)
_DEAD_HOST = "its host stopped before an answer came"


class Journal:
    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def earlier(self, write: Identity) -> Earlier | None:
        """The entry that decides a write's fate: an answer, else one under way, else a doubt."""
        moment, found = now(), list[Earlier]()
        wanted = {"fingerprint": write.fingerprint, "key": write.replay_key}
        if not _ANY_EARLIER.run(self._conn, wanted).fetchall():
            return None
        for row in self._conn.execute(_EARLIER, wanted):
            status = UNKNOWN if row.status == RUNNING and row.lease < moment else row.status
            same_key = write.replay_key is not None and row.replay_key == write.replay_key
            # Once an outcome is unknown, the lease says since when.
            if same_key or status == RUNNING or row.lease + write.hold > moment:
                holds, value = row.holds is not None, row.idempotency_value
                found.append(Earlier(row.id, status, same_key, holds, value, row.result))
        order = {RUNNING: 1, UNKNOWN: 2}
        return min(found, key=lambda e: (order.get(e.status, 0), not e.same_key), default=None)

    def begin(self, row: Json, write: Identity, idempotency_value: str | None) -> None:
        entry = {
            "holds": write.fingerprint,
            "replay_key": write.replay_key,
            "idempotency_value": idempotency_value,
            "lease": now() + LEASE,
        }
        _INSERT.run(self._conn, row | entry)

    def has(self, id_: str) -> bool:
        """False for a call that is only on record, such as one that was held."""
        return self._conn.scalar(sa.select(_c.lease).where(_c.id == id_)) is not None

    def holding(self, id_: str) -> bool:
        return self._conn.scalar(sa.select(_c.holds).where(_c.id == id_)) is not None

    def withdraw(self, id_: str) -> None:
        """Undo `begin`, for a caller who left before it returned."""
        self._conn.execute(calls.delete().where(_c.id == id_, _c.holds.is_not(None)))

    def renew(self, id_: str) -> None:
        self._update(id_, {"lease": now() + LEASE})

    def doubt(self, id_: str, outcome: Json) -> None:
        self._update(id_, outcome | {"status": UNKNOWN, "lease": now()})

    def answer(self, id_: str, outcome: Json, result: Json | None) -> bool:
        """Close an open entry, with the result that its key replays."""
        return self._update(id_, outcome | {"holds": None, "result": result})

    def answer_late(self, id_: str, outcome: Json, result: Json, write: Identity) -> None:
        """Its caller was told "unknown" and may try again, so it keeps the result for them.

        The server's word outweighs a person's guess that it was not applied.
        """
        kept = {"holds": write.fingerprint, "replay_key": write.replay_key, "result": result}
        unconfirmed = calls.update().where(_c.id == id_, _c.status != OK)
        self._conn.execute(unconfirmed, outcome | kept)

    def hand_over(self, id_: str, row: Json, write: Identity, result: Json) -> None:
        """A repeat took an earlier write's result. Its own key now replays that too."""
        self._conn.execute(calls.update().where(_c.id == id_).values(holds=None))
        _INSERT.run(self._conn, row | {"replay_key": write.replay_key, "result": result})

    def void(self, id_: str, outcome: Json) -> bool:
        """Close an entry whose write did not happen, so that its key is free again."""
        return self._update(id_, outcome | {"holds": None, "replay_key": None})

    def release(self, id_: str, note: str) -> None:
        """Leave the outcome unknown, but let an identical write through."""
        self._update(id_, {"holds": None, "note": note})

    def tries_of(self, id_: str) -> list[str]:
        """The open entries that sent one write, under one idempotency value."""
        row = self._conn.execute(
            sa.select(_c.holds, _c.idempotency_value).where(_c.id == id_)
        ).first()
        if row is None or row.holds is None or row.idempotency_value is None:
            return [id_]
        same = (_c.holds == row.holds) & (_c.idempotency_value == row.idempotency_value)
        return list(self._conn.scalars(sa.select(_c.id).where(same)))

    def confirm(self, id_: str, note: str, result: Json) -> None:
        """The write happened, which settles every try of it."""
        for one in self.tries_of(id_):
            self.answer(one, {"status": OK, "note": note, "answer": None}, result)

    def expire_leases(self) -> None:
        lapsed = calls.update().where(_c.status == RUNNING, _c.lease < now())
        self._conn.execute(lapsed.values(status=UNKNOWN, note=_DEAD_HOST))

    def _update(self, id_: str, values: Json) -> bool:
        return _UPDATE_OPEN.run(self._conn, values | {"which": id_}).rowcount == 1
