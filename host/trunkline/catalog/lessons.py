"""What search learns from: requests, each with the tools that served it."""

from dataclasses import dataclass, field

MAX_LESSON_CHARS = 1000
"""Only the start of a request is kept and compared."""


@dataclass(frozen=True, slots=True)
class Lesson:
    """A request with its tools, from a file of examples or from someone's use."""

    query: str
    tools: tuple[str, ...]
    """By any of their names. A name that no tool has now is ignored."""
    person: str | None = None
    """Who asked. None for an example, which counts for everyone."""
    is_certain: bool = True
    """False if the search had not found the tool, so the call may have been for something else."""
    vector: bytes | None = field(default=None, compare=False)
    """As `LessonIndex` encodes it, if it was stored."""
