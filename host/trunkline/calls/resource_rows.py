"""Resources, templates and prompts as programs get them. The keys are MCP's own."""

from typing import NotRequired

from typing_extensions import TypedDict

from trunkline.sources.result import Result, block_text
from trunkline_common.json_values import Json, as_array, as_object


class _ListedRow(TypedDict):
    name: str
    """As `<prefix>__<name>`, the name by which guards know it."""
    title: NotRequired[str]
    description: NotRequired[str]


class ResourceRow(_ListedRow):
    """A resource in a list."""

    uri: str
    mimeType: NotRequired[str]
    size: NotRequired[int]


class ResourceTemplateRow(_ListedRow):
    """A pattern for the URIs of resources that are not listed one by one."""

    uriTemplate: str
    mimeType: NotRequired[str]


class PromptArgumentRow(TypedDict):
    """An argument that a prompt takes."""

    name: str
    title: NotRequired[str]
    description: NotRequired[str]
    required: NotRequired[bool]


class PromptRow(_ListedRow):
    """A prompt in a list."""

    arguments: NotRequired[list[PromptArgumentRow]]


class PromptMessageRow(TypedDict):
    """A message of a prompt."""

    role: str
    """`user` or `assistant`."""
    content: Json
    """One MCP content block."""
    text: str
    """The content for a reader of text alone. Binary content becomes a short note."""


class PromptResult(Result):
    """The result of getting a prompt: its messages, or an error."""

    @property
    def messages(self) -> list[PromptMessageRow]:
        """Empty if there is an error."""
        rows: list[PromptMessageRow] = []
        for message in map(as_object, as_array(self.raw.get("messages"))):
            role, content = str(message.get("role", "user")), as_object(message.get("content"))
            rows.append({"role": role, "content": content, "text": block_text(content)})
        return rows
