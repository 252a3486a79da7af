"""Adding events to the store, for the places in the registry that want them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from trunkline.registry.notify_settings import EventType, NotifySettings
from trunkline.registry.redaction import Redactor
from trunkline.store.rows import CANCELLED, UNKNOWN, Approval, Event, iso, now, storable
from trunkline.store.store import Store
from trunkline_common.json_values import Json, digest

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

_MAX_TEXT_CHARS = 2000
_APPROVAL_FIELDS = (
    *("id", "principal", "person", "tool", "summary", "status", "expires"),
    *("decided_by", "withdrawn_by", "reason", "standing_until"),
)
_CALL_FIELDS = ("id", "started", "principal", "person", "tool", "server")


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
        self._is_down: dict[str, bool] = {}
        self.has_news = False
        """Whether this process has added an event since the sender last looked."""

    def destinations(self, type_: EventType | None = None) -> dict[str, NotifySettings]:
        """By a digest of the URL, since that may hold a token."""
        wanted = (one for one in self._settings() if type_ is None or type_ in one.events)
        return {digest(one.url)[:32]: one for one in wanted}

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
        self.has_news |= status in (UNKNOWN, CANCELLED)

    def note_pin_change(self, server: str, changes: dict[str, tuple[Json | None, Json]]) -> None:
        """Each tool has its pinned and its new definition. All processes announce that once."""
        if self.destinations("pin.changed"):
            data = {"server": server, "tools": [name[:200] for name in sorted(changes)[:100]]}
            self._add_soon("pin.changed", data, digest([server, changes]))

    def note_health(self, server: str, error: str | None) -> None:
        """An outage is announced once, however many calls and processes meet it."""
        is_down, once = error is not None, f"down {server}"
        if self._is_down.get(server) == is_down or not self.destinations("server.down"):
            return
        self._is_down[server] = is_down
        if is_down:
            self._add_soon("server.down", {"server": server, "reason": error}, once)
        else:
            self._store.write_soon(lambda t: t.notifications.allow_again(once))

    def _add_soon(self, type_: EventType, data: Json, once: str) -> None:
        self.has_news = True
        self._store.write_soon(lambda t: self._add(t, type_, data, once))

    def _add(self, t: "Transaction", type_: EventType, data: Json, once: str | None = None) -> None:
        if not (destinations := self.destinations(type_)):
            return
        mask = self._mask_for(data.get("person", ""))
        for name in data.keys() & {"summary", "reason"}:
            data[name] = data[name] and storable(mask.text(data[name])[:_MAX_TEXT_CHARS])
        event: Event = {"type": type_, "timestamp": iso(now()), "data": data}
        t.notifications.add(event, destinations, once)
        self.has_news = True
