"""All that a run knows. It is stored as JSON with each move, so new fields need defaults."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from trunkline.agent.states import State
from trunkline.skills.steps import SentStep, Step, StepOutcome
from trunkline.store.rows import now
from trunkline_common.json_values import Json

Mode = Literal["auto", "react", "plan"]


class Answer(BaseModel):
    """A call's result, as the model is shown it."""

    text: str
    status: str = "ok"
    handle: str | None = None
    """Where the whole text is, once it has been cleared."""
    wrote: bool = False


class Part(BaseModel):
    kind: Literal["text", "thinking", "call"]
    text: str = ""
    """For a call, its arguments as JSON."""
    native: Json = {}
    """The provider's ids and signatures, which go back unchanged."""
    name: str = ""
    id: str = ""
    garbled: str | None = None
    """Arguments that were no JSON object. A provider would refuse them in the history."""
    cut_off: bool = False
    objection: str | None = None
    """Why it is not run."""
    key: str = ""
    signature: str = ""
    """The same for identical calls. For a write it is the journal's fingerprint."""
    place: int = 0
    """Among the identical calls of its message."""
    answer: Answer | None = None
    """A call holds its own result, so the two can never be parted."""


class Message(BaseModel):
    role: Literal["user", "host", "model"]
    parts: list[Part]
    native: Json = {}

    @classmethod
    def of(cls, role: Literal["user", "host", "model"], text: str) -> "Message":
        return cls(role=role, parts=[Part(kind="text", text=text)])

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if part.kind == "text")

    @property
    def calls(self) -> list[Part]:
        return [part for part in self.parts if part.kind == "call"]


class Context(BaseModel):
    """What a model is sent. The next turn of a conversation starts from a copy."""

    history: list[Message] = []
    summary: str = ""
    """Of the messages that left the history."""
    said: list[str] = []
    """The user's own words among them."""
    ledger: list[str] = []
    """A line for each of their calls, with its identifiers, amounts and handle."""
    unknown: dict[str, str] = {}
    """Writes with an unknown outcome, by call id."""
    measured: tuple[int, int] = (0, 0)
    """The last reported usage, and how many messages it covers."""
    evidence: list[str] = []
    """Every identifier and figure that a result or the user gave."""
    subjects: dict[str, Json] = {}
    """The inputs that each skill last had, for "that supplier"."""


class Usage(BaseModel):
    input_tokens: int = 0
    output_tokens: int = 0
    requests: int = 0
    steps: int = 0
    seconds: float = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Budget(BaseModel):
    steps: int
    seconds: float
    tokens: int


class RunData(BaseModel):
    format: Literal[1] = 1
    id: str
    conversation: str
    principal: str
    goal: str
    budget: Budget
    parent: str | None = None
    write_key: str | None = None
    """A sub-agent writes under its caller's key, so that its successor repeats nothing."""
    began: datetime = Field(default_factory=now)
    project: str | None = None
    constraints: list[str] = []
    require: list[str] = []
    expect: list[str] = []
    file: str | None = None
    """The handle of an input too large for the window."""

    state: State = State.INIT
    moves: int = 0
    mode: Literal["auto", "direct", "skill", "react", "plan", "file"] = "auto"
    instructions: str = ""
    tools: list[str] | None = None
    """If set, the model gets these and the tools that search for others."""
    context: Context = Context()
    usage: Usage = Usage()

    seen: list[str] = []
    """A digest of each call with its result."""
    stale_steps: int = 0
    mistakes: dict[str, int] = {}
    refused: dict[str, str] = {}
    write_tries: dict[str, int] = {}
    """How often a server has failed each write, by its signature and place."""
    failed_places: dict[str, list[int]] = {}
    call_ids: list[str] = []
    skipped_repeats: list[str] = []
    """The calls whose results were given to a repeat that was not sent."""
    written: list[str] = []
    """The keys under which a write was, or may have been, carried out."""
    replies: int = 0
    repaired: bool = False

    plan: list[Step] = []
    outcomes: dict[str, StepOutcome] = {}
    sent: dict[str, SentStep] = {}
    place_owners: dict[str, list[tuple[str, int]]] = {}
    """By signature, the step that has each place."""
    may_repeat: dict[str, list[str]] = {}
    """For a step of a later plan, the finished steps that it may be a repeat of."""
    planned: bool = False
    replans: int = 0
    plan_talk: list[Message] = []
    pending: Json | None = None
    """The skill and its inputs so far, or the skills to choose from."""
    last_result: Json | None = None
    """A skill's whole result, for its report."""

    question: str | None = None
    form: Json | None = None
    approval_ids: list[str] = []
    answer: str | None = None
    reason: str | None = None
    warnings: list[str] = []
    work_is_masked: bool = False
    """It was stored with `***` in work that is still to be done, so it cannot go on."""
