"""The results of the tools.

Field descriptions and the names of nested classes are part of a tool's definition. If they change,
a host that pins definitions asks a person to accept the tool again.
"""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from trunkline_common.server_kit.models import ToolModel
from trunkline_tickets.imported import ImportedComment
from trunkline_tickets.outcomes import Outcome
from trunkline_tickets.stages import Stage

_CommentsMissing = Annotated[
    int | None, Field(description="Comments that only the tracker has. Null: it may have more.")
]


class TicketSummary(ToolModel):
    """The main fields of a ticket."""

    key: str
    project: str
    title: str
    status: str = Field(description="In the tracker's own words, if the ticket was imported.")
    stage: Stage
    resolution: str | None
    priority: str | None
    assignee: str | None
    created: datetime | None
    updated: datetime | None
    version: int


class Listed(TicketSummary):
    """A ticket in a list, with the start of its description."""

    excerpt: str


class TicketPage(ToolModel):
    """One page of matching tickets."""

    tickets: list[Listed]
    total: int = Field(description="All the matches, on every page.")
    next_cursor: str | None


class Comment(ToolModel):
    """A comment on a ticket."""

    author: str | None
    created: datetime | None
    body: str
    private: bool = Field(
        default=False,
        description="The tracker hides it from the reporter.",
        exclude_if=lambda private: not private,
    )

    @classmethod
    def from_stored(cls, comment: ImportedComment, body: str) -> "Comment":
        private = bool(comment.private)
        return cls(author=comment.author, created=comment.created, body=body, private=private)


class Link(ToolModel):
    """A relation to another ticket."""

    kind: str
    key: str


class Ticket(TicketSummary):
    """A ticket with one page of its description and comments."""

    description: str
    reporter: str | None
    labels: list[str]
    links: list[Link]
    resolved: datetime | None
    comments: list[Comment]
    comment_count: int
    comments_missing: _CommentsMissing
    origin: str | None = Field(description="The site or repository that it was imported from.")
    next_cursor: str | None = Field(description="Set when the description or comments go on.")


class Ending(ToolModel):
    """A ticket and how it ended."""

    key: str
    title: str
    status: str
    resolution: str | None
    outcome: Outcome = Field(description="Only `fixed` is a fix. `closed`: it does not say how.")
    created: datetime | None
    resolved: datetime | None
    comments: list[Comment] = Field(description="The last ones that tell how it ended.")
    comments_missing: _CommentsMissing


class Similar(Ending):
    """An earlier ticket that resembles the query."""

    close: bool = Field(description="False if it may be about something else.")
    answered_in: Ending | None = Field(description="The ticket that this one points to.")


class SimilarTickets(ToolModel):
    """Similar tickets, best match first."""

    tickets: list[Similar]
    confident: bool = Field(description="False if no ticket is close.")


class Receipt(ToolModel):
    """A ticket's state after a write."""

    key: str
    status: str
    version: int


class RequestStatus(ToolModel):
    """Whether the write with a request_id was applied."""

    status: Literal["applied", "not_found"]
    key: str | None
