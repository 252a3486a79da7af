"""Sources: the folders and files that a user names to `index`, and their collections."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.errors import UsageError
from trunkline_common.server_kit.caller import DELEGATE
from trunkline_knowledge import links, restrictions, store, tables
from trunkline_knowledge.assignment import single_restriction
from trunkline_knowledge.inodes import inode_of
from trunkline_knowledge.restriction_index import Reasons, RestrictionIndex, fold_name
from trunkline_knowledge.restrictions import (
    EXPLICIT_REASON,
    PUBLIC_SCOPE,
    RecordKind,
    Restriction,
    RestrictionRecord,
)
from trunkline_knowledge.store import Source
from trunkline_knowledge.walk import walk

DEFAULT_COLLECTION = "general"

_NAME = re.compile(r"[\w.-]{1,64}")
_MAX_LISTED = 5


@dataclass(frozen=True, slots=True)
class SyncTarget:
    """A source to sync. One that was just named also has the changes that this made."""

    source: Source
    lifted: frozenset[Restriction] = frozenset()
    """The restrictions that were removed. Its current files may contain their texts."""
    notes: list[str] = field(default_factory=list[str])


@dataclass(frozen=True, slots=True)
class _Replacement:
    """A link's new target, in the collection of the old target, and a note for the user."""

    new_source: Source
    note: str


def load(conn: sa.Connection) -> list[Source]:
    rows = conn.execute(tables.sources.select().order_by(tables.sources.c.path))
    return [Source(Path(row.path), row.collection) for row in rows]


def add(
    conn: sa.Connection, paths: Sequence[Path], collection: str | None, scope: str | None
) -> list[SyncTarget]:
    """Add or update sources. Only `scope` removes a restriction, and only from these paths."""
    if scope:
        scope = scope.removeprefix("knowledge:")
    _validate(paths, collection, scope)
    restrictions.save_missing(conn)
    if collection:
        collection = _stored_spelling(conn, collection)
    replaced = [each for path in paths if (each := _follow_link(conn, path))]
    if collection and scope:
        _set_scope(conn, collection, scope, [path.resolve() for path in paths])
    restriction_index = RestrictionIndex(restrictions.load(conn, RecordKind.PATH, RecordKind.INODE))
    typed = {path.resolve(): links.absolute_path(path) for path in paths}
    known = load(conn)
    link_targets = [each.new_source for each in replaced]
    added = [
        _add_source(
            conn, restriction_index, known, path, typed[path], collection, scope, link_targets
        )
        for path in typed
    ]
    for target in added:
        target.notes.extend(
            each.note for each in replaced if each.new_source.path == target.source.path
        )
    restrictions.save_missing(conn)
    return added


def indexed_paths(conn: sa.Connection, paths: Sequence[Path]) -> list[Path]:
    """Resolve each path. A link gives the target that it had when it was indexed."""
    known, names = {source.path for source in load(conn)}, links.load(conn)
    targets = [(path, names.get(links.absolute_path(path))) for path in paths]
    return [target if target in known else path.resolve() for path, target in targets]


def forget(conn: sa.Connection, paths: Sequence[Path]) -> int:
    """Remove sources and their documents, but not their restrictions. Return the file count."""
    restrictions.save_missing(conn)
    known, count = [source.path for source in load(conn)], 0
    for path in paths:
        if path not in known:
            listed = ", ".join(map(str, known)) or "nothing"
            raise UsageError(f"{path} was not given to index. These were: {listed}.")
        count += _remove(conn, path)
    return count


def forget_if_empty(conn: sa.Connection, paths: Sequence[Path]) -> None:
    """Remove those of these sources that have nothing but files that were left out."""
    files = tables.files
    is_used = sa.or_(
        ~files.c.is_readable,
        files.c.path.in_(sa.select(tables.documents.c.file)),
        files.c.path.in_(sa.select(tables.glossaries.c.file)),
    )
    used = set(conn.scalars(sa.select(files.c.source).where(is_used).distinct()))
    forget(conn, [path for path in paths if str(path) not in used])


def _remove(conn: sa.Connection, path: Path) -> int:
    stored = _files_of(conn, path)
    store.drop(conn, stored)
    conn.execute(tables.sources.delete().filter_by(path=str(path)))
    conn.execute(tables.folders.delete().filter_by(source=str(path)))
    return len(stored)


def _follow_link(conn: sa.Connection, path: Path) -> _Replacement | None:
    """Save the path's target. If it has changed, remove the old target from the index."""
    typed, target, names = links.absolute_path(path), path.resolve(), links.load(conn)
    old = names.pop(typed, None)
    if old == target or typed.resolve() != target:
        return None
    links.save(conn, typed, target)
    for former in {typed, old or typed} - {target}:
        links.copy_restrictions(conn, former, target)
    source = next((each for each in load(conn) if each.path == old), None)
    if source is None:
        return None
    if other := next((name for name, each in names.items() if each == old), None):
        outcome = f"stays in the index, because it was also named as {other}"
    else:
        outcome = "has left the index"
        _remove(conn, source.path)
    note = f"{typed} now leads to {target}. {old} {outcome}."
    return _Replacement(Source(target, source.collection), note)


def _add_source(
    conn: sa.Connection,
    index: RestrictionIndex,
    known: list[Source],
    path: Path,
    typed: Path,
    collection: str | None,
    scope: str | None,
    link_targets: Sequence[Source],
) -> SyncTarget:
    """`typed` is the path with its links not followed. A link may later point elsewhere."""
    containing = [each for each in known if path.is_relative_to(each.path)]
    nearest = max(containing, key=lambda each: len(each.path.parts), default=None)
    reasons = _earlier_reasons(index, path, nearest)
    if typed != path:
        reasons = index.reasons_for(typed, typed) | reasons
    lifted: frozenset[Restriction] = frozenset()
    if collection and scope:
        name, lifted = collection, _lift(conn, path, typed, reasons, scope, known)
        reasons = {each: reason for each, reason in reasons.items() if each not in lifted}
    else:
        own_sources = (each for each in (*known, *link_targets) if each.path == path)
        name = _safe_collection(conn, path, reasons, collection, next(own_sources, nearest))
    scopes = restrictions.scopes(conn)
    restrictions.save(
        conn,
        (
            RestrictionRecord.of(RecordKind.PATH, reason, path, each)
            for each, reason in reasons.items()
        ),
    )
    if scopes[name] != PUBLIC_SCOPE:
        own = Restriction(name, scopes[name])
        restrictions.save(
            conn,
            [
                RestrictionRecord.of(RecordKind.PATH, EXPLICIT_REASON, typed, own),
                *restrictions.inode_records([path], own),
            ],
        )
    conn.execute(tables.sources.delete().where(tables.sources.c.path == str(path)))
    conn.execute(tables.sources.insert().values(path=str(path), collection=name))
    if nearest and (nearest.collection != name or lifted):
        # Drop the files that change collection now, so that their former readers lose access.
        stored = _files_of(conn, nearest.path)
        store.drop(conn, [file for file in stored if Path(file).is_relative_to(path)])
    source = Source(path, name)
    return SyncTarget(source, lifted, _notes(source, scopes, reasons, scope, known))


def _earlier_reasons(index: RestrictionIndex, path: Path, nearest: Source | None) -> Reasons:
    """Look only up to the nearest source: the rest was decided when that source was named."""
    top = nearest.path if nearest else None
    reasons = index.reasons_for(path, top)
    for folder in path.parents:
        if top is None or folder.is_relative_to(top):
            reasons = dict.fromkeys(index.reasons_for(folder, top), f"it is in {folder}") | reasons
    return reasons


def _safe_collection(
    conn: sa.Connection, path: Path, reasons: Reasons, requested: str | None, nearest: Source | None
) -> str:
    """Choose the collection for a path that was given no scope. Create it if it is new."""
    scopes = restrictions.scopes(conn)
    name = requested or (nearest.collection if nearest else DEFAULT_COLLECTION)
    needed = sorted({restriction.scope for restriction in reasons})
    if needed and scopes.get(name) not in needed:
        if requested and requested in scopes:
            raise UsageError(
                f"{path} needs knowledge:{needed[0]}, and the collection {requested} needs "
                f"knowledge:{scopes[requested]}. "
                f"To change who reads it, add --scope {scopes[requested]}."
            )
        if not requested and (restriction := single_restriction(reasons, scopes)):
            return restriction.collection
    if name not in scopes:
        scope = needed[0] if requested and needed else PUBLIC_SCOPE
        conn.execute(tables.collections.insert().values(name=name, scope=scope))
    return name


def _lift(
    conn: sa.Connection, path: Path, typed: Path, reasons: Reasons, scope: str, known: list[Source]
) -> frozenset[Restriction]:
    """Remove a path's restrictions. Anything inside it with a restriction of its own keeps it."""
    is_folder = path.is_dir()
    if is_folder and all(restriction.scope == scope for restriction in reasons):
        return frozenset()
    records = restrictions.load(conn, *RecordKind)
    candidates = reasons if is_folder else [record.restriction for record in records]
    lifted = frozenset(each for each in candidates if each.scope != scope)
    records = [record for record in records if record.restriction in lifted]
    separately_restricted = [record.path for record in records if record.kind is RecordKind.PATH]
    listing = walk(path, {*separately_restricted, *(str(each.path) for each in known)})
    present = {str(typed), *listing.stamps, *listing.folders}
    inodes = {inode_of(Path(each)) for each in present}
    renamed = [
        record for record in records if record.kind is RecordKind.INODE and record.value in inodes
    ]
    with_text = present | {record.path for record in renamed}
    texts = [
        record for record in records if record.kind is RecordKind.TEXT and record.path in with_text
    ]
    paths = [
        record for record in records if record.kind is RecordKind.PATH and record.path in present
    ]
    restrictions.delete(conn, [*renamed, *texts, *paths])
    return lifted


def _set_scope(conn: sa.Connection, name: str, scope: str, named: Sequence[Path]) -> None:
    former = restrictions.scopes(conn).get(name)
    if former is None:
        conn.execute(tables.collections.insert().values(name=name, scope=scope))
        return
    if former not in (scope, PUBLIC_SCOPE) and (others := _uncovered_paths(conn, name, named)):
        listed = ", ".join(others[:_MAX_LISTED]) + (" and more" if others[_MAX_LISTED:] else "")
        raise UsageError(
            f"The collection {name} needs knowledge:{former}, and also holds {listed}. "
            "To change its scope, name those too. Or give another --collection."
        )
    conn.execute(tables.collections.update().filter_by(name=name).values(scope=scope))


def _uncovered_paths(conn: sa.Connection, collection: str, named: Sequence[Path]) -> list[str]:
    """Return the collection's sources and files that the named paths do not cover."""
    others = {each.path for each in load(conn) if each.collection == collection} - set(named)
    index = RestrictionIndex(
        each for each in restrictions.load(conn, RecordKind.PATH) if each.collection == collection
    )
    covered = {*others, *(path for path in named if index.reasons_for(path, None))}
    for table in (tables.documents, tables.glossaries):
        stored = sa.select(table.c.file).where(table.c.collection == collection).distinct()
        for file in map(Path, conn.scalars(stored)):
            if file not in named and covered.isdisjoint((file, *file.parents)):
                others.add(file)
    return sorted(map(str, others))


def _notes(
    source: Source,
    scopes: dict[str, str],
    reasons: Reasons,
    requested: str | None,
    known: list[Source],
) -> list[str]:
    scope = scopes[source.collection]
    if scope == PUBLIC_SCOPE and not requested:
        return []
    reason = next((reason for each, reason in reasons.items() if each.scope == scope), None)
    verb = f"stays restricted, because {reason}. It is" if reason and not requested else "is"
    notes = [f"{source.path} {verb} in {source.collection}, which needs knowledge:{scope}."]
    for inner in known:
        if source.path in inner.path.parents and scopes[inner.collection] != scope:
            notes.append(
                f"{inner.path} stays in {inner.collection}, which needs "
                f"knowledge:{scopes[inner.collection]}, because it was indexed on its own."
            )
    return notes


def _stored_spelling(conn: sa.Connection, name: str) -> str:
    known = sorted(restrictions.scopes(conn))
    if name in known:
        return name
    return next((each for each in known if fold_name(each) == fold_name(name)), name)


def _files_of(conn: sa.Connection, source: Path) -> Sequence[str]:
    files = tables.files
    return conn.scalars(sa.select(files.c.path).where(files.c.source == str(source))).all()


def _validate(paths: Sequence[Path], collection: str | None, scope: str | None) -> None:
    for flag, name in (("--collection", collection), ("--scope", scope)):
        if name is not None and (not _NAME.fullmatch(name) or name == DELEGATE):
            raise UsageError(
                f"{flag} {name!r} is not a valid name. Give one word, such as finance."
            )
    if scope and not collection:
        raise UsageError("A scope belongs to a collection. Add --collection NAME.")
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises without permission)
            raise UsageError(f"{path} does not exist. If it is gone for good, use `forget`.")
