"""GitHub issues, from the REST API or from `gh issue list --json`."""

import re
from typing import Any

from trunkline_tickets.formats.draft import Draft, names_in, notes_in, text_at
from trunkline_tickets.formats.skipped import Skip

_ADDRESS = re.compile(r"/([^/]+)/(issues|pulls?)/\d+$")
_RESOLUTIONS = {"completed": "Fixed", "not_planned": "Won't Fix", "duplicate": "Duplicate"}


def recognises(record: dict[str, Any]) -> bool:
    marks = ("body", "url", "html_url", "createdAt")
    numbered = isinstance(record.get("number"), int)
    return numbered and {"title", "state"} <= record.keys() and any(m in record for m in marks)


def draft(issue: dict[str, Any], project: str) -> Draft:
    """GitHub's numbers start at 1 in every repository, so the key leads with the project."""
    number = text_at(issue, "number")
    address = _ADDRESS.search(text_at(issue, "html_url", "url"))
    if issue.get("pull_request") or (address and address[2] != "issues"):
        raise Skip("a pull request", f"#{number}", fault=False)
    project = project or (re.sub(r"\W", "_", address[1]).upper() if address else "GH")
    status = text_at(issue, "state").lower()
    reason = text_at(issue, "state_reason", "stateReason").lower()
    return Draft(
        key=f"{project}-{number}" if number else "",
        title=text_at(issue, "title"),
        project=project,
        description=text_at(issue, "body"),
        status=status,
        resolution=_RESOLUTIONS.get(reason, "") if status == "closed" else "",
        reporter=text_at(issue, "user", "author"),
        assignee=text_at(issue, "assignee") or next(iter(names_in(issue.get("assignees"))), ""),
        created=text_at(issue, "created_at", "createdAt"),
        updated=text_at(issue, "updated_at", "updatedAt"),
        resolved=text_at(issue, "closed_at", "closedAt") if status == "closed" else "",
        labels=names_in(issue.get("labels")),
        comments=notes_in(issue.get("comments")),
    )
