"""One page of suppliers, in the order that was asked for."""

from collections.abc import Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from trunkline_common.server_kit.caller import Caller
from trunkline_suppliers import access
from trunkline_suppliers.messages import format_message, join_sentences
from trunkline_suppliers.pages import paginate
from trunkline_suppliers.period import Period
from trunkline_suppliers.ranking import figures, orders
from trunkline_suppliers.ranking.risk_profiles import RiskProfiles
from trunkline_suppliers.results import Language, Level, RankedSupplier, Ranking, SupplierSort
from trunkline_suppliers.rows import SupplierRow


@dataclass(frozen=True, slots=True)
class RankingQuery:
    """The arguments of `list_suppliers`."""

    period: Period
    sort: SupplierSort = "name"
    risk_level: Level | None = None
    reverse: bool = False
    language: Language = "en"
    limit: int = 10
    cursor: str | None = None


def list_suppliers(
    conn: sa.Connection,
    caller: Caller,
    query: RankingQuery,
    profiles: RiskProfiles,
    has_sample: bool,
) -> Ranking:
    suppliers = access.read_suppliers(conn, caller)
    notes: list[str] = []
    if query.risk_level:
        unknown = sum(1 for each in suppliers if profiles.get(each).level == "unknown")
        suppliers = [each for each in suppliers if profiles.get(each).level == query.risk_level]
        if unknown and query.risk_level != "unknown":
            notes.append(format_message(query.language, "ranking.note.unknown", count=unknown))
    lateness = figures.read_lateness(conn, access.visibility_conditions(caller), query.period)
    order = _choose_order(conn, caller, query, profiles, lateness)
    ranked = order.sort([each for each in suppliers if order.has_figure(each)], query.reverse)
    others = [each for each in suppliers if not order.has_figure(each)]
    notes += order.notes(ranked)
    if others:
        key = "ranking.note.unranked" if ranked else "ranking.note.nothing"
        notes.append(format_message(query.language, key, count=len(others)))
    page, next_cursor = paginate([*ranked, *others], query.limit, query.cursor)

    def to_result(supplier: SupplierRow) -> RankedSupplier:
        summary, figure = order.describe(supplier)
        return RankedSupplier(
            id=supplier.id,
            name=supplier.name,
            risk_level=profiles.get(supplier).level,
            late=lateness[supplier.key].late if supplier.key in lateness else None,
            ranked=order.has_figure(supplier),
            summary=summary,
            **figure,
        )

    return Ranking(
        as_of=query.period.as_of,
        total=len(suppliers),
        ranked=len(ranked),
        sample=has_sample,
        note=join_sentences(notes, query.language) or None,
        suppliers=[to_result(each) for each in page],
        next_cursor=next_cursor,
    )


def _choose_order(
    conn: sa.Connection,
    caller: Caller,
    query: RankingQuery,
    profiles: RiskProfiles,
    lateness: Mapping[int, figures.Lateness],
) -> orders.Order:
    visible, language = access.visibility_conditions(caller), query.language
    match query.sort:
        case "name":
            return orders.ByName(profiles, lateness, language)
        case "risk":
            return orders.ByRisk(profiles, lateness, language)
        case "late" | "late_rate":
            return orders.ByLateness(lateness, query.sort == "late_rate", language)
        case "spend":
            spend = figures.read_spend(conn, visible, query.period)
            return orders.ByAmount(spend, is_overdue=False, language=language)
        case "overdue":
            overdue = figures.read_overdue(conn, visible, query.period.as_of)
            return orders.ByAmount(overdue, is_overdue=True, language=language)
        case "spend_change":
            return orders.BySpendChange(profiles, language)
