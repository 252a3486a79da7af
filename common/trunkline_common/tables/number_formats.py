"""Spreadsheet number formats (ECMA-376 part 1, 18.8.31): a value as its cell shows it."""

import calendar
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import NamedTuple

MAX_FORMAT_CHARS = 255

_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"?|[\\!](?P<escaped>.)|(?P<padding>[_*].)|\[\$(?P<sign>[^-\]]*)[^\]]*\]'
    r"|\[(?P<elapsed>h+|m+|s+)\]|\[(?P<condition>[<>=]+ ?-?\d+\.?\d*)\]|(?P<style>\[[^\]]*\])"
    r"|(?P<general>general|g/通用格式|@)|(?P<half_day>am/pm|a/p|上午/下午)|(?P<exponent>e[+-])"
    r"|(?P<era>g+)|(?P<era_year>e+)"
    r"|(?P<date>y+|m+|d+|h+|s+|aaa+)|(?P<digit>[0#?])|(?P<mark>[.,%/;])|(?P<literal>.)",
    re.IGNORECASE | re.DOTALL,
)
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
# Wide enough for the largest double, written out in full.
_WIDE_CONTEXT = Context(prec=1000, rounding=ROUND_HALF_UP)


class _Token(NamedTuple):
    kind: str
    text: str


_POINT, _COMMA, _SLASH = (_Token("mark", mark) for mark in ".,/")


@dataclass(frozen=True)
class Section:
    """The part of a number format that applies to some values, such as those below zero."""

    tokens: tuple[_Token, ...]
    condition: str = ""

    @cached_property
    def is_date(self) -> bool:
        return self._has("date") or self._has("elapsed")

    @cached_property
    def has_day(self) -> bool:
        """False for a time of day or a duration."""
        return self.is_date and not {"y", "m", "d", "a"}.isdisjoint(self._date_parts.values())

    @cached_property
    def rescales(self) -> bool:
        """Whether it shows the value in another unit, as `#,##0,"K"` and `0!.0,"万"` do."""
        places = self._digit_places
        between = self.tokens[places[0] : places[-1]] if places else ()
        return bool(self._thousands) or _Token("literal", ".") in between

    @cached_property
    def is_code(self) -> bool:
        """Whether it pads a whole number with zeros, as for a supplier or invoice number."""
        zeros = self.tokens.count(_Token("digit", "0"))
        return zeros > 1 and not (self._has("mark") or self._has("exponent") or self.rescales)

    @cached_property
    def literal_text(self) -> str:
        """The fixed text around the number, such as a currency sign."""
        return "".join(token.text for token in self.tokens if token.kind == "literal").strip("-() ")

    def format_number(self, value: Decimal) -> str:
        if self._has("general") or not self._digit_places:
            texts = {"general": f"{value:f}"}
            return "".join(texts.get(token.kind, token.text) for token in self.tokens)
        first, last = self._digit_places[0], self._digit_places[-1]
        if first and self.tokens[first - 1] == _POINT:
            first -= 1
        before, body, after = self.tokens[:first], self.tokens[first : last + 1], self._after_digits
        if _Token("mark", "%") in self.tokens:
            value *= 100
        value /= 1000**self._thousands
        if _SLASH in body or after[:1] == (_SLASH,):
            return _join(before) + _format_fraction(value, _join(self.tokens).partition("/")[2])
        if self._has("exponent"):
            decimals = _join(body).upper().partition("E")[0].partition(".")[2]
            return f"{_join(before)}{float(value):.{len(decimals)}E}{_join(after)}"
        return (
            _join(before) + _format_digits(body, value) + _join([t for t in after if t != _COMMA])
        )

    def format_datetime(self, moment: datetime, days: float) -> str:
        """Format a date or a time. `days` is the same value as a duration.

        A date of only digits is written year-month-day, because 03/04/24 is ambiguous.
        """
        parts = self._date_parts
        has_month_name = any(parts[at] == "m" and len(self.tokens[at].text) > 2 for at in parts)
        if (
            {"y", "m", "d"} <= set(parts.values())
            and not has_month_name
            and self.literal_text.isascii()
        ):
            day = moment.date().isoformat()
            if "h" not in parts.values():
                return day
            clock = "%H:%M:%S" if "s" in parts.values() else "%H:%M"
            return f"{day} {moment:{clock}}"
        return "".join(self._date_text(at, moment, days) for at in range(len(self.tokens)))

    def _date_text(self, at: int, moment: datetime, days: float) -> str:
        kind, text = self.tokens[at]
        width = len(text)
        if kind == "elapsed":
            seconds = {"h": 3600, "m": 60, "s": 1}[text[0].lower()]
            return f"{round(days * 86_400) // seconds:0{width}}"
        if kind == "half_day":
            morning, afternoon = text.split("/")
            return morning if moment.hour < 12 else afternoon
        if kind != "date":
            return "0" if kind == "digit" else text
        part = self._date_parts[at]
        if part == "y":
            return str(moment.year) if width > 2 else f"{moment.year % 100:02}"
        if part == "a":
            return ("星期" if width > 3 else "") + "一二三四五六日"[moment.weekday()]
        if part == "m" and width > 2:
            return (calendar.month_name if width == 4 else calendar.month_abbr)[moment.month]
        if part == "d" and width > 2:
            return (calendar.day_abbr if width == 3 else calendar.day_name)[moment.weekday()]
        hour = (moment.hour % 12 or 12) if self._has("half_day") else moment.hour
        numbers = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}
        return f"{numbers.get(part, moment.minute):0{min(width, 2)}}"

    @cached_property
    def _date_parts(self) -> dict[int, str]:
        """The letter of each part by its place. An m after hours or before seconds is a minute."""
        places = [at for at, token in enumerate(self.tokens) if token.kind in ("date", "elapsed")]
        letters = "".join(self.tokens[at].text[0].lower() for at in places)
        letters = re.sub("(?<=h)m|m(?=s)", "n", letters)
        pairs = zip(places, letters, strict=True)
        return {at: letter for at, letter in pairs if self.tokens[at].kind == "date"}

    @cached_property
    def _digit_places(self) -> list[int]:
        return [at for at, token in enumerate(self.tokens) if token.kind == "digit"]

    @property
    def _after_digits(self) -> tuple[_Token, ...]:
        return self.tokens[self._digit_places[-1] + 1 :] if self._digit_places else ()

    @cached_property
    def _thousands(self) -> int:
        """Each comma that follows the digits, or stands before the point, divides by 1,000."""
        shape = "".join(t.text if t.kind in ("digit", "mark") else " " for t in self.tokens)
        return sum(map(len, re.findall(r"(?<=[0#?]),+(?![0#?,])", shape)))

    def _has(self, kind: str) -> bool:
        return any(token.kind == kind for token in self.tokens)


@dataclass(frozen=True, slots=True)
class NumberFormat:
    """A cell's number format: sections for values above zero, below zero and zero."""

    sections: tuple[Section, ...]

    def section_for(self, value: float) -> Section:
        sections = list(self.sections[:3])
        if any(section.condition for section in sections):
            return next(
                (each for each in sections if _meets_condition(value, each.condition)), sections[-1]
            )
        if value < 0 and len(sections) > 1:
            return sections[1]
        return sections[2] if value == 0 and len(sections) > 2 else sections[0]

    def format(self, value: float) -> str:
        section = self.section_for(value)
        text = section.format_number(abs(to_decimal(value))).strip()
        if value < 0 and not self._shows_sign(section, text) and re.search("[1-9]", text):
            return f"-{text}"
        return text

    def _shows_sign(self, section: Section, text: str) -> bool:
        """A section for negative values has its own sign, unless it only changes the colour."""
        first = self.sections[0]
        if section is first or first.condition:
            return False
        return bool(re.search("[-−(]", text)) or section.literal_text != first.literal_text


@lru_cache(maxsize=1024)
def number_format(code: str) -> NumberFormat:
    sections: list[Section] = []
    tokens: list[_Token] = []
    condition = ""
    for found in _TOKEN.finditer(code[:MAX_FORMAT_CHARS] or "General"):
        kind = found.lastgroup or ""
        if found[0] == ";":
            sections.append(Section(tuple(tokens), condition))
            tokens, condition = [], ""
        elif kind == "condition":
            condition = found[kind]
        elif kind in ("quoted", "escaped", "sign"):
            tokens.append(_Token("literal", found[kind]))
        elif kind == "era_year":  # Japan's and Taiwan's years are given as the common one.
            tokens.append(_Token("date", "yyyy"))
        elif kind not in ("padding", "style", "era"):
            tokens.append(_Token(kind, found[kind]))
    return NumberFormat((*sections, Section(tuple(tokens), condition)))


def to_decimal(value: float) -> Decimal:
    """Keep the 15 digits that a spreadsheet keeps. The others are binary rounding errors."""
    return Decimal(int(value) if value.is_integer() else f"{value:.15g}")


def serial_to_datetime(days: float, *, from_1904: bool = False) -> datetime:
    """Convert a spreadsheet's serial date. It raises OverflowError after the year 9999."""
    zero = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30)
    return zero + timedelta(seconds=round(days * 86_400))


def _meets_condition(value: float, condition: str) -> bool:
    limit = condition.lstrip("<>=")
    compare = _COMPARISONS.get(condition.removesuffix(limit))
    return not condition or bool(compare and compare(value, float(limit)))


def _join(tokens: Sequence[_Token]) -> str:
    return "".join(token.text for token in tokens)


def _format_fraction(value: Decimal, denominator: str) -> str:
    """`denominator` is a number, or a placeholder for each digit that it may have."""
    fixed = re.match(r"[1-9]\d{0,5}", denominator)
    largest = int(fixed[0]) if fixed else 10 ** min(max(1, denominator.count("?")), 6) - 1
    whole, part = divmod(Fraction(value).limit_denominator(largest), 1)
    return " ".join(str(each) for each in (whole, part) if each) or "0"


def _format_digits(body: Sequence[_Token], value: Decimal) -> str:
    """Format the value by a pattern such as `#,##0.0#` or `000-0000`."""
    point = body.index(_POINT) if _POINT in body else len(body)
    places = [token.text for token in body[point:] if token.kind == "digit"]
    round_as_stored = value.quantize(Decimal(1).scaleb(-len(places)), context=_WIDE_CONTEXT)
    whole, _, decimals = f"{round_as_stored:f}".partition(".")
    decimals = decimals.rstrip("0").ljust(len("".join(places).rstrip("#?")), "0")
    pattern = _join([token for token in body[:point] if token.kind != "literal"]).rstrip(",")
    whole = whole.lstrip("0").zfill(len(pattern.replace(",", "").lstrip("#?")))
    if "," in pattern:
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    else:
        whole = _fill_pattern([token for token in body[:point] if token != _COMMA], whole)
    return f"{whole}.{decimals}" if decimals else whole


def _fill_pattern(pattern: Sequence[_Token], digits: str) -> str:
    """Fill the pattern with digits from the right. Extra digits go before it."""
    text = ""
    for token in reversed(pattern):
        if token.kind == "digit":
            digits, text = digits[:-1], digits[-1:] + text
        else:
            text = token.text + text
    return digits + text
