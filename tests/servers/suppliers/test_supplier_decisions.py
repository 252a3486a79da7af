from decimal import Decimal

import pytest

from trunkline_common.errors import Failure
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_suppliers.period import Period

INVOICES = """Supplier ID,Invoice,Invoice Date,Paid Date,Amount,Currency
V1,INV-1,2024-01-01,,500.10,USD
V1,INV 01,2024-01-09,,500.10,USD
V1,INV-2,2024-02-01,2024-02-20,70,USD
"""


def clerk(**attributes):
    return Caller("clerk", frozenset({"*"}), attributes)


def code_of(call, *arguments, **keywords):
    with pytest.raises(Failure) as failure:
        call(*arguments, **keywords)
    return failure.value.code


@pytest.fixture
def approve(import_rows, store):
    import_rows("invoices", INVOICES, tenant="east")

    def approve(caller=LOCAL, invoice="INV-1", amount="500.1", currency="USD", request_id=None):
        return store.approve(
            caller, "east/V1", invoice, Decimal(amount), currency, None, request_id
        )

    return approve


def test_a_request_sent_twice_approves_once(approve, store):
    assert store.request_status(LOCAL, "r1").status == "not_found"
    assert approve(request_id="r1") == approve(request_id="r1", amount="500.10")
    assert store.request_status(LOCAL, "r1").status == "applied"
    assert code_of(approve, request_id="r2") == code_of(approve, request_id="r1", amount="1")
    assert store.approvals(LOCAL, None, "inv-1").count == 1


@pytest.mark.parametrize(
    "attributes",
    [{}, {"limit": 500}, {"limit": "lots"}, {"limit": 900, "limit_currency": "CNY"}],
)
def test_a_payment_beyond_the_callers_limit_is_denied(approve, attributes):
    assert code_of(approve, clerk(**attributes)) == "PERMISSION_DENIED"
    assert approve(clerk(limit=500.1, limit_currency="usd")).approver == "clerk"


@pytest.mark.parametrize(
    "asked",
    [
        {"amount": "5"},
        {"currency": "CNY"},
        {"invoice": "INV 01"},
        {"invoice": "INV-2", "amount": "70"},
    ],
)
def test_a_misstated_duplicate_or_paid_invoice_is_not_approved(approve, asked):
    assert code_of(approve, **asked) == "CONFLICT"


def test_a_limit_without_a_currency_holds_only_among_invoices_in_one(approve, import_rows):
    import_rows("invoices", INVOICES.replace("USD", "JPY"), tenant="west")
    with pytest.raises(Failure, match=r"JPY, USD.*limit_currency"):
        approve(clerk(limit=10_000))
    assert approve(clerk(limit=10_000, tenant="east")).approver == "clerk"


def test_a_request_id_belongs_to_its_caller(approve, store):
    approve(request_id="r1")
    assert store.request_status(clerk(), "r1").status == "not_found"
    assert store.set_status(clerk(), "east/V1", "on_hold", "Audit", "r1").status == "on_hold"


def test_a_blocked_supplier_stays_blocked_through_an_import(approve, store, import_rows):
    store.set_status(LOCAL, "east/V1", "blocked", "Forged certificate")
    import_rows("suppliers", "ID,Name,Status\nV1,Acme,active\n", tenant="east")
    assert code_of(approve) == "CONFLICT"
    assert store.risk(LOCAL, "east/V1", Period.between(), ["blacklist"]).risk_level == "high"


@pytest.mark.parametrize("tenant", ["west", "", None, []])
def test_another_tenants_records_do_not_exist(approve, store, import_rows, tenant):
    import_rows("contracts", "Supplier ID,Contract\nV1,C1\n", tenant="east")
    approve(request_id="r1")
    other, period = clerk(tenant=tenant, limit=10**6), Period.between()
    assert store.find(clerk(tenant="East"), "").total == 1
    assert store.find(other, "").total == store.approvals(other, None, None).count == 0
    assert store.payments(other, None, None, period).count == 0
    assert store.request_status(other, "r1").status == "not_found"
    assert {
        code_of(approve, other),
        code_of(store.risk, other, "east/V1", period),
        code_of(store.deliveries, other, "east/V1", period),
        code_of(store.contract, other, "C1", None, period.as_of),
        code_of(store.set_status, other, "east/V1", "blocked", "No reason"),
    } == {"NO_DATA"}


def test_an_invoice_whose_copy_was_paid_is_not_approved(approve, import_rows):
    import_rows("invoices", INVOICES.replace("2024-01-09,", "2024-01-09,2024-01-20"), tenant="east")
    assert code_of(approve) == "CONFLICT"
