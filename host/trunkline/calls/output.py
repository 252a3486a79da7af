"""A result against the output schema that its tool promised."""

from trunkline.calls.result import Result, text_block
from trunkline.catalog.tool import Tool


def output_problem(tool: Tool, result: Result) -> str | None:
    if result.error or tool.output_check is None:
        return None
    if result.data is None:
        return "it has no structured content"
    return tool.output_check.problem(result.data)


def with_warning(result: Result, problem: str) -> Result:
    said = f"Warning: the write succeeded, but its output does not fit its schema: {problem}."
    return Result(result.raw | {"content": [*result.content, text_block(said)]})
