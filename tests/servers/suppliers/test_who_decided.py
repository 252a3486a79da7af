"""Who asked for a decision and who made it, as the host sends them."""

import csv
import hashlib
import json
from datetime import UTC, date, datetime

import pytest
import sqlalchemy as sa
from mcp import Client
from typer.testing import CliRunner

from trunkline_common.server_kit.caller import LOCAL, PRINCIPAL_KEY
from trunkline_suppliers import tables
from trunkline_suppliers.cli import app
from trunkline_suppliers.screening import lists
from trunkline_suppliers.server import create_service
from trunkline_suppliers.store import SupplierStore

NAME = "Velmora Tarnwick"
SUPPLIERS = f"Supplier ID,Supplier Name,Status\nV1,{NAME},active\n"
INVOICES = "Supplier ID,Invoice,Invoice Date,Amount,Currency\nV1,INV-1,2024-01-01,500,USD\n"
PAYMENT = {"supplier_id": "V1", "invoice": "INV-1", "amount": 500, "currency": "USD"}
HOLD = {"supplier_id": "V1", "status": "on_hold", "reason": "An audit"}
RIGHTS = {"limit": 1000, "clear_matches": True}


def clerk(attributes=RIGHTS, **people):
    return {"name": "clerk", "scopes": ["*"], "attributes": attributes, **people}


APPROVED = clerk(person="u-1", approved_by="u-2")


@pytest.fixture
def call(store, import_rows):
    import_rows("suppliers", SUPPLIERS)
    import_rows("invoices", INVOICES)
    server = create_service(store).server

    async def call(principal, tool, /, **arguments):
        async with Client(server) as client:
            result = await client.call_tool(tool, arguments, meta={PRINCIPAL_KEY: principal})
        return json.loads(result.content[0].text)

    return call


@pytest.fixture
def match(store, tmp_path):
    """The arguments of `clear_match` for the supplier's one match."""
    (path := tmp_path / "barred.csv").write_text(f"name\n{NAME} Ltd\n", encoding="utf-8")
    with store.database.write() as conn:
        lists.load(conn, [path], {}, edition=date.today(), force=True)
    return {"name": NAME, "entry": store.screen(NAME, None).matches[0].entry, "reason": "Not it"}


def stored(store, table, *names):
    with store.database.read() as conn:
        return [tuple(row) for row in conn.execute(sa.select(*(table.c[name] for name in names)))]


@pytest.mark.parametrize(
    ("principal", "people"),
    [
        (clerk(), ("clerk", "clerk")),
        (clerk(person="u-1"), ("u-1", "u-1")),
        (clerk(approved_by="manager"), ("manager", "clerk")),
        (clerk(person="u-1", approved_by="u-1"), ("u-1", "u-1")),
        (APPROVED, ("u-2", "u-1")),
    ],
)
async def test_a_payment_names_its_approver_and_who_asked(call, principal, people):
    approval = await call(principal, "approve_payment", **PAYMENT)
    assert (approval["approver"], approval["asked_by"]) == people
    assert (await call(clerk(), "list_approvals"))["approvals"] == [approval]


@pytest.mark.parametrize("attributes", [{}, {"limit": 499}])
async def test_no_person_or_approver_adds_to_the_rights_of_a_role(call, match, attributes):
    principal = clerk(attributes, person="local", approved_by="local")
    for tool, arguments in (("approve_payment", PAYMENT), ("clear_match", match)):
        assert (await call(principal, tool, **arguments))["error"]["code"] == "PERMISSION_DENIED"


@pytest.mark.parametrize("request_id", ["r1", "36f284c8-ef85-4f1a-ade4-d3a101407f63"])
async def test_a_resend_is_the_same_request_whoever_approved_it(call, request_id):
    first = await call(APPROVED, "approve_payment", **PAYMENT, request_id=request_id)
    for changes in ({}, {"approved_by": "u-3"}, {"name": "manager"}):
        again = clerk(person="u-1") | changes
        assert await call(again, "approve_payment", **PAYMENT, request_id=request_id) == first
    assert (first["approver"], (await call(clerk(), "list_approvals"))["count"]) == ("u-2", 1)


async def test_a_request_id_belongs_to_the_person_who_asked(call):
    await call(APPROVED, "set_supplier_status", **HOLD, request_id="r1")
    await call({"name": "local", "scopes": ["*"]}, "set_supplier_status", **HOLD, request_id="r1")
    for person in ("clerk", "u-2", "local"):
        status = await call(clerk(person=person), "get_request_status", request_id="r1")
        assert status == {"status": "not_found"}
        own = await call(clerk(person=person), "set_supplier_status", **HOLD, request_id="r1")
        assert own["asked_by"] == person


@pytest.mark.parametrize("stored_id", ["r1", 'caller:["clerk", "r1"]'])
async def test_a_request_that_was_stored_under_a_role_still_replays(call, store, stored_id):
    [(key,)] = stored(store, tables.suppliers, "key")
    request = json.dumps(["clerk", key, "StatusChange", HOLD["status"], HOLD["reason"]])
    receipt = HOLD | {"name": NAME, "previous": "blocked"}
    row = {"id": stored_id, "supplier": key, "caller": "clerk", "made": datetime.now(UTC)}
    row["fingerprint"] = hashlib.sha256(request.encode()).hexdigest()
    with store.database.write() as conn:
        conn.execute(tables.requests.insert().values(**row, receipt=json.dumps(receipt)))
    again = await call(clerk(approved_by="u-2"), "set_supplier_status", **HOLD, request_id="r1")
    assert again == receipt | {"by": None, "asked_by": None}


async def test_a_status_keeps_both_people_until_an_import_changes_it(call, store, import_rows):
    def people():
        return stored(store, tables.suppliers, "status_by", "status_asked_by")

    change = await call(APPROVED, "set_supplier_status", **HOLD)
    assert (change["by"], change["asked_by"]) == ("u-2", "u-1")
    import_rows("suppliers", SUPPLIERS)
    assert people() == [("u-2", "u-1")]
    import_rows("suppliers", SUPPLIERS.replace("active", "blocked"))
    assert people() == [(None, None)]


async def test_a_cleared_match_and_its_undo_name_both_people(call, store, match, db, tmp_path):
    change = await call(APPROVED, "clear_match", **match)
    screened = await call(clerk(), "screen_name", name=NAME)
    for each in (change, screened["matches"][0]["cleared"]):
        assert (each["by"], each["asked_by"]) == ("u-2", "u-1")
    assert "u-2 (asked by u-1) cleared" in screened["summary"]
    chinese = await call(clerk(), "screen_name", name=NAME, language="zh")
    assert "u-2（申请人：u-1）" in chinese["summary"]
    again = await call(clerk(), "clear_match", **match)
    assert again["error"]["message"].startswith("u-2 (asked by u-1) has already cleared")

    CliRunner().invoke(app, ["screen", "--db", str(db), "--out", str(out := tmp_path / "out.csv")])
    [row] = csv.DictReader(out.read_text(encoding="utf-8-sig").splitlines())
    assert row["cleared"].startswith("u-2 (asked by u-1), ")

    undone = await call(clerk(person="u-3", approved_by="u-4"), "clear_match", **match, undo=True)
    assert (undone["by"], undone["asked_by"]) == ("u-4", "u-3")
    names = ("decided_by", "asked_by", "undone_by", "undo_asked_by")
    assert stored(store, tables.clearances, *names) == [("u-2", "u-1", "u-4", "u-3")]


async def test_a_person_who_cleared_a_match_alone_is_named_once(call, match):
    await call(clerk(person="u-1", approved_by="u-1"), "clear_match", **match)
    assert ", u-1 cleared" in (await call(clerk(), "screen_name", name=NAME))["summary"]


async def test_an_import_and_a_copy_keep_who_asked(call, import_rows, db, tmp_path):
    await call(APPROVED, "approve_payment", **PAYMENT)
    rows = "Supplier ID,Reference,Decision,Approver,Date\nV1,INV-0,approved,u-9,2024-01-02\n"
    import_rows("approvals", rows)
    import_rows("approvals", rows, replace=True)
    import_rows("invoices", INVOICES, replace=True)
    backup = tmp_path / "backup.db"
    assert CliRunner().invoke(app, ["copy", str(db), str(backup)]).exit_code == 0
    with SupplierStore.open(backup) as copy:
        found = copy.approvals(LOCAL, None, None).approvals
    assert [(each.approver, each.asked_by) for each in found] == [("u-2", "u-1"), ("u-9", None)]
