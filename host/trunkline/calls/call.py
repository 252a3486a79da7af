"""The forms of a call: as it was asked for, as the audit log sees it, and once it is authorized."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from trunkline.calls.identity import fingerprint
from trunkline.catalog.tool import Tool
from trunkline.guard.failures import denied
from trunkline.guard.masks import Masks
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import CurrentPolicy, Policy
from trunkline.guard.questions import Answer, Approver, Question, ask
from trunkline.sources.channel import ClientChannel
from trunkline.sources.listings import Listing
from trunkline.sources.result import Result
from trunkline.store.rows import CallRelation, new_id, now
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json, digest

MAX_KEY_CHARS = 1000
_NOTES: dict[CallRelation, str] = {
    "replayed": "a replay of {}",
    "joined": "joined to {}",
    "held": "held behind {}",
    "resent": "{} sent again, under its idempotency key",
    "run_again": "run again after {}",
    "continued": "continued from {}",
    "cached": "from the cache",
}


@dataclass(frozen=True)
class Caller:
    """Who makes a call and how to reach them. All calls of one message share one."""

    actor: Actor
    key: str | None = None
    """With the same key, a repeated write returns its first result."""
    approve: Approver | None = None
    repeat: Approver | None = None
    """Asks "run it again?" about a write that is held."""
    shorten: bool = False
    """Whether a long result is replaced by its start and a handle."""
    meta: Json | None = None
    """The `_meta` of a gateway client's request."""
    channel: ClientChannel | None = None
    run_id: str | None = None
    parent_id: str | None = None
    """The call that makes these calls, such as a workflow's."""
    approved_by: str | None = None
    """Who approved that call, if anyone did."""
    run_rules: Callable[[Tool, Json], str | None] | None = None
    """A run's own rules. It returns why a call is refused, or None."""
    is_agent: bool = False
    """Whether the model calls directly, with no IDE or program that could ask first."""
    arrived: datetime = field(default_factory=now)
    batch: str | None = None
    """Names the plan or workflow, whose identical writes are separate. Default: the key."""
    write_slot: str | None = None
    """Separates identical writes that a run makes on purpose."""
    run_inner_write: "Callable[[int, Call], Awaitable[Result]] | None" = None
    """A run's own way to make a write of code, given its position among the identical ones.

    It gives the write the run's key, so that code which the model has changed does not repeat it.
    """
    on_send: Callable[[], None] | None = None
    """Called when a call goes to its source."""
    identical_calls: Counter[str] = field(default_factory=Counter[str])
    """How many calls of the message have been seen so far, by fingerprint."""
    original_arrivals: set[datetime] = field(default_factory=set[datetime])
    """The arrival times of the earlier messages that this message retries."""
    progress_taken: set[str] = field(default_factory=set[str])
    """The stored progress that the message's calls of workflows have used."""


@dataclass(frozen=True)
class Call:
    """A call as it was asked for. Nothing in it has been checked."""

    caller: Caller
    name: str
    arguments: object
    """As they came: JSON text or a value."""
    tool_call_id: str | None = None
    cut_off: bool = False
    """The model ran out of tokens while writing this call."""
    refusal: str | None = None
    """Why it must not run, if the model's reply as a whole already shows that."""
    target: Tool | None = None
    """The resource or prompt, for a call that reads one."""
    reads_only: bool = False
    """Refuse it unless its tool is a read, as `call_read_tool` does."""
    input_responses: Json | None = None
    """Answers that the client sent before it was asked."""

    @property
    def actor(self) -> Actor:
        return self.caller.actor


@dataclass
class CallTrace:
    """What the audit log will say about a call. Each step of the pipeline adds what it learns."""

    call: Call
    id: str = field(default_factory=lambda: new_id("call"))
    started: datetime = field(default_factory=now)
    start_counter: float = field(default_factory=time.perf_counter)
    tool: Tool | None = None
    arguments: Json | None = None
    """As the source gets them, once they are read."""
    requested_arguments: Json | None = None
    """As they were before any hook changed them."""
    attempts: int = 0
    approval_id: str | None = None
    approved_by: str | None = None
    confirm_approval: Callable[[], Awaitable[None]] | None = None
    """Raises `Failure` if its standing approval was withdrawn while it waited to be sent."""
    note: str | None = None
    relation: CallRelation | None = None
    earlier_call: str | None = None
    result: Result | None = None
    """None at the end means that the call was cancelled."""
    inner_tools: set[str] = field(default_factory=set[str])
    """The tools and resources whose results went into its own, through child calls."""
    is_key_replay: bool = False
    """True for a replay by key. Its row gets no run id, so that a run shows the write once."""
    is_in_journal: bool = False
    """The journal stores its row, so the audit log adds none."""

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.start_counter

    def relate(self, relation: CallRelation, earlier_call: str | None = None) -> None:
        """Say how the call relates to an identical earlier one."""
        self.relation, self.earlier_call = relation, earlier_call
        self.note = _NOTES[relation].format(earlier_call)

    def unrelate(self) -> None:
        self.relation = self.earlier_call = self.note = None


@dataclass(frozen=True)
class AuthorizedCall:
    """A call that has passed the guards that need no person.

    Its own `policy` decides what it may do. After any wait, and before it has an effect, call
    `check_again`. Text is always masked with `masks`, since a reload may name new secrets.
    """

    trace: CallTrace
    policy: Policy
    """The snapshot that it was checked under."""
    current_policy: CurrentPolicy
    tool: Tool
    listing: Listing | None
    """Its source's list of tools when it was checked."""
    arguments: Json
    """As the source gets them, after any hooks."""
    run_guards: Callable[["AuthorizedCall"], None]
    """Checks a call under the current policy and list of tools."""

    def check_again(self) -> None:
        """Raises `Failure` if a reload or a new list of tools has taken the permission away."""
        if self.caller.channel and self.caller.channel.revoked:
            raise denied("The caller's access has ended.")
        if self.current_policy() is not self.policy or self.tool.source.listing is not self.listing:
            self.run_guards(self)

    @property
    def caller(self) -> Caller:
        return self.trace.call.caller

    @property
    def actor(self) -> Actor:
        return self.trace.call.caller.actor

    @property
    def masks(self) -> Masks:
        return self.current_policy().masks.of(self.actor.person)

    @property
    def needs_approval(self) -> bool:
        return self.policy.needs_approval(self.tool, by_agent=self.caller.is_agent)

    @property
    def requested_arguments(self) -> Json:
        """A call's identity has these. A hook may add a new value, such as the time, to a retry."""
        requested = self.trace.requested_arguments
        return self.arguments if requested is None else requested

    @cached_property
    def fingerprint(self) -> str:
        """For a write or an approval, await `load_source_id` before reading this."""
        return fingerprint(self.actor.person, self.tool, self.requested_arguments)

    @cached_property
    def approval_fingerprint(self) -> str:
        """Also holds what hooks made of the caller's values, since a person approved those.

        An argument that they add may be new each time, so only their code stands for it.
        """
        requested = self.requested_arguments
        if self.arguments is requested or self.arguments == requested:
            return self.fingerprint
        kept = {name: value for name, value in self.arguments.items() if name in requested}
        sent = fingerprint(self.actor.person, self.tool, kept)
        return digest([self.fingerprint, sent, self.policy.hooks.code_digests])

    def question(self) -> Question:
        """What a person is asked, to approve the call or to run it again."""
        shown = self.masks.all_credentials.value(self.arguments)
        actor, summary = self.actor, self.policy.rules.summary(self.actor, self.tool, shown)
        return Question(actor.principal.name, self.tool.name, self.arguments, summary, actor.person)

    def with_check_again(self, approver: Approver | None) -> Approver | None:
        """A person's answer takes time, and counts only if they may still make the call."""
        if approver is None:
            return None

        async def ask_and_check(question: Question) -> Answer:
            answer = await ask(approver, question)
            self.check_again()
            return answer

        return ask_and_check

    def take_position(self) -> int:
        """How many identical calls of its message came before it. Use it once for each call."""
        position = self.caller.identical_calls[self.fingerprint]
        self.caller.identical_calls[self.fingerprint] += 1
        return position


def checked_key(key: object) -> str | None:
    """An empty key is most likely an unset variable, and would make unrelated writes one."""
    if key is None or (isinstance(key, str) and 0 < len(key) <= MAX_KEY_CHARS):
        return key
    raise UsageError(f"A key must be text of 1 to {MAX_KEY_CHARS:,} characters.")
