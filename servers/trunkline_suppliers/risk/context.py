"""One question about one supplier: all that a rule needs to answer it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import sqlalchemy as sa

from trunkline_suppliers.period import Period
from trunkline_suppliers.results import Finding, Language, Level, Numbers, RiskType, Source, Sum
from trunkline_suppliers.tables import Record
from trunkline_suppliers.thresholds import Thresholds
from trunkline_suppliers.messages import amounts, say

if TYPE_CHECKING:
    from trunkline_suppliers.screening.results import Screening

MOST_SOURCES = 5


@dataclass(frozen=True, slots=True)
class Inquiry:
    conn: sa.Connection
    supplier: Record
    period: Period
    thresholds: Thresholds
    language: Language
    screen: Callable[[str], "Screening"]

    def finding(
        self,
        risk: RiskType,
        level: Level,
        case: str,
        numbers: Numbers | None = None,
        sources: Iterable[Source] = (),
        sums: Sequence[Sum] = (),
        *,
        complete: bool = True,
    ) -> Finding:
        """`case` picks the sentence, which is filled from `numbers`."""
        numbers, language = numbers or {}, self.language
        context = {"as_of": self.period.as_of, "amounts": amounts(sums, language)}
        return Finding(
            type=risk,
            level=level,
            summary=say(language, f"{risk}.{case}", **numbers, **context),
            rule=say(language, f"rule.{risk}", **dict(self.thresholds)),
            complete=complete and level != "unknown",
            numbers=numbers,
            amounts=list(sums),
            sources=list(islice(sources, MOST_SOURCES)),
        )
