"""Which columns of a list hold names, and what the others hold."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from trunkline_common.han import has_han
from trunkline_common.tables import Field, Table, plain_name
from trunkline_common.tables.columns import Columns, places_in
from trunkline_suppliers.cell_words import NO, YES
from trunkline_suppliers.screening.entries import PartyKind
from trunkline_suppliers.screening.vocabulary import LEGAL_FORMS
from trunkline_suppliers.screening.words import tokenize

_SAMPLED_ROWS = 1000


def _split(words: str) -> tuple[str, ...]:
    return tuple(words.split(","))


_NAMES = _split(
    "supplier name,vendor name,company name,entity name,full name,firm name,business name,name,"
    "name 1,supplier,vendor,company,entity,name of individual or entity,"
    "供应商名称,供应商全称,企业名称,公司名称,单位名称,名称,姓名,人员姓名,供应商,企业,公司,单位"
)
_TYPES = _split("kind,schema,entity type,type,classification,主体类型,类型,类别")
_ALIASES = _split("alt names,alias,aka,also known as,别名,曾用名")
FIELDS = (
    Field("name", _NAMES, required=True),
    # SAP continues a name here when "Name 1" is full.
    Field("name_2"),
    Field("other_party"),
    Field("first_name", _split("given name,given names,forename,first,名")),
    Field("middle_name", _split("middle names,mid name,middle,patronymic")),
    Field("last_name", _split("family name,surname,last,姓")),
    Field("kind", _TYPES),
    Field("aliases", _ALIASES, gathers=True),
    Field("reason", _split("reason,programs,sanctions,原因,列入原因,拉黑原因,事由,notes,备注")),
    Field("source", _split("dataset,来源")),
    Field("reference", _split("entity number,id,编号")),
    Field("until", _split("end date,expires,截止日期,到期日")),
    Field("last_seen"),
)
HEADINGS = frozenset(name for field in FIELDS for name in field.plain_names)

_KIND_WORDS: dict[PartyKind, str] = {
    "person": "person,individual,natural person,个人,自然人",
    "company": "company,entity,firm,organization,organisation,public body,"
    "企业,公司,单位,机构,法人,组织",
    "other": "vessel,aircraft,airplane,crypto wallet,船舶",
}
KINDS: dict[str, PartyKind] = {
    plain_name(word): kind for kind, words in _KIND_WORDS.items() for word in _split(words)
}

# These patterns are for headings as `plain_name` gives them.
_SUPPLIER = "supplier|vendor|contractor|counterparty|供应商|供货商|厂商"
_PARTY = (
    f"(?:{_SUPPLIER}|compan(?:y|ie)|(?:legal)?entit(?:y|ie)|firm|organi[sz]ation|part(?:y|ie)"
    "|individual|(?:natural)?person|people|ship|vessel|企业|公司|单位|机构|个人|自然人|人员|船舶)s?"
)
_PARTIES = (
    f"(?:blocked|(?:black)?listed|debarred|banned|失信|黑名单)?{_PARTY}(?:(?:or|and)?{_PARTY})*"
)
_NAME = "(?:full|legal|registered|bus|business)?names?|名称|全称|姓名"
_PARTY_HEADING = re.compile(rf"(?:nameof)?{_PARTIES}(?:{_NAME})?\d*|{_NAME}|name1")
_VARIANT = (
    "(?:former|previous|prior|old|new|other|alt|alternate|alternative|trade|trading|short|maiden"
    "|original|native|local|latin|english|chinese|russian|arabic|en|cn|原|曾用|现|英文|中文|外文)"
)
_ALIAS_HEADING = re.compile(
    rf"(?:{_PARTY})?(?:(?:alias(?:es)?|[af]kas?|dba|(?:also|formerly)knownas|formerly|tradingas"
    rf"|doingbusinessas|别名|简称)(?:names?)?|{_VARIANT}(?:{_PARTY})?(?:{_NAME}|名)"
    rf"|(?:{_NAME})(?:in)?{_VARIANT}(?:script|language)?)\d*"
)
# Beside a column of suppliers, this is the company or department that buys.
_BUYER_HEADING = re.compile("company|entity|organi[sz]ation|单位|公司|机构")
_CODE = re.compile(r"[A-Za-z]{0,4}[-_]?\d{3}[-\d]*")
_CHINESE_COMPANY = re.compile(r"(有限|股份|责任)公司$|\w{3}(集团|商行)$")
_LEADING_FORMS = ("ooo", "oao", "zao", "pao", "jsc", "llc", "pt")


@dataclass(frozen=True, slots=True)
class UnreadColumn:
    """A filled column that no field is read from."""

    heading: str
    example: str
    holds_names: bool
    """Its cells look like companies, or it is filled only where the row has no name."""


def is_code(text: str) -> bool:
    return bool(_CODE.fullmatch(text))


def is_party_title(title: str) -> bool:
    """Whether a title such as "Individuals" or 企业 names a kind of party, and nothing else."""
    return bool(re.fullmatch(f"{_PARTY}(?:list|blacklist|黑?名单)?", plain_name(title)))


def are_companies(cells: Sequence[str]) -> bool:
    """At least half of these cells start or end with a legal form."""
    return bool(cells) and 2 * len([cell for cell in cells if _is_company(cell)]) >= len(cells)


def choose_columns(table: Table, mapping: Mapping[str, str]) -> Columns:
    """The table's fields, with every column of names or aliases. The best of the names is first."""
    columns = dict(table.columns)
    taken = places_in(columns)
    free = {at: plain_name(each) for at, each in enumerate(table.header) if at not in taken}
    aliases = [at for at, heading in free.items() if _ALIAS_HEADING.fullmatch(heading)]
    columns["aliases"] = (*columns.get("aliases", ()), *aliases)
    if "name" not in mapping:
        more = [at for at, heading in free.items() if _PARTY_HEADING.fullmatch(heading)]
        columns["name"] = _keep_party_columns(table, [*columns.get("name", ()), *more])
        columns["name"] = columns["name"] or table.columns.get("name", ())
    return {field.name: columns[field.name] for field in FIELDS if columns.get(field.name)}


def split_blocks(table: Table, columns: Columns) -> list[Columns]:
    """The fields of each list, if several lists with the same headings are side by side."""
    positions = (*columns.get("name", ()), *columns.get("last_name", ()))
    count = max(Counter(plain_name(table.header[at]) for at in positions).values())

    def block_columns(positions: tuple[int, ...], block: int) -> tuple[int, ...]:
        if len(positions) % count:
            return positions
        size = len(positions) // count
        own = sorted(positions)[block * size : (block + 1) * size]
        return tuple(at for at in positions if at in own)

    return [
        {field: block_columns(each, n) for field, each in columns.items()} for n in range(count)
    ]


def find_unread_columns(table: Table, columns: Columns) -> list[UnreadColumn]:
    read = places_in(columns)
    naming = [at for f in ("name", "other_party", "last_name") for at in columns.get(f, ())]
    cells: dict[int, list[str]] = {}
    beside_a_name: set[int] = set()
    for row in table:
        filled = {at: cell.strip() for at, cell in enumerate(row.cells) if cell.strip()}
        for at in filled.keys() - read:
            if len(sample := cells.setdefault(at, [])) < _SAMPLED_ROWS:
                sample.append(filled[at])
        if any(at in filled for at in naming):
            beside_a_name.update(filled)
    return [
        UnreadColumn(
            "".join(table.header[at : at + 1]) or f"column {at + 1}",
            sample[0][:60],
            are_companies(sample) or (at not in beside_a_name and _may_be_names(sample)),
        )
        for at, sample in sorted(cells.items())
    ]


def _keep_party_columns(table: Table, positions: Sequence[int]) -> tuple[int, ...]:
    """Without those columns whose heading fits, but which hold codes, kinds or the buyer."""
    rows = list(islice(table, _SAMPLED_ROWS))
    headings = {
        at: plain_name(table.header[at])
        for at in positions
        if _may_be_names(row.cells[at] for row in rows)
    }
    has_suppliers = any(
        re.search(_SUPPLIER, heading) and any(row.cells[at].strip() for row in rows)
        for at, heading in headings.items()
    )
    return tuple(
        at for at in headings if not (has_suppliers and _BUYER_HEADING.fullmatch(headings[at]))
    )


def _may_be_names(cells: Iterable[str]) -> bool:
    """False if most filled cells are codes, kinds, or yes and no."""
    filled = [text for cell in cells if plain_name(text := cell.strip())]
    others = [t for t in filled if is_code(t) or plain_name(t) in KINDS or _is_yes_no_or_number(t)]
    return 2 * len(others) <= len(filled)


def _is_yes_no_or_number(text: str) -> bool:
    plain = plain_name(text)
    return not plain or plain.isdecimal() or plain in YES or plain in NO


def _is_company(cell: str) -> bool:
    if len(cell) > 100 or re.search("[/@:：]", cell):
        return False
    if has_han(cell):
        return bool(_CHINESE_COMPANY.search(cell))
    # After a comma, CO and SA are as likely to be states.
    words = tokenize(re.sub(r", ?[A-Z]{2}$|\.", "", cell))
    return len(words) > 1 and (words[-1] in LEGAL_FORMS or words[0] in _LEADING_FORMS)
