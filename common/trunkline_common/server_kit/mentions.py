"""The result of `find_mentions`: the things of a server's own data that a text names."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from trunkline_common.server_kit.models import ToolModel

MAX_TEXT_CHARS = 4000
MAX_MENTIONS = 200

MentionText = Annotated[str, Field(max_length=MAX_TEXT_CHARS)]
MentionMatch = Literal["whole", "part", "similar"]
"""The text has the whole name, a distinctive part of it, or a likely misspelling of either."""
MATCHES_BEST_FIRST: tuple[MentionMatch, ...] = get_args(MentionMatch)


class Mention(ToolModel):
    """One thing that a text names. Mentions may overlap, and several may have the same place."""

    kind: str
    start: int = Field(description="In characters of the text.")
    end: int
    value: str = Field(description="What the other tools take for it.")
    match: MentionMatch = "whole"


class Mentions(ToolModel):
    """All mentions in a text, in its order."""

    mentions: list[Mention]
