"""Which of a tenant's suppliers a row is about. One that is not on file yet is added."""

import hashlib
from collections import defaultdict
from typing import Any, Literal

import sqlalchemy as sa

from trunkline_suppliers.importing.reading import BadRow, Values
from trunkline_suppliers.tables import contracts, fold, invoices, suppliers

MAX_NAME_CHARS = 500

_DETAILS = ("alias", "country", "category", "bank_account", "status")


class Roster:
    def __init__(self, conn: sa.Connection, tenant: str) -> None:
        self._conn, self._tenant = conn, tenant
        self._records: dict[int, dict[str, Any]] = {}
        self._by_id: dict[str, int] = {}
        self._by_name: defaultdict[str, set[int]] = defaultdict(set)
        self._resolved: dict[tuple[str | None, str | None], int] = {}
        self._documents: dict[str, set[int]] | None = None
        self.new_names: list[str] = []
        self.respelled: dict[str, str] = {}
        """Names in the file, each with the name on file that it was taken for."""
        for row in conn.execute(suppliers.select().where(suppliers.c.tenant == tenant)).mappings():
            self._remember(dict(row))

    def names(self) -> list[str]:
        return [record["name"] for record in self._records.values()]

    def supplier_of(self, values: Values, document: str | None) -> int:
        """A row that names no supplier belongs to that of the invoice or contract `document`."""
        name, code = said = values["supplier"], values["supplier_id"]
        if not (name or code):
            return self._owner(document or "")
        if said not in self._resolved:
            key = self._resolved[said] = self._find(name, code) or self._add(name or code, code)
            self._note_spelling(name, code, key)
        return self._resolved[said]

    def enter(self, values: Values) -> Literal["added", "updated", "unchanged"]:
        """A row of a suppliers file. An empty cell leaves what is on file."""
        found = self._find(values["name"], values["id"])
        record = self._records[found or self._add(values["name"], values["id"])]
        self._note_spelling(values["name"], values["id"], record["key"])
        changes = {name: values[name] for name in _DETAILS if values[name]}
        if values["id"]:
            changes["name"] = values["name"]
        # A status that someone set here outlives an import, unless the file blocks the supplier.
        if record["status_by"] and values["status"] != "blocked":
            changes.pop("status", None)
        if changes := {name: value for name, value in changes.items() if value != record[name]}:
            reset = {"status_by": None, "status_reason": None} if "status" in changes else {}
            self._change(record, changes | reset)
        return "added" if not found else "updated" if changes else "unchanged"

    def _note_spelling(self, name: str | None, code: str | None, key: int) -> None:
        known = self._records[key]["name"]
        if name and not code and name != known and fold(name) == fold(known):
            self.respelled[name] = known

    def _find(self, name: str | None, code: str | None) -> int | None:
        if len(name or "") > MAX_NAME_CHARS or len(code or "") > MAX_NAME_CHARS:
            raise BadRow(f"a supplier's name or id may have at most {MAX_NAME_CHARS} characters")
        if key := self._by_id.get(fold(self._id(code or name or ""))):
            return key
        keys = self._by_name.get(fold(name or code or ""), set[int]())
        if code:
            # Two ids are two suppliers, whatever their names.
            keys = {key for key in keys if not self._records[key]["coded"]}
        if len(keys) > 1:
            ids = ", ".join(sorted(self._records[key]["id"] for key in keys))
            raise BadRow(f"{name!r} names several suppliers ({ids})", "supplier_id")
        key = next(iter(keys), None)
        if key and code:
            self._change(self._records[key], self._identified(code) | {"coded": True})
        return key

    def _add(self, name: str, code: str | None) -> int:
        made_up = "S-" + hashlib.sha256(fold(name).encode()).hexdigest()[:10].upper()
        record: dict[str, Any] = dict.fromkeys(column.name for column in suppliers.c)
        del record["key"]
        record |= self._identified(code or made_up)
        record |= {"tenant": self._tenant, "name": name, "status": "active", "coded": bool(code)}
        if self._conn.scalar(suppliers.select().filter_by(folded_id=record["folded_id"])):
            raise BadRow(f"the id {record['id']!r} is another supplier's", "supplier_id")
        key = self._conn.execute(suppliers.insert().returning(suppliers.c.key), record).scalar_one()
        self._remember(record | {"key": key})
        self.new_names.append(name)
        return key

    def _owner(self, number: str) -> int:
        if self._documents is None:
            self._documents = {}
            for table in (invoices, contracts):
                query = sa.select(table.c.number, table.c.supplier).join_from(table, suppliers)
                query = query.where(suppliers.c.tenant == self._tenant, table.c.number != "")
                for each, key in self._conn.execute(query):
                    self._documents.setdefault(fold(each), set()).add(key)
        if len(keys := self._documents.get(fold(number), set[int]())) != 1:
            raise BadRow("it names no supplier", "supplier")
        return next(iter(keys))

    def _id(self, code: str) -> str:
        return f"{self._tenant}/{code}" if self._tenant else code

    def _identified(self, code: str) -> dict[str, Any]:
        return {"id": self._id(code), "folded_id": fold(self._id(code))}

    def _change(self, record: dict[str, Any], changes: dict[str, Any]) -> None:
        self._conn.execute(suppliers.update().where(suppliers.c.key == record["key"]), changes)
        self._remember(record | changes)

    def _remember(self, record: dict[str, Any]) -> None:
        key = record["key"]
        self._records[key], self._by_id[record["folded_id"]] = record, key
        self._by_name[fold(record["name"])].add(key)
