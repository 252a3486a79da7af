"""The MCP server and its tools."""

from datetime import date
from decimal import Decimal
from typing import Annotated

from pydantic import Field, StringConstraints, WithJsonSchema

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.caller import Caller
from trunkline_common.server_kit.mentions import Mentions, MentionText
from trunkline_common.server_kit.service import Service
from trunkline_common.server_kit.status import ServerStatus
from trunkline_common.tool_meta import PREVIEW_TOOL
from trunkline_suppliers import results
from trunkline_suppliers.period import Period
from trunkline_suppliers.ranking.listing import RankingQuery
from trunkline_suppliers.results import Language, RiskType, Status
from trunkline_suppliers.screening.results import (
    ClearanceChange,
    NamesScreening,
    Screening,
    SuppliersScreening,
)
from trunkline_suppliers.screening.screener import NameKind
from trunkline_suppliers.store import SupplierStore
from trunkline_suppliers.tables import MAX_AMOUNT

MAX_NAMES = 100

# Lengths are checked, but left out of the schemas: every model call would pay for them.
_STRING = WithJsonSchema({"type": "string"})
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=1000), _STRING]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000), _STRING
]
MaybeText = Annotated[Text | None, _STRING]
Day = Annotated[
    Annotated[date, Field(ge=date(1900, 1, 1))] | None,
    WithJsonSchema({"type": "string", "format": "date"}),
]
Limit = Annotated[int, Field(ge=1, le=100)]
MinDays = Annotated[int, Field(ge=0, le=36500), WithJsonSchema({"type": "integer"})]
Names = Annotated[list[Name], Field(min_length=1, max_length=MAX_NAMES)]
# A number, so that a rule in the host can compare it.
_AMOUNT = WithJsonSchema({"type": "number", "exclusiveMinimum": 0})
Amount = Annotated[Decimal, Field(gt=0, lt=MAX_AMOUNT), _AMOUNT]
MaybeAmount = Annotated[Amount | None, _AMOUNT]
_PREVIEWED = {PREVIEW_TOOL: "preview_decision"}


def create_service(store: SupplierStore) -> Service:
    service = Service(
        "suppliers",
        "Supplier risk and payments. find_supplier gives a supplier_id.",
        store.database.ping,
    )
    _add_risk_tools(service, store)
    _add_screening_tools(service, store)
    _add_record_tools(service, store)
    _add_write_tools(service, store)
    return service


def _add_risk_tools(service: Service, store: SupplierStore) -> None:
    @service.tool(effect="read")
    def find_supplier(caller: Caller, name: Text, limit: Limit = 10) -> results.Matches:
        """Find a supplier (vendor) by id or part of a name: its name, id, country and status."""
        return store.find(caller, name, limit)

    @service.tool(effect="read")
    def find_mentions(caller: Caller, text: MentionText) -> Mentions:
        """Find the known suppliers, listed names, contracts and invoices that a text names."""
        return store.mentions(caller, text)

    @service.tool(effect="read")
    def query_supplier_risk(
        caller: Caller,
        supplier_id: Name,
        risk_types: list[RiskType] | None = None,
        start_date: Day = None,
        end_date: Day = None,
        language: Language = "en",
        history: bool = False,
    ) -> results.Risk:
        """Judge whether to keep working with a supplier: its risk level, with evidence.

        By default all types and all records, as of today. `unknown` means missing data, not safe.
        """
        period = Period.between(start_date, end_date)
        return store.risk(caller, supplier_id, period, risk_types, language, with_history=history)

    @service.tool(effect="read")
    def list_suppliers(
        caller: Caller,
        sort: results.SupplierSort = "name",
        risk_level: results.Level | None = None,
        start_date: Day = None,
        end_date: Day = None,
        reverse: bool = False,
        language: Language = "en",
        limit: Limit = 10,
        cursor: MaybeText = None,
    ) -> results.Ranking:
        """List or rank suppliers. The worst or largest comes first, unless `reverse`."""
        period = Period.between(start_date, end_date)
        query = RankingQuery(period, sort, risk_level, reverse, language, limit, cursor)
        return store.ranking(caller, query)


def _add_screening_tools(service: Service, store: SupplierStore) -> None:
    @service.tool(effect="read")
    def screen_name(
        caller: Caller,
        name: Name,
        kind: NameKind | None = None,
        limit: Limit = 10,
        language: Language = "en",
    ) -> Screening:
        """Screen any person's or company's name against sanctions lists and the blacklist."""
        return store.screen(name, kind, limit, language, caller)

    @service.tool(effect="read")
    def screen_names(
        caller: Caller, names: Names, kind: NameKind | None = None, language: Language = "en"
    ) -> NamesScreening:
        """Screen several names against sanctions lists and the blacklist."""
        return store.screen_names(caller, names, kind, language)

    @service.tool(effect="read")
    def screen_suppliers(
        caller: Caller, language: Language = "en", limit: Limit = 20, cursor: MaybeText = None
    ) -> SuppliersScreening:
        """Screen all suppliers on file against the watchlists, and list those that match."""
        return store.screen_suppliers(caller, language, limit, cursor)

    # It lifts a warning, so hosts that ask a person before destructive calls should ask here.
    @service.tool(effect="destructive")
    def clear_match(
        caller: Caller,
        name: Name,
        entry: Name,
        reason: Name,
        undo: bool = False,
        request_id: MaybeText = None,
    ) -> ClearanceChange:
        """Record a person's ruling that a match's screened_name is not its entry's party."""
        return store.clear_match(caller, name, entry, reason, undo, request_id)


def _add_record_tools(service: Service, store: SupplierStore) -> None:
    @service.tool(effect="read")
    def list_deliveries(
        caller: Caller,
        supplier_id: Name,
        start_date: Day = None,
        end_date: Day = None,
        late_only: bool = False,
        limit: Limit = 10,
        cursor: MaybeText = None,
    ) -> results.Deliveries:
        """List a supplier's deliveries, with their count, how many were late, and their value."""
        period = Period.between(start_date, end_date)
        return store.deliveries(caller, supplier_id, period, late_only, limit, cursor)

    @service.tool(effect="read")
    def get_contract(
        caller: Caller,
        number: MaybeText = None,
        supplier_id: MaybeText = None,
        as_of: Day = None,
        language: Language = "en",
    ) -> results.Contract:
        """Audit a contract, by number or supplier: terms, value against invoices, breaches."""
        if not (number or supplier_id):
            raise Failure(Code.INVALID_ARGUMENT, "Give the contract's number, or a supplier_id.")
        return store.contract(caller, number, supplier_id, as_of or date.today(), language)

    @service.tool(effect="read")
    def list_payments(
        caller: Caller,
        supplier_id: MaybeText = None,
        contract: MaybeText = None,
        invoice: MaybeText = None,
        start_date: Day = None,
        as_of: Day = None,
        anomalies_only: bool = False,
        language: Language = "en",
        limit: Limit = 20,
        cursor: MaybeText = None,
    ) -> results.Payments:
        """List invoices and payments, flagging duplicate, overdue, above contract, no approval."""
        period = Period(start_date, as_of, as_of or date.today())
        return store.payments(
            caller, supplier_id, contract, period, anomalies_only, language, limit, cursor, invoice
        )

    @service.tool(effect="read")
    def list_overdue(
        caller: Caller,
        as_of: Day = None,
        supplier_id: MaybeText = None,
        min_days: MinDays = 1,
        language: Language = "en",
        limit: Limit = 20,
        cursor: MaybeText = None,
    ) -> results.Overdue:
        """List the invoices that were unpaid and past due on a day, with their total."""
        day = as_of or date.today()
        return store.overdue(caller, day, supplier_id, min_days, language, limit, cursor)

    @service.tool(effect="read")
    def list_approvals(
        caller: Caller,
        supplier_id: MaybeText = None,
        reference: MaybeText = None,
        limit: Limit = 20,
        cursor: MaybeText = None,
    ) -> results.Approvals:
        """List who approved or rejected what. `reference` is an invoice or contract number."""
        return store.approvals(caller, supplier_id, reference or None, limit, cursor)

    @service.tool(effect="read")
    def get_status(caller: Caller) -> ServerStatus:
        """Show which purchasing records and watchlists are loaded, and what is stale."""
        return store.status(caller)


def _add_write_tools(service: Service, store: SupplierStore) -> None:
    @service.tool(effect="write", meta=_PREVIEWED)
    def approve_payment(
        caller: Caller,
        supplier_id: Name,
        invoice: Name,
        amount: Amount,
        currency: Text,
        comment: MaybeText = None,
        request_id: MaybeText = None,
    ) -> results.Approval:
        """Approve an unpaid invoice for payment. Amount and currency must be the invoice's."""
        return store.approve(caller, supplier_id, invoice, amount, currency, comment, request_id)

    @service.tool(effect="write", meta=_PREVIEWED)
    def set_supplier_status(
        caller: Caller,
        supplier_id: Name,
        status: Status,
        reason: Name,
        request_id: MaybeText = None,
    ) -> results.StatusChange:
        """Block, suspend or reinstate a supplier. Only an active one can be paid."""
        return store.set_status(caller, supplier_id, status, reason, request_id)

    @service.tool(effect="read")
    def preview_decision(
        caller: Caller,
        supplier_id: Name,
        invoice: MaybeText = None,
        amount: MaybeAmount = None,
        currency: MaybeText = None,
        language: Language = "en",
    ) -> results.DecisionPreview:
        """Dry run of a decision: fails as it would, or gives facts for the approver."""
        return store.preview(caller, supplier_id, invoice, amount, currency, language)

    @service.tool(effect="read")
    def get_request_status(caller: Caller, request_id: Name) -> results.RequestStatus:
        """Tell whether a payment approval, status change or cleared match was applied."""
        return store.request_status(caller, request_id)
