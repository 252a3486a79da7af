"""A conversation with a model, in a form that is the same for every provider."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from trunkline.store.rows import CANCELLED, OK
from trunkline_common.json_values import Json

REPLAY_NOTICE = "[Not run again: this very write was already made. Its result was:]\n"


class CallAnswer(BaseModel):
    """A call's result, as the model is shown it."""

    body: str
    status: str = OK
    is_write: bool = False
    is_replay: bool = False
    """The write was not run again, and the body is the result of an earlier call."""
    handle: str | None = None
    """Where the whole text is stored, once the body has been shortened."""

    @property
    def text(self) -> str:
        return REPLAY_NOTICE + self.body if self.is_replay else self.body


class CallKey(BaseModel, frozen=True):
    """The key of a run's call. The journal runs identical writes with the same key only once."""

    batch: str
    failed_tries: int
    position: int
    """Among the identical writes of the batch."""

    @property
    def text(self) -> str:
        return f"{self.batch}/{self.failed_tries}/{self.position}"


class TextPart(BaseModel):
    """Text in a message, or a model's thinking."""

    kind: Literal["text", "thinking"] = "text"
    text: str
    native: Json = {}
    """The provider's ids and signatures, which go back to it unchanged."""


class CallPart(BaseModel):
    """A tool call in a message. It holds its own result, so the two are never separated."""

    kind: Literal["call"] = "call"
    name: str
    id: str
    arguments: str
    """As JSON text."""
    native: Json = {}
    """The provider's ids and signatures, which go back to it unchanged."""
    invalid_arguments: str | None = None
    """Arguments that were not a JSON object. A provider would refuse them in the history."""
    cut_off: bool = False
    refusal: str | None = None
    """Why it is not run."""
    signature: str = ""
    """The same for identical calls. Empty until it is computed."""
    has_fingerprint: bool = False
    """It is a valid write, and its signature comes from the journal's fingerprint."""
    makes_calls: bool = False
    """It is a workflow that writes, or code."""
    position: int = 0
    """Among the identical calls of its message."""
    key: CallKey | None = None
    answer: CallAnswer | None = None

    @property
    def given_arguments(self) -> str:
        """As the model wrote them."""
        return self.invalid_arguments or self.arguments


class ChatMessage(BaseModel):
    """A message from the user, the host or the model."""

    role: Literal["user", "host", "model"]
    parts: list[Annotated[TextPart | CallPart, Field(discriminator="kind")]]
    native: Json = {}
    is_current_request: bool = False
    """It states the task that the run works on."""
    model: str | None = None
    """The model that wrote it, as PROVIDER:NAME."""
    prefix: str | None = None
    """A digest of all that the model was sent, if its thoughts are valid only after that."""

    @classmethod
    def of(cls, role: Literal["user", "host", "model"], text: str) -> Self:
        return cls(role=role, parts=[TextPart(text=text)])

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if part.kind == "text")

    @property
    def calls(self) -> list[CallPart]:
        return [part for part in self.parts if part.kind == "call"]

    @property
    def has_thoughts(self) -> bool:
        """A signature or an id that ties a part to a thought counts too."""
        parts = (part.kind == "thinking" or part.native for part in self.parts)
        return any(parts) or "provider_details" in self.native

    def remove_thoughts(self) -> None:
        self.parts = [part for part in self.parts if part.kind != "thinking"]
        self.native.pop("provider_details", None)
        for part in self.parts:
            part.native = {}

    def remove_calls(self) -> None:
        self.parts = [part for part in self.parts if part.kind != "call"]


class HistoryNote(BaseModel):
    """A line that is kept of a message which was removed from the history."""

    text: str
    is_write: bool = False


class MeasuredSize(BaseModel):
    """The number of tokens that a provider reported for the first messages of the history."""

    tokens: int
    messages: int


class UnfinishedWork(BaseModel):
    """The keys of a turn in which a workflow or code stopped after a write."""

    batch: str
    until: datetime
    positions: dict[str, list[int]] = {}
    """Those of the calls that stopped, by signature."""
    failed_tries: dict[str, int] = {}
    """As in `RunWrites`."""


class ChatContext(BaseModel):
    """What is known in a conversation. Its next run starts from a copy."""

    history: list[ChatMessage] = []
    summary: str = ""
    """Of the messages that were removed from the history."""
    user_notes: list[HistoryNote] = []
    """What the user wrote in those messages."""
    call_notes: list[HistoryNote] = []
    """A line for each call in those messages, with its identifiers, amounts and handle."""
    unknown_writes: dict[str, str] = {}
    """A line for each write with an unknown outcome, by call id."""
    measured: MeasuredSize | None = None
    evidence: list[str] = []
    """Every identifier and figure that a result or the user gave."""
    last_inputs: dict[str, Json] = {}
    """The inputs that each skill last had, newest last. They explain "that supplier"."""
    unfinished: UnfinishedWork | None = None
    links: dict[str, str] = {}
    """The server of each resource link in a result, by a digest of the URI."""
    user_named_resource: bool = False
    """The user has written a URI that is no web address."""

    @property
    def calls(self) -> list[CallPart]:
        return [call for message in self.history for call in message.calls]

    @property
    def open_calls(self) -> list[CallPart]:
        """The calls of the last message that have no result yet."""
        if not self.history:
            return []
        return [call for call in self.history[-1].calls if call.answer is None]

    def add_request(self, text: str) -> None:
        for message in self.history:
            message.is_current_request = False
        self.history.append(
            ChatMessage(role="user", parts=[TextPart(text=text)], is_current_request=True)
        )

    def remember_inputs(self, skill: str, inputs: Json) -> None:
        self.last_inputs.pop(skill, None)  # the newest must come last
        self.last_inputs[skill] = {name: one for name, one in inputs.items() if name != "language"}

    def add_host_message(self, text: str) -> None:
        self.history.append(ChatMessage.of("host", text))

    def cancel_open_calls(self, reason: str) -> None:
        """A provider refuses a history in which a call has no result."""
        for call in self.calls:
            if call.answer is None:
                call.answer = CallAnswer(body=reason, status=CANCELLED)
