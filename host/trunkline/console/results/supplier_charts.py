"""The small charts of a supplier's deliveries and spend, from the `history` of a result."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from babel.numbers import format_compact_decimal
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from trunkline.console.i18n import _, current_locale
from trunkline.console.labels import Style

_MAX_CURRENCIES = 3


class _Sum(BaseModel):
    amount: Decimal = Field(max_digits=30)
    currency: str | None


class _Quarter(BaseModel):
    start: date
    on_time: int = Field(ge=0)
    late: int = Field(ge=0)
    spend: list[_Sum]


_HISTORY = TypeAdapter(list[_Quarter])


@dataclass(frozen=True)
class Segment:
    """A part of a bar. Both lengths are in percent of the chart's height."""

    style: Style
    top: float
    height: float


@dataclass(frozen=True)
class Bar:
    """One quarter."""

    start: date
    figure: str
    """Short, to stand above the bar."""
    description: str
    segments: list[Segment]

    @property
    def quarter(self) -> int:
        return (self.start.month + 2) // 3


@dataclass(frozen=True)
class BarChart:
    """Bars with a title and a legend."""

    title: str
    legend: list[tuple[Style, str]]
    bars: list[Bar]


def draw_history(history: object) -> list[BarChart]:
    """Empty unless it is a supplier's history. Currencies are never added up."""
    try:
        quarters = _HISTORY.validate_python(history)[-12:]
    except ValidationError:
        return []
    currencies = dict.fromkeys(one.currency for quarter in quarters for one in quarter.spend)
    charts = [_draw_spend(quarters, currency) for currency in list(currencies)[:_MAX_CURRENCIES]]
    has_deliveries = any(one.on_time or one.late for one in quarters)
    return [_draw_deliveries(quarters), *charts] if has_deliveries else charts


def _draw_deliveries(quarters: list[_Quarter]) -> BarChart:
    most = max(one.on_time + one.late for one in quarters)
    bars = [
        Bar(
            one.start,
            f"{one.on_time + one.late:,}" if one.on_time + one.late else "–",
            _("%(on_time)s on time, %(late)s late", on_time=one.on_time, late=one.late),
            _stack([("good", one.on_time / most), ("bad", one.late / most)]),
        )
        for one in quarters
    ]
    return BarChart(_("Deliveries"), [("good", _("On time")), ("bad", _("Late"))], bars)


def _draw_spend(quarters: list[_Quarter], currency: str | None) -> BarChart:
    spent = [
        next((one.amount for one in quarter.spend if one.currency == currency), None)
        for quarter in quarters
    ]
    most = max(abs(amount or 0) for amount in spent) or 1
    bars: list[Bar] = []
    for quarter, amount in zip(quarters, spent, strict=True):
        if amount is None:
            bars.append(Bar(quarter.start, "–", _("No records"), []))
            continue
        figure = format_compact_decimal(amount, locale=current_locale(), fraction_digits=1)
        segments = _stack([("busy", float(max(amount, 0) / most))])
        bars.append(Bar(quarter.start, figure, f"{amount:,f} {currency or ''}".strip(), segments))
    title = _("Spend, in %(currency)s", currency=currency) if currency else _("Spend")
    return BarChart(title, [], bars)


def _stack(shares: list[tuple[Style, float]]) -> list[Segment]:
    segments: list[Segment] = []
    top = 100.0
    for style, share in shares:
        if share:
            top -= (height := 100 * share)
            segments.append(Segment(style, round(top, 1), round(height, 1)))
    return segments
