"""Comparing the times of two exports. A CSV is in its exporter's zone, and does not name it."""

from dataclasses import replace
from datetime import date, datetime, time, timedelta
from itertools import product

from trunkline_tickets.imported import ImportedComment, ImportedTicket
from trunkline_tickets.rows import ColumnValues, TicketRow, get_column

MAX_ZONE_OFFSET = timedelta(hours=26)


def truncate_to_minute(moment: datetime) -> datetime:
    return moment.replace(second=0, microsecond=0)


def may_be_same_moment(first: datetime, second: datetime) -> bool:
    """Whether the times may differ only by zone and precision. A CSV has no seconds, or no time."""
    if abs(first - second) > MAX_ZONE_OFFSET:
        return False
    return _minutes_agree(first, second)


def may_be_same_date_text(first: datetime, second: datetime) -> bool:
    """Whether one date, such as 03/04/24, gives both when it is read in two orders."""
    return _minutes_agree(first, second) and any(
        one != other and _date_numbers(one) == _date_numbers(other)
        for one, other in product(_local_days(first), _local_days(second))
    )


def zone_offset(old: TicketRow, new: TicketRow) -> timedelta:
    """How far the export's zone is ahead of the stored ticket's, judged by the creation times."""
    first, second = old["created"], new["created"]
    if not (first and second) or time() in (first.time(), second.time()):
        return timedelta()
    # If the update times are equal, the zone is the same and the creation time was corrected.
    is_same_zone = bool(old["tracker_updated"]) and old["tracker_updated"] == new["tracker_updated"]
    if is_same_zone or not may_be_same_moment(first, second):
        return timedelta()
    return truncate_to_minute(second) - truncate_to_minute(first)


def is_less_exact(old: TicketRow, new: TicketRow) -> bool:
    """An API names its site and gives exact times. A CSV does neither."""
    return bool(old["origin"] and not new["origin"])


def convert_to_stored_zone(
    ticket: ImportedTicket, old: TicketRow, new: TicketRow
) -> ImportedTicket:
    """Return the ticket with its times in the zone of the stored ticket."""
    offset, known = zone_offset(old, new), old["tracker_updated"]
    updated = _shift(ticket.updated, -offset)
    if known and updated == truncate_to_minute(known) and is_less_exact(old, new):
        updated = known
    return replace(
        ticket,
        created=_shift(ticket.created, -offset),
        updated=updated,
        resolved=_shift(ticket.resolved, -offset),
        tracker_updated=_shift(ticket.tracker_updated, -offset),
        comments=tuple(shift_comment(comment, -offset) for comment in ticket.comments),
    )


def shift_times(old: TicketRow, offset: timedelta) -> ColumnValues:
    """Return the times that the tracker gave a stored ticket, moved ahead by `offset`."""
    names = ["created", "tracker_updated", "comments_updated"]
    if old["updated"] == old["tracker_updated"]:
        names.append("updated")
    if "status" not in old["edited"]:
        names.append("resolved")
    return {name: _shift(get_column(old, name), offset) for name in names}


def shift_comment(comment: ImportedComment, offset: timedelta) -> ImportedComment:
    return replace(
        comment, created=_shift(comment.created, offset), updated=_shift(comment.updated, offset)
    )


def _shift(moment: datetime | None, offset: timedelta) -> datetime | None:
    return None if moment is None else moment + offset


def _minutes_agree(first: datetime, second: datetime) -> bool:
    """Zones differ by quarters of an hour."""
    return (first.minute - second.minute) % 15 == 0 or time() in (first.time(), second.time())


def _local_days(moment: datetime) -> set[date]:
    """The dates on which a moment falls, in any time zone."""
    try:
        return {(moment + timedelta(hours=hours)).date() for hours in (-12, 0, 14)}
    except OverflowError:
        return {moment.date()}


def _date_numbers(day: date) -> list[int]:
    return sorted((day.year % 100, day.month, day.day))
