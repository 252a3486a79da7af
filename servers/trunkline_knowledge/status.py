"""What is in the index, and what is stale or unreadable, as far as a caller may see."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.phrases import format_count, format_list
from trunkline_common.server_kit.caller import Caller
from trunkline_common.server_kit.status import Loaded, ServerStatus
from trunkline_knowledge import links, restrictions, sample, scans, sources
from trunkline_knowledge.access import Access
from trunkline_knowledge.restrictions import RecordKind
from trunkline_knowledge.scans import Scan
from trunkline_knowledge.store import Source
from trunkline_knowledge.tables import documents, files, glossaries
from trunkline_knowledge.walk import without_reader_version

MAX_SOURCES, MAX_PROBLEMS, MAX_NAMED_FILES = 100, 30, 5

_UPDATE = "Run `trunkline-knowledge index`."


@dataclass(slots=True)
class _Contents:
    """What the store holds of one source, split by whether the caller may read it."""

    counts: Counter[tuple[str, bool]] = field(default_factory=Counter[tuple[str, bool]])
    """The visible documents, by collection and by whether they are the sample's."""
    visible_files: set[str] = field(default_factory=set[str])
    has_hidden: bool = False


def read_status(database: Database, caller: Caller) -> ServerStatus:
    """Compare each source with the disk. It changes nothing."""
    with database.read() as conn:
        access, known = Access.of(conn, caller), sources.load(conn)
        contents = _load_contents(conn, access)
        records = restrictions.load(conn, RecordKind.PATH)
        hidden_paths = [Path(each.path) for each in records if not caller.has_scope(each.scope)]
        open_paths = {source.path for source in known if source.collection in access.names}
        problems = list(links.warnings(conn, open_paths))
    loaded: list[Loaded] = []
    for source in known:
        held = contents[str(source.path)]
        if source.path not in open_paths and not held.visible_files:
            continue
        scan = scans.scan(database, source, {str(each.path) for each in known}, is_unattended=True)
        is_all_visible = source.path in open_paths and not (
            held.has_hidden or any(path.is_relative_to(source.path) for path in hidden_paths)
        )
        may_name = _name_filter(source, held, scan, is_all_visible, access.is_everything)
        loaded += _describe(source, held, scan, may_name)
        problems += _problems(source, scan, may_name)
    kinds = {part.sample for part in loaded if part.count}
    if kinds == {True, False}:
        problems.insert(0, sample.MIX_WARNING)
    if rest := problems[MAX_PROBLEMS:]:
        problems[MAX_PROBLEMS:] = [
            f"And {len(rest):,} more. `trunkline-knowledge index` lists them."
        ]
    return ServerStatus(loaded=_shorten(loaded), problems=problems, sample=True in kinds)


def _load_contents(conn: sa.Connection, access: Access) -> dict[str, _Contents]:
    contents = defaultdict[str, _Contents](_Contents)
    sample_keys = sample.stored_documents(conn)
    for table, key in ((documents, documents.c.key), (glossaries, sa.null())):
        query = sa.select(files.c.source, table.c.file, table.c.collection, key.label("key"))
        for row in conn.execute(query.join_from(table, files, table.c.file == files.c.path)):
            held = contents[row.source]
            if row.collection not in access.names:
                held.has_hidden = True
                continue
            held.visible_files.add(row.file)
            if row.key:
                held.counts[row.collection, row.key in sample_keys] += 1
    return contents


def _name_filter(
    source: Source, held: _Contents, scan: Scan, is_all_visible: bool, sees_every_collection: bool
) -> Callable[[str], bool]:
    """Return whether a path may be named. A new file may yet turn out to be a restricted one."""
    if sees_every_collection:
        return lambda _: True
    paths = {str(source.path), *held.visible_files}
    if is_all_visible:
        paths.update(row.path for row in scan.stored)
    return paths.__contains__


def _describe(
    source: Source, held: _Contents, scan: Scan, may_name: Callable[[str], bool]
) -> Iterator[Loaded]:
    times = (row.read_at for row in scan.stored if row.read_at and may_name(row.path))
    last_read = max(times, default=None)
    counts = held.counts or {(source.collection, False): 0}
    for (collection, is_sample), count in sorted(counts.items()):
        yield Loaded(
            what=f"Documents in {collection}",
            count=count,
            source=str(source.path),
            at=last_read,
            sample=is_sample,
        )


def _problems(source: Source, scan: Scan, may_name: Callable[[str], bool]) -> Iterator[str]:
    stamps = {row.path: row.stamp for row in scan.stored}
    new = [path for path, stamp in scan.changed.items() if stamp and path not in stamps]
    changed = {path: stamp for path, stamp in scan.changed.items() if path in stamps}
    outdated = [
        path
        for path, stamp in changed.items()
        if without_reader_version(stamp) == without_reader_version(stamps[path])
    ]
    for paths, state in (
        (sorted(changed.keys() - outdated), "changed on disk since indexing"),
        (scan.deleted, "deleted from disk, but still indexed"),
        (new, "not indexed yet"),
        (outdated, "read by an earlier release"),
    ):
        if shown := [path for path in paths if may_name(path)]:
            count = format_count(len(shown), "file")
            yield f"{source.path}: {count} {state} ({_names(source, shown)}). {_UPDATE}"
    by_reason = defaultdict[str, list[str]](list)
    for path, reason in scan.listing.skipped.items():
        by_reason[reason].append(path)
    for row in scan.stored:
        if row.path not in scan.deleted:
            for reason in row.problems:
                by_reason[reason].append(row.path)
    for reason, paths in by_reason.items():
        if shown := [path for path in paths if may_name(path)]:
            yield f"{format_list(shown, MAX_NAMED_FILES, noun='files')}: {reason}"


def _names(source: Source, paths: Collection[str]) -> str:
    names = [Path(path).relative_to(source.path.parent).as_posix() for path in paths]
    return format_list(names, MAX_NAMED_FILES)


def _shorten(loaded: Sequence[Loaded]) -> list[Loaded]:
    """A shell's `*` makes each file a source, and a model would have to read them all."""
    shown, rest = list(loaded[:MAX_SOURCES]), loaded[MAX_SOURCES:]
    for is_sample in sorted({part.sample for part in rest}):
        parts = [part for part in rest if part.sample == is_sample]
        what = f"Documents from {format_count(len(parts), 'more path')}"
        count = sum(part.count for part in parts)
        shown.append(Loaded(what=what, count=count, source=None, at=None, sample=is_sample))
    return shown
