"""A result against the output schema that its tool promised."""

from trunkline.calls.result import Result, text_block
from trunkline.catalog.effort import TooSlow, checked
from trunkline.catalog.tool import Tool


async def output_problem(tool: Tool, result: Result) -> str | None:
    check = tool.output_check
    if result.error or check is None:
        return None
    if result.data is None:
        return "it has no structured content"
    try:
        return await checked(lambda: check.problem(result.data))
    except TooSlow:
        return None


def with_warning(result: Result, problem: str) -> Result:
    said = f"Warning: the write succeeded, but its output does not fit its schema: {problem}."
    return Result(result.raw | {"content": [*result.content, text_block(said)]})
