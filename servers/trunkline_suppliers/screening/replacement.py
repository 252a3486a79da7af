"""Checking that a list is the next edition of the stored one, before it replaces that."""

from collections.abc import Sequence

from trunkline_common.errors import UsageError
from trunkline_suppliers.screening.entries import Entry, Watchlist
from trunkline_suppliers.screening.store import StoredWatchlist

MAX_LOST_OF_A_SHORT_LIST = 2
MAX_LOST_SHARE_PUBLISHED = 0.05
MAX_LOST_SHARE_OWN = 0.5


def check_replacement(
    old: StoredWatchlist, entries: Sequence[Entry], new: Watchlist, *, named: bool
) -> None:
    """Refuse an edition that may lose names. `named` says that the user gave --list."""
    if not named and (reason := _why_another_list(old, entries, new)):
        raise UsageError(
            f"{reason}, so it may be another list. Nothing was changed. Keep both with --list "
            f"and a new name, or give --list {old.name!r} if it is that list's next edition."
        )
    if reason := _why_incomplete(old, entries, new) or _why_older(old, entries, new):
        raise UsageError(
            f"{old.name} was not replaced: {reason} To keep both, give --list and a new name. "
            "To replace it anyway, give --replace."
        )


def entry_names(entries: Sequence[Entry]) -> set[str]:
    return {entry.name for entry in entries}


def _why_another_list(old: StoredWatchlist, entries: Sequence[Entry], new: Watchlist) -> str | None:
    old_names = entry_names(entries)
    lost = len(old_names - entry_names(new.entries))
    if old.published != new.published:
        return f"The file is not in the format of the loaded {old.name!r}"
    # A publisher's file is saved under many names. Different own lists often have the same file
    # name.
    allowed = len(old_names) // 2 if new.published else 0
    if old.origin not in (None, new.origin) and lost > allowed:
        return (
            f"The loaded {old.name!r} came from another file, sheet or folder, and this one "
            f"lacks {lost:,} of its {len(old_names):,} names"
        )
    return None


def _why_incomplete(old: StoredWatchlist, entries: Sequence[Entry], new: Watchlist) -> str | None:
    old_names, new_names = entry_names(entries), entry_names(new.entries)
    lost_names = len(old_names - new_names)
    if _is_too_many(lost_names, len(old_names), old):
        return (
            f"the file lacks {lost_names:,} of its {len(old_names):,} names. It may be another "
            "list, a part, a file of changes or a cut-off download."
        )
    old_aliases, new_aliases = _aliases(entries, new_names), _aliases(new.entries, old_names)
    lost_aliases = len(old_aliases - new_aliases)
    if (old_aliases and not new_aliases) or _is_too_many(lost_aliases, len(old_aliases), old):
        return (
            f"{lost_aliases:,} of its {len(old_aliases):,} aliases would be lost. Import the names "
            "and all their aliases in one command (for OFAC, with alt.csv or cons_alt.csv)."
        )
    if old.end_mark and not new.end_mark and (lost_names or lost_aliases):
        return "a file lacks some names and OFAC's end mark, so it may be cut off."
    return None


def _why_older(old: StoredWatchlist, entries: Sequence[Entry], new: Watchlist) -> str | None:
    if new.edition:
        if old.age_known and new.edition < old.edition:
            return f"its edition of {old.edition} is later than this one of {new.edition}."
        return None
    old_names, new_names = entry_names(entries), entry_names(new.entries)
    lost, added = len(old_names - new_names), len(new_names - old_names)
    # Published lists grow.
    shrinks = old.published and lost > added + MAX_LOST_OF_A_SHORT_LIST
    if shrinks or (lost and old.age_known):
        return (
            f"the file has no date and lacks {lost:,} of its names, so it may be an older "
            "edition. If it is not, give its --date."
        )
    return None


def _is_too_many(lost: int, total: int, old: StoredWatchlist) -> bool:
    share = MAX_LOST_SHARE_PUBLISHED if old.published else MAX_LOST_SHARE_OWN
    return lost > max(MAX_LOST_OF_A_SHORT_LIST, share * total)


def _aliases(entries: Sequence[Entry], names_kept: set[str]) -> set[str]:
    return {alias for entry in entries if entry.name in names_kept for alias in entry.aliases}
