"""The rule for watchlists, and for suppliers that the company has blocked."""

from trunkline_suppliers.results import Finding, Level, Source
from trunkline_suppliers.risk.context import RiskContext
from trunkline_suppliers.rows import SupplierRow
from trunkline_suppliers.screening.results import Match


def assess_blacklist(context: RiskContext) -> Finding:
    # The vocabulary of names is loaded only once a name is screened.
    from trunkline_suppliers.screening.outcome import (
        decide_outcome,
        sort_best_first,
        strongest_match,
    )

    supplier = context.supplier
    names = [name for name in (supplier.name, supplier.alias) if name]
    screened = [context.screen(name) for name in names]
    best: dict[tuple[str, str, str], Match] = {}
    for match in sort_best_first(match for each in screened for match in each.matches):
        best.setdefault((match.list, match.name, match.details), match)
    matches = list(best.values())
    # It is enough if one of the supplier's names can be compared with a list.
    editions = [
        max(same_list, key=lambda edition: edition.comparable)
        for same_list in zip(*(each.lists for each in screened), strict=True)
    ]
    result = decide_outcome(names, matches, editions, context.language)
    level: Level
    message_key = result.message_key
    if matches:
        match = strongest_match(matches)
        is_sure = match.score >= context.thresholds.match_score and not match.weak_alias
        level = "high" if is_sure else "medium"
    elif editions and _has_only_an_id(supplier):
        level, message_key = "unknown", "nameless"
    elif result.status == "clear":
        level = "low"
    else:
        level = "unknown"
    if supplier.status == "blocked" and level != "high":
        level, message_key = "high", "blocked"
    sources = (Source(file=match.list, line=None, reference=match.name) for match in matches)
    complete = bool(editions) and all(each.comparable and not each.stale for each in editions)
    return context.finding(
        "blacklist", level, message_key, result.numbers, sources, complete=complete
    )


def _has_only_an_id(supplier: SupplierRow) -> bool:
    """Whether the files gave only the supplier's id, which is then stored as its name."""
    return supplier.name == supplier.id.removeprefix(f"{supplier.tenant}/")
