"""Importing watchlists. A new edition replaces the old one of the same name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.terminal import printable
from trunkline_suppliers.screening import ofac, store, tabular, un
from trunkline_suppliers.screening.entries import MAX_NAME_CHARS, Watchlist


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
) -> list[str]:
    """Reads every file before it stores any, and returns the lines to print."""
    if edition and edition > date.today():
        raise UsageError(f"--date {edition} is in the future.")
    parts: dict[str, list[tuple[Path, Watchlist]]] = {}
    for path, watchlist in _read(paths, mapping, encoding, sheet):
        _check(path, watchlist)
        watchlist = replace(watchlist, name=(name or "").strip() or watchlist.name)
        parts.setdefault(watchlist.name.casefold(), []).append((path, watchlist))
    before = {each.name.casefold(): each for each in store.stored(conn)}
    lines: list[str] = []
    for folded, files in parts.items():
        entries = list(dict.fromkeys(entry for _, part in files for entry in part.entries))
        watchlist = replace(files[0][1], entries=entries)
        dated = edition or min(part.edition or _saved_on(path) for path, part in files)
        lines += [note for _, part in files for note in part.notes]
        aliases = sum(len(entry.aliases) for entry in entries)
        lines.append(f"{watchlist.name}, {dated}: {len(entries):,} entries, {aliases:,} aliases.")
        if not edition and not all(part.edition for _, part in files):
            lines.append("That date is when the file was saved. Give --date for another.")
        if old := before.pop(folded, None):
            lines.append(_changes(conn, old, watchlist, dated))
        if not dry_run:
            store.replace(conn, watchlist, dated)
    if before:
        lines.append(f"Also loaded: {', '.join(each.name for each in before.values())}.")
    return [printable(line) for line in lines]


def remove(conn: sa.Connection, name: str) -> None:
    names = [each.name for each in store.stored(conn)]
    if name.casefold() not in map(str.casefold, names):
        raise UsageError(f"There is no watchlist {name!r}. Loaded: {', '.join(names) or 'none'}.")
    store.delete(conn, name)


def _read(
    paths: Sequence[Path], mapping: Mapping[str, str], encoding: str | None, sheet: str | None
) -> list[tuple[Path, Watchlist]]:
    found: list[tuple[Path, Watchlist]] = []
    of_ofac: list[ofac.File] = []
    for path in paths:
        if un.is_xml(path, encoding):
            found.append((path, un.read(path, encoding)))
        elif not mapping and (file := ofac.recognise(path, encoding, sheet)):
            of_ofac.append(file)
        else:
            found.append((path, tabular.read(path, mapping, encoding, sheet)))
    if of_ofac:
        found.append((of_ofac[0].path, ofac.read(of_ofac)))
    return found


def _check(path: Path, watchlist: Watchlist) -> None:
    if not watchlist.entries:
        raise TrunklineError(f"{path} lists no names. Nothing was changed.")
    for number, entry in enumerate(watchlist.entries, 1):
        if not entry.name or max(map(len, (entry.name, *entry.aliases))) > MAX_NAME_CHARS:
            raise TrunklineError(
                f"{path}, entry {number} ({entry.name[:40] or entry.details!r}): "
                f"a name must have 1 to {MAX_NAME_CHARS:,} characters."
            )


def _saved_on(path: Path) -> date:
    return min(date.fromtimestamp(path.stat().st_mtime), date.today())


def _changes(conn: sa.Connection, old: store.Stored, new: Watchlist, dated: date) -> str:
    was = {entry.name for entry in store.entries(conn, old.name)}
    now = {entry.name for entry in new.entries}
    which = "LATER edition" if old.edition > dated else "edition"
    return (
        f"It replaces the {which} of {old.edition}: "
        f"{len(now - was):,} names added, {len(was - now):,} removed."
    )
