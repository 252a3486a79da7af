"""An import: files in, rows added or refreshed, and an account of what happened."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.errors import TrunklineError
from trunkline_common.progress import track
from trunkline_common.tables import Row
from trunkline_suppliers import deliveries
from trunkline_suppliers.importing.kinds import Kind
from trunkline_suppliers.importing.reading import BadRow, Options, Sheet, Values
from trunkline_suppliers.importing.roster import Roster
from trunkline_suppliers.tables import PLACES, coverage, fold, suppliers

BATCH_ROWS = 2000
BAD_ROWS_SHOWN = 10

_OWN_COLUMNS = ("key", "supplier", "fingerprint", "file", "line")


@dataclass(slots=True)
class Account:
    counts: Counter[str] = field(default_factory=Counter[str])
    columns: list[str] = field(default_factory=list[str])
    """How each column was read. Only a dry run fills it."""
    notes: list[str] = field(default_factory=list[str])

    def __str__(self) -> str:
        outcomes = ("added", "updated", "unchanged", "skipped")
        return ", ".join(f"{self.counts[outcome]:,} {outcome}" for outcome in outcomes)


def load(
    conn: sa.Connection, kind: Kind, paths: Sequence[Path], options: Options, account: Account
) -> None:
    """Writes in the caller's transaction. `account` is filled as far as the import gets."""
    sheets = [Sheet(path, kind, options) for path in paths]
    if options.dry_run:
        account.columns += [line for sheet in sheets for line in sheet.describe()]
    if options.replace:
        imported = (kind.table.c.file.is_not(None), _of_tenant(kind, options.tenant))
        removed = conn.execute(kind.table.delete().where(*imported)).rowcount
        account.notes.append(f"{removed:,} earlier rows were removed.")
    roster = Roster(conn, options.tenant)
    for sheet in sheets:
        rows = _rows(sheet, kind, roster, options, account)
        while batch := list(islice(rows, BATCH_ROWS)):
            if kind.name != "suppliers":
                _store(conn, kind, batch, account.counts)
        account.notes += _remarks(sheet, kind)
    if account.counts["skipped"] and account.counts.total() == account.counts["skipped"]:
        raise TrunklineError(f"No row could be read as one of {kind.name}.")
    if kind.name != "suppliers":
        _refresh(conn, kind, options.tenant)
    account.notes += _about_names(roster)


def _rows(
    sheet: Sheet, kind: Kind, roster: Roster, options: Options, account: Account
) -> Iterator[Values]:
    """The rows that can be read. If others cannot, and may not be skipped, it raises at the end."""
    seen: dict[int, int] = {}
    bad: list[tuple[Row, BadRow]] = []
    file = sheet.path.name
    for row in track(sheet.table, "Importing"):
        try:
            if kind.name == "suppliers" and sheet.is_footer(row):
                raise BadRow("")
            values = sheet.read(row)
            if kind.name == "suppliers":
                account.counts[roster.enter(values)] += 1
            else:
                document = values["reference"] if "decision" in values else values.get("contract")
                values["supplier"] = roster.supplier_of(values, document)
                values["fingerprint"] = _fingerprint(kind, values, seen)
                values["file"], values["line"] = file, row.line
        except BadRow as error:
            footer = sheet.is_footer(row)
            if footer or options.skip_bad_rows:
                why = "it is a total or a note" if footer else error
                account.notes.append(f"{sheet.path}, line {row.line}: skipped: {why}.")
                account.counts["skipped"] += 1
                continue
            bad.append((row, error))
            if len(bad) > BAD_ROWS_SHOWN:
                break
        else:
            yield values
    if bad:
        raise _refusal(sheet, bad)


def _fingerprint(kind: Kind, values: Values, seen: dict[int, int]) -> int:
    """Equal rows of one file are told apart by their turn, so two stay two on every import."""
    identity = [values["supplier"], *(values[name] for name in kind.identity)]
    if kind.name == "deliveries" and not values["reference"]:
        identity.append(values["delivered"])
    first = _hash("\0".join(fold(v) if isinstance(v, str) else str(v) for v in identity))
    turn = seen[first] = seen.get(first, 0) + 1
    if turn > 1 and kind.name == "contracts":
        raise BadRow(f"contract {values['number']} is in the file twice")
    return first if turn == 1 else _hash(f"{first} {turn}")


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def _store(conn: sa.Connection, kind: Kind, batch: list[Values], counts: Counter[str]) -> None:
    table = kind.table
    fixed = (*_OWN_COLUMNS, *kind.identity)
    changing = [column for column in table.c if column.name not in fixed]
    query = sa.select(table.c.fingerprint, *changing).where(
        table.c.fingerprint.in_([values["fingerprint"] for values in batch])
    )
    stored = {row[0]: row[1:] for row in conn.execute(query)}
    new: list[Values] = []
    updates: list[Values] = []
    for values in batch:
        if (before := stored.get(values["fingerprint"])) is None:
            new.append(values)
            continue
        # An empty cell, as in an older export, does not undo a payment or a delivery.
        after = {
            c.name: old
            if values[c.name] is None or (c.name == "tracked" and old)
            else values[c.name]
            for c, old in zip(changing, before, strict=True)
        }
        if tuple(after.values()) != before:
            place = {"file": values["file"], "line": values["line"], "row": values["fingerprint"]}
            updates.append(after | place)
    if new:
        names = [column.name for column in table.c if column.name != "key"]
        conn.execute(table.insert(), [{name: values[name] for name in names} for values in new])
    if updates:
        conn.execute(table.update().where(table.c.fingerprint == sa.bindparam("row")), updates)
    unchanged = len(batch) - len(new) - len(updates)
    counts.update(added=len(new), updated=len(updates), unchanged=unchanged)


def _refresh(conn: sa.Connection, kind: Kind, tenant: str) -> None:
    table, conditions = kind.table, [_of_tenant(kind, tenant)]
    if kind.name == "deliveries":
        deliveries.sum_by_day(conn, tenant)
        # Open orders reach into the future, and say nothing of how recent the records are.
        conditions.append(table.c.delivered.is_not(None))
    last_day = conn.scalar(sa.select(sa.func.max(table.c.day)).where(*conditions))
    conn.execute(coverage.delete().filter_by(tenant=tenant, kind=kind.name))
    conn.execute(coverage.insert().values(tenant=tenant, kind=kind.name, last_day=last_day))


def _of_tenant(kind: Kind, tenant: str) -> sa.ColumnElement[bool]:
    return kind.table.c.supplier.in_(sa.select(suppliers.c.key).filter_by(tenant=tenant))


def _remarks(sheet: Sheet, kind: Kind) -> Iterator[str]:
    if sheet.rounded:
        yield f"{sheet.path}: {sheet.rounded:,} amounts were rounded to {PLACES} decimal places."
    needs = {"invoices": ("due", "paid"), "qualifications": ("expires",), "deliveries": ("amount",)}
    for name in needs.get(kind.name, ()):
        if name not in sheet.table.columns:
            yield (
                f"{sheet.path} has no column for {name}, so what rests on it is unknown. "
                f"Name it with --map {name}=COLUMN."
            )


def _about_names(roster: Roster) -> list[str]:
    notes = [f"{name!r} was read as {known!r}." for name, known in roster.respelled.items()]
    if roster.new_names:
        from trunkline_suppliers.importing.twins import near_twins

        pairs = near_twins(roster.new_names, roster.names())
        notes += [f"Kept apart, but may be one supplier: {a!r} and {b!r}." for a, b in pairs]
    return notes


def _refusal(sheet: Sheet, bad: list[tuple[Row, BadRow]]) -> TrunklineError:
    lines = [f"  line {row.line}: {error}" for row, error in bad[:BAD_ROWS_SHOWN]]
    if len(bad) > BAD_ROWS_SHOWN:
        lines.append("  and more")
    fields = [error.field for _, error in bad if error.field]
    remap = f", name another column with --map {fields[0]}=COLUMN," if fields else ""
    return TrunklineError(
        "\n".join([f"{sheet.path} has rows that cannot be read, so nothing was imported:", *lines])
        + f"\nMend them{remap} or leave them out with --skip-bad-rows."
    )
