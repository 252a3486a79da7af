"""The paths by which sources were named, because a symbolic link may later point elsewhere.

A source is stored by its real path. A changed link is followed only when a user names it again.
Otherwise anyone who can change a link could publish any folder.
"""

import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from trunkline_knowledge import restrictions, store
from trunkline_knowledge.restrictions import RecordKind
from trunkline_knowledge.tables import files, source_names


def absolute_path(path: Path) -> Path:
    """Return the absolute path, without following links."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def load(conn: sa.Connection) -> dict[Path, Path]:
    """Return the target that each name had when it was last given."""
    return {Path(row.name): Path(row.target) for row in conn.execute(source_names.select())}


def save(conn: sa.Connection, name: Path, target: Path) -> None:
    conn.execute(source_names.delete().filter_by(name=str(name)))
    conn.execute(source_names.insert().values(name=str(name), target=str(target)))


def copy_restrictions(conn: sa.Connection, old: Path, new: Path) -> None:
    """Restrict the same relative paths in `new` that are restricted in `old`."""
    carried: set[Path] = set()
    for record in restrictions.load(conn, RecordKind.PATH):
        if (path := Path(record.path)).is_relative_to(old):
            carried.add(moved := new / path.relative_to(old))
            reason = f"it takes the place of {path}"
            restrictions.save(conn, [replace(record, path=str(moved), value=reason)])
    if carried:
        # Drop the affected files now, so that their former readers lose access at once.
        stored = map(Path, conn.scalars(sa.select(files.c.path)).all())
        store.drop(conn, [str(each) for each in stored if carried & {each, *each.parents}])


def warnings(conn: sa.Connection, sources: Collection[Path]) -> Iterator[str]:
    """Yield a warning for each source whose link has changed."""
    for name, target in load(conn).items():
        if target in sources and name != target and os.path.realpath(name) != str(target):
            yield (
                f"{name}: no longer leads to {target}, whose documents are still served; "
                "to switch, give this path to `index` again, or else to `forget`"
            )
