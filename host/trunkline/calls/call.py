"""A call as it is asked for, and what is learnt of it on the way."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from trunkline.catalog.tool import Tool
from trunkline.guard.approvals import Asker
from trunkline.guard.permissions import Principal
from trunkline.store.rows import new_id, now
from trunkline.upstream.channel import Channel
from trunkline_common.json_values import Json, digest, is_array, is_object


@dataclass(frozen=True)
class Caller:
    """What the calls of one message share."""

    principal: Principal
    key: str | None = None
    approve: Asker | None = None
    repeat: Asker | None = None
    """Asks "run it again?" about a write that is held."""
    shorten: bool = False
    """A long result becomes its head and a handle."""
    meta: Json | None = None
    """The `_meta` of a gateway client's request."""
    channel: Channel | None = None
    run_id: str | None = None
    objection: Callable[[Tool, Json], str | None] | None = None
    """A run's own rules."""
    twins: Counter[str] = field(default_factory=Counter[str])
    """How many identical writes of the message have been seen, by fingerprint."""


@dataclass(frozen=True)
class Call:
    caller: Caller
    name: str
    arguments: object
    """As they came: JSON text or a value."""
    tool_call_id: str | None = None
    cut_off: bool = False
    """The model ran out of tokens while writing this call."""
    target: Tool | None = None
    """The resource or prompt, for a call that reads one."""
    reads_only: bool = False
    """It came through `call_read_tool`."""
    responses: Json | None = None
    """Input that the client sent before it was asked."""

    @property
    def principal(self) -> Principal:
        return self.caller.principal


@dataclass
class Trail:
    """What the record will say of a call. Each step adds what it learns."""

    call: Call
    id: str = field(default_factory=lambda: new_id("call"))
    started: datetime = field(default_factory=now)
    clock: float = field(default_factory=time.perf_counter)
    tool: Tool | None = None
    arguments: Json | None = None
    attempts: int = 0
    approval_id: str | None = None
    note: str | None = None
    repeats: bool = False
    """It only met an earlier call with its key, so its run lists that one."""
    journalled: bool = False
    """The journal keeps its row, so the record adds none."""


@dataclass(frozen=True)
class Cleared:
    """A call whose tool and arguments have passed the guards."""

    trail: Trail
    tool: Tool
    arguments: Json

    @property
    def caller(self) -> Caller:
        return self.trail.call.caller

    @cached_property
    def fingerprint(self) -> str:
        """The same for identical calls of one principal, whatever the tool is now named."""
        tool = self.tool
        return digest(
            [self.caller.principal.name, tool.server.name, tool.own_name, _plain(self.arguments)]
        )


def _plain(value: Any) -> Any:
    """A model that tries again may write 5 as 5.0."""
    if is_object(value):
        return {key: _plain(item) for key, item in value.items()}
    if is_array(value):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
