"""A call as it is asked for, and what is learnt of it on the way."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from trunkline.calls.identity import fingerprint
from trunkline.catalog.tool import Tool
from trunkline.guard.approvals import Asker, Question, ask
from trunkline.guard.permissions import Principal
from trunkline.store.rows import new_id, now
from trunkline.upstream.channel import Channel
from trunkline_common.json_values import Json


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
    retried: set[datetime] = field(default_factory=set[datetime])
    """When the messages arrived that this one was found to be a retry of."""
    progress_taken: set[str] = field(default_factory=set[str])
    """The stored progress that the message's calls of workflows have used."""
    arrived: datetime = field(default_factory=now)
    batch: str | None = None
    """Names the plan or workflow, whose identical writes are separate. Default: the key."""
    place: str | None = None
    """In a run: tells a write from the identical ones that are meant as well."""
    is_agent: bool = False
    """No IDE or program stands between the model and the call."""


@dataclass(frozen=True)
class Call:
    caller: Caller
    name: str
    arguments: object
    """As they came: JSON text or a value."""
    tool_call_id: str | None = None
    cut_off: bool = False
    """The model ran out of tokens while writing this call."""
    objection: str | None = None
    """Why the model's reply as a whole does not let it run."""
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
    check_again: Callable[[], None]
    """Raises `Failure` if an edit or a new list of tools has since taken the permission away."""

    @property
    def caller(self) -> Caller:
        return self.trail.call.caller

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.caller.principal.name, self.tool, self.arguments)

    def checking_again(self, asker: Asker | None) -> Asker | None:
        """A person's answer takes time, and counts only if they may still make the call."""
        if asker is None:
            return None

        async def ask_and_check(question: Question) -> bool | None:
            answer = await ask(asker, question)
            self.check_again()
            return answer

        return ask_and_check

    def take_place(self) -> int:
        """How many identical calls of its message came before it. Ask once for each call."""
        self.caller.twins[self.fingerprint] += 1
        return self.caller.twins[self.fingerprint] - 1
