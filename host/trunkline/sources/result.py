"""The result of a tool call."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, cast

from trunkline.sources.structured_data import find_missing_data
from trunkline.sources.text_edits import map_result_text, map_value_text, read_data_from_text
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_array, as_object, compact_json, is_object
from trunkline_common.yaml_values import without_surrogates

NOT_RUN_AGAIN = "trunkline/not_run_again"
"""The key of a result's `_meta` which says that it is the result of an earlier call."""
UNFINISHED = "trunkline/unfinished"
"""The key of a workflow result's `_meta` which says that the same call has writes left to make."""
_MAX_ERROR_CHARS = 8000


@dataclass(frozen=True)
class Result:
    """The result of a tool call: its content, or an error."""

    raw: Json
    """The MCP `CallToolResult`, as JSON."""
    error: Failure | None = None
    is_stored_for_key: bool = field(default=False, compare=False)
    """The journal stored it for the write's key, which now replays it even if it is a failure."""

    @classmethod
    def failed(cls, error: Failure) -> Self:
        return cls({"content": [text_block(error.as_text())], "isError": True}, error)

    @classmethod
    def of(cls, data: Json) -> Self:
        return cls({"content": [text_block(compact_json(data))], "structuredContent": data})

    @classmethod
    def from_server(cls, raw: Json) -> Self:
        result = cls(raw)
        if not raw.get("isError"):
            return result
        if failure := Failure.from_text(result.text):
            return cls.failed(failure)
        text = result.with_data_in_content().text[:_MAX_ERROR_CHARS]
        return cls.failed(Failure(Code.DOWNSTREAM_ERROR, f"The tool failed: {text}"))

    def with_data_in_content(self) -> Self:
        """For a model, which reads no structured result: the content, and as JSON what it lacks."""
        missing = find_missing_data(self.data, self.content)
        if missing is None:
            return self
        return replace(self, raw=self.raw | {"content": [*self.content, text_block(missing)]})

    def with_text(self, text: str) -> Self:
        """This result with other text in place of all that it holds. An error keeps its code.

        Its structured data would still have what was removed. So that is read from the new text if
        the old text was its JSON, is kept if text was only added, and is otherwise dropped.
        """
        if not isinstance(cast(object, text), str):
            raise TypeError(f"with_text takes a str, not {type(text).__name__}")
        if text == self.text:
            return self
        text = without_surrogates(text)
        if self.error:
            written = Failure.from_text(text) or Failure(self.error.code, text)
            return self._with_error(written.message, written.details)
        if parts := as_array(self.raw.get("contents")):
            return type(self)({"contents": [{"uri": as_object(parts[0]).get("uri"), "text": text}]})
        if "messages" in self.raw:
            return type(self)({"messages": [{"role": "user", "content": text_block(text)}]})
        data = read_data_from_text(text, self.data, self.text)
        structured = {} if data is None else {"structuredContent": data}
        return type(self)({"content": [text_block(text)], **structured})

    def map_text(self, change: Callable[[str], str]) -> Self:
        """This result with each text changed, in its content and in its structured data alike."""
        if not self.error:
            return type(self)(map_result_text(self.raw, change))
        message, details = map_value_text([self.error.message, self.error.details], change)
        if (message, details) == (self.error.message, self.error.details):
            return self
        return self._with_error(message, details)

    def _with_error(self, message: str, details: Json) -> Self:
        assert self.error
        failure = Failure(self.error.code, message)
        failure.details = details
        return self.failed(failure)

    def not_run_again(self, how: Literal["replayed", "joined", "resent"], call_id: str) -> Self:
        meta = as_object(self.raw.get("_meta")) | {NOT_RUN_AGAIN: {"how": how, "call_id": call_id}}
        return replace(self, raw=self.raw | {"_meta": meta})

    @property
    def earlier_call(self) -> str | None:
        """If this write was not run again, the id of the call whose result this is."""
        return as_object(as_object(self.raw.get("_meta")).get(NOT_RUN_AGAIN)).get("call_id")

    @property
    def is_unfinished(self) -> bool:
        """Whether an optional write of this workflow is unknown or partly done."""
        return as_object(self.raw.get("_meta")).get(UNFINISHED) is True

    def with_meta_of(self, other: "Result") -> Self:
        """For a result that is rebuilt from another, and must keep the host's marks."""
        theirs = as_object(other.raw.get("_meta"))
        marks = {key: theirs[key] for key in (NOT_RUN_AGAIN, UNFINISHED) if theirs.get(key)}
        meta = {"_meta": as_object(self.raw.get("_meta")) | marks} if marks else {}
        return replace(self, raw=self.raw | meta, is_stored_for_key=other.is_stored_for_key)

    @property
    def content(self) -> list[Json]:
        """The MCP content blocks. There is always at least one."""
        blocks = list(filter(is_object, as_array(self.raw.get("content")) or self._other_blocks()))
        if not any(block.get("text") or block.get("type") != "text" for block in blocks):
            return [text_block("(no output)" if self.data is None else compact_json(self.data))]
        return blocks

    def _other_blocks(self) -> list[object]:
        """Those of a resource or a prompt that was read."""
        parts = map(as_object, as_array(self.raw.get("contents")))
        return [
            *(
                text_block(part["text"])
                if "text" in part
                else {"type": "resource", "resource": part}
                for part in parts
            ),
            *(as_object(message).get("content") for message in as_array(self.raw.get("messages"))),
        ]

    @property
    def data(self) -> Any:
        """The structured result, or None if the tool gave none."""
        return self.raw.get("structuredContent")

    @property
    def text(self) -> str:
        """The result for a reader of text alone. Binary content becomes a short note."""
        return "\n".join(map(block_text, self.content))


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def block_text(block: Json) -> str:
    match block.get("type"):
        case "text":
            return str(block.get("text", ""))
        case "resource_link":
            return f"[resource {block.get('name', '')}: {block.get('uri')}]"
        case "resource":
            resource = as_object(block.get("resource"))
            if "text" in resource:
                return f"[resource {resource.get('uri')}]\n{resource['text']}"
            return _binary_note(f"resource {resource.get('uri')}", resource, "blob")
        case kind:
            return _binary_note(str(kind), block, "data")


def _binary_note(what: str, holder: Json, key: str) -> str:
    size = len(str(holder.get(key, ""))) * 3 // 4
    return f"[{what}: {holder.get('mimeType', 'binary')}, about {size} bytes, not shown]"
