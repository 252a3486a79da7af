"""Checking a source's result against the output schema of its tool."""

from trunkline.catalog.tool import Tool
from trunkline.catalog.work_limit import TooSlow, run_with_time_limit
from trunkline.guard.failures import unavailable
from trunkline.sources.result import Result, text_block
from trunkline_common.errors import Failure


class InvalidOutput(Failure):
    """A read's result does not fit its tool's output schema."""


async def check_result(tool: Tool, result: Result) -> Result:
    """Every answer of a source passes here before it is stored or shown, a late one included.

    A write that was done stays done, so a bad result of one gets only a warning.
    """
    problem = await output_problem(tool, result)
    if problem is None:
        return result
    if not tool.is_write:
        failure = unavailable(tool.source.name, f"its output broke its own schema ({problem})")
        raise InvalidOutput(failure.code, failure.message)
    warning = f"Warning: the write succeeded, but its output does not fit its schema: {problem}."
    return Result(result.raw | {"content": [*result.content, text_block(warning)]})


async def output_problem(tool: Tool, result: Result) -> str | None:
    validator = tool.output_validator
    if result.error or validator is None:
        return None
    if result.data is None:
        return "it has no structured content"
    try:
        return await run_with_time_limit(lambda: validator.problem(result.data))
    except TooSlow:
        return None
