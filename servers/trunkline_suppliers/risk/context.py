"""What a risk rule needs to assess one supplier."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import sqlalchemy as sa

from trunkline_suppliers.messages import format_message, format_sums
from trunkline_suppliers.period import Period
from trunkline_suppliers.results import Finding, Language, Level, Numbers, RiskType, Source, Sum
from trunkline_suppliers.rows import SupplierRow
from trunkline_suppliers.thresholds import Thresholds

if TYPE_CHECKING:
    from trunkline_suppliers.screening.screener import Watchlists

MAX_SOURCES = 5


@dataclass(frozen=True, slots=True)
class RiskContext:
    """One risk query: the supplier, the period and the settings. Every rule receives it."""

    conn: sa.Connection
    supplier: SupplierRow
    period: Period
    thresholds: Thresholds
    language: Language
    watchlists: Callable[[], "Watchlists"]
    """Called only by the rule that needs them, because their index takes seconds to build."""

    def finding(
        self,
        risk: RiskType,
        level: Level,
        message_key: str,
        numbers: Numbers | None = None,
        sources: Iterable[Source] = (),
        sums: Sequence[Sum] = (),
        *,
        complete: bool = True,
        text: str = "",
    ) -> Finding:
        """`message_key` chooses the summary, which is filled in from `numbers`. Or give `text`."""
        numbers, language = numbers or {}, self.language
        shared_values = {"as_of": self.period.as_of, "amounts": format_sums(sums, language)}
        return Finding(
            type=risk,
            level=level,
            summary=text
            or format_message(language, f"{risk}.{message_key}", **numbers, **shared_values),
            rule=format_message(language, f"rule.{risk}", **dict(self.thresholds)),
            complete=complete and level != "unknown",
            numbers=numbers,
            amounts=list(sums),
            sources=list(islice(sources, MAX_SOURCES)),
        )
