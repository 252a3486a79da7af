"""The events that processes which share a store send to each other."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class StoreEventKind(StrEnum):
    """What happened. Each comment names the event's subject."""

    WRITE_SENT = "wrote"  # a server's name
    PINS_ACCEPTED = "accepted"  # a server's name
    EVENTS_MISSED = "missed"  # none: the connection was lost, so anything may have happened


@dataclass(frozen=True)
class StoreEvent:
    """A notice from one process to all that use the same PostgreSQL store."""

    kind: StoreEventKind
    subject: str = ""

    def encode(self) -> str:
        return f"{self.kind} {self.subject}"

    @classmethod
    def decode(cls, payload: str | None) -> Self | None:
        """None for a kind that only a newer release knows."""
        kind, _, subject = (payload or StoreEventKind.EVENTS_MISSED).partition(" ")
        try:
            return cls(StoreEventKind(kind), subject)
        except ValueError:
            return None
