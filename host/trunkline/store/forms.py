"""The table of the console's forms that had to wait for an approval."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from trunkline.store.rows import now, storable
from trunkline.store.tables import approvals, forms
from trunkline_common.json_values import Json

_c = forms.c
_SELECT = sa.select(*(one for one in _c if one.name != "lease"))


@dataclass(frozen=True)
class StoredForm:
    """A call that a person asked for with a form, and that is made once it is approved."""

    id: str
    person: str
    principal: str
    tool: str
    key: str
    """Its idempotency key."""
    request: str
    """A digest of the tool and the arguments."""
    arguments: str | None
    """Encrypted. None once it was run."""
    approval_id: str
    updated: datetime
    result: Json | None = None
    """Of the last time that it was sent, masked as the record is."""


class FormTable:
    """The queries on forms, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def put(self, form: StoredForm) -> None:
        self._conn.execute(forms.delete().where(_c.id == form.id))
        self._conn.execute(forms.insert(), vars(form))

    def get(self, id_: str) -> StoredForm | None:
        return next(iter(self._all(_SELECT.where(_c.id == storable(id_)))), None)

    def of_approvals(self, ids: list[str]) -> dict[str, StoredForm]:
        query = _SELECT.where(_c.approval_id.in_(map(storable, ids))).order_by(_c.updated)
        return {form.approval_id: form for form in self._all(query)}

    def others_of(self, form: StoredForm) -> list[StoredForm]:
        """Those that were sent from the same page with other values, and still wait."""
        same_page = _c.key.startswith(f"{form.key.rpartition('/')[0]}/", autoescape=True)
        query = _SELECT.where(
            _c.person == form.person, _c.approval_id != form.approval_id, same_page
        )
        waits = (approvals.c.status == "pending") & (approvals.c.expires > now())
        return self._all(query.where(approvals.c.id == _c.approval_id, waits).limit(10))

    def never_decided(self, person: str, limit: int) -> list[StoredForm]:
        """Those whose request expired before anyone answered it, newest first."""
        waiting = (approvals.c.status != "pending") | (approvals.c.expires > now())
        is_alive = sa.exists().where(approvals.c.id == _c.approval_id, waiting)
        query = _SELECT.where(_c.person == person, _c.result.is_(None), ~is_alive)
        return self._all(query.order_by(_c.updated.desc()).limit(limit))

    def due(self, limit: int) -> list[StoredForm]:
        """Those that are approved and not sent, and those whose sender died."""
        status, is_valid = approvals.c.status, approvals.c.expires > now()
        is_approved = status.in_(["approved", "covered"]) & is_valid
        was_started = (status == "spent") & _c.lease.is_not(None)
        # Another call has used the approval of one of its steps. It asks for one of its own.
        has_steps = _c.tool.startswith("skills__", autoescape=True) | (_c.tool == "run_code")
        is_skill = (status == "spent") & is_valid & has_steps
        query = _SELECT.where(
            approvals.c.id == _c.approval_id, is_approved | was_started | is_skill
        )
        query = query.where(_c.result.is_(None), _c.arguments.is_not(None), _is_free())
        return self._all(query.order_by(approvals.c.decided).limit(limit))

    def claim(self, form: StoredForm, until: datetime) -> bool:
        """False if another process sends it, or has sent it."""
        free = _same_call(form).where(_c.result.is_(None), _is_free())
        return self._conn.execute(free.values(lease=until)).rowcount > 0

    def renew(self, form: StoredForm, until: datetime) -> None:
        self._conn.execute(_same_call(form).where(_c.lease.is_not(None)).values(lease=until))

    def wait_again(self, form: StoredForm, approval_id: str) -> None:
        """For a skill, whose next step needs an approval too."""
        waiting = {"approval_id": approval_id, "lease": None, "updated": now()}
        self._conn.execute(_same_call(form).values(waiting))

    def move(self, approval_id: str, to: str) -> None:
        waiting = forms.update().where(_c.approval_id == approval_id)
        self._conn.execute(waiting.values(approval_id=to, result=None, updated=now()))

    def finish(self, form: StoredForm, result: Json, *, keep_arguments: bool) -> None:
        values: Json = {"result": result, "lease": None, "updated": now()}
        if not keep_arguments:
            values["arguments"] = None
        self._conn.execute(_same_call(form).values(values))

    def clear_result(self, form: StoredForm) -> None:
        self._conn.execute(_same_call(form).where(_c.arguments.is_not(None)).values(result=None))

    def purge(self, before: datetime) -> None:
        is_open = sa.exists().where(approvals.c.id == _c.approval_id, approvals.c.expires > now())
        self._conn.execute(forms.delete().where(_c.updated < before, ~is_open))

    def _all(self, query: sa.Executable) -> list[StoredForm]:
        return [StoredForm(**row) for row in self._conn.execute(query).mappings()]


def _same_call(form: StoredForm) -> sa.Update:
    """Identical forms share one request for approval, so they are one call."""
    return forms.update().where(_c.approval_id == form.approval_id, _c.request == form.request)


def _is_free() -> sa.ColumnElement[bool]:
    return _c.lease.is_(None) | (_c.lease < now())
