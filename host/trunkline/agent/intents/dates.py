"""Days, months, quarters and years, as people write them."""

import re
from calendar import monthrange
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import partial

Period = tuple[date | None, date | None]
"""The first and the last day. None leaves that side open."""

_MONTHS: str = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = (
    r"\b(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_YEAR = r"(?<![0-9A-Za-z_#-])((?:19|20)[0-9]{2})"
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
_COUNTS: dict[str, float] = {
    **{word: n for n, word in enumerate(_NUMBERS.split(), 1)},
    **{word: n for n, word in enumerate("一二三四五六七八九十", 1)},
    "两": 2,
    "半": 0.5,
}
_DAYS = {"day": 1, "week": 7, "month": 30.5, "year": 365, "天": 1, "周": 7, "月": 30.5, "年": 365}
_SINCE = re.compile(r"(?:\b(?:since|after|from)\s+|自从?|从)$", re.IGNORECASE)
_UNTIL = re.compile(r"(?:\b(?:until|till|before|to|through|as of)\s+|截[至止]到?|[到至])$", re.I)
_CHINESE_SUFFIX = re.compile(r"(以来|[以之]后|至今|起|开始)|([以之]前|为止)")


def find_periods(text: str, today: date) -> Iterator[tuple[int, int, Period]]:
    """Each with its offsets in the text. "Since March" has no end, and "until March" no start."""
    for pattern, read in _forms(today):
        for found in re.finditer(pattern, text, re.IGNORECASE):
            with suppress(ValueError, OverflowError):
                (first, last), (start, end) = read(*found.groups()), found.span()
                head, suffix = text[:start], _CHINESE_SUFFIX.match(text, end)
                since, until = _SINCE.search(head), _UNTIL.search(head)
                if until or (suffix and suffix[2]):
                    first = None
                elif since or suffix:
                    last = None
                if preposition := since or until:
                    start = preposition.start()
                if suffix:
                    end = suffix.end()
                yield start, end, (first, last)
                text = text[: found.start()] + "\0" * len(found[0]) + text[found.end() :]


def _forms(today: date) -> list[tuple[str, Callable[..., Period]]]:
    """Each pattern, with the function that makes a period from its groups."""

    def day(year: str, month: str, number: str) -> Period:
        one = date(int(year), _month_number(month), int(number))
        return one, one

    def months(first: int, count: int) -> Period:
        """`first` counts months from the year 0."""
        year, month = divmod(first + count - 1, 12)
        last = date(year, month + 1, monthrange(year, month + 1)[1])
        start = date(first // 12, first % 12 + 1, 1)
        return start, None if start <= today < last else last

    def month(year: str | None, name: str) -> Period:
        number = _month_number(name)
        if year:
            in_year = int(year)
        elif number > today.month:
            in_year = today.year - 1
        else:
            in_year = today.year
        return months(in_year * 12 + number - 1, 1)

    def latest(name: str) -> Period:
        return month(None, name)

    def year(number: str) -> Period:
        return months(int(number) * 12, 12)

    def quarter(year: str | None, number: str) -> Period:
        return months(int(year or today.year) * 12 + 3 * int(_COUNTS.get(number) or number) - 3, 3)

    def recent(size: int, previous: str | None) -> Period:
        """This month, quarter or year, or the previous one. `size` is its number of months."""
        first = (today.year * 12 + today.month - 1) // size * size
        return months(first - size if previous else first, size)

    def past(count: str | None, unit: str) -> Period:
        times = _COUNTS.get((count or "one").lower()) or int(count or 1)
        return today - timedelta(days=round(times * _DAYS[unit.lower()])), None

    def today_or_yesterday(yesterday: str | None) -> Period:
        one = today - timedelta(days=1) if yesterday else today
        return one, one

    count = "|".join([r"[0-9]{1,3}", *_COUNTS])
    forms: list[tuple[str, Callable[..., Period]]] = [
        (rf"{_YEAR}[-/.年]([0-9]{{1,2}})[-/.月]([0-9]{{1,2}})[日号]?(?![0-9])", day),
        (rf"\b([0-9]{{1,2}})(?:st|nd|rd|th)? {_MONTH},? {_YEAR}", _reordered(day, 2, 1, 0)),
        (rf"{_MONTH} ([0-9]{{1,2}})(?:st|nd|rd|th)?,? {_YEAR}", _reordered(day, 2, 0, 1)),
        (rf"{_MONTH},? {_YEAR}", _reordered(month, 1, 0)),
        (rf"{_YEAR}[-年](1[0-2]|0?[1-9])(?:月份?|\b(?!-))", month),
        (rf"\bQ([1-4])(?: (?:of )?{_YEAR})?\b", _reordered(quarter, 1, 0)),
        (rf"(?:{_YEAR}年)?第?([一二三四1-4])季度", quarter),
        (rf"(?:(?<=\bin )|(?<=since )|(?<=until )){_MONTH}", latest),
        (r"(?:今年)?(?<![0-9])(1[0-2]|[1-9])月份?(?![0-9])", latest),
        (rf"\b(?:the )?(?:last|past) ({count}) (day|week|month|year)s?\b", past),
        (r"\bthe (?:last|past) ()(week|month|year)\b", past),
        (rf"(?:最近|过去|近)({count})个?([天周月年])", past),
        (r"\b(?:(last)|this) year\b", partial(recent, 12)),
        (r"\b(?:(last)|this) quarter\b", partial(recent, 3)),
        (r"\b(?:(last)|this) month\b", partial(recent, 1)),
        (r"(?:(去)|今)年", partial(recent, 12)),
        (r"(?:(上)|本|这)个?季度", partial(recent, 3)),
        (r"(?:(上)|本|这)个?月", partial(recent, 1)),
        (r"\b(?:(yesterday)|today)\b", today_or_yesterday),
        (r"(?:(昨)|今)天", today_or_yesterday),
        (
            rf"(?:(?<=\bin )|(?<=\bfor )|(?<=since )|(?<=during )"
            rf"|(?=....年)){_YEAR}(?:年度?|\b(?![-.,][0-9]))",
            year,
        ),
    ]
    return forms


def _reordered(read: Callable[..., Period], *order: int) -> Callable[..., Period]:
    def read_in_order(*groups: str) -> Period:
        return read(*(groups[at] for at in order))

    return read_in_order


def _month_number(name: str) -> int:
    return int(name) if name.isdigit() else _MONTHS.index(name[:3].lower()) // 4 + 1
