import pytest

from trunkline_common.server_kit.caller import LOCAL
from trunkline_suppliers.importer.kinds import KINDS
from trunkline_suppliers.importer.loader import load
from trunkline_suppliers.importer.options import ImportOptions
from trunkline_suppliers.importer.report import ImportReport
from trunkline_suppliers.store import SupplierStore


@pytest.fixture
def store(db):
    with SupplierStore.open(db) as store:
        yield store


@pytest.fixture
def import_rows(store, tmp_path):
    """Imports texts or workbooks as files of one kind, in one command."""

    def import_rows(kind, *contents, name=None, **options):
        paths = [tmp_path / f"{'more ' * n}{name or kind}.csv" for n in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            if isinstance(content, str):
                path.write_text(content, encoding="utf-8")
            else:
                content.save(path)
        with store.database.write() as conn:
            load(conn, KINDS[kind], paths, ImportOptions(**options), report := ImportReport())
        return report

    return import_rows


@pytest.fixture
def acme(store):
    return lambda: store.find(LOCAL, "Acme").matches[0].id
