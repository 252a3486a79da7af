"""The data of a run. It is stored as JSON with each move, so a new field needs a default.

To rename or move a field, raise `RunData.format` and convert the old form in `old_formats`.
"""

from datetime import datetime
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from trunkline.agent import facts
from trunkline.agent.messages import ChatContext
from trunkline.agent.mode_states import ModeState, PlanState, StartState
from trunkline.agent.outcome import Exchange, Problem, RunWarning
from trunkline.agent.states import State
from trunkline.registry.schema import LimitSettings
from trunkline.skills.reports import Source
from trunkline.store.rows import now
from trunkline_common.json_values import Json

Mode = Literal["auto", "react", "plan"]
"""The modes that a caller can ask for."""
RunMode = Mode | Literal["direct", "skill", "file"]
"""The modes that a run can be in."""

_ModeStateT = TypeVar("_ModeStateT", bound=ModeState)


class Usage(BaseModel):
    """What a run has used so far, with its sub-agents."""

    input_tokens: int = 0
    output_tokens: int = 0
    requests: int = 0
    steps: int = 0
    seconds: float = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def add_sub_agent(self, child: "Usage", counted: "Usage") -> None:
        """`counted` was added before. Time is not added, because the parent's clock ran too."""
        self.input_tokens += child.input_tokens - counted.input_tokens
        self.output_tokens += child.output_tokens - counted.output_tokens
        self.requests += child.requests - counted.requests
        self.steps += child.steps - counted.steps


class Budget(BaseModel):
    """The most that a run may use."""

    steps: int
    seconds: float
    tokens: int

    @classmethod
    def of(cls, limits: LimitSettings) -> Self:
        return cls(steps=limits.steps, seconds=limits.seconds, tokens=limits.tokens)


class RunOptions(BaseModel):
    """What the user gave with the request."""

    project: str | None = None
    constraints: list[str] = []
    """Sentences for the model."""
    require: list[str] = []
    """CEL conditions on each call."""
    expect: list[str] = []
    """CEL conditions on the answer."""
    file: str | None = None
    """The handle of the attached file."""
    model: str | None = None
    """As PROVIDER:NAME, in place of the registry's main model."""
    language: str = "en"
    """For the replies to a request whose words show no language, such as "OPS-1"."""


class RunWrites(BaseModel):
    """What a run knows about its writes, in any mode. `write_keys` keeps it up to date."""

    key_prefix: str | None = None
    """A sub-agent's keys start with this, so that one which replaces it repeats no write."""
    failed_tries: dict[str, int] = {}
    """How often a server has failed each write, by signature and position."""
    failed_positions: dict[str, list[int]] = {}
    """By signature, the positions whose last try failed."""
    written: set[str] = set()
    """The signature and key of each write that was, or may have been, carried out."""
    skipped_repeats: list[str] = []
    """The calls whose results were given to a repeat that was not sent."""
    refused_tools: dict[str, str] = {}
    """The tools that the run may not call again, each with the reason."""
    tool_call_ids: list[str] = []
    """They tell a sub-agent's own calls from the others in its parent's audit log."""
    batches: dict[str, str] = {}
    """The batch that each of its turns uses: the turn's own, or that of unfinished work."""
    has_continued: bool = False
    """It went on from an earlier turn's unfinished work, whose writes it did not make again."""
    code_positions: dict[str, dict[str, int]] = {}
    """For each call of code in the last message, how many writes of each signature it has made."""


class RunWait(BaseModel):
    """What a run needs from a person."""

    question: str | None = None
    form: Json | None = None
    """The JSON Schema of the inputs that the question asks for."""
    choices: list[str] = []
    """The replies that a model offered."""
    sources: list[Source] = []
    """What the question cites."""
    approval_ids: list[str] = []


class Understanding(TypedDict):
    """What a request was read as."""

    skill: str
    inputs: Json
    not_applied: list[str]
    """The words of the request that the skill has no input for."""


class RunOutput(BaseModel):
    """What a run gives to the user."""

    answer: str | None = None
    is_cut_off: bool = False
    """A limit or a filter ended the answer."""
    may_be_corrected: bool = True
    """The model gets one chance to correct an answer that fails verification."""
    reason: str | None = None
    """Why the run failed."""
    declined: bool = False
    """Nothing went wrong, and `reason` is a reply to the user."""
    understood: Understanding | None = None
    sources: list[Source] = []
    warnings: list[str] = []
    typed_warnings: list[RunWarning] = []
    problem: Problem | None = None
    message: str | None = None
    """The answer or the refusal without what is added for a terminal, if anything is."""
    suggested_skills: list[str] = []
    display: Json | None = None
    """How a page can draw the report of the skill that gave the answer."""

    def list_warnings(self) -> list[RunWarning]:
        """A run of an earlier release has only their texts."""
        typed = {warning.text: warning for warning in self.typed_warnings}
        return [typed.get(text) or RunWarning("other", text) for text in self.warnings]


class ResumePoint(BaseModel):
    """Where a run continues that failed only because a model was unavailable."""

    state: State
    warnings: list[str]
    """Without those that the failure added, about writes that may yet be made."""


class RunData(BaseModel):
    """Everything that is needed to continue a run in another process."""

    format: Literal[2] = 2
    id: str
    conversation: str
    principal: str
    person: str = Field(default_factory=lambda given: given["principal"])
    client: str | None = None
    """The program that began it."""
    parent: str | None = None
    """Set for a sub-agent."""
    began: datetime = Field(default_factory=now)
    goal: str
    """What it works on. A reply to a question may change it."""
    first_goal: str | None = None
    """Set once the goal has changed."""
    options: RunOptions = RunOptions()
    budget: Budget

    state: State = State.INIT
    moves: int = 0
    mode: RunMode = "auto"
    mode_state: Annotated[ModeState, Field(discriminator="kind")] = StartState()
    instructions: str = ""
    context: ChatContext = ChatContext()
    usage: Usage = Usage()
    counted_sub_agents: list[str] = []
    stopped_sub_agents: dict[str, Usage] = {}
    """Those that have a `resume_point`, each with what it had used when it stopped."""
    writes: RunWrites = RunWrites()
    wait: RunWait = RunWait()
    replies: int = 0
    """How many questions the user has answered."""
    exchanges: list[Exchange] = []
    """The questions that are no longer open, oldest first."""
    output: RunOutput = RunOutput()
    resume_point: ResumePoint | None = None
    work_is_masked: bool = False
    """It was stored with `***` in work that is still to be done, so it cannot continue."""

    def state_as(self, kind: type[_ModeStateT]) -> _ModeStateT:
        """For the steps of a mode, which run only while the run has that mode's state."""
        assert isinstance(self.mode_state, kind), f"{self.id} has no {kind.__name__}"
        return self.mode_state

    @property
    def request(self) -> str:
        """As the user typed it."""
        return self.first_goal or self.goal

    @property
    def language(self) -> str:
        return facts.find_language(self.goal[:2000]) or self.options.language

    def change_goal(self, goal: str) -> None:
        self.first_goal, self.goal = self.request, goal

    def close_question(self, reply: str | None) -> None:
        if self.wait.question is not None:
            self.exchanges.append(Exchange(self.wait.question, reply, self.wait.sources))
        self.wait = RunWait(approval_ids=self.wait.approval_ids)

    @property
    def plan(self) -> PlanState:
        """For reading. It is empty in the other modes."""
        return self.mode_state if isinstance(self.mode_state, PlanState) else PlanState()

    @property
    def batch(self) -> str:
        """The start of its calls' keys. After a reply, an identical write is a new one.

        In a plan it is not: a finished step stays finished.
        """
        replies = 0 if self.mode == "plan" else self.replies
        return f"{self.writes.key_prefix or self.id}/{replies}"
