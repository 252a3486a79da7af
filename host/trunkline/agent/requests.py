"""A request to a model and its reply, in the host's own terms."""

from collections.abc import Sequence
from dataclasses import dataclass

from trunkline.agent.data import Message
from trunkline_common.json_values import Json, compact_json


@dataclass(frozen=True)
class Offered:
    name: str
    description: str
    schema: Json


@dataclass(frozen=True)
class Request:
    instructions: str
    messages: Sequence[Message]
    tools: Sequence[Offered] = ()

    @property
    def tokens(self) -> int:
        tools = sum(
            tokens_in(t.name + t.description + compact_json(t.schema)) + 12 for t in self.tools
        )
        return tokens_in(self.instructions) + tools + sum(map(tokens_of, self.messages))


@dataclass(frozen=True)
class Reply:
    message: Message
    input_tokens: int
    output_tokens: int
    cut_off: bool = False
    refused: bool = False


class ModelFault(Exception):
    def __init__(
        self, why: str, *, passing: bool = False, too_long: bool = False, wait: float | None = None
    ) -> None:
        super().__init__(why[:500])
        self.passing, self.too_long, self.wait = passing, too_long, wait


def tokens_in(text: str) -> int:
    return len(text.encode(errors="replace")) // 4 + 4


def tokens_of(message: Message) -> int:
    return sum(tokens_in(p.name + p.id + p.text) for p in message.parts) + result_tokens(message)


def result_tokens(message: Message) -> int:
    return sum(tokens_in(call.id + call.answer.text) for call in message.calls if call.answer)


def head_of(text: str, tokens: int) -> str:
    return text.encode(errors="replace")[: tokens * 4].decode(errors="ignore")
