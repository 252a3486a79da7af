"""Deciding whether an imported ticket is already stored. Different trackers use the same keys."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from enum import Enum, auto
from pathlib import PurePath

from trunkline_common.errors import UsageError
from trunkline_common.search import words
from trunkline_tickets.merge.timestamps import (
    may_be_same_date_text,
    may_be_same_moment,
    truncate_to_minute,
)
from trunkline_tickets.rows import TicketRow
from trunkline_tickets.tables import fold

MAX_FILING_TIME = timedelta(hours=1)
"""ServiceNow has two times of creation: when the form was opened, and when it was sent."""
MIN_DISTINCTIVE_BYTES = 10
"""Unrelated tickets share a description such as "N/A"."""
MIN_GLOBAL_ID_CHARS = 16
MAX_SUFFIX_CHARS = 80
# Jira Cloud's address for OAuth apps. It names a site by a number that no other export holds.
_JIRA_GATEWAY = "api.atlassian.com/"

# Either of these may be edited, but seldom both.
_DETAIL_FIELDS = ("description", "reporter")
_STATE_FIELDS = ("folded_status", "resolution", "priority", "assignee", "tracker_updated")

_FilePair = tuple[str | None, str | None]


class Sameness(Enum):
    """Whether a stored ticket and an imported one are the same ticket."""

    SAME = auto()
    DIFFERENT = auto()
    UNCLEAR = auto()
    LIKELY = auto()
    """The same, unless the file's other records are from another tracker."""
    UNLIKELY = auto()
    """Different, unless the file's other records are from the same tracker."""


_UNCERTAIN = (Sameness.UNCLEAR, Sameness.LIKELY, Sameness.UNLIKELY)


class TicketMatcher:
    """Finds the stored ticket for each record of one import.

    If a record alone does not decide it, the other records of its file vote, once all are read.
    """

    def __init__(self, same_tracker: bool | None) -> None:
        self._same_tracker = same_tracker
        self._votes: dict[_FilePair, Counter[Sameness]] = defaultdict(Counter)
        self._unmatched: Counter[_FilePair] = Counter()
        self._matched_keys: dict[tuple[str | None, int], str] = {}
        self._has_read_all = False

    def find(self, new: TicketRow, candidates: Sequence[TicketRow]) -> TicketRow | Sameness:
        """Return the stored ticket, or DIFFERENT. Before `finish_reading`, also UNCLEAR."""
        ranked = sorted(candidates, key=lambda old: _rank(old, new))
        comparisons = [(old, self._compare(old, new)) for old in ranked]
        found = next((old for old, sameness in comparisons if sameness is Sameness.SAME), None)
        if not self._has_read_all:
            self._vote(new, comparisons, found)
        if found:
            return found
        uncertain = [(old, sameness) for old, sameness in comparisons if sameness in _UNCERTAIN]
        if uncertain and not self._has_read_all:
            return Sameness.UNCLEAR
        for old, sameness in uncertain:
            if sameness is not Sameness.UNCLEAR and self._file_agrees(old, new, sameness):
                return old
        return self._resolve_unclear(
            new, [old for old, sameness in uncertain if sameness is Sameness.UNCLEAR]
        )

    def remember(self, stored: TicketRow, new: TicketRow) -> None:
        self._matched_keys[new["source_file"], stored["id"]] = new["folded_key"]

    def finish_reading(self) -> None:
        self._has_read_all = True

    def _vote(
        self, new: TicketRow, comparisons: list[tuple[TicketRow, Sameness]], found: TicketRow | None
    ) -> None:
        by_files: dict[_FilePair, set[Sameness]] = defaultdict(set)
        for old, sameness in comparisons:
            vote = Sameness.DIFFERENT if found and old is not found else sameness
            files = old["source_file"], new["source_file"]
            self._votes[files][vote] += 1
            by_files[files].add(vote)
        # Exports of several trackers may have had the same path. A record matches at most one.
        self._unmatched.update(f for f, votes in by_files.items() if votes == {Sameness.DIFFERENT})

    def _compare(self, old: TicketRow, new: TicketRow) -> Sameness:
        if old["made_here"]:
            return _same_if(old["created"] == new["created"] and not new["origin"])
        if new["folded_key"] != old["folded_key"] and _tracker_key(old) != _tracker_key(new):
            return _same_if(_has_moved(old, new))
        # A native export holds each ticket once, also tickets that share a tracker key.
        earlier_key = self._matched_keys.get((new["source_file"], old["id"]))
        if earlier_key and earlier_key != new["folded_key"]:
            return Sameness.DIFFERENT
        if _are_origins_comparable(old, new):
            if old["origin"] != new["origin"]:
                return _same_if(_has_moved(old, new))
            if old["project"] != new["project"] and _tracker_key(new).isdecimal():
                return _compare_content(old, new)  # Each project may count from 1.
            return _same_if(not (_ids_differ(old, new) and old["created"] != new["created"]))
        if self._same_tracker and old["project"] == new["project"]:
            return Sameness.SAME
        sameness = _compare_content(old, new)
        if earlier_key and sameness in (Sameness.UNCLEAR, Sameness.LIKELY):
            return Sameness.SAME
        is_certain = _have_times(old, new) and not _differing_details(old, new)
        is_said_to_differ = self._same_tracker is False and old["source_file"] != new["source_file"]
        if is_said_to_differ and sameness is Sameness.SAME and not is_certain:
            return Sameness.LIKELY
        return sameness

    def _count_agreeing(self, old: TicketRow, new: TicketRow) -> int:
        """Count the votes for the same tracker. The same file path may count as one more."""
        votes = self._votes[old["source_file"], new["source_file"]]
        agreeing = votes[Sameness.SAME] + votes[Sameness.LIKELY]
        if (
            old["source_file"] != new["source_file"]
            or _differing_details(old, new) == _DETAIL_FIELDS
        ):
            return agreeing
        return agreeing + 1

    def _file_agrees(self, old: TicketRow, new: TicketRow, sameness: Sameness) -> bool:
        files = old["source_file"], new["source_file"]
        votes = self._votes[files]
        if sameness is Sameness.UNLIKELY:
            against = votes[Sameness.DIFFERENT] + votes[Sameness.UNLIKELY]
        else:
            against = self._unmatched[files]
        if self._same_tracker is False:
            against += votes[Sameness.UNCLEAR] + 1
        return self._count_agreeing(old, new) > against

    def _resolve_unclear(self, new: TicketRow, unclear: list[TicketRow]) -> TicketRow | Sameness:
        if self._same_tracker is False:
            return Sameness.DIFFERENT
        undecided: list[TicketRow] = []
        for old in unclear:
            votes = self._votes[old["source_file"], new["source_file"]]
            agreeing = self._count_agreeing(old, new)
            against = votes[Sameness.DIFFERENT] + votes[Sameness.UNLIKELY]
            if agreeing >= votes[Sameness.UNCLEAR] and agreeing > against:
                return old
            if agreeing >= against:
                undecided.append(old)
        if not undecided:
            return Sameness.DIFFERENT
        old = undecided[0]
        if fold(old["title"]) == fold(new["title"]):
            difference = "has the same title but another reporter and description"
        else:
            difference = f"is {new['title'][:60]!r} here and {old['title'][:60]!r}"
        raise UsageError(
            f"{new['source_file'] or 'The import'}: {new['key']} {difference} "
            "in the store. It is not clear whether they are the same ticket, so nothing was "
            "imported. Give --same-tracker to update the stored tickets, or "
            "--other-tracker (and a --project, for bare numbers) to keep both."
        )


def key_suffix(new: TicketRow, holder: TicketRow) -> str:
    """Return the text that distinguishes `new` from the stored ticket that has its key."""
    if holder["made_here"] or holder["project"] != new["project"]:
        return new["project"][:MAX_SUFFIX_CHARS]
    name = new["origin"] or PurePath(new["source_file"] or "").stem or new["project"]
    return "".join(filter(str.isprintable, name))[-MAX_SUFFIX_CHARS:].strip()


def _rank(old: TicketRow, new: TicketRow) -> tuple[bool, ...]:
    """A sort key that puts the likeliest candidate first."""
    names = ("origin", "title", "created", "project", "source_file", "folded_key")
    if new["folded_key"] != _tracker_key(new):
        names = names[::-1]
    return tuple(old[name] != new[name] for name in names)


def _compare_content(old: TicketRow, new: TicketRow) -> Sameness:
    if _has_unique_id(old, new) and len(new["tracker_id"] or "") >= MIN_GLOBAL_ID_CHARS:
        return Sameness.SAME
    first, second = old["created"], new["created"]
    if first and second and not may_be_same_moment(first, second):
        return _compare_different_dates(old, new, first, second)
    has_dates = bool(first and second)
    same_title = fold(old["title"]) == fold(new["title"])
    same_minute = _have_times(old, new) and _same_minute(old, new)
    differing = _differing_details(old, new)
    if old["project"] != new["project"]:
        if same_minute and _same_description(old, new):
            return Sameness.SAME
        if not (has_dates and same_title):
            return Sameness.DIFFERENT
        return Sameness.UNLIKELY if differing and not _have_times(old, new) else Sameness.LIKELY
    if same_title and _have_times(old, new):
        is_contradicted = differing == _DETAIL_FIELDS and not _has_same_id(old, new)
        return Sameness.LIKELY if is_contradicted else Sameness.SAME
    if _ids_differ(old, new):
        return Sameness.UNLIKELY if same_title and has_dates else Sameness.DIFFERENT
    if _has_unique_id(old, new):
        return Sameness.SAME
    if same_title:
        return _compare_same_title(old, new)
    if same_minute:
        return Sameness.UNCLEAR if differing == _DETAIL_FIELDS else Sameness.SAME
    extends = (
        _one_title_extends_other(old["title"], new["title"]) and "description" not in differing
    )
    return Sameness.LIKELY if extends or _same_description(old, new) else Sameness.UNCLEAR


def _compare_same_title(old: TicketRow, new: TicketRow) -> Sameness:
    """For records that share a title and at most a date. Many trackers have a "Password reset"."""
    differing = _differing_details(old, new)
    if differing == _DETAIL_FIELDS and not _has_same_id(old, new):
        return Sameness.UNCLEAR
    is_copy = all(old[name] == new[name] for name in _STATE_FIELDS)
    return (
        Sameness.SAME
        if not differing and (is_copy or _same_description(old, new))
        else Sameness.LIKELY
    )


def _compare_different_dates(
    old: TicketRow, new: TicketRow, old_created: datetime, new_created: datetime
) -> Sameness:
    """For records with creation times that no difference of time zone explains."""
    if fold(old["title"]) != fold(new["title"]) or _ids_differ(old, new):
        return Sameness.DIFFERENT
    if may_be_same_date_text(old_created, new_created) and not _differing_details(old, new):
        return Sameness.LIKELY  # The same export again, with another --date-order.
    if old["project"] != new["project"]:
        return Sameness.DIFFERENT
    if abs(old_created - new_created) <= MAX_FILING_TIME:
        return Sameness.LIKELY
    return Sameness.UNLIKELY


def _has_moved(old: TicketRow, new: TicketRow) -> bool:
    """Whether the ticket moved to another project of its site, or its repository was renamed."""
    if not (old["origin"] and new["origin"] and new["tracker_id"] and new["created"]):
        return False
    if old["origin"].partition("/")[0] != new["origin"].partition("/")[0]:
        return False
    if (old["tracker_id"], old["created"]) != (new["tracker_id"], new["created"]):
        return False
    if old["origin"] == new["origin"] and old["tracker_updated"] != new["tracker_updated"]:
        return True
    return old["title"] == new["title"] or _has_unique_id(old, new)


def _are_origins_comparable(old: TicketRow, new: TicketRow) -> bool:
    if not (old["origin"] and new["origin"]):
        return False
    return old["origin"].startswith(_JIRA_GATEWAY) == new["origin"].startswith(_JIRA_GATEWAY)


def _tracker_key(record: TicketRow) -> str:
    return record["folded_tracker_key"] or ""


def _ids_differ(old: TicketRow, new: TicketRow) -> bool:
    return bool(old["tracker_id"] and new["tracker_id"]) and old["tracker_id"] != new["tracker_id"]


def _has_same_id(old: TicketRow, new: TicketRow) -> bool:
    return bool(new["tracker_id"]) and new["tracker_id"] == old["tracker_id"]


def _has_unique_id(old: TicketRow, new: TicketRow) -> bool:
    """Every Jira site counts its ids up from 10000, so only an id with letters is unique."""
    return _has_same_id(old, new) and not (new["tracker_id"] or "").isdecimal()


def _differing_details(old: TicketRow, new: TicketRow) -> tuple[str, ...]:
    return tuple(
        name for name in _DETAIL_FIELDS if old[name] and new[name] and old[name] != new[name]
    )


def _same_description(old: TicketRow, new: TicketRow) -> bool:
    text = new["description"]
    return text == old["description"] and len(text.encode()) >= MIN_DISTINCTIVE_BYTES


def _have_times(old: TicketRow, new: TicketRow) -> bool:
    """Whether both creation times have a time of day. Many tickets share a date."""
    first, second = old["created"], new["created"]
    if not (first and second):
        return False
    return time() not in (first.time(), second.time())


def _same_minute(old: TicketRow, new: TicketRow) -> bool:
    first, second = old["created"], new["created"]
    return bool(first and second and truncate_to_minute(first) == truncate_to_minute(second))


def _one_title_extends_other(first: str, second: str) -> bool:
    shorter, longer = sorted((set(words.terms(first)), set(words.terms(second))), key=len)
    return len(shorter) > 1 and shorter <= longer


def _same_if(condition: bool) -> Sameness:
    return Sameness.SAME if condition else Sameness.DIFFERENT
