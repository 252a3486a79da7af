"""The cells peculiar to a ServiceNow list export."""

import re

from trunkline_tickets.formats.draft import Note

_ENTRY = re.compile(
    r"^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4} \d\d?:\d\d(?::\d\d)?(?: [AP]M)?) - (.{1,200}?) "
    r"\([^()\n]{1,40}\)[ \r]*$",
    re.MULTILINE,
)
_INCIDENT_STATES = {
    "1": "New",
    "2": "In Progress",
    "3": "On Hold",
    "6": "Resolved",
    "7": "Closed",
    "8": "Canceled",
}


def journal_in(cell: str) -> list[Note]:
    """The entries of a journal, oldest first. Each opens with `date - author (Work notes)`."""
    if not _ENTRY.match(cell):
        return []
    parts = _ENTRY.split(cell)[1:]
    entries = zip(parts[0::3], parts[1::3], parts[2::3], strict=True)
    return [Note(body.strip(), author, created) for created, author, body in entries][::-1]


def state_name(key: str, state: str) -> str:
    """An export of raw values gives an incident's state as its number."""
    return _INCIDENT_STATES.get(state, state) if key.startswith("INC") else state
