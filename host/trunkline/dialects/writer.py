"""Tools and results in the form that each provider's API takes."""

from collections.abc import Sequence
from typing import Literal

from trunkline.catalog.tool import Tool
from trunkline.dialects.reader import Dialect
from trunkline.sources.result import Result, block_text, text_block
from trunkline_common.json_values import Json

Format = Dialect | Literal["mcp"]

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def write_tool(tool: Tool, format: Format) -> Json:
    head = {"name": tool.name, "description": tool.description}
    schema = tool.portable.schema
    match format:
        case "openai":
            return {"type": "function", "function": head | {"parameters": schema}}
        case "responses":
            # Unlike Chat Completions, it makes a function strict unless told not to.
            return {"type": "function", **head, "parameters": schema, "strict": False}
        case "anthropic":
            return head | {"input_schema": schema}
        case "mcp":
            return tool.definition | head | {"inputSchema": schema}


def write_results(dialect: Dialect, results: Sequence[tuple[str, Result]]) -> list[Json]:
    """What to append to the conversation, given each call's id and result."""
    match dialect:
        case "openai":
            return [{"role": "tool", "tool_call_id": i, "content": r.text} for i, r in results]
        case "responses":
            return [
                {"type": "function_call_output", "call_id": i, "output": _responses_output(r)}
                for i, r in results
            ]
        case "anthropic":
            blocks = [_anthropic_result(i, r) for i, r in results]
            return [{"role": "user", "content": blocks}] if blocks else []


def _is_image(block: Json) -> bool:
    return block.get("type") == "image" and block.get("mimeType") in _IMAGE_TYPES


def _responses_output(result: Result) -> str | list[Json]:
    if not any(map(_is_image, result.content)):
        return result.text
    return [
        {"type": "input_image", "image_url": f"data:{block['mimeType']};base64,{block.get('data')}"}
        if _is_image(block)
        else {"type": "input_text", "text": block_text(block)}
        for block in result.content
    ]


def _anthropic_result(id_: str, result: Result) -> Json:
    content: list[Json] = []
    for block in result.content:
        if _is_image(block):
            source = {"type": "base64", "media_type": block["mimeType"], "data": block.get("data")}
            content.append({"type": "image", "source": source})
        elif (text := block_text(block)).strip():  # Anthropic refuses a blank text block
            content.append(text_block(text))
    error_flag = {"is_error": True} if result.error else {}
    return {"type": "tool_result", "tool_use_id": id_, "content": content, **error_flag}
