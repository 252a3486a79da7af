"""The document type of a ledger's row: an invoice, a credit note, a payment or an order."""

import re
from functools import lru_cache
from typing import Literal

from trunkline_common.tables import Row, Table, plain_name
from trunkline_common.tables.columns import places_in

DocumentType = Literal["invoice", "credit note", "payment", "order", "unknown"]

_MAX_CHARS = 100
# SAP's document types and posting keys, Sage's types, and the usual short forms.
_CODES: dict[str, DocumentType] = {
    **dict.fromkeys(("inv", "kr", "kn", "re", "rn", "31", "pi"), "invoice"),
    **dict.fromkeys(("cm", "cn", "crn", "kg", "21", "pc", "pd"), "credit note"),
    **dict.fromkeys(("kz", "zp", "zv", "ab", "25", "pp", "pa"), "payment"),
}
_TYPES: dict[DocumentType, str] = {
    "credit note": r"(?<!ac)cr[eé]dit(?!or|\s*(card|purchase|sale|term))|refund|gutschrift|avoir"
    r"|\breturn\b|红字|红冲|贷项|退款|退货",
    "payment": r"\b(payment|pmt)\b(?! (request|terms?|invoice))"
    r"|^zahlung(sausgang)?$|^(付|支付)(?!款?(申请|条件))|[付收]款单$",
    "invoice": r"invoice|^(vendor )?bill$|rechnung|factur|发票|应付单|蓝字",
    "order": r"\b(order|quote)$|订单$",
}
_IN_TEXT: dict[DocumentType, str] = {
    "credit note": r"credit (note|memo)|refund|return|gutschrift|红字|红冲|退款|退货",
    "payment": r"payment(?! (due|terms?))|\b(paid|pmt|bank|transfer|cheque|check|wire)\b|zahlung"
    r"|überweisung|(?<!应)(付|收)\w{0,20}款|^付|支付|转账|汇款|电汇|承兑",
    "invoice": r"invoice|purchase|rechnung|发票|采购|销售|发货|入库",
}

_TYPE_HEADER = re.compile(r"type|art$|类型|类别", re.IGNORECASE)
# Under "Payment type", "Credit" is a way to pay.
_OTHER_HEADER = re.compile(r"pay|term|zahl|付款|结算", re.IGNORECASE)
_MAX_TYPES = 30


def find_type_column(table: Table) -> str | None:
    """The header of a column that no field has, and that tells invoices from other documents."""
    used = places_in(table.columns)
    headers = enumerate(table.header)
    seen = {at: set[str]() for at, name in headers if at not in used and name}
    seen = {at: names for at, names in seen.items() if not _OTHER_HEADER.search(table.header[at])}
    for row in table:
        if not seen:
            break
        if _type_named(row.get("type")[:_MAX_CHARS].lower()) in ("credit note", "payment"):
            return None
        for position, names in list(seen.items()):
            if (name := row.cells[position].strip()[:_MAX_CHARS].lower()) and name not in names:
                names.add(name)
                is_other = _type_named(name) == "unknown" and not _TYPE_HEADER.search(
                    table.header[position]
                )
                if is_other or len(names) > _MAX_TYPES or re.search(r"\d{3}", name):
                    del seen[position]
    for position, names in seen.items():
        types = set(map(_type_named, names))
        is_typed = "invoice" in types or bool(_TYPE_HEADER.search(table.header[position]))
        if is_typed and types & {"credit note", "payment"}:
            return table.header[position]
    return None


class DocumentTypes:
    """Reads the type of each row of one file."""

    def __init__(self, table: Table) -> None:
        rows = table if "type" in table.columns else ()
        self._names = names = {row.get("type")[:_MAX_CHARS].lower() for row in rows}
        # Under a bare "Type", PC may be what was bought.
        is_bare = plain_name(table.column_name("type")) in ("type", "typ", "类型")
        self._has_codes = not is_bare or any(_CODES.get(name) == "invoice" for name in names)

    def unknown_names(self) -> list[str]:
        """The types that are not recognised, in a file where others are."""
        names = [name for name in self._names if self._type_of(name) == "unknown"]
        return sorted(filter(None, names)) if len(names) < len(self._names) else []

    def stated_type(self, row: Row) -> DocumentType:
        return self._type_of(row.get("type")[:_MAX_CHARS].lower())

    def likely_type(self, row: Row) -> DocumentType:
        """With no type, what its text names first: "Payment of invoice 7" is a payment."""
        if (stated := self.stated_type(row)) != "unknown":
            return stated
        text = row.get("text")[:_MAX_CHARS].lower()
        starts: dict[DocumentType, int] = {}
        for document, words in _IN_TEXT.items():
            if found := re.search(words, text):
                starts[document] = found.start()
        return min(starts, key=lambda document: starts[document]) if starts else "unknown"

    def _type_of(self, name: str) -> DocumentType:
        return _CODES[name] if self._has_codes and name in _CODES else _type_named(name)


@lru_cache(maxsize=1024)
def _type_named(name: str) -> DocumentType:
    for document, words in _TYPES.items():
        if re.search(words, name):
            return document
    return "unknown"
