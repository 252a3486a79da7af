"""Which calls of one message must wait for which."""

from collections.abc import Sequence

from trunkline.catalog.tool import Tool
from trunkline.sources.source import ToolSource


def find_predecessors(tools: Sequence[Tool | None]) -> list[list[int]]:
    """For each call, the indexes of the calls that must end before it starts.

    A write keeps its order among its source's calls. Code may call any source, so it keeps its
    order among all calls. A call that a predecessor has already waited for is left out, so the
    lists together grow only in step with the message.
    """
    predecessors: list[list[int]] = []
    last_code: list[int] = []
    last_write: dict[ToolSource, list[int]] = {}
    reads_since: dict[ToolSource, list[int]] = {}
    for index, tool in enumerate(tools):
        if tool is None:
            predecessors.append([])
        elif tool.runs_code:
            open_calls = [*last_write.values(), *reads_since.values()]
            predecessors.append([one for calls in open_calls for one in calls] or last_code)
            last_code, last_write, reads_since = [index], {}, {}
        elif tool.is_write:
            reads = reads_since.pop(tool.source, None)
            predecessors.append(reads or last_write.get(tool.source, last_code))
            last_write[tool.source] = [index]
        else:
            predecessors.append(last_write.get(tool.source, last_code))
            reads_since.setdefault(tool.source, []).append(index)
    return predecessors
