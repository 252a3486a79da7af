"""One page of a ledger's invoices, with totals over all of them."""

from collections.abc import Sequence

from trunkline_suppliers.ledger import Ledger, is_paid
from trunkline_suppliers.messages import format_message, format_sums
from trunkline_suppliers.pages import paginate
from trunkline_suppliers.results import Language, Payment, Payments
from trunkline_suppliers.rows import InvoiceRow, sum_by_currency


def list_payments(
    ledger: Ledger,
    selected: Sequence[InvoiceRow],
    anomalies_only: bool,
    has_sample: bool,
    language: Language,
    limit: int,
    cursor: str | None,
) -> Payments:
    """Those with a high anomaly come first, then those with another. Each group is newest first."""
    flagged = [each for each in reversed(selected) if each.key in ledger.flags]
    flagged.sort(key=lambda each: all(flag.level != "high" for flag in ledger.flags[each.key]))
    others = (
        []
        if anomalies_only
        else [each for each in reversed(selected) if each.key not in ledger.flags]
    )
    page, next_cursor = paginate(flagged + others, limit, cursor)
    overdue = [flag.invoice for flag in ledger.flags_for(flagged) if flag.type == "overdue"]
    credits = [
        each
        for each in selected
        if each.amount < 0 and each.tracked and not is_paid(each, ledger.as_of)
    ]
    invoiced, unchecked = sum_by_currency(selected), ledger.find_skipped_checks(selected)
    summary = format_message(
        language,
        "payments" if selected else "payments.none",
        as_of=ledger.as_of,
        count=len(selected),
        amounts=format_sums(invoiced, language),
        flagged=len(flagged),
    )
    if unchecked:
        summary += format_message(language, "unchecked")
    return Payments(
        as_of=ledger.as_of,
        summary=summary,
        count=len(selected),
        invoiced=invoiced,
        overdue=len(overdue),
        overdue_value=sum_by_currency(overdue, unpaid=True),
        open_credits=sum_by_currency(credits),
        anomaly_counts=ledger.count_anomalies(flagged),
        unchecked=unchecked,
        payments=[_to_result(ledger, invoice, language) for invoice in page],
        next_cursor=next_cursor,
        flagged=len(flagged),
        sample=has_sample,
    )


def _to_result(ledger: Ledger, invoice: InvoiceRow, language: Language) -> Payment:
    return Payment.model_validate(
        {
            **invoice._asdict(),
            "supplier": invoice.supplier_name,
            "invoice": invoice.number,
            "paid": invoice.paid if is_paid(invoice, ledger.as_of) else None,
            "anomalies": [flag.to_result(language) for flag in ledger.flags_for([invoice])],
        }
    )
