"""Each way to sort suppliers: their order, the figure that is shown, and the caveats."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

from trunkline_suppliers.messages import format_message, format_sums, join_items
from trunkline_suppliers.ranking.figures import MIN_DELIVERIES, Amounts, Lateness
from trunkline_suppliers.ranking.risk_profiles import RiskProfiles
from trunkline_suppliers.results import Language, Level, RiskType
from trunkline_suppliers.rows import SupplierRow

MAX_CURRENCIES_IN_NOTE = 5

Rows = Sequence[SupplierRow]
Figure = tuple[str, dict[str, Any]]
"""A supplier's summary, and the fields of `RankedSupplier` that hold its figure."""

_SEVERITY: dict[Level, int] = {"high": 3, "medium": 2, "low": 1}


class Order(Protocol):
    """One way to sort suppliers. `sort` and `notes` get only those that have the figure."""

    def has_figure(self, supplier: SupplierRow) -> bool: ...
    def sort(self, suppliers: Rows, reverse: bool) -> Rows: ...
    def describe(self, supplier: SupplierRow) -> Figure: ...
    def notes(self, ranked: Rows) -> list[str]: ...


@dataclass(frozen=True, slots=True)
class ByRisk:
    """By risk level, and within a level by how serious the findings are."""

    profiles: RiskProfiles
    lateness: Mapping[int, Lateness]
    language: Language

    def has_figure(self, supplier: SupplierRow) -> bool:
        return self.profiles.get(supplier).level != "unknown"

    def sort(self, suppliers: Rows, reverse: bool) -> Rows:
        return sorted(suppliers, key=self._severity, reverse=not reverse)

    def describe(self, supplier: SupplierRow) -> Figure:
        profile = self.profiles.get(supplier)
        causes = (self._describe_type(supplier, each) for each in profile.types_at(profile.level))
        types = join_items(causes, self.language)
        return format_message(self.language, f"ranking.risk.{profile.level}", types=types), {}

    def notes(self, ranked: Rows) -> list[str]:
        if not ranked or any(self.profiles.get(each).level == "low" for each in ranked):
            return []
        return [format_message(self.language, "ranking.note.none_low")]

    def _severity(self, supplier: SupplierRow) -> tuple[float, ...]:
        """A change in spend, or a rate from a few deliveries, is only a reason to look closer."""
        profile, lateness = self.profiles.get(supplier), self.lateness.get(supplier.key)
        causes = profile.types_at(profile.level)
        has_few = lateness is not None and lateness.judged < MIN_DELIVERIES
        weak = ("spend_change", "delivery") if has_few else ("spend_change",)
        return (
            _SEVERITY[profile.level],
            "blacklist" in causes,
            sum(1 for each in causes if each not in weak),
            len(causes),
            len(profile.types_at("medium")),
            lateness.lowest_likely_rate if lateness else 0,
            float(profile.spend.get("change_percent") or 0),
        )

    def _describe_type(self, supplier: SupplierRow, name: RiskType) -> str:
        profile, lateness = self.profiles.get(supplier), self.lateness.get(supplier.key)
        if profile.level in ("high", "medium"):
            if name == "delivery" and lateness:
                return format_message(self.language, "ranking.cause.delivery", of=lateness)
            if name == "spend_change":
                return format_message(self.language, "ranking.cause.spend", **profile.spend)
        return format_message(self.language, f"type.{name}")


class ByName(ByRisk):
    """By name. Each supplier is described by its risk."""

    def has_figure(self, supplier: SupplierRow) -> bool:
        return True

    def sort(self, suppliers: Rows, reverse: bool) -> Rows:
        return sorted(suppliers, key=lambda each: each.name.casefold(), reverse=reverse)

    def notes(self, ranked: Rows) -> list[str]:
        return []


@dataclass(frozen=True, slots=True)
class ByLateness:
    """By the number of late deliveries, or by their share."""

    lateness: Mapping[int, Lateness]
    by_rate: bool
    language: Language

    def has_figure(self, supplier: SupplierRow) -> bool:
        return supplier.key in self.lateness

    def sort(self, suppliers: Rows, reverse: bool) -> Rows:
        sign = 1 if reverse else -1

        def position(supplier: SupplierRow) -> tuple[float, ...]:
            late, judged = self.lateness[supplier.key]
            if self.by_rate:
                return judged < MIN_DELIVERIES, sign * late / judged, -judged
            return sign * late, sign * late / judged, -judged

        return sorted(suppliers, key=position)

    def describe(self, supplier: SupplierRow) -> Figure:
        if not (found := self.lateness.get(supplier.key)):
            return format_message(self.language, "delivery.none"), {}
        key = "ranking.late.few" if found.judged < MIN_DELIVERIES else "ranking.late"
        fields = {"deliveries": found.judged, "late_rate": found.percent}
        return format_message(self.language, key, of=found), fields

    def notes(self, ranked: Rows) -> list[str]:
        few = sum(1 for each in ranked if self.lateness[each.key].judged < MIN_DELIVERIES)
        if not (self.by_rate and 0 < few < len(ranked)):
            return []
        return [format_message(self.language, "ranking.note.few", count=few, least=MIN_DELIVERIES)]


@dataclass(frozen=True, slots=True)
class ByAmount:
    """By spend or by what is overdue, within each currency. There are no exchange rates here."""

    amounts: Mapping[int, Amounts]
    is_overdue: bool
    language: Language

    def has_figure(self, supplier: SupplierRow) -> bool:
        return supplier.key in self.amounts

    def sort(self, suppliers: Rows, reverse: bool) -> Rows:
        sign, currencies = 1 if reverse else -1, list(self._count_currencies(suppliers))

        def position(supplier: SupplierRow) -> tuple[int, int, Decimal]:
            found = self.amounts[supplier.key]
            if not found.sums:  # Nothing is less than any amount, in every currency.
                return -sign, 0, Decimal()
            return 0, currencies.index(found.largest.currency), sign * found.largest.amount

        return sorted(suppliers, key=position)

    def describe(self, supplier: SupplierRow) -> Figure:
        if not (found := self.amounts.get(supplier.key)):
            key = "overdue_payment.none" if self.is_overdue else "ranking.no_spend"
            return format_message(self.language, key), {}
        values = {"amounts": format_sums(found.sums, self.language), "count": found.rows}
        summary = format_message(self.language, f"ranking.{found.basis}", **values)
        if self.is_overdue:
            return summary, {"overdue": found.rows, "overdue_value": found.sums}
        return summary, {"spend": found.sums}

    def notes(self, ranked: Rows) -> list[str]:
        language, notes = self.language, list[str]()
        if len(counts := self._count_currencies(ranked)) > 1:
            first = {self.amounts[e.key].largest.currency: e for e in self._with_sums(ranked)[::-1]}
            groups = (
                format_message(
                    language,
                    "ranking.note.currency",
                    currency=currency or format_message(language, "ranking.no_currency"),
                    count=count,
                    name=first[currency].name,
                    amounts=format_sums([self.amounts[first[currency].key].largest], language),
                )
                for currency, count in list(counts.items())[:MAX_CURRENCIES_IN_NOTE]
            )
            listed = join_items(groups, language)
            notes.append(format_message(language, "ranking.note.currencies", groups=listed))
        if any(len(self.amounts[each.key].sums) > 1 for each in ranked):
            notes.append(format_message(language, "ranking.note.mixed"))
        if {"invoiced", "delivered"} <= {self.amounts[each.key].basis for each in ranked}:
            notes.append(format_message(language, "ranking.note.bases"))
        return notes

    def _with_sums(self, suppliers: Rows) -> Rows:
        return [each for each in suppliers if self.amounts[each.key].sums]

    def _count_currencies(self, suppliers: Rows) -> dict[str | None, int]:
        """How many suppliers are ranked in each currency, the most usual first."""
        counts = Counter(self.amounts[e.key].largest.currency for e in self._with_sums(suppliers))
        return dict(sorted(counts.items(), key=lambda each: (-each[1], each[0] or "")))


@dataclass(frozen=True, slots=True)
class BySpendChange:
    """By the change in spend against a year before, from the largest rise to the largest fall."""

    profiles: RiskProfiles
    language: Language

    def has_figure(self, supplier: SupplierRow) -> bool:
        return "change_percent" in self.profiles.get(supplier).spend

    def sort(self, suppliers: Rows, reverse: bool) -> Rows:
        sign = 1 if reverse else -1

        def position(supplier: SupplierRow) -> tuple[float, float]:
            spend = self.profiles.get(supplier).spend
            return sign * float(spend["change_percent"] or 0), -float(spend["previous"] or 0)

        return sorted(suppliers, key=position)

    def describe(self, supplier: SupplierRow) -> Figure:
        if not (spend := self.profiles.get(supplier).spend):
            return format_message(self.language, "spend_change.none"), {}
        summary = format_message(self.language, "spend_change.found", **spend)
        return summary, {"spend_change": spend["change_percent"]}

    def notes(self, ranked: Rows) -> list[str]:
        spends = [self.profiles.get(each).spend for each in ranked]
        if len({(each["start"], each["end"]) for each in spends}) < 2:
            return []
        return [format_message(self.language, "ranking.note.periods")]
