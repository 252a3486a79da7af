"""A call as it is asked for."""

from dataclasses import dataclass

from trunkline.guard.permissions import Principal


@dataclass(frozen=True)
class Call:
    principal: Principal
    name: str
    arguments: object
    """As they came: JSON text or a value."""
    tool_call_id: str | None = None
    cut_off: bool = False
    """The model ran out of tokens while writing this call."""
