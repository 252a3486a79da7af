"""An MCP host: the right tool out of thousands, no write run twice, every call on record."""

from importlib import import_module
from typing import TYPE_CHECKING

from trunkline_common.errors import Code, Failure, TrunklineError, UsageError

if TYPE_CHECKING:
    from trunkline.agent.runs import Run
    from trunkline.guard.hooks import HookCall
    from trunkline.guard.questions import Question
    from trunkline.host import Host
    from trunkline.sources.python.decorator import tool
    from trunkline.sources.result import Result

__all__ = [
    "Code",
    "Failure",
    "HookCall",
    "Host",
    "Question",
    "Result",
    "Run",
    "TrunklineError",
    "UsageError",
    "tool",
]

# Most of these bring the MCP SDK, which `trunkline --help` must not wait for.
_HOMES = {
    "HookCall": "trunkline.guard.hooks",
    "Host": "trunkline.host",
    "Question": "trunkline.guard.questions",
    "Run": "trunkline.agent.runs",
    "Result": "trunkline.sources.result",
    "tool": "trunkline.sources.python.decorator",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'trunkline' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
