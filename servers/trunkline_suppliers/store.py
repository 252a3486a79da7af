"""The store of purchasing records and its operations. Every method blocks, and is atomic."""

from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import date
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_common.server_kit.mentions import Mentions
from trunkline_common.server_kit.status import ServerStatus
from trunkline_common.server_kit.stores import require_store
from trunkline_common.versioned_cache import VersionedCache
from trunkline_suppliers import (
    access,
    approvals,
    contracts,
    decisions,
    deliveries,
    overdue,
    payments,
    results,
    risk,
    search,
    state,
)
from trunkline_suppliers.history import read_history
from trunkline_suppliers.ledger import Ledger
from trunkline_suppliers.mentions.finder import MentionFinder
from trunkline_suppliers.overdue import Conditions
from trunkline_suppliers.pages import paginate
from trunkline_suppliers.payable import PaymentRequest, find_payable_lines
from trunkline_suppliers.period import Period
from trunkline_suppliers.ranking.listing import RankingQuery, list_suppliers
from trunkline_suppliers.ranking.risk_profiles import RiskProfile, RiskProfiles
from trunkline_suppliers.results import Language
from trunkline_suppliers.risk.context import RiskContext
from trunkline_suppliers.rows import SupplierRow
from trunkline_suppliers.sample import SampleRows, find_sample_rows
from trunkline_suppliers.screening import batch, clearances
from trunkline_suppliers.screening.results import (
    ClearanceChange,
    NamesScreening,
    Screening,
    SuppliersScreening,
)
from trunkline_suppliers.screening.screener import NameKind, Screener
from trunkline_suppliers.screening.store import read_watchlists
from trunkline_suppliers.status import read_status
from trunkline_suppliers.tables import invoices, suppliers
from trunkline_suppliers.thresholds import Thresholds

_CACHED_PERIODS = 16
_MIGRATIONS = Path(__file__).with_name("migrations")


class SupplierStore:
    """The store of suppliers, their records and the watchlists. Each tool calls one method."""

    def __init__(self, database: Database, thresholds: Thresholds) -> None:
        self.database, self._thresholds = database, thresholds
        self._screener, self._mentions = Screener(), MentionFinder()
        self._samples = VersionedCache[SampleRows](1)
        self._profiles = VersionedCache[dict[int, RiskProfile]](_CACHED_PERIODS)

    @classmethod
    @contextmanager
    def open(cls, db: str | Path, thresholds: Thresholds | None = None) -> Generator[Self]:
        with closing(Database.open(db, name="suppliers", migrations=_MIGRATIONS)) as database:
            yield cls(database, thresholds or Thresholds())

    @classmethod
    def open_existing(cls, db: str) -> AbstractContextManager[Self]:
        require_store(db, "suppliers store")
        return cls.open(db)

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
        *,
        with_history: bool = False,
    ) -> results.Risk:
        with self.database.read() as conn:
            supplier = access.get_supplier(conn, caller, supplier_id, language)
            watchlists = cache(partial(self._screener.load, conn))
            context = RiskContext(conn, supplier, period, self._thresholds, language, watchlists)
            found = risk.assess(context, types, supplier.key in self._sample_rows(conn).affected)
            history = read_history(conn, supplier.key, period) if with_history else None
        return found.model_copy(update={"history": history})

    def ranking(self, caller: Caller, query: RankingQuery) -> results.Ranking:
        with self.database.read() as conn:
            profiles = self._risk_profiles(conn, query.period)
            has_sample = self._has_sample(conn, access.visibility_conditions(caller))
            return list_suppliers(conn, caller, query, profiles, has_sample)

    def screen(
        self,
        name: str,
        kind: NameKind | None,
        limit: int = 10,
        language: Language = "en",
        caller: Caller = LOCAL,
    ) -> Screening:
        tenants = access.visible_tenants(caller)
        with self.database.read() as conn:
            return self._screener.screen(conn, name, kind, limit, language, tenants)

    def screen_names(
        self,
        caller: Caller,
        names: Sequence[str],
        kind: NameKind | None = None,
        language: Language = "en",
    ) -> NamesScreening:
        with self.database.read() as conn:
            watchlists = self._screener.load(conn)
            on_file = access.read_suppliers_named(conn, caller, names)
        tenants = access.visible_tenants(caller)
        return batch.screen_names(watchlists, names, on_file, kind, tenants, language)

    def screen_suppliers(
        self, caller: Caller, language: Language = "en", limit: int = 20, cursor: str | None = None
    ) -> SuppliersScreening:
        with self.database.read() as conn:
            watchlists, rows = self._screener.load(conn), access.read_suppliers(conn, caller)
            has_sample = self._has_sample(conn, access.visibility_conditions(caller))
        return batch.screen_suppliers(watchlists, rows, has_sample, language, limit, cursor)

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
            is_sample = contract.key in self._sample_rows(conn).records["contracts"]
            return contracts.audit(conn, contract, as_of, self._thresholds, language, is_sample)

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
        invoice: str | None = None,
    ) -> results.Payments:
        numbers: Sequence[str] = ()
        with self.database.read() as conn:
            supplier_filter = _supplier_filter(conn, caller, supplier_id)
            if contract:
                owner = contracts.find_contract(conn, supplier_filter, contract).supplier
                supplier_filter = [suppliers.c.key == owner]
            has_sample = self._has_sample(conn, supplier_filter)
            if invoice:
                numbers = self._mentions.numbers(conn, caller, invoices).find_spellings(invoice)
                owners = sa.select(invoices.c.supplier).where(invoices.c.number.in_(numbers))
                supplier_filter.append(suppliers.c.key.in_(owners.correlate(None)))
            ledger = Ledger(conn, supplier_filter, period.as_of, self._thresholds)
            made_up = self._sample_rows(conn).records["invoices"]
        selected = ledger.invoices_under(contract) if contract else ledger.invoices
        selected = [each for each in selected if each.day >= (period.start or date.min)]
        if invoice:
            selected = ledger.with_duplicates([each for each in selected if each.number in numbers])
        if selected:
            has_sample = any(each.key in made_up for each in selected)
        return payments.list_payments(
            ledger, selected, anomalies_only, has_sample, language, limit, cursor
        )

    def overdue(
        self,
        caller: Caller,
        as_of: date,
        supplier_id: str | None = None,
        min_days: int = 1,
        language: Language = "en",
        limit: int = 20,
        cursor: str | None = None,
    ) -> results.Overdue:
        with self.database.read() as conn:
            supplier_filter = _supplier_filter(conn, caller, supplier_id)
            has_sample = self._has_sample(conn, supplier_filter)
            return overdue.list_overdue(
                conn, supplier_filter, as_of, min_days, has_sample, language, limit, cursor
            )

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
            payment = PaymentRequest(supplier, invoice, amount, currency)
            write = partial(decisions.approve, conn, caller, payment, comment, self._thresholds)
            return decisions.write_once(
                conn, caller, supplier, request_id, content, results.Approval, write
            )

    def preview(
        self,
        caller: Caller,
        supplier_id: str,
        invoice: str | None,
        amount: Decimal | None,
        currency: str | None,
        language: results.Language,
    ) -> results.DecisionPreview:
        if bool(invoice) != (amount is not None):
            raise Failure(Code.INVALID_ARGUMENT, "Give both invoice and amount, or neither.")
        with self.database.read() as conn:
            supplier = access.get_supplier(conn, caller, supplier_id, language)
            facts: dict[str, object] = {}
            if invoice and amount is not None:
                payment = PaymentRequest(supplier, invoice, amount, currency, language)
                line = find_payable_lines(conn, caller, payment, self._thresholds)[0]
                facts = {"contract": line.contract, "issued": line.issued, "due": line.due}
        name = f"{supplier.name} ({supplier.alias})" if supplier.alias else supplier.name
        return results.DecisionPreview.model_validate(
            {"supplier": name, "current_status": supplier.status, **facts}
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

    def clear_match(
        self,
        caller: Caller,
        name: str,
        entry: str,
        reason: str,
        undo: bool = False,
        request_id: str | None = None,
    ) -> ClearanceChange:
        access.check_may_clear_matches(caller)
        # Building a list's index takes seconds, which other writers should not wait for.
        with self.database.read() as conn:
            self._screener.load(conn)
        with self.database.write() as conn:
            if undo:
                write = partial(clearances.undo, conn, caller, name, entry, reason)
            else:
                found = self._screener.load(conn).all_matches(name, access.visible_tenants(caller))
                write = partial(clearances.clear, conn, caller, name, entry, reason, found)
            content: list[str | None] = [name, entry, reason, str(undo)]
            return decisions.write_once(
                conn, caller, None, request_id, content, ClearanceChange, write
            )

    def request_status(self, caller: Caller, request_id: str) -> results.RequestStatus:
        # The write lock makes this wait for a write that is being committed.
        with self.database.write() as conn:
            applied = decisions.was_applied(conn, caller, request_id)
        return results.RequestStatus(status="applied" if applied else "not_found")

    def status(self, caller: Caller) -> ServerStatus:
        with self.database.read() as conn:
            return read_status(conn, access.visibility_conditions(caller), self._sample_rows(conn))

    def _sample_rows(self, conn: sa.Connection) -> SampleRows:
        version = state.read_version(conn, "records")
        return self._samples.get(None, version, partial(find_sample_rows, conn))

    def _has_sample(self, conn: sa.Connection, supplier_filter: Conditions) -> bool:
        made_up = suppliers.c.key.in_(self._sample_rows(conn).affected)
        return conn.scalar(sa.select(suppliers.c.key).where(made_up, *supplier_filter)) is not None

    def _risk_profiles(self, conn: sa.Connection, period: Period) -> RiskProfiles:
        versions = [state.read_version(conn, name) for name in ("records", "decisions")]
        version = (date.today(), *versions, *read_watchlists(conn))
        watchlists = cache(partial(self._screener.load, conn))

        def assess(supplier: SupplierRow) -> results.Risk:
            context = RiskContext(conn, supplier, period, self._thresholds, "en", watchlists)
            return risk.assess(context, None, is_sample=False)

        return RiskProfiles(self._profiles.get(period, version, dict), assess)


def _supplier_filter(
    conn: sa.Connection, caller: Caller, supplier_id: str | None
) -> list[sa.ColumnElement[bool]]:
    if supplier_id:
        return [suppliers.c.key == access.get_supplier(conn, caller, supplier_id).key]
    return access.visibility_conditions(caller)
