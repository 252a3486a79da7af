"""Lists with a header: the US consolidated list, OpenSanctions, and a company's own."""

import re
from collections.abc import Mapping
from pathlib import Path

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.tables import Field, Row, Table, plain_name, read_table
from trunkline_suppliers.screening.entries import Entry, Kind, Watchlist, details


def _split(words: str) -> tuple[str, ...]:
    return tuple(words.split(","))


_NAMES = _split(
    "supplier name,vendor name,company name,entity name,full name,name,supplier,vendor,company,"
    "entity,供应商名称,企业名称,公司名称,单位名称,名称,姓名,供应商,企业,公司,单位"
)
_TYPES = _split("kind,schema,entity type,type,主体类型,类型,类别")
_ALIASES = _split("alt names,alias,aka,also known as,former name,别名,曾用名,英文名,英文名称")
FIELDS = (
    Field("name", _NAMES, required=True),
    Field("kind", _TYPES),
    Field("aliases", _ALIASES, gathers=True),
    Field("reason", _split("reason,programs,sanctions,原因,列入原因,拉黑原因,事由,notes,备注")),
    Field("source", _split("dataset,来源")),
    Field("reference", _split("entity number,id,编号")),
    Field("until", _split("end date,expires,截止日期,到期日")),
)

_KIND_WORDS: dict[Kind, str] = {
    "person": "person,individual,natural person,个人,自然人",
    "company": "company,entity,organization,organisation,public body,企业,公司,单位,机构,法人,组织",
    "other": "vessel,aircraft,airplane,crypto wallet,船舶",
}
_KINDS: dict[str, Kind] = {
    plain_name(word): kind for kind, words in _KIND_WORDS.items() for word in _split(words)
}
_ALIAS_BREAK = re.compile(r"[;；、|\n]")
# What tells one edition's file from the next: a date, "v2", or a browser's "(1)".
_EDITION_MARK = re.compile(
    r"(19|20)\d\d([-_.年]?\d\d?){0,2}[月日年]?|(?<![a-z])v\d+|\(\d+\)", re.IGNORECASE
)


def read(
    path: Path, mapping: Mapping[str, str], encoding: str | None, sheet: str | None
) -> Watchlist:
    table = read_table(path, FIELDS, mapping, encoding=encoding, sheet=sheet)
    read_as = ", ".join(f"{field} from {table.column_name(field)!r}" for field in table.columns)
    notes = [f"{path.name}: {read_as}."]
    entries: list[Entry] = []
    sources: set[str] = set()
    unknown: set[str] = set()
    for row in table:
        if row.overflows:
            raise TrunklineError(
                f"{path}, line {row.line}: the row has more cells than the header. "
                "Put quotes around a name that holds a comma."
            )
        if not any(map(str.isalnum, row.get("name"))):
            notes.append(f"{path.name}, line {row.line}: skipped, it has no name.")
            continue
        if plain_name(row.get("name")) in _KINDS:
            # A cell such as "Company" in a column of kinds was taken for the header.
            raise UsageError(
                f"{path}, line {row.line}: {row.get('name')!r} is a kind, not a name. "
                "Name the column of names with --map name=COLUMN."
            )
        entries.append(entry := _entry(row))
        sources.add(row.get("source"))
        if entry.kind is None and row.get("kind"):
            unknown.add(row.get("kind")[:40])
    if unknown:
        kinds = ", ".join(sorted(unknown)[:10])
        notes.append(f"{path.name}: screened as both person and company: {kinds}.")
    if name := _published_name(table, sources):
        return Watchlist(name, entries, notes=notes)
    name = _EDITION_MARK.sub("", path.stem).strip(" -_.") or "blacklist"
    return Watchlist(name, entries, published=False, notes=notes)


def _entry(row: Row) -> Entry:
    aliases = (each.strip() for cell in row.all("aliases") for each in _ALIAS_BREAK.split(cell))
    until = row.get("until") and f"until {row.get('until')}"
    return Entry(
        row.get("name").replace("\0", ""),
        _KINDS.get(plain_name(row.get("kind"))),
        tuple(filter(None, aliases)),
        details(row.get("reference"), until, row.get("source"), row.get("reason")),
    )


def _published_name(table: Table, sources: set[str]) -> str | None:
    header = set(map(plain_name, table.header))
    if {"source", "altnames", "programs"} <= header:
        return "US consolidated"
    if {"schema", "aliases", "dataset"} <= header:
        # Every one of its data sets downloads as targets.simple.csv.
        shared = {name for source in sources for name in source.split(";")}
        return f"OpenSanctions {shared.pop()}".strip() if len(shared) == 1 else "OpenSanctions"
    return None
