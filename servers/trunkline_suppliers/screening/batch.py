"""Screening several names, or every supplier, with one summary of the whole."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import get_args

from trunkline_suppliers.messages import format_message, join_sentences
from trunkline_suppliers.pages import paginate
from trunkline_suppliers.results import Language
from trunkline_suppliers.rows import SupplierRow
from trunkline_suppliers.screening.clearances import Tenants
from trunkline_suppliers.screening.outcome import (
    Evidence,
    describe_editions,
    list_warnings,
    merge_editions,
)
from trunkline_suppliers.screening.results import (
    NameResult,
    NamesScreening,
    ScreeningStatus,
    SupplierResult,
    SuppliersScreening,
)
from trunkline_suppliers.screening.screener import NameKind, Watchlists


def screen_names(
    watchlists: Watchlists,
    names: Sequence[str],
    on_file: Mapping[str, SupplierRow],
    kind: NameKind | None,
    tenants: Tenants,
    language: Language,
) -> NamesScreening:
    """A supplier that is `on_file` under two names may be listed under either."""
    screened = [
        watchlists.screen_supplier(on_file[name])
        if name in on_file
        else watchlists.screen(name, kind, tenants=tenants)
        for name in names
    ]
    return NamesScreening(
        summary=summarise(watchlists, screened, "names", language),
        counts=count_statuses(screened),
        results=[
            NameResult(
                name=name, status=each.status, matches=each.matches, summary=each.summary(language)
            )
            for name, each in zip(names, screened, strict=True)
        ],
        lists=merge_editions([watchlists.editions, *(each.lists for each in screened)], all),
    )


def screen_suppliers(
    watchlists: Watchlists,
    suppliers: Sequence[SupplierRow],
    has_sample: bool,
    language: Language,
    limit: int,
    cursor: str | None,
) -> SuppliersScreening:
    """The strongest matches come first, and suppliers with only cleared matches last."""
    screened = [watchlists.screen_supplier(each) for each in suppliers]
    matched = [pair for pair in zip(suppliers, screened, strict=True) if pair[1].matches]
    matched.sort(key=lambda pair: _weakness(pair[1]))
    page, next_cursor = paginate(matched, limit, cursor)
    return SuppliersScreening(
        summary=summarise(watchlists, screened, "suppliers", language),
        total=len(suppliers),
        counts=count_statuses(screened),
        sample=has_sample,
        results=[
            SupplierResult(
                id=supplier.id,
                name=supplier.name,
                status=each.status,
                matches=each.matches,
                summary=each.summary(language),
            )
            for supplier, each in page
        ],
        lists=merge_editions([watchlists.editions, *(each.lists for each in screened)], all),
        next_cursor=next_cursor,
    )


def count_statuses(screened: Sequence[Evidence]) -> dict[ScreeningStatus, int]:
    counts = Counter(each.status for each in screened)
    return {status: counts[status] for status in get_args(ScreeningStatus)}


def summarise(
    watchlists: Watchlists, screened: Sequence[Evidence], subject: str, language: Language
) -> str:
    """`subject` is "names" or "suppliers"."""
    if not screened:
        return format_message(language, "batch.empty")
    if not watchlists.editions:
        return format_message(language, "batch.no_list")
    matches = sum(1 for each in screened if each.status == "match")
    reasons = Counter(each.why_not_screened for each in screened if each.status != "match")
    counts = {
        "script": reasons["script"],
        "nameless": reasons["nameless"] + reasons["wordless"] + reasons["surname"],
        "cleared": sum(1 for each in screened for match in each.matches if match.cleared),
    }
    lists = describe_editions(watchlists.editions, language)
    total = len(screened) - counts["nameless"]
    sentences: list[str] = []
    if total:
        sentences += [
            format_message(language, f"batch.{subject}", count=total, lists=lists),
            format_message(language, "batch.found" if matches else "batch.no_match", count=matches),
        ]
    sentences += (format_message(language, f"batch.{k}", count=n) for k, n in counts.items() if n)
    if matches < total:
        warnings = list_warnings(watchlists.editions)
        sentences += (format_message(language, f"blacklist.{key}") for key in warnings)
    return join_sentences(sentences, language)


def _weakness(evidence: Evidence) -> tuple[bool, bool, float]:
    best = evidence.strongest_match
    return (False, best.weak_alias, -best.score) if best else (True, True, 0)
