"""Which new rows of a document are corrected versions of its stored rows."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from trunkline_suppliers.importing.kinds import Kind
from trunkline_suppliers.tables import Record, document_key, fold

# Invoice numbers start again each year, so one that comes again this much later is another's.
REUSED_AFTER_DAYS = 180
# Each stored row is compared with this many new ones of its day, of its amount, and of any.
_CANDIDATES = 10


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

    old: Record
    new: Record
    likeness: Likeness


@dataclass(slots=True)
class Document:
    """The rows of one invoice, order or contract, after a file's rows have been stored."""

    absent: list[Record] = field(default_factory=list[Record])
    kept: list[Record] = field(default_factory=list[Record])
    added: list[Record] = field(default_factory=list[Record])


def same_rows(
    kind: Kind, stored: Iterable[Record], added: Iterable[Record]
) -> Iterator[tuple[Record, Record]]:
    """Pairs that differ at most in that the stored row had no number, or no invoice date."""
    names = [name for name in kind.identity if name not in (kind.document, "day")]
    if kind.name == "deliveries":
        names.append("delivered")

    def facts(row: Record, number: str, day: date | None) -> int:
        return hash((row.supplier, number, day, *(getattr(row, name) for name in names)))

    waiting: defaultdict[int, list[Record]] = defaultdict(list)
    for row in stored:
        waiting[facts(row, document_key(getattr(row, kind.document)), row.day)].append(row)
    for new in added if waiting else ():
        number = document_key(getattr(new, kind.document))
        groups = [waiting.get(facts(new, each, new.day)) for each in (number, "")]
        if kind.name == "invoices":
            undated = (waiting.get(facts(new, "", day)) for day in (new.due, new.paid))
            groups += [rows for rows in undated if rows and not rows[-1].issued]
        if rows := next(filter(None, groups), None):
            yield rows.pop(), new


def changes_in(document: Document, kind: str) -> list[Change]:
    unpaired, changes, left = _Unpaired(document.added), list[Change](), list[Record]()
    for old in document.absent:
        near = (Change(old, new, LIKENESS[kind](old, new)) for new in unpaired.near(old))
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


class _Unpaired:
    """A document's new rows that correct nothing yet. Finding those near a row takes no search."""

    def __init__(self, rows: Sequence[Record]) -> None:
        self._groups: defaultdict[object, OrderedDict[int, Record]] = defaultdict(OrderedDict)
        for row in rows:
            for mark in self._marks(row):
                self._groups[mark][row.key] = row

    def rows(self) -> list[Record]:
        return list(self._groups["any"].values())

    def near(self, row: Record) -> list[Record]:
        groups = (self._groups[mark].values() for mark in self._marks(row))
        near = {each.key: each for group in groups for each in islice(group, _CANDIDATES)}
        return list(near.values())

    def remove(self, row: Record) -> None:
        for mark in self._marks(row):
            del self._groups[mark][row.key]

    def _marks(self, row: Record) -> tuple[object, ...]:
        amount = getattr(row, "amount", None)
        return ("both", row.day, amount), ("day", row.day), ("amount", amount), "any"


def _invoices(old: Record, new: Record) -> Likeness:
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
    billed_again = old.paid and new.tracked and old.paid != new.paid
    if billed_again or abs((new.day - old.day).days) > REUSED_AFTER_DAYS:
        return Likeness.OTHER
    return Likeness.UNSURE


def _deliveries(old: Record, new: Record) -> Likeness:
    """An order has many lines, and they may well stand in different files."""
    if old.delivered and old.delivered != new.delivered:
        return Likeness.OTHER
    return Likeness.UNSURE if old.due == new.due or old.amount == new.amount else Likeness.POSSIBLE


def _qualifications(old: Record, new: Record) -> Likeness:
    """A renewal has another date of issue, or a later expiry."""
    if _differ(old.number and fold(old.number), new.number and fold(new.number)):
        return Likeness.OTHER
    if old.issued and old.issued == new.issued:
        return Likeness.SAME
    shortened = not (old.issued or new.issued) and new.expires and new.expires < _expiry(old)
    return Likeness.POSSIBLE if shortened else Likeness.OTHER


def _breaches(old: Record, new: Record) -> Likeness:
    if old.day == new.day:
        return Likeness.UNSURE
    same_text = old.description and fold(old.description) == fold(new.description or "")
    return Likeness.POSSIBLE if same_text else Likeness.OTHER


def _expiry(row: Record) -> date:
    return row.expires or date.max


def _differ(first: object, second: object) -> bool:
    return first is not None and second is not None and first != second


LIKENESS: dict[str, Callable[[Record, Record], Likeness]] = {
    "invoices": _invoices,
    "deliveries": _deliveries,
    "qualifications": _qualifications,
    "breaches": _breaches,
}
