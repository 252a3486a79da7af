import pytest

from trunkline_common.serving.caller import LOCAL
from trunkline_suppliers.importing.kinds import KINDS
from trunkline_suppliers.importing.loading import Account, load
from trunkline_suppliers.importing.reading import Options
from trunkline_suppliers.purchasing import Purchasing


@pytest.fixture
def purchasing(db):
    with Purchasing.open(db) as purchasing:
        yield purchasing


@pytest.fixture
def bring(purchasing, tmp_path):
    """Imports some text as a file of one kind."""

    def bring(kind, text, **options):
        path, account = tmp_path / f"{kind}.csv", Account()
        path.write_text(text, encoding="utf-8")
        with purchasing.database.write() as conn:
            load(conn, KINDS[kind], [path], Options(**options), account)
        return account

    return bring


@pytest.fixture
def acme(purchasing):
    return lambda: purchasing.find(LOCAL, "Acme").matches[0].id
