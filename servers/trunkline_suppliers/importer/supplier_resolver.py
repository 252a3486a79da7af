"""Finding the supplier that a row belongs to. A supplier that is not stored yet is added."""

import hashlib
from collections import defaultdict
from pathlib import Path

import sqlalchemy as sa

from trunkline_common.errors import TrunklineError
from trunkline_suppliers.importer.options import BadRow, ColumnValues
from trunkline_suppliers.importer.report import ImportReport, RowCounts
from trunkline_suppliers.importer.similar_names import are_unrelated, find_similar_pairs
from trunkline_suppliers.rows import SupplierRow, fetch_rows
from trunkline_suppliers.tables import contracts, document_key, fold, invoices, suppliers

MAX_NAME_CHARS = 500

_DETAILS = ("alias", "country", "category", "bank_account", "status")
_KEY_BY_ID = sa.select(suppliers.c.key).filter_by(folded_id=sa.bindparam("folded_id"))
_INSERT = suppliers.insert().returning(suppliers.c.key)


class SupplierResolver:
    """One tenant's suppliers, held in memory during an import."""

    def __init__(self, conn: sa.Connection, tenant: str) -> None:
        self._conn, self._tenant = conn, tenant
        self._records: dict[int, SupplierRow] = {}
        self._by_id: dict[str, int] = {}
        self._by_name: defaultdict[str, set[int]] = defaultdict(set)
        self._resolved: dict[tuple[str | None, str | None], int] = {}
        self._documents: dict[str, set[int]] | None = None
        self._by_digits: defaultdict[str, set[int]] = defaultdict(set)
        self._new_names: list[str] = []
        self._respelled: dict[str, str] = {}
        """Names in the file, each with the name on file that it was taken for."""
        self._named_by_id: dict[int, str | None] = {}
        """Suppliers that the file gives by id and name, with a note if the name is another."""
        self._other_names: list[str] = []
        for row in fetch_rows(conn, SupplierRow, suppliers.select().filter_by(tenant=tenant)):
            self._remember(row)

    def check_ids(self, path: Path, *, accept: bool) -> None:
        """Call after each file.

        One id with a new name is a renaming. Many suggest another system.
        """
        named, self._named_by_id = self._named_by_id, {}
        notes = [note for note in named.values() if note]
        if len(notes) > max(1, len(named) / 2) and not accept:
            raise TrunklineError(
                f"{path} seems to be from another system, so nothing was imported: {len(notes):,} "
                f"of its supplier ids are on file under other names. {' '.join(notes[:3])} Import "
                "it under its own --tenant, or give --changed-rows replace if they are the same."
            )
        self._other_names += notes

    def report_names(self, report: ImportReport) -> None:
        report.add_notes(self._other_names, "ids came with another name.")
        respelled = [f"{name!r} was read as {known!r}." for name, known in self._respelled.items()]
        report.add_notes(
            respelled, "names were read as one that differs in letter case or spacing."
        )
        if self._new_names:
            pairs = find_similar_pairs(
                self._new_names, (each.name for each in self._records.values())
            )
            notes = [f"Kept apart, but may be one supplier: {a!r} and {b!r}." for a, b in pairs]
            report.add_notes(notes, "pairs of names are similar, and were kept apart.")

    def supplier_of(self, values: ColumnValues, document: str | None) -> int:
        """A row that names no supplier belongs to that of the invoice or contract `document`."""
        name, code = given = values["supplier"], values["supplier_id"]
        if not (name or code):
            return self._find_document_owner(document or "")
        if given not in self._resolved:
            if found := self._find(name, code):
                self._note_name(name, code, found)
            self._resolved[given] = found or self._add(name or code, code)
        return self._resolved[given]

    def import_supplier(self, values: ColumnValues, counts: RowCounts) -> None:
        """Store a row of a suppliers file. An empty cell leaves the stored value."""
        found = self._find(values["name"], values["id"])
        if found:
            self._note_name(values["name"], values["id"], found)
        record = self._records[found or self._add(values["name"], values["id"])]
        changes = {name: values[name] for name in _DETAILS if values[name]}
        if values["id"]:
            changes["name"] = values["name"]
        # A status that was set through a tool is kept, unless the file blocks the supplier.
        if record.status_by and values["status"] != "blocked":
            changes.pop("status", None)
        changes = {name: value for name, value in changes.items() if value != getattr(record, name)}
        if "status" in changes:
            changes |= {"status_by": None, "status_asked_by": None, "status_reason": None}
        if changes:
            self._change(record, changes)
        if not found:
            counts.added += 1
        elif changes:
            counts.updated += 1
        else:
            counts.unchanged += 1

    def _note_name(self, name: str | None, code: str | None, key: int) -> None:
        record = self._records[key]
        known = record.name
        if name and not code and name != known and fold(name) == fold(known):
            self._respelled[name] = known
        elif name and code and self._full_id(known) != record.id:
            other = all(are_unrelated(name, each) for each in (known, record.alias) if each)
            note = f"{code!r} was on file as {known!r}, and is {name!r} in the file."
            self._named_by_id[key] = note if other else None

    def _find(self, name: str | None, code: str | None) -> int | None:
        if len(name or "") > MAX_NAME_CHARS or len(code or "") > MAX_NAME_CHARS:
            raise BadRow(f"a supplier's name or id may have at most {MAX_NAME_CHARS} characters")
        if key := self._by_id.get(fold(self._full_id(code or name or ""))):
            return key
        if code and (key := self._find_ignoring_zeros(name, code)):
            return key
        keys = self._by_name.get(fold(name or code or ""), set[int]())
        if code:
            # Two ids are two suppliers, whatever their names.
            keys = {key for key in keys if not self._records[key].coded}
        if len(keys) > 1:
            ids = ", ".join(sorted(self._records[key].id for key in keys))
            raise BadRow(f"{name!r} names several suppliers ({ids})", "supplier_id")
        key = next(iter(keys), None)
        if key and code:
            self._change(self._records[key], self._id_columns(code) | {"coded": True})
        return key

    def _find_ignoring_zeros(self, name: str | None, code: str) -> int | None:
        """A spreadsheet turns the id 0000100234 into 100234."""
        keys = self._by_digits.get(document_key(code), set[int]())
        keys = {key for key in keys if not name or fold(name) == fold(self._records[key].name)}
        return keys.pop() if len(keys) == 1 else None

    def _add(self, name: str, code: str | None) -> int:
        generated = "S-" + hashlib.sha256(fold(name).encode()).hexdigest()[:10].upper()
        values: ColumnValues = dict.fromkeys(each for each in SupplierRow._fields if each != "key")
        values |= self._id_columns(code or generated)
        values |= {"tenant": self._tenant, "name": name, "status": "active", "coded": bool(code)}
        if self._conn.scalar(_KEY_BY_ID, {"folded_id": values["folded_id"]}):
            raise BadRow(f"the id {values['id']!r} is another supplier's", "supplier_id")
        key = self._conn.execute(_INSERT, values).scalar_one()
        self._remember(SupplierRow(key=key, **values))
        self._new_names.append(name)
        return key

    def _find_document_owner(self, number: str) -> int:
        if self._documents is None:
            self._documents = {}
            for table in (invoices, contracts):
                query = sa.select(table.c.number, table.c.supplier).join_from(table, suppliers)
                query = query.where(suppliers.c.tenant == self._tenant, table.c.number != "")
                for each, key in self._conn.execute(query):
                    self._documents.setdefault(document_key(each), set()).add(key)
        if len(keys := self._documents.get(document_key(number), set[int]())) != 1:
            raise BadRow("it names no supplier", "supplier")
        return next(iter(keys))

    def _full_id(self, code: str) -> str:
        return f"{self._tenant}/{code}" if self._tenant else code

    def _id_columns(self, code: str) -> ColumnValues:
        return {"id": self._full_id(code), "folded_id": fold(self._full_id(code))}

    def _change(self, record: SupplierRow, changes: ColumnValues) -> None:
        self._conn.execute(suppliers.update().where(suppliers.c.key == record.key), changes)
        self._remember(record._replace(**changes))

    def _remember(self, record: SupplierRow) -> None:
        key = record.key
        self._records[key], self._by_id[record.folded_id] = record, key
        self._by_name[fold(record.name)].add(key)
        if (code := record.id.removeprefix(self._full_id(""))).isdecimal():
            self._by_digits[document_key(code)].add(key)
