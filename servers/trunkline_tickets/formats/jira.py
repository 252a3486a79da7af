"""Jira: an issue from its REST API, and the cells peculiar to its CSV."""

import re
from typing import Any

from trunkline_tickets.formats.draft import Draft, Note, as_list, as_object, names_in, text_at
from trunkline_tickets.formats.skipped import Skip
from trunkline_tickets.imported import ImportedLink

MAX_DOCUMENT_DEPTH = 100

_COMMENT_CELL = re.compile(r"(\d{1,4}[-/.][^;\n]{3,30}\d:\d\d[^;\n]{0,14});([^;\n]*);(.*)", re.S)
_LINK_COLUMN = re.compile(r"(inward|outward)[\s_]*issue[\s_]*link[\s_]*\((.+)\)(\.\d+)?")
# The CSV names a link's type only. These are Jira's own words for its outward and inward ends.
_LINK_WORDS = {
    "duplicate": ("duplicates", "is duplicated by"),
    "blocks": ("blocks", "is blocked by"),
    "blocker": ("blocks", "is blocked by"),
    "cloners": ("clones", "is cloned by"),
    "problem/incident": ("causes", "is caused by"),
    "relates": ("relates to", "relates to"),
    "reference": ("relates to", "relates to"),
}
_BLOCKS = frozenset({"paragraph", "heading", "codeBlock", "hardBreak", "rule", "blockCard"})


def recognises(record: dict[str, Any]) -> bool:
    return "key" in record and isinstance(record.get("fields"), dict)


def draft(issue: dict[str, Any]) -> Draft:
    fields = as_object(issue.get("fields"))
    return Draft(
        key=text_at(issue, "key"),
        title=text_at(fields, "summary"),
        project=text_at(fields.get("project"), "key"),
        description=_body(fields.get("description")),
        status=text_at(fields, "status"),
        resolution=text_at(fields, "resolution"),
        priority=text_at(fields, "priority"),
        reporter=text_at(fields, "reporter", "creator"),
        assignee=text_at(fields, "assignee"),
        created=text_at(fields, "created"),
        updated=text_at(fields, "updated"),
        resolved=text_at(fields, "resolutiondate"),
        labels=names_in(fields.get("labels")),
        comments=[
            Note(_body(each.get("body")), text_at(each, "author"), text_at(each, "created"))
            for each in map(as_object, as_list(as_object(fields.get("comment")).get("comments")))
        ],
        links=[
            ImportedLink(
                text_at(link.get("type"), end, "name") or "relates to",
                text_at(link[f"{end}Issue"], "key"),
            )
            for link in map(as_object, as_list(fields.get("issuelinks")))
            for end in ("outward", "inward")
            if f"{end}Issue" in link
        ],
    )


def comment_in(cell: str) -> Note | None:
    """The comment in a cell of the form `date;author;text`."""
    found = _COMMENT_CELL.fullmatch(cell)
    return Note(found[3], found[2], found[1]) if found else None


def link_kind(column: str) -> str | None:
    """What a column such as "Outward issue link (Duplicate)" says of the ticket it names."""
    if not (found := _LINK_COLUMN.fullmatch(column.lower())):
        return None
    outward, inward = _LINK_WORDS.get(found[2], (found[2], f"{found[2]} (inward)"))
    return outward if found[1] == "outward" else inward


def _body(value: Any) -> str:
    """Version 2 of the API gives text; version 3, a tree in the Atlassian Document Format."""
    return value if isinstance(value, str) else _text_of(as_object(value), 0).strip()


def _text_of(node: dict[str, Any], depth: int) -> str:
    if depth > MAX_DOCUMENT_DEPTH:
        raise Skip(f"text nested more than {MAX_DOCUMENT_DEPTH} deep")
    own = text_at(node, "text") or text_at(node.get("attrs"), "text", "url", "shortName")
    inner = "".join(_text_of(as_object(each), depth + 1) for each in as_list(node.get("content")))
    return own + inner + ("\n" if text_at(node, "type") in _BLOCKS else "")
