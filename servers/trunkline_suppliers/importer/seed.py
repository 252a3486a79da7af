"""Filling an empty store from a folder."""

from pathlib import Path

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.errors import UsageError
from trunkline_common.text import open_text
from trunkline_suppliers import state
from trunkline_suppliers.sample import sample_suppliers
from trunkline_suppliers.tables import suppliers


def seed_if_empty(database: Database, folder: Path) -> None:
    """Import all of the folder's KIND.csv files, or none. A removed sample stays removed.

    It prints nothing, because stdout may carry a server's MCP messages.
    """
    with database.read() as conn:
        if not _needs_seed(conn, folder):
            return
    from trunkline_suppliers.importer.kinds import KINDS
    from trunkline_suppliers.importer.loader import load
    from trunkline_suppliers.importer.options import ImportOptions
    from trunkline_suppliers.importer.report import ImportReport

    names = (*KINDS, "watchlist")
    if not (files := {n: path for n in names if (path := folder / f"{n}.csv").is_file()}):
        raise UsageError(f"--seed {folder}: it has none of {'.csv, '.join(names)}.csv.")
    with database.write() as conn:
        # Another process may have been first.
        if not _needs_seed(conn, folder):
            return
        for name, path in files.items():
            if name in KINDS:
                load(conn, KINDS[name], [path], ImportOptions(), ImportReport())
            else:
                from trunkline_suppliers.screening import lists

                lists.load(conn, [path], {})


def _needs_seed(conn: sa.Connection, folder: Path) -> bool:
    if conn.scalar(sa.select(suppliers.c.key).limit(1)) is not None:
        return False
    if state.read_version(conn, "sample_removed") is None:
        return True
    # Someone who removed the sample may have deleted its folder too.
    return folder.is_dir() and not _names_sample_suppliers(folder / "suppliers.csv")


def _names_sample_suppliers(path: Path) -> bool:
    if not path.is_file():
        return False
    with open_text(path) as stream:
        text = stream.read()
    return any(code in text and each["name"] in text for code, each in sample_suppliers().items())
