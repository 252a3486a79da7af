"""Which new rows of a document are corrected versions of its stored rows."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from trunkline_suppliers.importer.kinds import RecordKind
from trunkline_suppliers.tables import StoredRow, document_key, fold

# Invoice numbers restart each year, so a number that is repeated this much later is another
# invoice.
REUSED_AFTER_DAYS = 180
# Each stored row is compared with this many new ones of its day, of its amount, and of any.
_MAX_CANDIDATES = 10


class Likeness(IntEnum):
    """How sure it is that two rows are versions of one record."""

    OTHER = 0
    POSSIBLE = 1
    """Only if the file is a new export of the rows around it."""
    UNSURE = 2
    """As POSSIBLE, but in any other file the user is asked."""
    DISPUTED = 3
    """The file has both, so the user is always asked."""
    SAME = 4


class Change(NamedTuple):
    """A stored row that the file lacks, and the file's row that may take its place."""

    old: StoredRow
    new: StoredRow
    likeness: Likeness


@dataclass(slots=True)
class DocumentRows:
    """The rows of one invoice, order or contract, after a file's rows have been stored."""

    absent: list[StoredRow] = field(default_factory=list[StoredRow])
    """Stored rows that the file lacks."""
    kept: list[StoredRow] = field(default_factory=list[StoredRow])
    """Stored rows that the file repeats."""
    added: list[StoredRow] = field(default_factory=list[StoredRow])


def pair_same_rows(
    kind: RecordKind, stored: Iterable[StoredRow], added: Iterable[StoredRow]
) -> Iterator[tuple[StoredRow, StoredRow]]:
    """Pairs that differ at most in that the stored row had no number, or no invoice date."""
    names = [name for name in kind.identity if name not in (kind.document, "day")]
    if kind.name == "deliveries":
        names.append("delivered")

    def identity_hash(row: StoredRow, number: str, day: date | None) -> int:
        return hash((row.supplier, number, day, *(getattr(row, name) for name in names)))

    stored_by_identity: defaultdict[int, list[StoredRow]] = defaultdict(list)
    for row in stored:
        stored_by_identity[
            identity_hash(row, document_key(getattr(row, kind.document)), row.day)
        ].append(row)
    if not stored_by_identity:
        return
    for new in added:
        number = document_key(getattr(new, kind.document))
        groups = [
            stored_by_identity.get(identity_hash(new, each, new.day)) for each in (number, "")
        ]
        if kind.name == "invoices":
            undated = (
                stored_by_identity.get(identity_hash(new, "", day)) for day in (new.due, new.paid)
            )
            groups += [rows for rows in undated if rows and not rows[-1].issued]
        if rows := next(filter(None, groups), None):
            yield rows.pop(), new


def find_changes(document: DocumentRows, kind: str) -> list[Change]:
    unpaired, changes, left = _UnpairedRows(document.added), list[Change](), list[StoredRow]()
    for old in document.absent:
        near = (Change(old, new, COMPARERS[kind](old, new)) for new in unpaired.near(old))
        best = max(near, key=lambda change: change.likeness, default=None)
        if best and best.likeness:
            unpaired.remove(best.new)
            changes.append(best)
        else:
            left.append(old)
    if kind != "invoices":
        return changes
    # A file with other lines of an invoice, or fewer, may hold only a part of it.
    if not document.kept and len(document.added) > 1:
        changes = [each._replace(likeness=Likeness.UNSURE) for each in changes]
    lines = {(row.day, row.due, row.amount < 0): row for row in (*document.kept, *document.added)}
    for old in left:
        new = lines.get((old.day, old.due, old.amount < 0))
        if new and old.amount != new.amount and old.paid in (None, new.paid):
            changes.append(Change(old, new, Likeness.UNSURE))
    # A row that joins a stored invoice is a further line, or its new version beside the old one.
    stored = {(row.day, row.due): row for row in document.kept if row.amount > 0}
    for new in unpaired.rows():
        old = stored.pop((new.day, new.due), None) if new.amount > 0 else None
        if old and old.amount != new.amount:
            changes.append(Change(old, new, Likeness.DISPUTED))
    return changes


class _UnpairedRows:
    """A document's new rows that correct nothing yet, indexed by day and amount."""

    def __init__(self, rows: Sequence[StoredRow]) -> None:
        self._groups: defaultdict[object, OrderedDict[int, StoredRow]] = defaultdict(OrderedDict)
        for row in rows:
            for group_key in self._group_keys(row):
                self._groups[group_key][row.key] = row

    def rows(self) -> list[StoredRow]:
        return list(self._groups["any"].values())

    def near(self, row: StoredRow) -> list[StoredRow]:
        groups = (self._groups[group_key].values() for group_key in self._group_keys(row))
        near = {each.key: each for group in groups for each in islice(group, _MAX_CANDIDATES)}
        return list(near.values())

    def remove(self, row: StoredRow) -> None:
        for group_key in self._group_keys(row):
            del self._groups[group_key][row.key]

    def _group_keys(self, row: StoredRow) -> tuple[object, ...]:
        amount = getattr(row, "amount", None)
        return ("both", row.day, amount), ("day", row.day), ("amount", amount), "any"


def _compare_invoices(old: StoredRow, new: StoredRow) -> Likeness:
    # A file with no invoice date places its rows by another one.
    same_day = old.day == new.day or (
        not (old.issued and new.issued) and old.due is not None and old.due == new.due
    )
    if old.amount * new.amount < 0:
        # A credit note may carry the number of its invoice.
        return Likeness.UNSURE if same_day and old.amount == -new.amount else Likeness.OTHER
    if same_day:
        is_instalment = old.amount != new.amount and (
            _differ(old.due, new.due) or _differ(old.paid, new.paid)
        )
        # A word such as "Pending" or 无票 stands for a number that many invoices lack.
        is_word = len(new.number) > 1 and new.number.isalpha() and old.amount != new.amount
        return Likeness.UNSURE if is_instalment or is_word else Likeness.SAME
    # One that comes again after it was paid stays, and is shown as a duplicate.
    billed_again = bool(old.paid and new.tracked) and old.paid != new.paid
    if billed_again or abs((new.day - old.day).days) > REUSED_AFTER_DAYS:
        return Likeness.OTHER
    return Likeness.UNSURE


def _compare_deliveries(old: StoredRow, new: StoredRow) -> Likeness:
    """An order has many lines, which may be in different files."""
    if old.delivered and old.delivered != new.delivered:
        return Likeness.OTHER
    return Likeness.UNSURE if old.due == new.due or old.amount == new.amount else Likeness.POSSIBLE


def _compare_qualifications(old: StoredRow, new: StoredRow) -> Likeness:
    """A renewal has another date of issue, or a later expiry."""
    if old.number is not None and new.number is not None and fold(old.number) != fold(new.number):
        return Likeness.OTHER
    if old.issued and old.issued == new.issued:
        return Likeness.SAME
    if not (old.issued or new.issued) and new.expires and new.expires < _expiry(old):
        return Likeness.POSSIBLE
    return Likeness.OTHER


def _compare_breaches(old: StoredRow, new: StoredRow) -> Likeness:
    if old.day == new.day:
        return Likeness.UNSURE
    if old.description and fold(old.description) == fold(new.description or ""):
        return Likeness.POSSIBLE
    return Likeness.OTHER


def _expiry(row: StoredRow) -> date:
    return row.expires or date.max


def _differ(first: object, second: object) -> bool:
    return first is not None and second is not None and first != second


COMPARERS: dict[str, Callable[[StoredRow, StoredRow], Likeness]] = {
    "invoices": _compare_invoices,
    "deliveries": _compare_deliveries,
    "qualifications": _compare_qualifications,
    "breaches": _compare_breaches,
}
