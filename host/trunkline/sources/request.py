"""What a source is given for one attempt at a call."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from trunkline.sources.channel import ClientChannel
from trunkline_common.json_values import Json

CALL = "tools/call"


class AttemptMonitor(Protocol):
    """How a source reports on an attempt. A source with one quick request needs none of it."""

    def before_send(self) -> None:
        """Call this after any wait, just before sending. It raises `NotSent` if access ended."""
        ...

    def round_ended(self, *, still_working: bool) -> None:
        """An answer came that is not the result. A source that is still working may yet write."""
        ...

    def has_timed_out(self) -> bool:
        """If so, the request is a write that stays open only for a late answer."""
        ...

    def progressed(self) -> None:
        """Restart the timeout."""
        ...

    def waiting_for_person(self) -> AbstractContextManager[None]:
        """Pause the timeout."""
        ...


@dataclass(slots=True)
class ToolRequest:
    """One attempt at a call that has passed the guards."""

    definition: Json
    """The tool as its source listed it."""
    arguments: Json
    """Valid by the tool's schema, and with its idempotency key if it has one."""
    is_write: bool
    person: str
    method: str
    """`tools/call`, or the MCP method that reads a resource or a prompt."""
    meta: Json
    """The request's `_meta`: the client's own keys, the trace, and the caller if it is told."""
    channel: ClientChannel | None
    input_responses: Json
    """Answers that the client sent before it was asked."""
    monitor: AttemptMonitor
    is_repeat: bool = False
    """Whether an earlier attempt may have run, in this process or in another."""
    fixed: Collection[str] = ()
    """The names of the arguments that the registry fixes."""
