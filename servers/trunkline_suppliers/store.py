"""The store of purchasing records and its operations. Every method blocks, and is atomic."""

import threading
from collections.abc import Generator
from contextlib import closing, contextmanager
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.server_kit.caller import Caller
from trunkline_common.server_kit.mentions import Mentions
from trunkline_suppliers import (
    access,
    approvals,
    contracts,
    decisions,
    deliveries,
    payments,
    results,
    risk,
    search,
)
from trunkline_suppliers.ledger import Ledger
from trunkline_suppliers.mentions.finder import MentionFinder
from trunkline_suppliers.pages import paginate
from trunkline_suppliers.period import Period
from trunkline_suppliers.results import Language
from trunkline_suppliers.risk.context import RiskContext
from trunkline_suppliers.tables import suppliers
from trunkline_suppliers.thresholds import Thresholds

if TYPE_CHECKING:
    from trunkline_suppliers.screening.results import Screening
    from trunkline_suppliers.screening.screener import Screener

NameKind = Literal["person", "company"]

_MIGRATIONS = Path(__file__).with_name("migrations")


class SupplierStore:
    """The store of suppliers, their records and the watchlists. Each tool calls one method."""

    def __init__(self, database: Database, thresholds: Thresholds) -> None:
        self.database, self._thresholds = database, thresholds
        self._screener: Screener | None = None
        self._screener_lock = threading.Lock()
        self._mentions = MentionFinder()

    @classmethod
    @contextmanager
    def open(cls, db: str | Path, thresholds: Thresholds | None = None) -> Generator[Self]:
        with closing(Database.open(db, name="suppliers", migrations=_MIGRATIONS)) as database:
            yield cls(database, thresholds or Thresholds())

    def find(self, caller: Caller, name: str, limit: int = 10) -> results.Matches:
        with self.database.read() as conn:
            meant = self._mentions.supplier_names(conn, caller).find_meant(name)
            return search.find_suppliers(conn, caller, name, limit, meant)

    def mentions(self, caller: Caller, text: str) -> Mentions:
        with self.database.read() as conn:
            return self._mentions.find(conn, caller, text)

    def risk(
        self,
        caller: Caller,
        supplier_id: str,
        period: Period,
        types: list[results.RiskType] | None = None,
        language: Language = "en",
    ) -> results.Risk:
        with self.database.read() as conn:
            supplier = access.get_supplier(conn, caller, supplier_id)
            screen = partial(self._screen, conn)
            context = RiskContext(conn, supplier, period, self._thresholds, language, screen)
            return risk.assess(context, types)

    def screen(
        self, name: str, kind: NameKind | None, limit: int = 10, language: Language = "en"
    ) -> "Screening":
        with self.database.read() as conn:
            return self._screen(conn, name, kind, limit, language)

    def deliveries(
        self,
        caller: Caller,
        supplier_id: str,
        period: Period,
        late_only: bool = False,
        limit: int = 10,
        cursor: str | None = None,
    ) -> results.Deliveries:
        with self.database.read() as conn:
            supplier = access.get_supplier(conn, caller, supplier_id)
            return deliveries.list_deliveries(conn, supplier.key, period, late_only, limit, cursor)

    def contract(
        self,
        caller: Caller,
        number: str | None,
        supplier_id: str | None,
        as_of: date,
        language: Language = "en",
    ) -> results.Contract:
        with self.database.read() as conn:
            contract = contracts.find_contract(
                conn, _supplier_filter(conn, caller, supplier_id), number
            )
            return contracts.audit(conn, contract, as_of, self._thresholds, language)

    def payments(
        self,
        caller: Caller,
        supplier_id: str | None,
        contract: str | None,
        period: Period,
        anomalies_only: bool = False,
        language: Language = "en",
        limit: int = 20,
        cursor: str | None = None,
    ) -> results.Payments:
        with self.database.read() as conn:
            supplier_filter = _supplier_filter(conn, caller, supplier_id)
            if contract:
                supplier_filter = [
                    suppliers.c.key
                    == contracts.find_contract(conn, supplier_filter, contract).supplier
                ]
            ledger = Ledger(conn, supplier_filter, period.as_of, self._thresholds)
        selected = ledger.invoices_under(contract) if contract else ledger.invoices
        selected = [invoice for invoice in selected if invoice.day >= (period.start or date.min)]
        return payments.list_payments(ledger, selected, anomalies_only, language, limit, cursor)

    def approvals(
        self,
        caller: Caller,
        supplier_id: str | None,
        reference: str | None,
        limit: int = 20,
        cursor: str | None = None,
    ) -> results.Approvals:
        with self.database.read() as conn:
            rows = approvals.read_decisions(
                conn, _supplier_filter(conn, caller, supplier_id), reference
            )
        page, next_cursor = paginate(rows, limit, cursor)
        listed = [approvals.to_result(row) for row in page]
        return results.Approvals(count=len(rows), approvals=listed, next_cursor=next_cursor)

    def approve(
        self,
        caller: Caller,
        supplier_id: str,
        invoice: str,
        amount: Decimal,
        currency: str | None,
        comment: str | None = None,
        request_id: str | None = None,
    ) -> results.Approval:
        content = [invoice, str(amount.normalize()), currency, comment]
        with self.database.write() as conn:
            supplier = access.get_supplier(conn, caller, supplier_id)
            arguments = (invoice, amount, currency, comment, self._thresholds)
            write = partial(decisions.approve, conn, caller, supplier, *arguments)
            return decisions.write_once(
                conn, caller, supplier, request_id, content, results.Approval, write
            )

    def set_status(
        self,
        caller: Caller,
        supplier_id: str,
        status: results.Status,
        reason: str,
        request_id: str | None = None,
    ) -> results.StatusChange:
        with self.database.write() as conn:
            supplier = access.get_supplier(conn, caller, supplier_id)
            write = partial(decisions.set_status, conn, caller, supplier, status, reason)
            return decisions.write_once(
                conn, caller, supplier, request_id, [status, reason], results.StatusChange, write
            )

    def request_status(self, caller: Caller, request_id: str) -> results.RequestStatus:
        # The write lock makes this wait for a write that is being committed.
        with self.database.write() as conn:
            applied = decisions.was_applied(conn, caller, request_id)
        return results.RequestStatus(status="applied" if applied else "not_found")

    def _screen(
        self,
        conn: sa.Connection,
        name: str,
        kind: NameKind | None = None,
        limit: int = 10,
        language: Language = "en",
    ) -> "Screening":
        with self._screener_lock:
            if self._screener is None:
                from trunkline_suppliers.screening.screener import Screener

                self._screener = Screener()
        return self._screener.screen(conn, name, kind, limit, language)


def _supplier_filter(
    conn: sa.Connection, caller: Caller, supplier_id: str | None
) -> list[sa.ColumnElement[bool]]:
    if supplier_id:
        return [suppliers.c.key == access.get_supplier(conn, caller, supplier_id).key]
    return access.visibility_conditions(caller)
