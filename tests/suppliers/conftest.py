import pytest

from trunkline_common.server_kit.caller import LOCAL
from trunkline_suppliers.importing.kinds import KINDS
from trunkline_suppliers.importing.loading import load
from trunkline_suppliers.importing.options import Options
from trunkline_suppliers.importing.report import Report
from trunkline_suppliers.purchasing import Purchasing


@pytest.fixture
def purchasing(db):
    with Purchasing.open(db) as purchasing:
        yield purchasing


@pytest.fixture
def bring(purchasing, tmp_path):
    """Imports texts or workbooks as files of one kind, in one command."""

    def bring(kind, *contents, name=None, **options):
        paths = [tmp_path / f"{'more ' * n}{name or kind}.csv" for n in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            if isinstance(content, str):
                path.write_text(content, encoding="utf-8")
            else:
                content.save(path)
        with purchasing.database.write() as conn:
            load(conn, KINDS[kind], paths, Options(**options), report := Report())
        return report

    return bring


@pytest.fixture
def acme(purchasing):
    return lambda: purchasing.find(LOCAL, "Acme").matches[0].id
