"""The folders and files that a person names, and the collections that they are given."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.errors import UsageError
from trunkline_common.server_kit.caller import DELEGATE
from trunkline_knowledge import links, marks, storing, tables
from trunkline_knowledge.inodes import inode_of
from trunkline_knowledge.marks import NAMED, PUBLIC_SCOPE, Kind, Mark, Restriction
from trunkline_knowledge.placement import only_restriction
from trunkline_knowledge.recognition import MarkIndex, Reasons, fold
from trunkline_knowledge.storing import Source
from trunkline_knowledge.walk import walk

DEFAULT_COLLECTION = "general"

_NAME = re.compile(r"[\w.-]{1,64}")
_MAX_LISTED = 5


@dataclass(frozen=True, slots=True)
class Named:
    """A source that was just named, with what that changed."""

    source: Source
    lifted: frozenset[Restriction] = frozenset()
    """The restrictions whose texts its present files may have."""
    notes: list[str] = field(default_factory=list[str])


@dataclass(frozen=True, slots=True)
class _Replacement:
    """A link's new target, in the collection of the old one, and what to say about it."""

    heir: Source
    note: str


def load(conn: sa.Connection) -> list[Source]:
    rows = conn.execute(tables.sources.select().order_by(tables.sources.c.path))
    return [Source(Path(row.path), row.collection) for row in rows]


def add(
    conn: sa.Connection, paths: Sequence[Path], collection: str | None, scope: str | None
) -> list[Named]:
    """Only a `scope` takes a restriction away, and only from the paths that are named."""
    scope = scope and scope.removeprefix("knowledge:")
    _check(paths, collection, scope)
    marks.save_missing(conn)
    collection = collection and _known_spelling(conn, collection)
    replaced = [each for path in paths if (each := _follow_link(conn, path))]
    if collection and scope:
        _set_scope(conn, collection, scope, [path.resolve() for path in paths])
    index = MarkIndex(marks.load(conn, Kind.PATH, Kind.INODE))
    typed = {path.resolve(): links.as_typed(path) for path in paths}
    known = load(conn)
    heirs = [each.heir for each in replaced]
    added = [
        _add(conn, index, known, path, typed[path], collection, scope, heirs) for path in typed
    ]
    for named in added:
        named.notes.extend(each.note for each in replaced if each.heir.path == named.source.path)
    marks.save_missing(conn)
    return added


def indexed_paths(conn: sa.Connection, paths: Sequence[Path]) -> list[Path]:
    """For a link, where it led when it was indexed."""
    known, names = {source.path for source in load(conn)}, links.load(conn)
    targets = [(path, names.get(links.as_typed(path))) for path in paths]
    return [target if target in known else path.resolve() for path, target in targets]


def forget(conn: sa.Connection, paths: Sequence[Path]) -> int:
    """Remove sources and all that came from them, but not their marks. Counts the files."""
    marks.save_missing(conn)
    known, count = [source.path for source in load(conn)], 0
    for path in paths:
        if path not in known:
            listed = ", ".join(map(str, known)) or "nothing"
            raise UsageError(f"{path} was not given to index. These were: {listed}.")
        count += _remove(conn, path)
    return count


def _remove(conn: sa.Connection, path: Path) -> int:
    held = _files_of(conn, path)
    storing.drop(conn, held)
    conn.execute(tables.sources.delete().filter_by(path=str(path)))
    conn.execute(tables.folders.delete().filter_by(source=str(path)))
    return len(held)


def _follow_link(conn: sa.Connection, path: Path) -> _Replacement | None:
    """Remember where the path leads. If that has changed, its old target leaves the index."""
    typed, target, names = links.as_typed(path), path.resolve(), links.load(conn)
    old = names.pop(typed, None)
    if old == target or typed.resolve() != target:
        return None
    links.save(conn, typed, target)
    for former in {typed, old or typed} - {target}:
        links.carry_restrictions(conn, former, target)
    source = next((each for each in load(conn) if each.path == old), None)
    if source is None:
        return None
    if other := next((name for name, each in names.items() if each == old), None):
        fate = f"stays in the index, because it was also named as {other}"
    else:
        fate = "has left the index"
        _remove(conn, source.path)
    note = f"{typed} now leads to {target}. {old} {fate}."
    return _Replacement(Source(target, source.collection), note)


def _add(
    conn: sa.Connection,
    index: MarkIndex,
    known: list[Source],
    path: Path,
    typed: Path,
    collection: str | None,
    scope: str | None,
    heirs: Sequence[Source],
) -> Named:
    """`typed` is the path before its links are followed. A link may later lead elsewhere."""
    around = [each for each in known if path.is_relative_to(each.path)]
    nearest = max(around, key=lambda each: len(each.path.parts), default=None)
    reasons = _reasons(index, path, nearest)
    if typed != path:
        reasons = index.at(typed, typed) | reasons
    lifted: frozenset[Restriction] = frozenset()
    if collection and scope:
        name, lifted = collection, _lift(conn, path, typed, reasons, scope, known)
        reasons = {each: why for each, why in reasons.items() if each not in lifted}
    else:
        own_sources = (each for each in (*known, *heirs) if each.path == path)
        name = _safe_collection(conn, path, reasons, collection, next(own_sources, nearest))
    scopes = marks.scopes(conn)
    marks.save(conn, (Mark.of(Kind.PATH, why, path, each) for each, why in reasons.items()))
    if scopes[name] != PUBLIC_SCOPE:
        own = Restriction(name, scopes[name])
        marks.save(conn, [Mark.of(Kind.PATH, NAMED, typed, own), *marks.of_inodes([path], own)])
    conn.execute(tables.sources.delete().where(tables.sources.c.path == str(path)))
    conn.execute(tables.sources.insert().values(path=str(path), collection=name))
    if nearest and (nearest.collection != name or lifted):
        # Files that move to another collection lose their former readers at once.
        held = _files_of(conn, nearest.path)
        storing.drop(conn, [file for file in held if Path(file).is_relative_to(path)])
    source = Source(path, name)
    return Named(source, lifted, _notes(source, scopes, reasons, scope, known))


def _reasons(index: MarkIndex, path: Path, nearest: Source | None) -> Reasons:
    """What is above the nearest source was decided when that source was named."""
    top = nearest and nearest.path
    reasons = index.at(path, top)
    for folder in path.parents:
        if top is None or folder.is_relative_to(top):
            reasons = dict.fromkeys(index.at(folder, top), f"it is in {folder}") | reasons
    return reasons


def _safe_collection(
    conn: sa.Connection, path: Path, reasons: Reasons, asked: str | None, nearest: Source | None
) -> str:
    """The collection for a path that was given no scope. It is made if it is new."""
    scopes = marks.scopes(conn)
    name = asked or (nearest.collection if nearest else DEFAULT_COLLECTION)
    needed = sorted({restriction.scope for restriction in reasons})
    if needed and scopes.get(name) not in needed:
        if asked and asked in scopes:
            raise UsageError(
                f"{path} needs knowledge:{needed[0]}, and the collection {asked} needs "
                f"knowledge:{scopes[asked]}. To change who reads it, add --scope {scopes[asked]}."
            )
        if not asked and (restriction := only_restriction(reasons, scopes)):
            return restriction.collection
    if name not in scopes:
        scope = needed[0] if asked and needed else PUBLIC_SCOPE
        conn.execute(tables.collections.insert().values(name=name, scope=scope))
    return name


def _lift(
    conn: sa.Connection, path: Path, typed: Path, reasons: Reasons, scope: str, known: list[Source]
) -> frozenset[Restriction]:
    """A folder loses its own restriction. What is restricted apart from it, inside it, stays so."""
    is_folder = path.is_dir()
    if is_folder and all(restriction.scope == scope for restriction in reasons):
        return frozenset()
    every = marks.load(conn, *Kind)
    candidates = reasons if is_folder else [mark.restriction for mark in every]
    lifted = frozenset(each for each in candidates if each.scope != scope)
    every = [mark for mark in every if mark.restriction in lifted]
    apart = [mark.path for mark in every if mark.kind is Kind.PATH]
    listing = walk(path, {*apart, *(str(each.path) for each in known)})
    present = {str(typed), *listing.stamps, *listing.folders}
    inodes = {inode_of(Path(each)) for each in present}
    renamed = [mark for mark in every if mark.kind is Kind.INODE and mark.value in inodes]
    with_text = present | {mark.path for mark in renamed}
    texts = [mark for mark in every if mark.kind is Kind.TEXT and mark.path in with_text]
    paths = [mark for mark in every if mark.kind is Kind.PATH and mark.path in present]
    marks.delete(conn, [*renamed, *texts, *paths])
    return lifted


def _set_scope(conn: sa.Connection, name: str, scope: str, named: Sequence[Path]) -> None:
    former = marks.scopes(conn).get(name)
    if former is None:
        conn.execute(tables.collections.insert().values(name=name, scope=scope))
        return
    if former not in (scope, PUBLIC_SCOPE) and (others := _others_in(conn, name, named)):
        listed = ", ".join(others[:_MAX_LISTED]) + (" and more" if others[_MAX_LISTED:] else "")
        raise UsageError(
            f"The collection {name} needs knowledge:{former}, and also holds {listed}. "
            "To change its scope, name those too. Or give another --collection."
        )
    conn.execute(tables.collections.update().filter_by(name=name).values(scope=scope))


def _others_in(conn: sa.Connection, collection: str, named: Sequence[Path]) -> list[str]:
    """The collection's sources and files that naming these paths does not cover."""
    others = {each.path for each in load(conn) if each.collection == collection} - set(named)
    index = MarkIndex(each for each in marks.load(conn, Kind.PATH) if each.collection == collection)
    covered = {*others, *(path for path in named if index.at(path, None))}
    for table in (tables.documents, tables.glossaries):
        held = sa.select(table.c.file).where(table.c.collection == collection).distinct()
        for file in map(Path, conn.scalars(held)):
            if file not in named and covered.isdisjoint((file, *file.parents)):
                others.add(file)
    return sorted(map(str, others))


def _notes(
    source: Source, scopes: dict[str, str], reasons: Reasons, asked: str | None, known: list[Source]
) -> list[str]:
    scope = scopes[source.collection]
    if scope == PUBLIC_SCOPE and not asked:
        return []
    why = next((why for each, why in reasons.items() if each.scope == scope), None)
    verb = f"stays restricted, because {why}. It is" if why and not asked else "is"
    notes = [f"{source.path} {verb} in {source.collection}, which needs knowledge:{scope}."]
    for inner in known:
        if source.path in inner.path.parents and scopes[inner.collection] != scope:
            notes.append(
                f"{inner.path} stays in {inner.collection}, which needs "
                f"knowledge:{scopes[inner.collection]}, because it was indexed on its own."
            )
    return notes


def _known_spelling(conn: sa.Connection, name: str) -> str:
    known = sorted(marks.scopes(conn))
    if name in known:
        return name
    return next((each for each in known if fold(each) == fold(name)), name)


def _files_of(conn: sa.Connection, source: Path) -> Sequence[str]:
    files = tables.files
    return conn.scalars(sa.select(files.c.path).where(files.c.source == str(source))).all()


def _check(paths: Sequence[Path], collection: str | None, scope: str | None) -> None:
    for flag, name in (("--collection", collection), ("--scope", scope)):
        if name is not None and (not _NAME.fullmatch(name) or name == DELEGATE):
            raise UsageError(f"{flag} {name!r} will not do. Give one word, such as finance.")
    if scope and not collection:
        raise UsageError("A scope belongs to a collection. Add --collection NAME.")
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a closed folder)
            raise UsageError(f"{path} does not exist. If it is gone for good, use `forget`.")
