"""The six risk types, each assessed by one rule, and the overall level that follows from them."""

from collections.abc import Callable, Collection

from trunkline_suppliers import access
from trunkline_suppliers.messages import format_message, join_items, join_sentences
from trunkline_suppliers.results import Finding, Level, Risk, RiskType
from trunkline_suppliers.risk import rules
from trunkline_suppliers.risk.blacklist import assess_blacklist
from trunkline_suppliers.risk.context import RiskContext
from trunkline_suppliers.risk.spend import assess_spend_change

_RULES: dict[RiskType, Callable[[RiskContext], Finding]] = {
    "qualification": rules.assess_qualification,
    "delivery": rules.assess_delivery,
    "blacklist": assess_blacklist,
    "overdue_payment": rules.assess_overdue_payment,
    "contract_breach": rules.assess_contract_breach,
    "spend_change": assess_spend_change,
}
# A risk that was found counts even if other data is missing. Low needs every type to be known.
_WORST_FIRST: tuple[Level, ...] = ("high", "medium", "unknown", "low")


def assess(context: RiskContext, types: Collection[RiskType] | None, is_sample: bool) -> Risk:
    findings = [rule(context) for name, rule in _RULES.items() if not types or name in types]
    level = _WORST_FIRST[min(_WORST_FIRST.index(finding.level) for finding in findings)]
    language = context.language
    causes = [
        format_message(language, f"type.{each.type}") for each in findings if each.level == level
    ]
    summary = format_message(
        language,
        f"risk.{level}",
        name=context.supplier.name,
        as_of=context.period.as_of,
        types=join_items(causes, language),
    )
    if level == "low" and _relies_on_sample_list(context, findings):
        summary = join_sentences([summary, format_message(language, "risk.sample_list")], language)
    return Risk(
        supplier=access.to_result(context.supplier),
        as_of=context.period.as_of,
        start_date=context.period.start,
        risk_level=level,
        summary=summary,
        data_complete=all(finding.complete for finding in findings),
        missing=[finding.type for finding in findings if not finding.complete],
        evidence=findings,
        sample=is_sample,
    )


def _relies_on_sample_list(context: RiskContext, findings: Collection[Finding]) -> bool:
    was_screened = any(each.type == "blacklist" for each in findings)
    return was_screened and all(each.sample for each in context.watchlists().editions)
