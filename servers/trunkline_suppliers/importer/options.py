"""The options of an import, and the types that the importer's modules share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from trunkline_common.tables import DateOrder, DecimalMark, Unit

InvoicesAre = Literal["credit", "debit", "positive", "negative"]
ChangedRows = Literal["replace", "add", "skip"]
ColumnValues = dict[str, Any]
"""One row of any kind, by the names of its table's columns."""


@dataclass(frozen=True, slots=True)
class ImportOptions:
    """The options of the `import` command."""

    mapping: Mapping[str, str] = field(default_factory=dict[str, str])
    tenant: str = ""
    currency: str = ""
    unit: Unit | None = None
    invoices_are: InvoicesAre | None = None
    changed_rows: ChangedRows | None = None
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_bad_rows: bool = False
    replace: bool = False
    dry_run: bool = False


class BadRow(ValueError):
    """A row that cannot be read. `field` names the field with the error, if there is one."""

    def __init__(self, why: str, field: str | None = None) -> None:
        super().__init__(why)
        self.field = field


class NotARecord(Exception):
    """A row that is understood and left out, such as a subtotal. The message says what it is."""
