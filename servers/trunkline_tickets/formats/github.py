"""Issues of GitHub and Gitea, from a REST API or from `gh issue list --json`."""

import re
from typing import Any

from trunkline_tickets.formats.json_access import (
    as_object,
    number_at,
    parse_names,
    present_fields,
    text_at,
)
from trunkline_tickets.formats.origins import origin_from_url
from trunkline_tickets.formats.raw import RawTicket, parse_comments
from trunkline_tickets.formats.skipped import SkipRow
from trunkline_tickets.imported import ALL_COMMENTS

MAX_LISTED_COMMENTS = 100
"""`gh issue list` stops here, and does not say so."""

_ADDRESS = re.compile(r"/([^/]+)/(issues|pulls?)/\d+$")
_API = re.compile(r"^api\.([^/]+)/repos/|/api/v\d/repos/")
_RESOLUTIONS = {"completed": "Fixed", "not_planned": "Won't Fix", "duplicate": "Duplicate"}


def is_issue(record: dict[str, Any]) -> bool:
    if not {"number", "state"} <= record.keys():
        return False
    if _ADDRESS.search(text_at(record, "html_url", "url")):
        return True
    typical_keys = ("body", "url", "html_url", "createdAt")
    is_numbered = isinstance(record["number"], int)
    return is_numbered and "title" in record and any(key in record for key in typical_keys)


def parse_issue(issue: dict[str, Any], project: str) -> RawTicket:
    """GitHub's numbers start at 1 in every repository, so the key starts with the project."""
    number = number_at(issue, "number")
    address = _ADDRESS.search(text_at(issue, "html_url", "url"))
    if issue.get("pull_request") or (address and address[2] != "issues"):
        raise SkipRow("a pull request", f"#{number}", is_error=False)
    if not project:
        project = re.sub(r"\W", "_", address[1]).upper() if address else "GH"
    status = text_at(issue, "state").lower()
    reason = text_at(issue, "state_reason", "stateReason").lower()
    raw = RawTicket(
        key=f"{project}-{number}" if number else "",
        title=text_at(issue, "title"),
        project=project,
        description=text_at(issue, "body"),
        status=status,
        resolution=_RESOLUTIONS.get(reason, "") if status == "closed" else "",
        reporter=text_at(issue, "user", "author"),
        assignee=text_at(issue, "assignee") or next(iter(_names(issue.get("assignees"))), ""),
        created=text_at(issue, "created_at", "createdAt"),
        updated=text_at(issue, "updated_at", "updatedAt"),
        resolved=text_at(issue, "closed_at", "closedAt") if status == "closed" else "",
        labels=_names(issue.get("labels")),
        origin=_repository(issue),
        tracker_id=text_at(issue, "node_id", "id"),
        fields=present_fields(
            issue, description="body", assignee="assignee assignees", labels="labels"
        ),
    )
    _add_comments(raw, issue)
    return raw


def _repository(issue: dict[str, Any]) -> str:
    """The same name from a page's address and from the API's."""
    address = text_at(issue, "html_url", "url", "repository_url")
    return _API.sub(lambda found: f"{found[1] or ''}/", origin_from_url(address, r"/issues/\d+$"))


def _names(value: Any) -> list[str]:
    return parse_names(as_object(value).get("nodes", value))


def _add_comments(raw: RawTicket, issue: dict[str, Any]) -> None:
    """REST gives only their number, `gh` a list, and GraphQL a page with a total."""
    value = issue.get("comments")
    page = as_object(value)
    listed = page.get("nodes", value)
    raw.comments = parse_comments(listed)
    total = number_at(page, "totalCount") if page else number_at(issue, "comments")
    if total is not None:
        raw.set_comment_total(total)
    elif len(raw.comments) == MAX_LISTED_COMMENTS or page:
        raw.comments_missing = None
    elif isinstance(listed, list):
        raw.comment_kinds = ALL_COMMENTS
