"""What the tools return, in the shapes that clients of the reference server expect."""

import base64
from typing import Any, Self

from pydantic import Field

from trunkline_common.json_values import Json
from trunkline_common.server_kit.tool import CustomContentResult, text_content
from trunkline_files.output import Output


class TextResult(CustomContentResult):
    """The result of every tool but `read_media_file`: text, and a note if it is incomplete."""

    content: str
    note: str | None = Field(
        default=None,
        description="Present when something was left out: what, and how to get it.",
        exclude_if=lambda note: note is None,
    )

    @classmethod
    def of(cls, output: Output) -> Self:
        return cls(content=output.text, note=output.note)

    def blocks(self) -> list[Json]:
        note = [text_content(f"[{self.note}]")] if self.note else []
        return [text_content(self.content), *note]


class MediaResult(CustomContentResult):
    """The result of `read_media_file`: the file as an MCP content block."""

    content: list[dict[str, Any]] = Field(description="One image, audio or resource block.")

    @classmethod
    def of(cls, data: bytes, mime_type: str, uri: str) -> Self:
        encoded = base64.b64encode(data).decode()
        kind = mime_type.partition("/")[0]
        if kind in ("image", "audio"):
            return cls(content=[{"type": kind, "data": encoded, "mimeType": mime_type}])
        resource = {"uri": uri, "mimeType": mime_type, "blob": encoded}
        return cls(content=[{"type": "resource", "resource": resource}])

    def blocks(self) -> list[Json]:
        return self.content
