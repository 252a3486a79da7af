"""The rule for watchlists, and for suppliers that the company has blocked."""

from trunkline_suppliers.messages import format_message
from trunkline_suppliers.results import Finding, Level, Source
from trunkline_suppliers.risk.context import RiskContext


def assess_blacklist(context: RiskContext) -> Finding:
    evidence = context.watchlists().screen_supplier(context.supplier)
    level: Level
    if match := evidence.strongest_match:
        is_sure = match.score >= context.thresholds.match_score and not match.weak_alias
        level = "high" if is_sure else "medium"
    else:
        level = "low" if evidence.status == "clear" else "unknown"
    numbers, lists = evidence.numbers(context.language), evidence.lists
    sources = [Source(file=each.list, line=None, reference=each.name) for each in evidence.matches]
    complete = bool(lists) and all(each.comparable and not each.stale for each in lists)
    if context.supplier.status == "blocked" and level != "high":
        level, summary = "high", format_message(context.language, "blacklist.blocked")
    else:
        summary = evidence.summary(context.language)
    return context.finding(
        "blacklist", level, "", numbers, sources, complete=complete, text=summary
    )
