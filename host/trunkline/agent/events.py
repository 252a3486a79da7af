"""The events of a run, as `on_event` is given them. Each is a dict, and `type` says which."""

from collections.abc import Callable
from typing import Literal

from typing_extensions import TypedDict


class StartEvent(TypedDict):
    """The run is stored, and this is its id."""

    type: Literal["start"]
    run: str


class MoveEvent(TypedDict):
    """The run changed its state."""

    type: Literal["move"]
    run: str
    to: str
    why: str


class CallEvent(TypedDict):
    """A tool call begins."""

    type: Literal["call"]
    run: str
    id: str
    tool: str
    arguments: object


class ResultEvent(TypedDict):
    """A tool call has ended."""

    type: Literal["result"]
    run: str
    id: str
    tool: str
    status: str
    text: str


class TextEvent(TypedDict):
    """The next piece of the model's text."""

    type: Literal["text"]
    run: str
    text: str


class RetractEvent(TypedDict):
    """The text so far must be discarded, because the model will write it again."""

    type: Literal["retract"]
    run: str
    why: str


class ProgressEvent(TypedDict):
    """One more piece of a long file was read."""

    type: Literal["progress"]
    run: str
    done: int
    of: int


RunEvent = (
    StartEvent | MoveEvent | CallEvent | ResultEvent | TextEvent | RetractEvent | ProgressEvent
)
EventListener = Callable[[RunEvent], None]
