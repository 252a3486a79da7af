"""JSON as people read it: fields, tables, links, money and times. results.html draws it."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from babel.dates import format_date
from babel.numbers import get_currency_precision

from trunkline.console.formats import escape_invisible, json_text, time_element
from trunkline.console.i18n import _, current_locale, translate_tool_text
from trunkline.console.labels import Style, humanize, key_label
from trunkline_common.json_values import Json, as_array, is_array, is_object

MAX_ROWS = 500
_MAX_COLUMNS, _MAX_DEPTH = 8, 6
_MAX_CELL_CHARS, _MAX_SHORT_CHARS = 400, 40

_DECIMAL = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,12})?")
_CURRENCY = re.compile(r"[A-Z]{3}")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME = re.compile(rf"{_DAY.pattern}T[0-9:.]{{5,18}}(Z|[+-][0-9]{{2}}:[0-9]{{2}})")
_MONEY_KEYS = {"amount", "value", "remaining", "price", "total", "balance"}
_COUNT_KEYS = re.compile(r"(.*_)?(count|total|amount|size|bytes)")
"""Other whole numbers may be ids or years, which take no separators."""
_CATEGORY_KEYS = re.compile(r"(.*_)?(level|status|stage|decision|priority|match|outcome|previous)")
_WORD_KEYS = {"type", "kind", "missing", "unchecked", "resolution"}
_BADGE_STYLES: dict[str, Style] = {
    **dict.fromkeys(("high", "urgent", "blocked", "rejected", "match"), "bad"),
    **dict.fromkeys(("medium", "unknown", "on_hold", "pending", "possible"), "wait"),
    **dict.fromkeys(("active", "approved", "resolved", "fixed", "applied"), "good"),
}
_MINOR_KEYS = {"project", "stage", "version", "file", "line", "rule", "complete", "ranked"}
"""They get no column in a table that cannot show every key."""

FindLink = Callable[[str, Json], str | None]
"""The address for a key of an object, if its value names something that has a page."""


@dataclass(frozen=True)
class Text:
    """One value."""

    text: str
    link: str | None = None
    badge: Style | None = None
    is_number: bool = False
    is_code: bool = False
    kind: Literal["text"] = "text"

    @property
    def is_short(self) -> bool:
        return "\n" not in self.text and (len(self.text) <= _MAX_SHORT_CHARS or self.is_time)

    @property
    def is_time(self) -> bool:
        return hasattr(self.text, "__html__")


@dataclass(frozen=True)
class Fields:
    """An object: each value with its label."""

    items: "list[tuple[str, Value]]"
    kind: Literal["fields"] = "fields"

    @property
    def short(self) -> "list[tuple[str, Value]]":
        """Those that can stand side by side."""
        return [(label, value) for label, value in self.items if _is_short(value)]

    @property
    def long(self) -> "list[tuple[str, Value]]":
        return [(label, value) for label, value in self.items if not _is_short(value)]


@dataclass(frozen=True)
class Items:
    """A list that makes no table."""

    items: "list[Value]"
    left_out: int = 0
    kind: Literal["items"] = "items"

    @property
    def is_inline(self) -> bool:
        return all(isinstance(one, Text) and one.is_short for one in self.items)


@dataclass(frozen=True)
class Column:
    """The heading of a table's column."""

    label: str
    is_number: bool
    is_wide: bool


@dataclass(frozen=True)
class Row:
    """An object in a table."""

    cells: "list[Value | None]"
    more: Fields
    """Its values that have no column."""

    @property
    def warnings(self) -> list[Text]:
        """What must be seen without opening `more`: the kinds of its high or medium findings."""
        tables = [value for _label, value in self.more.items if isinstance(value, Table)]
        found: list[Text] = []
        for row in (row for table in tables for row in table.rows):
            texts = [cell for cell in row.cells if isinstance(cell, Text)]
            if level := next((one for one in texts if one.badge in ("bad", "wait")), None):
                found.append(Text(texts[0].text, badge=level.badge))
        return found[:5]


@dataclass(frozen=True)
class Table:
    """A list of objects."""

    columns: list[Column]
    rows: list[Row]
    left_out: int
    kind: Literal["table"] = "table"


Value = Text | Fields | Items | Table


@dataclass(frozen=True)
class ValueReader:
    """Turns JSON into a `Value`."""

    find_link: FindLink = field(default=lambda key, holder: None)
    is_exact: bool = False
    """For what a person approves: nothing is left out, translated or hidden in a table."""
    is_shipped: bool = False
    """The JSON is a shipped tool's, so its words can be translated."""

    def read(self, value: object, key: str = "", depth: int = 0) -> Value:
        if (is_object(value) or is_array(value)) and value and depth > _MAX_DEPTH:
            return Text(json_text(value), is_code=True)
        if is_object(value) and value:
            fields = self._read_fields(value, depth)
            if list(fields) == ["amount"] and "currency" in value:
                return fields["amount"]
            return self._labelled(fields, depth)
        if is_array(value) and value:
            return self._read_list(as_array(value), key, depth)
        return self._read_scalar(value, key)

    def _read_fields(self, holder: Json, depth: int) -> dict[str, Value]:
        amounts = _MONEY_KEYS & holder.keys()
        money = {key: text for key in amounts if (text := self._format_money(key, holder))}
        shows_currency = not money or any(holder[key] is not None for key in amounts - money.keys())
        fields: dict[str, Value] = {}
        for key, value in holder.items():
            if key in money:
                fields[key] = Text(money[key], is_number=True)
            elif key == "assignee" and value is None and not self.is_exact:
                fields[key] = Text(_("Unassigned"))
            elif (key != "currency" or shows_currency) and self._is_shown(key, holder, depth):
                link = self.find_link(key, holder) if isinstance(value, str) and value else None
                fields[key] = Text(str(value), link) if link else self.read(value, key, depth + 1)
        return fields

    def _is_shown(self, key: str, holder: Json, depth: int) -> bool:
        if self.is_exact:
            return True
        if key == "uri":  # another of its values is the link
            return not any(self.find_link(other, holder) for other in holder if other != key)
        return holder[key] not in (None, "", {}) and (holder[key] != [] or depth == 0)

    def _read_list(self, values: list[object], key: str, depth: int) -> Value:
        shown = values if self.is_exact else values[:MAX_ROWS]
        left_out, objects = len(values) - len(shown), [one for one in shown if is_object(one)]
        if len(objects) == len(shown) and not self.is_exact:
            rows = [self._read_fields(one, depth + 1) for one in objects]
            keys = list(dict.fromkeys(key for one in objects for key in one))
            are_sums = all(list(row) == ["amount"] for row in rows)
            if not are_sums and (columns := _choose_columns(rows, keys)):
                return self._make_table(rows, columns, left_out)
        return Items([self.read(one, key, depth + 1) for one in shown], left_out)

    def _read_scalar(self, value: object, key: str) -> Text:
        if isinstance(value, bool):
            return Text(_("Yes") if value else _("No"))
        if isinstance(value, int | float):
            return Text(f"{value:,}" if _COUNT_KEYS.fullmatch(key) else str(value), is_number=True)
        if not isinstance(value, str) or not value:
            return Text(json_text(value), is_code=True) if self.is_exact else Text(_("None"))
        if self.is_exact:
            return Text(escape_invisible(value))
        if time := _format_time(value):
            return Text(time)
        word = word_label(value) if self.is_shipped else value
        if _CATEGORY_KEYS.fullmatch(key) and len(value) <= _MAX_SHORT_CHARS:
            return Text(word, badge=_BADGE_STYLES.get(value.lower(), "plain"))
        return Text(word if key in _WORD_KEYS else value)

    def _format_money(self, key: str, holder: Json) -> str | None:
        """Another tool's whole number may count cents or things. Nothing is ever rounded."""
        value, currency = holder[key], holder.get("currency", "")
        if not isinstance(value, str | float) or not _DECIMAL.fullmatch(str(value)):
            return None
        places = len(str(value).partition(".")[2])
        is_currency = currency is None or _CURRENCY.fullmatch(str(currency))
        if not is_currency or not (places or self.is_shipped):
            return None
        if places and currency:
            places = max(places, get_currency_precision(currency))
        return f"{Decimal(str(value)):,.{places}f} {currency or ''}".strip()

    def _label(self, key: str, value: Value | None, depth: int) -> str:
        if self.is_exact and depth:  # the keys inside an argument are often data
            return escape_invisible(key)
        if key == "value" and self.is_shipped and isinstance(value, Text) and value.is_number:
            key = "total_value"
        return escape_invisible(key_label(key, is_shipped=self.is_shipped))

    def _labelled(self, fields: dict[str, Value], depth: int) -> Fields:
        return Fields([(self._label(key, value, depth), value) for key, value in fields.items()])

    def _make_table(self, rows: list[dict[str, Value]], keys: list[str], left_out: int) -> Table:
        def column(key: str) -> Column:
            cells = [row[key] for row in rows if key in row]
            is_number = all(isinstance(one, Text) and one.is_number for one in cells)
            return Column(self._label(key, None, 0), is_number, _is_wide(rows, key))

        def more(row: dict[str, Value]) -> Fields:
            return self._labelled({key: one for key, one in row.items() if key not in keys}, 0)

        shown = [Row([row.get(key) for key in keys], more(row)) for row in rows]
        return Table(list(map(column, keys)), shown, left_out)


def word_label(value: str) -> str:
    """For a value of an enumeration, such as `on_hold`. Any other text stays as it is."""
    if re.fullmatch(r"[a-z]+([_ ][a-z]+){0,2}", value):
        return translate_tool_text(humanize(value))
    return translate_tool_text(value)


def _format_time(text: str) -> str | None:
    with suppress(ValueError, OverflowError):
        if _DAY.fullmatch(text):
            return format_date(date.fromisoformat(text), locale=current_locale())
        if _TIME.fullmatch(text):
            return time_element(datetime.fromisoformat(text))
    return None


def _is_short(value: Value) -> bool:
    if isinstance(value, Text):
        return value.is_short
    return isinstance(value, Items) and value.is_inline and len(value.items) <= 6


def _fits_a_cell(value: Value) -> bool:
    return _is_short(value) or (isinstance(value, Text) and len(value.text) <= _MAX_CELL_CHARS)


def _is_wide(rows: list[dict[str, Value]], key: str) -> bool:
    return any(isinstance(one := row.get(key), Text) and not one.is_short for row in rows)


def _choose_columns(rows: list[dict[str, Value]], keys: list[str]) -> list[str]:
    """The keys whose values fit in cells. Only one column may have long text."""
    used = [key for key in keys if any(key in row for row in rows)]
    fitting = [key for key in used if all(_fits_a_cell(row[key]) for row in rows if key in row)]
    wide = [key for key in fitting if key == "title" or _is_wide(rows, key)]
    usable = [key for key in fitting if key not in wide[1:]]
    wanted = usable
    if len(used) > _MAX_COLUMNS or len(usable) < len(used):
        wanted = [key for key in usable if key not in _MINOR_KEYS] or usable
    return wanted[:_MAX_COLUMNS]
