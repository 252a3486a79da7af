"""What every format makes of a record, and the one place where that becomes a ticket."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, cast

from trunkline_common.tables import Dates, UnreadableDate
from trunkline_tickets.formats.skipped import Skip
from trunkline_tickets.imported import ImportedComment, ImportedLink, ImportedTicket

FALLBACK_PROJECT = "IMPORTED"
MAX_KEY_CHARS = 100
DATE_FIELDS = ("created", "updated", "resolved")

_KEY_WITH_PROJECT = re.compile(r"([^\W\d]\w*)-\d+")
_KEY_WITH_LETTERS = re.compile(r"([A-Za-z]+)\d+")
_HALF_A_PAIR = re.compile("[\ud800-\udfff]")
_NAME_KEYS = ("displayName", "display_value", "login", "name", "value", "key", "id")


class Note(NamedTuple):
    body: str
    author: str = ""
    created: str = ""


@dataclass(slots=True)
class Draft:
    """A ticket in which all is still text, and empty where the tracker gave nothing."""

    key: str
    title: str
    project: str = ""
    description: str = ""
    status: str = ""
    resolution: str = ""
    priority: str = ""
    reporter: str = ""
    assignee: str = ""
    created: str = ""
    updated: str = ""
    resolved: str = ""
    labels: list[str] = field(default_factory=list[str])
    comments: list[Note] = field(default_factory=list[Note])
    links: list[ImportedLink] = field(default_factory=list[ImportedLink])

    def date_cells(self, columns: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        yield from ((columns[name], getattr(self, name)) for name in DATE_FIELDS)
        yield from ((columns["created"], note.created) for note in self.comments)

    def ticket(self, dates: Dates, columns: Mapping[str, str], project: str) -> ImportedTicket:
        """`columns` names each date field as the file does. `project` is used if it has none."""
        key, title = _storable(self.key).strip(), _storable(self.title).strip()
        if not key:
            raise Skip("no key", title[:60])
        if len(key) > MAX_KEY_CHARS or not key.isprintable():
            raise Skip("a key that is too long or holds a control character", repr(key[:60]))
        if not title:
            raise Skip("no title", key[:60])

        def moment(name: str, text: str) -> datetime | None:
            try:
                return dates.read(columns[name], text) if text else None
            except UnreadableDate as error:
                raise Skip("a date that cannot be read", f"{key}: {error}") from None

        return ImportedTicket(
            key=key,
            project=_word(self.project) or _project_for(key, project),
            title=title,
            description=_storable(self.description),
            status=_word(self.status),
            resolution=None if self.resolution == "Unresolved" else _word(self.resolution),
            priority=_word(self.priority),
            reporter=_word(self.reporter),
            assignee=_word(self.assignee),
            labels=tuple(dict.fromkeys(filter(None, map(_word, self.labels)))),
            created=moment("created", self.created),
            updated=moment("updated", self.updated),
            resolved=moment("resolved", self.resolved),
            comments=tuple(
                ImportedComment(_storable(body), _word(author), moment("created", created))
                for body, author, created in self.comments
                if body.strip()
            ),
            links=tuple(
                ImportedLink(_storable(link.kind).lower(), other)
                for link in dict.fromkeys(self.links)
                if (other := _word(link.key))
            ),
        )


def project_in(key: str) -> str:
    """OPS for OPS-12."""
    return found[1] if (found := _KEY_WITH_PROJECT.fullmatch(key)) else ""


def _project_for(key: str, given: str) -> str:
    letters = _KEY_WITH_LETTERS.fullmatch(key)
    return project_in(key) or given or (letters[1] if letters else FALLBACK_PROJECT)


def _storable(text: str) -> str:
    """JSON can spell NUL and half a surrogate pair, and databases refuse them."""
    text = text.replace("\0", "")
    return text if text.isascii() else _HALF_A_PAIR.sub("\ufffd", text)


def _word(text: str) -> str | None:
    return _storable(text).strip() or None if text else None


def text_at(record: Any, *keys: str) -> str:
    """The text under the first key that has any. A person or a status gives its name."""
    fields = as_object(record)
    for key in keys:
        value = fields.get(key)
        if isinstance(value, dict):
            names = map(as_object(value).get, _NAME_KEYS)
            value = next((name for name in names if name), None)
        if isinstance(value, str | int | float) and value != "":
            return str(value)
    return ""


def names_in(values: Any) -> list[str]:
    return [text_at({"": value}, "") for value in as_list(values)]


def notes_in(values: Any) -> list[Note]:
    """Comments from a list of texts, or of objects in any tracker's words."""
    return [
        Note(value)
        if isinstance(value, str)
        else Note(
            text_at(value, "body", "text", "content", "comment", "plain_body", "message", "内容"),
            text_at(value, "author", "user", "author_id", "creator", "作者"),
            text_at(value, "created", "created_at", "createdAt", "date", "time", "时间"),
        )
        for value in as_list(values)
    ]


def links_in(values: Any) -> list[ImportedLink]:
    return [
        ImportedLink("relates to", value)
        if isinstance(value, str)
        else ImportedLink(text_at(value, "kind", "type") or "relates to", text_at(value, "key"))
        for value in as_list(values)
    ]


def as_object(value: Any) -> dict[str, Any]:
    return cast("dict[str, Any]", value) if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return cast("list[Any]", value) if isinstance(value, list) else []
