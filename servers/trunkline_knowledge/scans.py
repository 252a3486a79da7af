"""Comparing a source on disk with what the store holds of it.

A missing file was not always deleted. Its network drive may be unmounted, or the store may have
been copied to another machine. So the store remembers the inode of the folder at each path.
"""

import os
import platform
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_knowledge import tables
from trunkline_knowledge.inodes import inode_of
from trunkline_knowledge.store import Source
from trunkline_knowledge.walk import DiskListing, walk, without_reader_version

_MAY_BE_UNMOUNTED = (
    "has no documents and is not the folder that was indexed, so it may be an unmounted share; "
    "the indexed ones stay until you"
)
_NOT_FOLLOWED = (
    "is not followed, because it may not be what was indexed at this path; if it is, run `index`"
)


@dataclass(frozen=True, slots=True)
class FolderInodes:
    """The inodes of a source's folders by path, and the machine that saw them."""

    machine: str = ""
    inodes: dict[str, str] = field(default_factory=dict[str, str])


@dataclass(frozen=True, slots=True)
class Scan:
    """The work that one sync has to do for one source."""

    listing: DiskListing
    stored: Sequence[sa.Row[Any]] = ()
    """The store's rows for the source's files."""
    changed: dict[str, str] = field(default_factory=dict[str, str])
    """The stamps of the files that are new or changed."""
    deleted: list[str] = field(default_factory=list[str])
    folders: FolderInodes | None = None
    """None if the stored inodes should stay as they are."""


def scan(database: Database, source: Source, others: Collection[str], is_unattended: bool) -> Scan:
    """Scan a source. With `is_unattended`, no user has confirmed that it is the same folder."""
    source_path = str(source.path)
    with database.read() as conn:
        stored = conn.execute(tables.files.select().filter_by(source=source_path)).all()
        saved = conn.execute(tables.folders.select().filter_by(source=source_path)).first()
    before = FolderInodes(saved.machine, saved.inodes) if saved else FolderInodes()
    listing = walk(source.path, others)
    if source_path in listing.inaccessible:
        if _is_deleted_file(source.path, before):
            return Scan(DiskListing(), stored, deleted=[row.path for row in stored])
        return Scan(listing, stored)
    stamps = {row.path: row.stamp for row in stored}
    # A source that is one file is identified by the folder that holds it.
    anchor = source_path if source_path in listing.folders else str(source.path.parent)
    inodes = {path: inode_of(Path(path)) or "" for path in (anchor, *listing.folders)}
    replaced = {path for path, now in inodes.items() if not now or now != before.inodes.get(path)}
    emptied = _folders_with_documents(stamps) - _folders_with_documents(listing.stamps)
    for path in sorted(emptied & replaced & listing.folders):
        if path == source_path:
            listing.add_inaccessible(path, f"{_MAY_BE_UNMOUNTED} `forget` it")
            return Scan(listing, stored)
        if path in before.inodes:
            listing.add_inaccessible(path, f"{_MAY_BE_UNMOUNTED} delete it")
    if (
        is_unattended
        and stored
        and anchor in replaced
        and not _is_same_source(listing, stamps, before)
    ):
        return Scan(DiskListing(skipped={source_path: _NOT_FOLLOWED}), stored)
    inaccessible = set(listing.inaccessible)
    inodes |= {
        path: inode for path, inode in before.inodes.items() if _is_under(path, inaccessible)
    }
    changed = {path: stamp for path, stamp in listing.stamps.items() if stamps.get(path) != stamp}
    deleted = [
        path for path in stamps if path not in listing.stamps and not _is_under(path, inaccessible)
    ]
    now = FolderInodes(platform.node(), inodes)
    # Two machines that follow one share would otherwise overwrite each other's row at every pass.
    may_save = not is_unattended or changed or deleted or before.machine in ("", now.machine)
    return Scan(listing, stored, changed, deleted, now if may_save and now != before else None)


def save_folders(conn: sa.Connection, source: Source, folders: FolderInodes) -> None:
    table, source_path = tables.folders, str(source.path)
    conn.execute(table.delete().filter_by(source=source_path))
    conn.execute(
        table.insert().values(source=source_path, machine=folders.machine, inodes=folders.inodes)
    )


def _is_deleted_file(path: Path, before: FolderInodes) -> bool:
    """Whether a file that is a source of its own is missing from its unchanged folder."""
    inode = before.inodes.get(str(path.parent))
    if not inode or inode != inode_of(path.parent):
        return False
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _is_same_source(listing: DiskListing, stamps: dict[str, str], before: FolderInodes) -> bool:
    """Whether a folder with a new inode is still the one that was indexed.

    On the same machine, it is if it has a known file: it was restored or deployed again.
    On another machine, a file must have kept its change time, which a copy never does.
    """
    known = [path for path, stamp in listing.stamps.items() if stamp and path in stamps]
    if known and before.machine == platform.node():
        return True
    return any(
        without_reader_version(listing.stamps[path]) == without_reader_version(stamps[path])
        for path in known
    )


def _folders_with_documents(stamps: dict[str, str]) -> set[str]:
    """A file of a kind that is not read, such as a mount point's marker, does not count."""
    nearest = {path.rpartition(os.sep)[0] for path, stamp in stamps.items() if stamp}
    return nearest | {str(folder) for path in nearest for folder in Path(path).parents}


def _is_under(path: str, paths: Collection[str]) -> bool:
    return bool(paths) and (path in paths or any(str(each) in paths for each in Path(path).parents))
