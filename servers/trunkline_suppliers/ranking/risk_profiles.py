"""Suppliers' risks in brief. Each is assessed at first use, and kept until the data changes."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from trunkline_suppliers.results import Level, Numbers, Risk, RiskType
from trunkline_suppliers.rows import SupplierRow


class RiskProfile(NamedTuple):
    """What a ranking needs of a supplier's risk. None of it depends on a language."""

    level: Level
    levels: Mapping[RiskType, Level]
    spend: Numbers
    """The `numbers` of `spend_change`."""

    def types_at(self, level: Level) -> list[RiskType]:
        return [name for name, each in self.levels.items() if each == level]


class RiskProfiles:
    """One query's access to the profiles. Those that it assesses are added to `known`."""

    def __init__(
        self, known: dict[int, RiskProfile], assess: Callable[[SupplierRow], Risk]
    ) -> None:
        self._known, self._assess = known, assess

    def get(self, supplier: SupplierRow) -> RiskProfile:
        if supplier.key not in self._known:
            risk = self._assess(supplier)
            findings = {each.type: each for each in risk.evidence}
            levels: dict[RiskType, Level] = {each.type: each.level for each in risk.evidence}
            spend = findings["spend_change"].numbers
            self._known[supplier.key] = RiskProfile(risk.risk_level, levels, spend)
        return self._known[supplier.key]
