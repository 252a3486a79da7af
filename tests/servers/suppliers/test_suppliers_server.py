"""The tools, on the sample company."""

import json
from pathlib import Path

import pytest
from mcp import Client

from trunkline_suppliers.importer.seed import seed_if_empty
from trunkline_suppliers.server import create_service
from trunkline_suppliers.store import SupplierStore
from trunkline_suppliers.thresholds import Thresholds

SAMPLE = Path(__file__).parents[3] / "examples/company/purchasing"
DAY = "2026-12-25"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with SupplierStore.open(tmp_path_factory.mktemp("sample") / "suppliers.db") as store:
        seed_if_empty(store.database, SAMPLE)
        seed_if_empty(store.database, Path("only read if the store is empty"))
        yield create_service(store).server


async def call(server, tool, **arguments):
    async with Client(server) as client:
        return json.loads((await client.call_tool(tool, arguments)).content[0].text)


def test_the_sample_thresholds_are_the_defaults():
    assert Thresholds.load(SAMPLE / "thresholds.yaml") == Thresholds()


@pytest.mark.parametrize(
    ("name", "level", "causes"),
    [
        ("northwnd", "high", ["delivery"]),
        ("青禾", "high", ["qualification"]),
        ("Vantorre", "high", ["blacklist"]),
        ("tuoyan", "high", ["overdue_payment"]),
        ("铝业", "high", ["contract_breach"]),
        ("plastics quillmere", "high", ["spend_change"]),
        ("SUP-005", "low", []),
        ("远川精密", "unknown", []),
    ],
)
async def test_the_sample_shows_every_risk_in_both_languages(server, name, level, causes):
    [supplier] = (await call(server, "find_supplier", name=name))["matches"]
    for language in ("en", "zh"):
        asked = {"supplier_id": supplier["id"], "end_date": DAY, "language": language}
        risk = await call(server, "query_supplier_risk", **asked)
        assert risk["risk_level"] == level and DAY in risk["summary"]
        assert [each["type"] for each in risk["evidence"] if each["level"] == "high"] == causes
        assert all(
            each["summary"].endswith("。") == (language == "zh") for each in risk["evidence"]
        )


async def test_the_sample_shows_every_anomaly_page_by_page(server):
    asked = {"as_of": DAY, "anomalies_only": True, "limit": 4, "language": "zh"}
    first = await call(server, "list_payments", **asked)
    second = await call(server, "list_payments", **asked, cursor=first["next_cursor"])
    found = [
        a["type"] for each in first["payments"] + second["payments"] for a in each["anomalies"]
    ]
    assert {name: found.count(name) for name in found} == first["anomaly_counts"]
    assert second["next_cursor"] is None


async def test_a_contract_is_compared_with_its_invoices(server):
    contract = await call(server, "get_contract", number="ct-2025-014", as_of=DAY)
    assert (contract["value"], contract["remaining"]) == ("150000.00", "-16400.00")
    assert (contract["breach_count"], contract["approved"]) == (2, True)
    assert contract["supplier"]["bank_account"] == "****4410"
    assert (await call(server, "list_payments", contract="CT-2025-014"))["count"] == 10


async def test_late_deliveries_are_paged_newest_first(server):
    asked = {"supplier_id": "SUP-001", "late_only": True, "limit": 3}
    first = await call(server, "list_deliveries", **asked)
    second = await call(server, "list_deliveries", **asked, cursor=first["next_cursor"])
    days = [each["days_late"] for each in first["deliveries"] + second["deliveries"]]
    assert (days, second["next_cursor"]) == ([8, 15, 17, 9, 6], None)


async def test_a_payment_is_approved_and_listed(server):
    asked = {"supplier_id": "SUP-010", "invoice": "INV-9490", "amount": 1850, "currency": "USD"}
    approval = await call(server, "approve_payment", **asked, request_id="r1")
    assert (await call(server, "list_approvals", reference="INV-9490"))["approvals"] == [approval]
    assert await call(server, "get_request_status", request_id="r1") == {"status": "applied"}


@pytest.mark.parametrize(
    "arguments",
    [{"cursor": "²"}, {"start_date": "2025-02-01", "end_date": "2025-01-01"}, {"end_date": "May"}],
)
async def test_a_wrong_argument_is_named(server, arguments):
    error = (await call(server, "list_deliveries", supplier_id="SUP-001", **arguments))["error"]
    assert error["code"] == "INVALID_ARGUMENT" and error["message"].startswith(
        next(iter(arguments))
    )


async def test_the_daily_questions_are_answered_from_the_sample(server):
    ranking = await call(server, "list_suppliers", sort="late", limit=1, end_date=DAY)
    assert (ranking["suppliers"][0]["id"], ranking["sample"]) == ("SUP-001", True)
    overdue = await call(server, "list_overdue", as_of=DAY, supplier_id="SUP-010")
    assert overdue["total"] == [{"amount": "1850.00", "currency": "USD"}]
    assert [each["id"] for each in (await call(server, "screen_suppliers"))["results"]] == [
        "SUP-008"
    ]
    [mention] = (await call(server, "find_mentions", text="青禾呢？"))["mentions"]
    assert (await call(server, "find_supplier", name=mention["value"]))["meant"]["id"] == "SUP-002"
    too_many = await call(server, "screen_names", names=["Orrin"] * 101)
    assert "at most 100" in too_many["error"]["message"]
