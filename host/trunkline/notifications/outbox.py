"""Adding events to the store, for the places in the registry that want them."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from trunkline.registry.notify_settings import EventType, NotifySettings
from trunkline.registry.redaction import Redactor
from trunkline.store.rows import CANCELLED, UNKNOWN, Approval, Event, iso, now, storable
from trunkline.store.store import Store
from trunkline_common.json_values import Json, digest

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

_MAX_TEXT_CHARS, _MAX_TOOLS = 2000, 100
_APPROVAL_FIELDS = (
    *("id", "principal", "person", "tool", "summary", "status", "expires"),
    *("decided_by", "withdrawn_by", "reason", "standing_until"),
)
_CALL_FIELDS = ("id", "started", "principal", "person", "tool", "server")
# Another process may have stored the opposite in the meantime, so a state is stored again.
_STORE_UP_AGAIN = timedelta(seconds=5)
_STORE_DOWN_AGAIN = timedelta(minutes=10)
"""It is long, since a server may be down for one replica and up for the others."""


@dataclass(frozen=True)
class _StoredHealth:
    is_down: bool
    until: datetime


class Outbox:
    """Where events are put. It sends nothing, so it delays no call."""

    def __init__(
        self,
        store: Store,
        settings: Callable[[], list[NotifySettings]],
        mask_for: Callable[[str], Redactor],
    ) -> None:
        """`mask_for` gives the record's mask for what concerns a person."""
        self._store, self._settings, self._mask_for = store, settings, mask_for
        self._health: dict[str, _StoredHealth] = {}
        self.has_caused_event = False
        """If so, this process tries to send before it stops."""

    def destinations(self, type_: EventType | None = None) -> dict[str, list[NotifySettings]]:
        """The entries for each URL, by its digest, since a URL may hold a token."""
        found: dict[str, list[NotifySettings]] = {}
        for one in self._settings():
            if type_ is None or type_ in one.events:
                found.setdefault(digest(one.url)[:32], []).append(one)
        return found

    def add_approval(self, t: "Transaction", approval: Approval) -> None:
        """For one that was just requested, decided or withdrawn."""
        type_ = "approval.requested" if approval.status == "pending" else "approval.decided"
        row: Json = dict(approval.as_row())
        self._add(t, type_, {name: row[name] for name in _APPROVAL_FIELDS})

    def add_unknown_write(self, t: "Transaction", call_id: str) -> None:
        if call := t.calls.get(call_id):
            data = {name: call[name] for name in _CALL_FIELDS}
            self._add(
                t, "outcome.unknown", data | {"reason": call["answer"] or call["note"]}, call_id
            )

    def note_call_status(self, status: str) -> None:
        """The dispatcher finds unknown outcomes itself, but must know to look before it stops."""
        if status in (UNKNOWN, CANCELLED):
            self.has_caused_event = True

    def note_pin_change(self, server: str, changes: dict[str, tuple[Json | None, Json]]) -> None:
        """Each tool has its pinned and its new definition. Each change is announced once."""

        def add(t: "Transaction") -> None:
            tools: list[str] = []
            for name, (pinned, new) in sorted(changes.items()):
                subject = f"pin {digest([server, name])[:32]}"
                if t.notifications.mark_change(subject, digest(pinned)[:32], digest(new)[:32]):
                    tools.append(name[:200])
            if tools:
                self._add(t, "pin.changed", {"server": server, "tools": tools[:_MAX_TOOLS]})

        if self.destinations("pin.changed"):
            self._add_soon(add)

    def note_health(self, server: str, error: str | None) -> None:
        """An outage is announced once, however many calls and processes meet it."""
        is_down, last = error is not None, self._health.get(server)
        if last and last.is_down == is_down and now() < last.until:
            return
        if not self.destinations("server.down"):
            return
        once = f"down {server}"
        if is_down:
            self._health[server] = _StoredHealth(True, now() + _STORE_DOWN_AGAIN)
            data = {"server": server, "reason": error}
            self._add_soon(lambda t: self._add(t, "server.down", data, once))
        else:
            self._health[server] = _StoredHealth(False, now() + _STORE_UP_AGAIN)
            self._store.write_soon(lambda t: t.notifications.allow_again(once))

    def _add_soon(self, job: Callable[["Transaction"], None]) -> None:
        self.has_caused_event = True
        self._store.write_soon(job)

    def _add(self, t: "Transaction", type_: EventType, data: Json, once: str | None = None) -> None:
        if not (destinations := self.destinations(type_)):
            return
        mask = self._mask_for(data.get("person", ""))
        masked = {
            name: storable(mask.text(data[name])[:_MAX_TEXT_CHARS])
            for name in ("summary", "reason")
            if data.get(name)
        }
        event: Event = {"type": type_, "timestamp": iso(now()), "data": data | masked}
        t.notifications.add(event, destinations, once)
        self.has_caused_event = True
