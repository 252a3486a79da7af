"""Merging an export's comments with a ticket's stored comments. This module has no SQL."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from trunkline_tickets.imported import CommentKind, ImportedComment, ImportedTicket
from trunkline_tickets.merge.timestamps import may_be_same_moment, truncate_to_minute
from trunkline_tickets.rows import Thread

_UNCLASSIFIED_KINDS = (CommentKind.IMPORTED, CommentKind.UNKNOWN, CommentKind.RESTORED)
MAYBE_LOCAL_KINDS = (CommentKind.LOCAL, CommentKind.UNKNOWN, CommentKind.RESTORED)


@dataclass(frozen=True, slots=True)
class ImportHistory:
    """What earlier imports showed of a ticket's comments."""

    updated: datetime | None = None
    """The ticket's time in the newest export that had any."""
    complete_kinds: frozenset[str] = frozenset()
    superseded: frozenset[str] = frozenset()
    """Digests of the texts that the tracker has changed or removed."""


@dataclass(slots=True)
class ThreadChanges:
    """The writes that bring a ticket's stored comments up to date with an export."""

    added: list[ImportedComment] = field(default_factory=list[ImportedComment])
    revised: dict[int, ImportedComment] = field(default_factory=dict[int, ImportedComment])
    removed: list[int] = field(default_factory=list[int])
    superseded: set[str] = field(default_factory=set[str])
    is_outdated: bool = False
    """The export shows an earlier state than the store has."""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def merge_thread(
    stored: Thread, ticket: ImportedTicket, history: ImportHistory, *, is_repeat: bool = False
) -> ThreadChanges:
    """`is_repeat` means that this ticket came earlier in the same import."""
    given, known = ticket.updated_in_tracker, history.updated
    is_newer = bool(given and (not known or given > known))
    incoming = [
        each
        for each in ticket.comments
        if (is_newer and each.private is False) or _privacy_digest(each) not in history.superseded
    ]
    pairs, unmatched = _pair_comments(stored, incoming, ticket.coverage.comment_kinds)
    edited = [new for id, new in pairs.items() if new.body != stored[id].body]
    from_tracker = [new for new in (*edited, *unmatched) if new.kind is not CommentKind.LOCAL]
    changes = ThreadChanges()
    if not is_newer and (is_repeat or (given and known and given < known)):
        changes.is_outdated = True
    elif not is_newer or ticket.coverage.is_native:
        changes.is_outdated = any(digest(c.body) in history.superseded for c in from_tracker)
    if changes.is_outdated:
        changes.added = [
            new for new in unmatched if new.body and _fills_a_gap(new, stored, history)
        ]
        return changes
    changes.added = [new for new in unmatched if new.body]
    for id, new in pairs.items():
        _revise(changes, id, stored[id], new)
    # With no date, a list that only stops earlier may just be an earlier export.
    may_end_early = given is None and not changes.added
    absent = _find_absent(stored, pairs, may_end_early)
    deleted = {id for id in absent if stored[id].kind in ticket.coverage.comment_kinds}
    for id in sorted(deleted | _find_earlier_versions(stored, pairs, ticket)):
        changes.removed.append(id)
        changes.superseded.add(digest(stored[id].body))
    return changes


def has_unlisted_comments(stored: Thread, ticket: ImportedTicket, history: ImportHistory) -> bool:
    """Whether the tracker may have deleted stored comments of a kind that the export leaves out."""
    given = ticket.updated_in_tracker
    if ticket.comments_missing != 0 or (given and history.updated and given <= history.updated):
        return False
    listed = ticket.coverage.comment_kinds | {comment.kind for comment in ticket.comments}
    if listed:
        listed |= set(_UNCLASSIFIED_KINDS)  # They may be of any kind that is listed.
    return any(c.kind not in listed and c.kind is not CommentKind.LOCAL for c in stored.values())


def _revise(changes: ThreadChanges, id: int, old: ImportedComment, new: ImportedComment) -> None:
    if old.kind is CommentKind.LOCAL or (old.updated and new.updated and new.updated < old.updated):
        return
    was_made_private = old.private is False and new.private is True
    if was_made_private or not new.body:
        changes.removed.append(id)
        changes.superseded.add(digest(old.body))
        if was_made_private:
            changes.superseded.add(_privacy_digest(new))
        return
    if new.body != old.body:
        changes.superseded.add(digest(old.body))
    # A CSV has no ids, and gives less exact times and authors than the API did.
    exact = old if old.tracker_id and not new.tracker_id else new
    revised = replace(
        exact,
        body=new.body,
        author=exact.author or old.author,
        approved_by=exact.approved_by or old.approved_by,
        created=exact.created or old.created,
        kind=old.kind if new.kind in MAYBE_LOCAL_KINDS else new.kind,
        private=old.private if new.private is None else new.private,
    )
    if revised != old:
        changes.revised[id] = revised


def _fills_a_gap(comment: ImportedComment, stored: Thread, history: ImportHistory) -> bool:
    """Whether a comment in an outdated export was never stored, and was not removed later."""
    if comment.kind is CommentKind.LOCAL:
        return True
    if digest(comment.body) in history.superseded or comment.kind in history.complete_kinds:
        return False
    if comment.kind in (*MAYBE_LOCAL_KINDS, CommentKind.IMPORTED) and history.complete_kinds:
        return False
    return bool(comment.created or comment.tracker_id or not stored)


def _find_absent(stored: Thread, pairs: Thread, may_end_early: bool) -> list[int]:
    ids = list(stored)
    while may_end_early and ids and ids[-1] not in pairs:
        ids.pop()
    return [id for id in ids if id not in pairs]


def _find_earlier_versions(stored: Thread, pairs: Thread, ticket: ImportedTicket) -> set[int]:
    """Releases without comment kinds stored an edited comment again, beside its old text."""
    # In ServiceNow, a work note that the export lacks may share a comment's author and time.
    has_every_kind = CommentKind.IMPORTED in ticket.coverage.comment_kinds
    listed = {
        (stored[id].author, stored[id].created)
        for id, new in pairs.items()
        if new.created and new.kind not in MAYBE_LOCAL_KINDS and (has_every_kind or new.tracker_id)
    }
    return {
        id
        for id, old in stored.items()
        if id not in pairs
        and old.kind in _UNCLASSIFIED_KINDS
        and (old.author, old.created) in listed
    }


def _privacy_digest(comment: ImportedComment) -> str:
    return digest(f"private {comment.tracker_id or comment.created or comment.body}")


_MatchKey = Callable[[ImportedComment], Hashable]
_MatchTest = Callable[[ImportedComment, ImportedComment], bool]


def _pair_comments(
    stored: Thread, incoming: Sequence[ImportedComment], complete: frozenset[CommentKind]
) -> tuple[dict[int, ImportedComment], list[ImportedComment]]:
    """Return the export's version of each stored comment, and the export's other comments.

    The most reliable rule is tried first. A rule skips comments for which its key is empty.
    """

    def replaces(old: ImportedComment, new: ImportedComment) -> bool:
        return new.kind in complete and old.kind in (new.kind, CommentKind.IMPORTED)

    rules: list[tuple[_MatchKey, _MatchTest]] = [
        (lambda c: c.tracker_id, lambda old, new: True),
        (lambda c: (c.body, c.author, c.created), lambda old, new: True),
        (lambda c: c.body, _may_be_same),
        (lambda c: (c.author, c.created) if c.created else None, _may_be_edited),
        (lambda c: truncate_to_minute(c.created) if c.created else None, _is_in_another_format),
        (lambda c: not c.created or c.kind is CommentKind.CLOSE_NOTE, replaces),
    ]
    pairs: dict[int, ImportedComment] = {}
    remaining = list(incoming)
    for key_of, matches in rules:
        stored_by_key: dict[Hashable, list[int]] = defaultdict(list)
        for id, old in stored.items():
            if remaining and id not in pairs and (key := key_of(old)):
                stored_by_key[key].append(id)
        unpaired: list[ImportedComment] = []
        for new in remaining:
            ids = stored_by_key.get(key_of(new), [])
            matching = (
                id for id in ids if matches(stored[id], new) and _ids_agree(stored[id], new)
            )
            if (id := next(matching, None)) is None:
                unpaired.append(new)
            else:
                ids.remove(id)
                pairs[id] = new
        remaining = unpaired
    return pairs, remaining


def _ids_agree(old: ImportedComment, new: ImportedComment) -> bool:
    return not (old.tracker_id and new.tracker_id) or old.tracker_id == new.tracker_id


def _neither_is_local(old: ImportedComment, new: ImportedComment) -> bool:
    return CommentKind.LOCAL not in (old.kind, new.kind)


def _may_be_edited(old: ImportedComment, new: ImportedComment) -> bool:
    """One update in ServiceNow can write both a comment and a work note."""
    kinds = {old.kind, new.kind}
    return _neither_is_local(old, new) and kinds != {CommentKind.COMMENT, CommentKind.WORK_NOTE}


def _may_be_same(old: ImportedComment, new: ImportedComment) -> bool:
    if not _neither_is_local(old, new):
        return False
    return not (old.created and new.created) or may_be_same_moment(old.created, new.created)


def _is_in_another_format(old: ImportedComment, new: ImportedComment) -> bool:
    is_from_tracker = old.kind not in MAYBE_LOCAL_KINDS and new.kind not in MAYBE_LOCAL_KINDS
    return is_from_tracker and bool(old.tracker_id) != bool(new.tracker_id)
