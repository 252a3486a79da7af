"""A ticket as it passes between a tracker's export and the desk."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class ImportedComment:
    body: str
    author: str | None = None
    created: datetime | None = None


@dataclass(frozen=True, slots=True)
class ImportedLink:
    kind: str
    """The tracker's words, in lower case: "duplicates", "is duplicated by", "relates to"."""
    key: str


@dataclass(frozen=True, slots=True)
class ImportedTicket:
    """Status, priority and resolution are in the tracker's own words. Times carry a zone."""

    key: str
    project: str
    title: str
    description: str = ""
    status: str | None = None
    resolution: str | None = None
    priority: str | None = None
    reporter: str | None = None
    assignee: str | None = None
    labels: tuple[str, ...] = ()
    created: datetime | None = None
    updated: datetime | None = None
    resolved: datetime | None = None
    comments: tuple[ImportedComment, ...] = ()
    links: tuple[ImportedLink, ...] = ()
