"""The result of `get_status`, and the text that a server's `status` command prints for it."""

from datetime import datetime

from pydantic import Field

from trunkline_common.server_kit.models import ToolModel
from trunkline_common.terminal import printable


class Loaded(ToolModel):
    """One part of a server's data, such as a project, a folder or a watchlist."""

    what: str
    count: int
    source: str | None = Field(description="The file, folder or site that it came from.")
    at: datetime | None = Field(description="When it was last loaded, if that is known.")
    sample: bool


class ServerStatus(ToolModel):
    """What a server has loaded, and what is wrong with it."""

    loaded: list[Loaded]
    problems: list[str] = Field(description="What is stale or unreadable, and what to do.")
    sample: bool = Field(description="True if made-up sample rows are in it.")


def format_status(status: ServerStatus) -> str:
    lines = [_describe(part) for part in status.loaded] or ["Nothing is loaded."]
    lines += [f"Problem: {problem}" for problem in status.problems]
    return "\n".join(map(printable, lines))


def _describe(part: Loaded) -> str:
    text = f"{part.what}: {part.count:,}"
    if part.source:
        text += f", from {part.source}"
    if part.at:
        text += f", loaded {part.at.astimezone():%Y-%m-%d %H:%M}"
    return f"{text} (made-up sample)" if part.sample else text
