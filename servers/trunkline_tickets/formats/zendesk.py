"""Zendesk tickets, and the comments that its API returns in files of their own."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from trunkline_common.errors import UsageError
from trunkline_common.text import open_text
from trunkline_tickets.formats.json_access import number_at, parse_names, present_fields, text_at
from trunkline_tickets.formats.origins import origin_from_url
from trunkline_tickets.formats.raw import RawComment, RawTicket, parse_comments
from trunkline_tickets.imported import ALL_COMMENTS, ImportedLink

_TICKET_IN_NAME = re.compile(r"(?:^|/|tickets?[-_]?)(\d+)[-_./]comments[^/]*$")
_PAGING = re.compile(r'"(?:has_more|next_page)"\s*:\s*(true|false|null|")')


def is_ticket(record: dict[str, Any]) -> bool:
    typical_keys = ("requester_id", "submitter_id", "raw_subject", "via")
    return "id" in record and "subject" in record and any(key in record for key in typical_keys)


def is_comment(record: dict[str, Any]) -> bool:
    return {"body", "author_id"} <= record.keys() and not {"subject", "title"} & record.keys()


class CommentFiles:
    """The comments read from separate files, until their tickets claim them.

    The API's response does not say which ticket its comments belong to. Unless a record or the
    file's name says it, they belong to the ticket that was opened by the same person in the same
    second as one of them.
    """

    def __init__(self) -> None:
        self._unclaimed: dict[tuple[Path, str], list[RawComment]] = {}
        self._by_ticket: dict[str, dict[tuple[Path, str], list[RawComment]]] = {}
        self._by_opening: dict[tuple[str, str], list[tuple[Path, str]]] = {}
        self._instances: dict[str, str] = {}
        self._with_more_pages: set[Path] = set()

    def add(self, path: Path, comments: Iterable[dict[str, Any]], encoding: str | None) -> None:
        with open_text(path, encoding) as stream:
            paging_values = [value for line in stream for value in _PAGING.findall(line)]
        if paging_values and paging_values[-1] in ("true", '"'):
            self._with_more_pages.add(path)
        named = _TICKET_IN_NAME.search(path.as_posix())
        for comment in comments:
            ticket = text_at(comment, "ticket_id") or (named[1] if named else "")
            [parsed] = parse_comments([comment])
            thread = self._unclaimed.setdefault((path, ticket), [])
            thread.append(parsed)
            if ticket:
                self._by_ticket.setdefault(ticket, {})[path, ticket] = thread
            else:
                self._by_opening.setdefault((parsed.author, parsed.created), []).append((path, ""))

    def claim(self, ticket: dict[str, Any]) -> list[RawComment]:
        number = text_at(ticket, "id")
        for person in ("submitter_id", "requester_id"):
            opening = text_at(ticket, person), text_at(ticket, "created_at")
            for source in self._by_opening.pop(opening, ()):
                if source in self._unclaimed:
                    self._by_ticket.setdefault(number, {})[source] = self._unclaimed.pop(source)
        threads = self._by_ticket.get(number, {})
        instance = _instance(ticket)
        if threads and instance and self._instances.setdefault(number, instance) != instance:
            raise UsageError(
                f"{self._instances[number]} and {instance} both have a ticket {number}, and "
                "comment files do not name their instance. "
                "Import each in a command of its own."
            )
        for source in threads:
            self._unclaimed.pop(source, None)
        return [comment for thread in threads.values() for comment in thread]

    def has_more_pages(self, number: str) -> bool:
        """Whether each of the ticket's files ends by pointing to a further page."""
        paths = {path for path, _ in self._by_ticket.get(number, {})}
        return bool(paths) and paths <= self._with_more_pages

    def unclaimed(self) -> Iterator[tuple[Path, RawComment]]:
        for (path, _), thread in self._unclaimed.items():
            yield from ((path, comment) for comment in thread)


def parse_ticket(ticket: dict[str, Any], project: str, comment_files: CommentFiles) -> RawTicket:
    project = project or "ZD"
    number, problem = text_at(ticket, "id"), text_at(ticket, "problem_id")
    description = text_at(ticket, "description")
    listed = parse_comments(ticket.get("comments")) + comment_files.claim(ticket)
    comments = list({comment.tracker_id or comment: comment for comment in listed}.values())
    raw = RawTicket(
        key=f"{project}-{number}" if number else "",
        # A ticket made from a chat or a call may have no subject.
        title=text_at(ticket, "subject") or description.strip().partition("\n")[0][:150],
        project=project,
        description=description,
        status=text_at(ticket, "status"),
        priority=text_at(ticket, "priority"),
        reporter=text_at(ticket, "requester", "requester_id"),
        assignee=text_at(ticket, "assignee", "assignee_id"),
        created=text_at(ticket, "created_at"),
        updated=text_at(ticket, "updated_at"),
        resolved=text_at(ticket.get("metric_set") or ticket.get("dates"), "solved_at"),
        labels=parse_names(ticket.get("tags")),
        comments=comments,
        links=[ImportedLink("is caused by", f"{project}-{problem}")] if problem else [],
        origin=_instance(ticket),
        fields=present_fields(
            ticket, description="description", assignee="assignee assignee_id", labels="tags"
        ),
    )
    # Zendesk repeats the description as the first comment.
    has_opening = bool(comments) and comments[0].body == description
    if raw.status == "deleted":
        raw.set_comment_total(0)
    elif (total := number_at(ticket, "comment_count")) is not None:
        raw.set_comment_total(total if comments else total - 1)
    elif comment_files.has_more_pages(number):
        raw.comments_missing = None
    elif has_opening or isinstance(ticket.get("comments"), list):
        raw.comment_kinds = ALL_COMMENTS
    raw.comments = comments[1:] if has_opening else comments
    return raw


def _instance(ticket: dict[str, Any]) -> str:
    return origin_from_url(text_at(ticket, "url"), "/api/|/agent/")
