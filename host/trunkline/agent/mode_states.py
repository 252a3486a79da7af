"""The data of each mode. A run holds one of these at a time, and stores it with each move."""

from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

from trunkline.agent.messages import ChatMessage
from trunkline.skills.items import ItemList
from trunkline.skills.reports import Source
from trunkline.skills.steps import SentStep, Step, StepOutcome
from trunkline_common.errors import Code
from trunkline_common.json_values import Json


class InputsQuestion(BaseModel):
    """A question to the user for inputs that a skill needs."""

    kind: Literal["inputs"] = "inputs"
    skill: str
    inputs: Json
    """Those that are known so far."""
    asked: list[str]
    options: list[str] = []
    """The values that were listed for the first input, if any."""
    not_applied: list[str] = []


class ChoiceQuestion(BaseModel):
    """A question to the user about which skill is meant, or whether to run the only one."""

    kind: Literal["choice"] = "choice"
    skills: list[str]
    shown_inputs: Json | None = None
    """Set if the question showed all inputs, so that the user confirms exactly these."""


class ProposedCall(BaseModel):
    """A call that a skill has prepared, with the question that asks for it."""

    tool: str
    arguments: Json
    question: str


class ProposalQuestion(BaseModel):
    """A question to the user about whether to make a skill's proposed call."""

    kind: Literal["proposal"] = "proposal"
    skill: str
    inputs: Json
    call: ProposedCall


Question = InputsQuestion | ChoiceQuestion | ProposalQuestion


class StartState(BaseModel):
    """The data of a run whose mode is not chosen yet, or is to be chosen again."""

    kind: Literal["start"] = "start"
    question: Annotated[Question, Field(discriminator="kind")] | None = None
    reply: str | None = None


class ReactState(BaseModel):
    """The data of a run in which the model chooses one step at a time."""

    kind: Literal["react"] = "react"
    tools: list[str] | None = None
    """If set, the model gets only these and the tools that search for others."""
    seen_results: list[str] = []
    """A digest of each call with its result."""
    steps_without_progress: int = 0
    mistakes: dict[str, int] = {}
    """How many calls of each tool were invalid in a row. Empty replies are counted too."""


class PositionOwner(NamedTuple):
    """The step of a plan that makes one of several identical writes."""

    step_id: str
    position_in_step: int
    """An item's index, or the position among a sub-agent's identical writes of one message."""


class UnsentItem(BaseModel):
    """A write that a step with `each` was to make, and did not reach."""

    step_id: str
    tool: str
    arguments: Json
    signature: str
    position: int


class PlanState(BaseModel):
    """The data of a run that follows a plan."""

    kind: Literal["plan"] = "plan"
    steps: list[Step] = []
    outcomes: dict[str, StepOutcome] = {}
    sent: dict[str, SentStep] = {}
    item_lists: dict[str, ItemList] = {}
    is_accepted: bool = False
    """False while a plan, or a new plan, is needed."""
    replans: int = 0
    planner_messages: list[ChatMessage] = []
    position_owners: dict[str, list[PositionOwner]] = {}
    """For each write's signature, the owner of each position."""
    may_repeat: dict[str, list[str]] = {}
    """For a step of a later plan, the finished steps that it may be a repeat of."""
    done_item_positions: dict[str, set[int]] = {}
    """For each write's signature, the positions that an item has written."""
    replaced_item_notes: list[str] = []
    """For the models: the items that were done by each step which a later plan replaced."""
    dropped_items: list[UnsentItem] = []
    """The items that those steps did not reach, and that no later step has."""


class SkillReport(BaseModel):
    """The result of a skill that ran to its end."""

    kind: Literal["report"] = "report"
    text: str
    is_partial: bool = False
    has_answer: bool = True
    sources: list[Source] = []
    proposal: ProposedCall | None = None
    display: Json | None = None


class SkillFailure(BaseModel):
    """The result of a skill that failed. The last three fields are as in `FailureDetails`."""

    kind: Literal["failure"] = "failure"
    code: Code
    message: str
    wrong_inputs: list[str] = []
    step_statuses: dict[str, str] = {}
    not_found: str | None = None


class NoAnswer(BaseModel):
    """What to tell the user if a skill's report has no answer."""

    related: list[str] = []
    """The skills whose examples are suggested first."""
    offer: list[str] = []
    """Skills that nearly fit. The user is asked about them, in place of a refusal."""
    offered_inputs: Json = {}
    unknown_name: str | None = None


class SkillState(BaseModel):
    """The data of a run in which code calls one skill."""

    kind: Literal["skill"] = "skill"
    skill: str
    inputs: Json = {}
    if_no_answer: NoAnswer = NoAnswer()
    accepted: ProposedCall | None = None
    """If set, this call is made in place of the skill's."""
    result: Annotated[SkillReport | SkillFailure, Field(discriminator="kind")] | None = None


class FileState(BaseModel):
    """The data of a run that reads a large file in pieces."""

    kind: Literal["file"] = "file"
    notes: str | None = None
    """What the sub-agents found. None until every piece is read."""


ModeState = StartState | ReactState | PlanState | SkillState | FileState
