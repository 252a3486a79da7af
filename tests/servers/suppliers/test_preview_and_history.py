"""The dry run of a decision, and a supplier's quarters, on the sample company."""

import csv
import json
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest
from mcp import Client

from trunkline_suppliers.importer.seed import seed_if_empty
from trunkline_suppliers.server import create_service
from trunkline_suppliers.store import SupplierStore

SAMPLE = Path(__file__).parents[3] / "examples/company/purchasing"
PAYMENT = {"supplier_id": "SUP-010", "invoice": "INV-9490", "amount": 1850, "currency": "USD"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with SupplierStore.open(tmp_path_factory.mktemp("sample") / "suppliers.db") as store:
        seed_if_empty(store.database, SAMPLE)
        yield create_service(store).server


async def call(server, tool, **arguments):
    async with Client(server) as client:
        return json.loads((await client.call_tool(tool, arguments)).content[0].text)


async def test_a_preview_gives_the_facts_and_changes_nothing(server):
    facts = await call(server, "preview_decision", **PAYMENT)
    assert (facts["supplier"], facts["due"]) == ("Fernhollow Office Supply", "2026-12-10")
    assert (await call(server, "list_approvals", reference="INV-9490"))["count"] == 0
    alone = await call(server, "preview_decision", supplier_id="SUP-001")
    assert (alone["supplier"], alone["due"]) == ("Northwind Components (北风电子)", None)


@pytest.mark.parametrize(
    "wrong",
    [{"supplier_id": "SUP-0"}, {"invoice": "INV-0"}, {"amount": 185}, {"currency": "EUR"}],
)
async def test_a_preview_fails_as_the_payment_would_and_names_the_argument(server, wrong):
    error = (await call(server, "preview_decision", **PAYMENT | wrong))["error"]
    assert error == (await call(server, "approve_payment", **PAYMENT | wrong))["error"]
    assert error["fields"] == list(wrong)
    chinese = await call(server, "preview_decision", **PAYMENT | wrong, language="zh")
    assert chinese["error"]["message"].endswith("。")


async def test_the_history_has_each_quarters_invoices_and_only_on_request(server):
    asked = {"supplier_id": "SUP-001", "start_date": "2025-02-15", "end_date": "2026-08-31"}
    assert "history" not in await call(server, "query_supplier_risk", **asked)
    history = (await call(server, "query_supplier_risk", **asked, history=True))["history"]
    expected = Counter()
    with (SAMPLE / "invoices.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            day = row["Invoice Date"]
            if row["Supplier ID"] == "SUP-001" and "2025-02-15" <= day <= "2026-08-31":
                start = f"{day[:4]}-{(int(day[5:7]) - 1) // 3 * 3 + 1:02}-01"
                expected[start] += Decimal(row["Amount"])
    spent = {one["start"]: Decimal(sum_["amount"]) for one in history for sum_ in one["spend"]}
    assert spent == expected
    deliveries = await call(server, "list_deliveries", **asked)
    assert sum(one["late"] for one in history) == deliveries["late"] > 0
