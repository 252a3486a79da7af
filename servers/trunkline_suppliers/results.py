"""The results of the tools. Money is sent as decimal text.

The names of nested classes are part of a tool's definition. If they change, a host that pins
definitions asks a person to accept the tool again.

A write's result is stored for its `request_id`. So a field that is added to one needs a default.
"""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field, PlainSerializer

from trunkline_common.server_kit.models import ToolModel

Language = Literal["en", "zh"]
Level = Literal["low", "medium", "high", "unknown"]
Status = Literal["active", "on_hold", "blocked"]
Decision = Literal["approved", "rejected", "pending"]
RiskType = Literal[
    "qualification", "delivery", "blacklist", "overdue_payment", "contract_breach", "spend_change"
]
AnomalyType = Literal[
    "duplicate", "overdue", "above_contract", "outside_contract_dates", "no_approval"
]
SupplierSort = Literal["name", "risk", "late", "late_rate", "spend", "spend_change", "overdue"]
Money = Annotated[Decimal, PlainSerializer(lambda value: f"{value:f}", str, when_used="json")]
Numbers = dict[str, int | float | str | None]
"""The figures behind a finding or an anomaly. docs/suppliers.md lists the keys of each type."""


class Sum(ToolModel):
    """A total in one currency."""

    amount: Money
    currency: str | None


class Source(ToolModel):
    """The imported row, or watchlist entry, that a finding is based on."""

    file: str | None
    line: int | None
    reference: str | None


class Supplier(ToolModel):
    """A supplier's master data."""

    id: str
    name: str
    alias: str | None
    status: Status
    status_reason: str | None
    country: str | None
    category: str | None
    bank_account: str | None


class Matches(ToolModel):
    """The suppliers that match a name, best first."""

    matches: list[Supplier]
    total: int
    meant: Supplier | None = Field(description="The one that the name means, if that is certain.")


class Finding(ToolModel):
    """The level of one risk type, with its evidence."""

    type: RiskType
    level: Level
    summary: str
    rule: str
    complete: bool
    numbers: Numbers
    amounts: list[Sum]
    sources: list[Source]


class Quarter(ToolModel):
    """A supplier's deliveries and spend in one quarter."""

    start: date
    on_time: int
    late: int
    spend: list[Sum]


class Risk(ToolModel):
    """A supplier's overall risk level, and a finding for each risk type."""

    supplier: Supplier
    as_of: date
    start_date: date | None
    risk_level: Level
    summary: str
    data_complete: bool
    missing: list[RiskType]
    evidence: list[Finding]
    sample: bool
    history: list[Quarter] | None = Field(default=None, exclude_if=lambda given: given is None)


class RankedSupplier(ToolModel):
    """A supplier in a list. Of the optional figures, only that of the sort is set."""

    id: str
    name: str
    risk_level: Level
    late: int | None
    ranked: bool = Field(description="False if it has no records for the figure.")
    summary: str
    deliveries: int | None = None
    late_rate: float | None = None
    spend: list[Sum] | None = None
    spend_change: float | None = None
    overdue: int | None = None
    overdue_value: list[Sum] | None = None


class Ranking(ToolModel):
    """One page of suppliers. Of the `total`, `ranked` have the figure that they are sorted by."""

    as_of: date
    total: int
    ranked: int
    sample: bool
    note: str | None
    suppliers: list[RankedSupplier]
    next_cursor: str | None


class Delivery(ToolModel):
    """One order line, delivered or still open."""

    reference: str | None
    due: date | None
    delivered: date | None
    days_late: int | None
    amount: Money | None
    currency: str | None
    file: str
    line: int


class Deliveries(ToolModel):
    """One page of a supplier's deliveries, with totals over all pages."""

    as_of: date
    count: int
    late: int
    value: Money | None
    values: list[Sum]
    deliveries: list[Delivery]
    next_cursor: str | None


class Anomaly(ToolModel):
    """A problem found in one invoice."""

    type: AnomalyType
    level: Level
    invoice: str | None
    summary: str
    numbers: Numbers


class Payment(ToolModel):
    """One invoice line, with its payment date and anomalies."""

    supplier_id: str
    supplier: str
    invoice: str | None
    contract: str | None
    amount: Money
    currency: str | None
    issued: date | None
    due: date | None
    paid: date | None
    anomalies: list[Anomaly]
    file: str
    line: int


class Payments(ToolModel):
    """One page of invoices, with totals over all pages."""

    as_of: date
    summary: str
    count: int
    invoiced: list[Sum]
    overdue: int
    overdue_value: list[Sum]
    open_credits: list[Sum]
    anomaly_counts: dict[AnomalyType, int]
    unchecked: list[AnomalyType]
    payments: list[Payment]
    next_cursor: str | None
    flagged: int
    sample: bool


class OverdueInvoice(ToolModel):
    """An invoice line that was unpaid after its due date."""

    invoice: str | None
    supplier_id: str
    supplier: str
    amount: Money = Field(description="What is unpaid.")
    currency: str | None
    due: date
    days_overdue: int
    paid: date | None = Field(description="After as_of.")
    file: str
    line: int


class Overdue(ToolModel):
    """One page of overdue invoices, the longest overdue first, with totals over all pages."""

    as_of: date
    summary: str
    count: int
    total: list[Sum]
    checked: int = Field(description="If 0, what was overdue is unknown.")
    unchecked: int
    sample: bool
    invoices: list[OverdueInvoice]
    next_cursor: str | None


class Approval(ToolModel):
    """A decision on an invoice or contract."""

    supplier_id: str
    reference: str
    decision: Decision
    approver: str | None
    asked_by: str | None = None
    decided: date | None
    amount: Money | None
    currency: str | None
    comment: str | None


class Approvals(ToolModel):
    """One page of decisions, newest first."""

    count: int
    approvals: list[Approval]
    next_cursor: str | None


class Breach(ToolModel):
    """One breach of a contract."""

    occurred: date
    description: str | None
    major: bool


class Contract(ToolModel):
    """A contract, compared with its invoices, breaches and approvals."""

    number: str
    title: str | None
    supplier: Supplier
    as_of: date
    summary: str
    status: Literal["not_started", "active", "ended", "unknown"]
    start: date | None
    end: date | None
    terms: str | None
    value: Money | None
    currency: str | None
    invoice_count: int
    invoiced: list[Sum]
    paid: list[Sum]
    remaining: Money | None
    breach_count: int | None
    breaches: list[Breach]
    approved: bool | None
    approvals: list[Approval]
    anomaly_counts: dict[AnomalyType, int]
    unchecked: list[AnomalyType]
    anomalies: list[Anomaly]
    sample: bool


class StatusChange(ToolModel):
    """The result of setting a supplier's status."""

    supplier_id: str
    name: str
    status: Status
    previous: Status
    reason: str
    by: str | None = None
    asked_by: str | None = None


class DecisionPreview(ToolModel):
    """What a person should know before they approve a payment or a change of status."""

    supplier: str
    current_status: Status
    contract: str | None = None
    issued: date | None = None
    due: date | None = None


class RequestStatus(ToolModel):
    """Whether the write with a request_id was applied."""

    status: Literal["applied", "not_found"]
