"""ServiceNow: a record of its Table API, and the special cells of its exports."""

import json
import re
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any

from trunkline_tickets.formats.json_access import as_object, text_at
from trunkline_tickets.formats.origins import origin_from_url
from trunkline_tickets.formats.raw import RawComment, RawTicket
from trunkline_tickets.imported import CommentKind
from trunkline_tickets.stages import Stage, recognise_stage

MAX_WHOLE_JOURNAL_CHARS = 31_900
"""ServiceNow and Excel cut a cell at about 32,000 characters."""
MAX_UTC_OFFSET = timedelta(hours=14)

_DISPLAY_FORMATS = [
    f"{day} {time}"
    for day in ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y")
    for time in ("%H:%M:%S", "%I:%M:%S %p")
]
_ENTRY = re.compile(
    r"^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4} \d\d?:\d\d(?::\d\d)?(?: [AP]M)?) - (.{1,200}?) "
    r"\(((?:[^()\n]|\([^()\n]{1,40}\)){1,60})\)[ \r]*$",
    re.MULTILINE,
)
_STORED_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")
_WORK_NOTES = re.compile("work.?note|arbeitsnotiz|notes? de trav|notas? de trab|工作|作業", re.I)

_States = dict[str, tuple[str, Stage]]
_INCIDENT: _States = {
    "1": ("New", "open"),
    "2": ("In Progress", "in_progress"),
    "3": ("On Hold", "waiting"),
    "4": ("Awaiting User Info", "waiting"),
    "5": ("Awaiting Evidence", "waiting"),
    "6": ("Resolved", "resolved"),
    "7": ("Closed", "closed"),
    "8": ("Canceled", "closed"),
}
_PROBLEM: _States = {
    "101": ("New", "open"),
    "102": ("Assess", "in_progress"),
    "103": ("Root Cause Analysis", "in_progress"),
    "104": ("Fix in Progress", "in_progress"),
    "106": ("Resolved", "resolved"),
    "107": ("Closed", "closed"),
}
_CHANGE: _States = {
    "-5": ("New", "open"),
    "-4": ("Assess", "in_progress"),
    "-3": ("Authorize", "waiting"),
    "-2": ("Scheduled", "waiting"),
    "-1": ("Implement", "in_progress"),
    "0": ("Review", "in_progress"),
    "3": ("Closed", "closed"),
    "4": ("Canceled", "closed"),
}
_TASK: _States = {
    "-5": ("Pending", "waiting"),
    "1": ("Open", "open"),
    "2": ("Work in Progress", "in_progress"),
    "3": ("Closed Complete", "closed"),
    "4": ("Closed Incomplete", "closed"),
    "7": ("Closed Skipped", "closed"),
}
_CHANGE_TASK: _States = {
    **_TASK,
    "2": ("In Progress", "in_progress"),
    "3": ("Closed", "closed"),
    "4": ("Canceled", "closed"),
}
_PROBLEM_TASK: _States = {
    **_TASK,
    "151": ("New", "open"),
    "152": ("Assess", "in_progress"),
    "154": ("Work in Progress", "in_progress"),
    "157": ("Closed", "closed"),
}
_STATES = {
    "INC": _INCIDENT,
    "PRB": _PROBLEM,
    "CHG": _CHANGE,
    "CTASK": _CHANGE_TASK,
    "PTASK": _PROBLEM_TASK,
    **dict.fromkeys(("REQ", "RITM", "SCTASK", "TASK"), _TASK),
}
_PRIORITIES = {
    "1": "1 - Critical",
    "2": "2 - High",
    "3": "3 - Moderate",
    "4": "4 - Low",
    "5": "5 - Planning",
}


def is_record(record: dict[str, Any]) -> bool:
    return {"number", "short_description"} <= record.keys()


def to_cells(record: dict[str, Any]) -> dict[str, str]:
    """A record as a list export shows it, whichever `sysparm_display_value` fetched it."""
    has_stored_values = text_at(record, "state").lstrip("-").isdecimal()
    return {name: _to_cell(value, has_stored_values) for name, value in record.items()}


def add_identity_and_stage(raw: RawTicket, record: dict[str, Any]) -> None:
    """Only a reference's link names the instance. A state's number holds in every language."""
    links = (text_at(value, "link") for value in record.values())
    raw.origin = origin_from_url(next(filter(None, links), ""), "/api/")
    state = _states(raw.key).get(text_at(record.get("state"), "value"))
    if state and not recognise_stage(raw.status):
        raw.stage = state[1]


def convert_journal_times(raw: RawTicket, record: dict[str, Any], zone: tzinfo) -> None:
    """Journals have only displayed times. A field with both values shows their format and zone."""
    if not raw.comments:
        return
    formats = _DISPLAY_FORMATS
    offsets: dict[datetime, timedelta] = {}
    for value in record.values():
        stored = _parse_time(text_at(value, "value"), _DISPLAY_FORMATS[0])
        if stored is None:
            continue
        readings = ((each, _parse_time(text_at(value, "display_value"), each)) for each in formats)
        if matching := {f: at for f, at in readings if at and abs(at - stored) <= MAX_UTC_OFFSET}:
            formats = list(matching)
            offsets |= {shown: shown - stored for shown in matching.values()}
    if not offsets:
        return
    for position, comment in enumerate(raw.comments):
        moments = {moment for each in formats if (moment := _parse_time(comment.created, each))}
        if len(moments) != 1:
            continue
        [moment] = moments
        _, nearest = min((abs(shown - moment), shown) for shown in offsets)
        # A zone that agrees is better than the offset, because it knows summer time.
        if zone.utcoffset(nearest) != offsets[nearest]:
            moment = moment.replace(tzinfo=timezone(offsets[nearest]))
        raw.comments[position] = comment._replace(created=moment.isoformat())


def replace_numeric_codes(raw: RawTicket, *, is_servicenow: bool) -> None:
    """An export of stored values gives the state and the priority as numbers."""
    if is_servicenow or raw.key.startswith("INC"):
        states = _states(raw.key)
        raw.status = states[raw.status][0] if raw.status in states else raw.status
        if not recognise_stage(raw.status):
            raw.stage = raw.stage or dict(states.values()).get(raw.status)
    if is_servicenow:
        raw.priority = _PRIORITIES.get(raw.priority, raw.priority)


def close_if_inactive(raw: RawTicket, active: str) -> None:
    """Every table has `active`, whatever its states are."""
    if active.strip().lower() == "false" and not (raw.stage or recognise_stage(raw.status)):
        raw.stage = "closed"


def parse_journal(cell: str, kinds: Iterable[CommentKind]) -> list[RawComment]:
    """The entries of a journal, oldest first. Each opens with `date - author (Work notes)`."""
    if not _ENTRY.match(cell):
        return []
    parts = _ENTRY.split(cell)[1:]
    entries = zip(parts[0::4], parts[1::4], parts[2::4], parts[3::4], strict=True)
    only_work_notes = set(kinds) == {CommentKind.WORK_NOTE}
    comments = [
        RawComment(body.strip(), author, created, kind=CommentKind.WORK_NOTE, private=True)
        if only_work_notes or _WORK_NOTES.search(label)
        else RawComment(body.strip(), author, created)
        for created, author, label, body in entries
    ]
    return comments[::-1]


def _parse_time(text: str, pattern: str) -> datetime | None:
    if not text[:1].isdecimal():
        return None
    try:
        return datetime.strptime(re.sub("[/.]", "-", text), pattern)
    except ValueError:
        return None


def _states(key: str) -> _States:
    return _STATES.get(key.rstrip("0123456789").upper(), {})


def _to_cell(value: Any, is_stored: bool) -> str:
    """A stored time is in UTC. A displayed one is in its user's zone and format."""
    if parts := as_object(value):
        stored = text_at(parts, "value")
        if not _STORED_TIME.fullmatch(stored):
            return text_at(parts, "display_value", "value")
        return f"{stored}+00:00"
    text = json.dumps(value) if isinstance(value, list) else text_at({"": value}, "")
    return f"{text}+00:00" if is_stored and _STORED_TIME.fullmatch(text) else text
