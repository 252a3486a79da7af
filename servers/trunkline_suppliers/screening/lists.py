"""Importing watchlists. A new edition replaces the old one of the same name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.phrases import format_count
from trunkline_common.tables.grids import grids
from trunkline_common.terminal import printable
from trunkline_suppliers.screening import europe, ofac, replacement, store, tabular, un
from trunkline_suppliers.screening.editions import date_in_name
from trunkline_suppliers.screening.entries import MAX_DATE_AHEAD, MAX_NAME_CHARS, Entry, Watchlist


def load(
    conn: sa.Connection,
    paths: Sequence[Path],
    mapping: Mapping[str, str],
    *,
    name: str | None = None,
    edition: date | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    dry_run: bool = False,
    force: bool = False,
) -> list[str]:
    """Checks every file before it stores any, and returns the lines to print.

    `force` accepts an edition that looks like an older one, a part or another list.
    """
    if edition and edition > date.today():
        raise UsageError(f"--date {edition} is in the future.")
    name = (name or "").strip()
    parts: dict[str, list[Watchlist]] = {}
    files: dict[str, list[str]] = {}
    for path, part in _read_files(paths, mapping, encoding, sheet):
        _check_names(path, part)
        part = replace(_with_date(path, part, edition), name=name or part.name)
        parts.setdefault(part.name.casefold(), []).append(part)
        files.setdefault(part.name.casefold(), []).append(path.name)
    watchlists = [_merge_parts(each) for each in parts.values()]
    before = {each.name.casefold(): each for each in store.read_watchlists(conn)}
    lines: list[str] = []
    for watchlist in watchlists:
        lines += [*watchlist.notes, *_describe(watchlist)]
        if old := before.pop(watchlist.name.casefold(), None):
            entries = store.read_entries(conn, old.name)
            if not (force or store.is_sample(conn, old)):
                replacement.check_replacement(old, entries, watchlist, named=bool(name))
            lines.append(_describe_changes(old, entries, watchlist))
    if not dry_run:
        for watchlist in watchlists:
            store.replace(conn, watchlist, sorted(set(files[watchlist.name.casefold()])))
    if before:
        lines.append(f"Also loaded: {', '.join(each.name for each in before.values())}.")
    return [printable(line) for line in lines]


def remove(conn: sa.Connection, name: str) -> None:
    names = [each.name for each in store.read_watchlists(conn)]
    if name.casefold() not in map(str.casefold, names):
        raise UsageError(f"There is no watchlist {name!r}. Loaded: {', '.join(names) or 'none'}.")
    store.delete(conn, name)


def _read_files(
    paths: Sequence[Path], mapping: Mapping[str, str], encoding: str | None, sheet: str | None
) -> list[tuple[Path, Watchlist]]:
    found: list[tuple[Path, Watchlist]] = []
    ofac_files: list[ofac.OfacFile] = []
    for path in paths:
        if un.is_xml(path, encoding):
            found.append((path, un.read(path, encoding)))
            continue
        layouts = grids(path, encoding, sheet)
        if not mapping and (file := ofac.recognise(path, layouts)):
            ofac_files.append(file)
        elif european := europe.read(path, layouts, encoding, sheet):
            found.append((path, european))
        else:
            parts = tabular.read(path, layouts, mapping, encoding, sheet)
            found += [(path, part) for part in parts]
    return [*found, *ofac.read(ofac_files)]


def _check_names(path: Path, watchlist: Watchlist) -> None:
    if not watchlist.entries:
        raise TrunklineError(f"{path} lists no names. Nothing was changed.")
    for number, entry in enumerate(watchlist.entries, 1):
        if not entry.name or max(map(len, entry.spellings)) > MAX_NAME_CHARS:
            raise TrunklineError(
                f"{path}, entry {number} ({entry.name[:40] or entry.details!r}): "
                f"a name must have 1 to {MAX_NAME_CHARS:,} characters."
            )


def _with_date(path: Path, watchlist: Watchlist, given: date | None) -> Watchlist:
    own = watchlist.edition or date_in_name(path)
    notes = list(watchlist.notes)
    if given and own and own < given:
        notes.append(f"{path.name} is dated {own}. --date {given} cannot make it newer.")
        given = None
    elif given and own not in (None, given):
        notes.append(f"{path.name} is dated {own}. --date {given} is taken instead.")
    elif own and own > date.today() + MAX_DATE_AHEAD:
        notes.append(f"{path.name} is dated {own}, which is in the future and is not taken.")
        own = None
    return replace(watchlist, edition=given or own, notes=notes)


def _merge_parts(parts: Sequence[Watchlist]) -> Watchlist:
    """Files of one name in one command are one list, which is as old as the oldest of them."""
    dates = [part.edition for part in parts if part.edition]
    return Watchlist(
        parts[0].name,
        list(dict.fromkeys(entry for part in parts for entry in part.entries)),
        published=any(part.published for part in parts),
        edition=min(dates) if len(dates) == len(parts) else None,
        notes=[note for part in parts for note in part.notes],
        origin="\n".join(sorted({part.origin for part in parts})),
        end_mark=all(part.end_mark for part in parts),
    )


def _describe(watchlist: Watchlist) -> list[str]:
    aliases = sum(len(entry.spellings) - 1 for entry in watchlist.entries)
    entries = format_count(len(watchlist.entries), "entry", "entries")
    size = f"{entries}, {format_count(aliases, 'alias', 'aliases')}"
    if watchlist.edition:
        return [f"{watchlist.name}, {watchlist.edition}: {size}."]
    return [
        f"{watchlist.name}, age unknown: {size}.",
        "It counts as stale, and cannot clear a name, until it is imported with "
        "--date YYYY-MM-DD or --date today.",
    ]


def _describe_changes(old: store.StoredWatchlist, entries: Sequence[Entry], new: Watchlist) -> str:
    old_names, new_names = replacement.entry_names(entries), replacement.entry_names(new.entries)
    age = old.edition if old.age_known else "unknown age"
    added, removed = format_count(len(new_names - old_names), "name"), len(old_names - new_names)
    return f"It replaces the edition of {age}: {added} added, {removed:,} removed."
