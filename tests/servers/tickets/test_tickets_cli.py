import json
from pathlib import Path

import pytest

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_tickets.cli import export_command, import_command, import_files
from trunkline_tickets.store import TicketStore

SAMPLE = Path(__file__).parents[3] / "examples/company/tickets.jsonl"


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "tickets.db")


def dump(db):
    with TicketStore.open(db) as store:
        return list(store.dump())


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return [path]


def test_the_sample_company_imports_once_and_leaves_stdout_alone(db, capsys):
    with TicketStore.open(db) as store:
        assert import_files(store, [SAMPLE]).added == 40
        assert import_files(store, [SAMPLE]).unchanged == 40
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_an_export_fills_another_store_without_loss(db, tmp_path, name):
    import_command([SAMPLE], db)
    export_command(tmp_path / name, db)
    import_command([tmp_path / name], copy := str(tmp_path / "copy.db"))
    assert dump(copy) == dump(db) != []


def test_flags_set_columns_dates_and_zone(db, tmp_path, capsys):
    files = written(tmp_path / "t.csv", "Ref;What;Created\n1;Jam;01/02/2024 08:00\n2;;\n")
    import_command(files, db, ["key=Ref", "title=What"], "IT", "dmy", "Asia/Shanghai")
    out, err = capsys.readouterr()
    assert out == "1 added, 0 updated, 0 unchanged, 1 skipped\n"
    assert "Skipped 1: no title" in err and "t.csv, line 3" in err
    export_command(None, db)
    ticket = json.loads(capsys.readouterr().out)
    assert (ticket["project"], ticket["created"]) == ("IT", "2024-02-01T00:00:00+00:00")


def test_a_refused_file_imports_nothing(db, tmp_path):
    rows = "".join(f"A-{n},Fine,2024-01-01\n" for n in range(3000))
    files = written(tmp_path / "t.csv", f"key,title,created\n{rows}B-1,Unclear,01/02/2024\n")
    with pytest.raises(UsageError, match="--date-order"):
        import_command(files, db)
    assert dump(db) == []


def test_a_file_with_no_readable_row_fails(db, tmp_path):
    with pytest.raises(TrunklineError, match="No row"):
        import_command(written(tmp_path / "t.csv", "key,title\nA-1,\n"), db)


def test_export_names_a_database_in_an_unknown_home():
    with pytest.raises(UsageError, match="no ticket database at ~no-such-user"):
        export_command(None, "~no-such-user/tickets.db")


def test_export_names_a_database_that_is_not_there(db):
    with pytest.raises(UsageError, match="no ticket database"):
        export_command(None, db)
