"""Days, months, quarters and years, as people write them."""

import re
from calendar import monthrange
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from itertools import pairwise

Period = tuple[date | None, date | None]
"""The first and the last day. None leaves that side open."""
_Days = tuple[date, date]

_DAY = timedelta(days=1)
_MONTHS: str = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = (
    r"(?<![a-z])(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])\.?"
)
_START, _END = r"(?<![0-9A-Za-z_#./-])", r"(?![0-9A-Za-z_]|[-.,/][0-9])"
_YEAR = r"((?:19|20)[0-9]{2})"
_NUMBER = r"([0-9]{1,2})"
_ORDINAL = rf"{_NUMBER}(?:st|nd|rd|th)?"
_HAN_MONTH = r"(1[0-2]|0?[1-9]|十[一二]?|[一二三四五六七八九]) ?月份?"
_ENGLISH_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
NUMBER_WORDS: dict[str, int] = {
    **{word: n for n, word in enumerate(_ENGLISH_NUMBERS.split(), 1)},
    **{word: n for n, word in enumerate([*"一二三四五六七八九十", "十一", "十二"], 1)},
    "fifteen": 15,
    "twenty": 20,
    "thirty": 30,
    "两": 2,
    "十五": 15,
    "二十": 20,
    "三十": 30,
}
_QUARTERS = {"first": 1, "second": 2, "third": 3, "fourth": 4}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30.5, "year": 365}
_HAN_UNITS = {"天": "day", "周": "week", "月": "month", "年": "year"}
_YEARS_AGO = {"今": 0, "去": 1, "前": 2, "this": 0, "last": 1}

_PREFIX = re.compile(
    r"(?:(?P<since>\b(?:since|from|starting|on or after)\s+|自从?|从)|(?P<after>\bafter\s+)"
    r"|(?P<until>\b(?:until|till|up to|through|by|as (?:of|at|on)|on or before)\s+|截[至止]到?|到)"
    r"|(?P<before>\b(?:before|prior to)\s+))?"
    r"(?P<edge>(?:the )?(?:(?P<last>end (?:of )?|close of )|(?:start|beginning) of )"
    r"|(?P<year_end>year.end ))?$",
    re.IGNORECASE,
)
_SUFFIX = re.compile(
    r"(?P<edge>(?P<last>月?[底末]| month.end)|初)?"
    r"(?:(?P<since>以来|至今|起|开始| onwards?| or later)|(?P<after>[以之]后)"
    r"|(?P<before>[以之]前)|(?P<until>为止| or earlier))?"
)
_RANGE_GAP = re.compile(r"\s*(?:to|until|till|through|[-–—~]|到|至)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class FoundPeriod:
    """A period that a text names, with its offsets."""

    start: int
    end: int
    period: Period | None
    """None for a day that does not exist, or that can be read in two ways."""
    has_year: bool = True


def find_periods(text: str, today: date) -> list[FoundPeriod]:
    """In the order of the text. "Since March" has no end, and "until March" no start."""
    found = sorted(_find_plain_periods(text, today), key=lambda one: one.start)
    ranges = {first: second for first, second in pairwise(found) if _is_range(text, first, second)}
    periods: list[FoundPeriod] = []
    for one in found:
        if one in ranges:
            periods.append(_join(text, one, ranges[one]))
        elif one not in ranges.values():
            periods.append(_with_preposition(text, one))
    return periods


def _find_plain_periods(text: str, today: date) -> Iterator[FoundPeriod]:
    for pattern, read in _Calendar(today).forms():
        for found in re.finditer(pattern, text, re.IGNORECASE):
            period = None
            with suppress(ValueError, OverflowError):
                period = read(*found.groups())
            has_year = re.search("[0-9]{4}|[年'’]", found[0]) is not None
            yield FoundPeriod(*found.span(), period, has_year)
            text = text[: found.start()] + "\0" * len(found[0]) + text[found.end() :]


def _is_range(text: str, first: FoundPeriod, second: FoundPeriod) -> bool:
    gap = text[first.end : second.start]
    is_between = re.search(r"between\s+$", text[: first.start], re.I) and gap.strip() == "and"
    return bool(is_between or _RANGE_GAP.fullmatch(gap))


def _join(text: str, first: FoundPeriod, second: FoundPeriod) -> FoundPeriod:
    """In "March to May 2022", the side with no year takes the other's."""
    preposition = re.search(r"(?:\b(?:from|between)\s+|从|自)?$", text[: first.start], re.I)
    whole = FoundPeriod(preposition.start() if preposition else first.start, second.end, None)
    if not (first.period and second.period):
        return whole
    (begin, _), (_, finish) = first.period, second.period
    assert begin and finish
    with suppress(ValueError):
        if first.has_year and not second.has_year:
            finish = _in_year(finish, begin.year + (finish.month < begin.month))
        elif second.has_year and not first.has_year:
            begin = _in_year(begin, finish.year - (finish.month < begin.month))
    return replace(whole, period=(begin, finish)) if begin <= finish else whole


def _in_year(day: date, year: int) -> date:
    is_last = day.day == monthrange(day.year, day.month)[1]
    return date(year, day.month, monthrange(year, day.month)[1] if is_last else day.day)


def _with_preposition(text: str, found: FoundPeriod) -> FoundPeriod:
    prefix = _PREFIX.search(text, max(found.start - 40, 0), found.start)
    suffix = _SUFFIX.match(text, found.end)
    assert prefix and suffix
    found = replace(found, start=prefix.start(), end=suffix.end())
    if found.period is None:
        return found
    first, last = found.period
    assert first and last
    said = {name for side in (prefix, suffix) for name, words in side.groupdict().items() if words}
    if "edge" in said:
        first = last = last if said & {"last", "year_end"} else first
    period: Period = first, last
    with suppress(OverflowError):
        if "before" in said:
            period = None, first - _DAY
        elif "after" in said:
            period = last + _DAY, None
        elif "until" in said:
            period = None, last
        elif "since" in said and not _is_from_within(prefix[0], first, last):
            period = first, None
    return replace(found, period=period)


def _is_from_within(preposition: str, first: date, last: date) -> bool:
    """Orders "from 2023" are those of that year, but "from 1 March" has no end."""
    return preposition.lower().strip() == "from" and first != last


@dataclass(frozen=True)
class _Calendar:
    """The ways to write a period. Each method makes one from the groups of its pattern."""

    today: date

    def forms(self) -> list[tuple[str, Callable[..., _Days]]]:
        """The more specific come first."""
        count = "|".join([r"[0-9]{1,3}", "半", *sorted(NUMBER_WORDS, key=len, reverse=True)])
        han_year = rf"(?:({_START}(?:[12][0-9])?[0-9]{{2}}|[今去前]) ?年的? ?)?"
        digits = rf"(?:{_YEAR[1:-1]}|['’][0-9]{{2}}){_END}"
        year = rf"(?:,? (?:of )?({digits}|(?:this|last)(?= year))(?: year)?)"
        return [
            (rf"{_START}{_YEAR}[-/.]{_NUMBER}[-/.]{_NUMBER}(?![0-9])", self.day),
            (rf"{_START}{_YEAR}-{_YEAR}{_END}", self.years),
            (rf"{_START}{_YEAR}(0[1-9]|1[0-2])([0-3][0-9]){_END}", self.day),
            (rf"{_START}{_NUMBER}[-/.]{_NUMBER}[-/.]{_YEAR}{_END}", self.day_in_either_order),
            (rf"{_START}{_NUMBER}/{_NUMBER}/([0-9]{{2}}){_END}", self.day_in_either_order),
            (rf"{han_year}(?<![0-9]){_HAN_MONTH} ?{_NUMBER} ?[日号]", self.day),
            (rf"{_START}{_YEAR}年{_HAN_MONTH}{_NUMBER}(?![0-9个张条家])", self.day),
            (
                rf"{_START}{_ORDINAL}[ -](?:of )?{_MONTH}[-,]? ?{_YEAR}",
                _reordered(self.day, 2, 1, 0),
            ),
            (rf"{_MONTH} {_ORDINAL}{year}?{_END}", _reordered(self.day, 2, 0, 1)),
            (
                rf"{_START}{_ORDINAL} (?:of )?(?!may\b){_MONTH}{year}?",
                _reordered(self.day, 2, 1, 0),
            ),
            (rf"{_MONTH}{year}", _reordered(self.month, 1, 0)),
            (rf"{_START}{_YEAR}[-/.](1[0-2]|0?[1-9]){_END}(?!-)", self.month),
            (rf"{_START}(1[0-2]|0?[1-9])/{_YEAR}{_END}", _reordered(self.month, 1, 0)),
            (rf"{_START}{_YEAR}[ 年-]?([QH][1-4]){_END}", self.part_of_year),
            (rf"{_START}([QH][1-4]){year}?{_END}", _reordered(self.part_of_year, 1, 0)),
            (
                rf"\b((?:first|second|third|fourth) (?:quarter|half)){year}",
                _reordered(self.part_of_year, 1, 0),
            ),
            (rf"{han_year}(第?[一二三四1-4]季度|[上下]半年)", self.part_of_year),
            (rf"\b(?:the )?(?:last|past) ({count}) (day|week|month|year)s?\b", self.past),
            (r"\b(?:the (?:last|past)|past) ()(week|month|year)\b", self.past),
            (rf"(?:最近|过去|近)({count})个?([天周月年])", self.past),
            (rf"{han_year}(?<![0-9]){_HAN_MONTH}", self.month),
            (
                rf"(?:(?<=\bin )|(?<=\bof )|(?<=since )|(?<=until )|(?<=from )|(?<=between )"
                rf"|(?<=before )|(?<=after )|(?<=during )){_MONTH}",
                partial(self.month, None),
            ),
            (r"\b(?:(last)|this) year\b|(?:(去)|今)年", partial(self.recent, 12)),
            (r"\b(?:(last)|this) quarter\b|(?:(上)|本|这)个?季度", partial(self.recent, 3)),
            (r"\b(?:(last)|this) month\b|(?:(上)|本|这)个?月", partial(self.recent, 1)),
            (r"\b(?:(last)|this) week\b|(?:(上)|本|这)个?(?:周|星期)", self.week),
            (r"\b(?:(yesterday)|today)\b|(?:(昨)|今)[天日]", self.today_or_yesterday),
            (rf"{_START}{_YEAR}(?: ?年度?|{_END}(?! ?(?:[$元块]|USD|CNY|EUR|dollars)))", self.year),
        ]

    def day(self, year: str | None, month: str, number: str) -> _Days:
        one = self.month(year, month)[0].replace(day=int(number))
        return one, one

    def day_in_either_order(self, first: str, second: str, year: str) -> _Days:
        """30/06/2013 and 06/30/2013 are the same day, but 03/04/2013 may be either of two."""
        month, number = sorted((int(first), int(second)))
        if month != number <= 12:
            raise ValueError("ambiguous")
        return self.day(year, str(month), str(number))

    def month(self, year: str | None, name: str) -> _Days:
        """With no year, it is the latest such month."""
        number = int(name) if name.isdigit() else NUMBER_WORDS.get(name)
        if number is None:
            number = _MONTHS.index(name[:3].lower()) // 4 + 1
        if not 1 <= number <= 12:
            raise ValueError("no such month")
        latest = self.today.year - (number > self.today.month)
        return _months((self._year_number(year) if year else latest) * 12 + number - 1, 1)

    def year(self, number: str) -> _Days:
        return _months(int(number) * 12, 12)

    def years(self, first: str, last: str) -> _Days:
        if first >= last:
            raise ValueError("not a range")
        return self.year(first)[0], self.year(last)[1]

    def part_of_year(self, year: str | None, name: str) -> _Days:
        size = 6 if re.search("^h|half|半", name, re.IGNORECASE) else 3
        word = re.sub(r"^[qh第]| .*|季度|半年", "", name.lower())
        number = (
            int(word) if word.isdigit() else (NUMBER_WORDS | _QUARTERS | {"上": 1, "下": 2})[word]
        )
        if number * size > 12:
            raise ValueError("no such half")
        return _months(self._year_number(year or "this") * 12 + (number - 1) * size, size)

    def recent(self, size: int, *previous: str | None) -> _Days:
        """This month, quarter or year, or the previous one. `size` is its number of months."""
        first = (self.today.year * 12 + self.today.month - 1) // size * size
        return _months(first - size, size) if any(previous) else (_months(first, 1)[0], self.today)

    def week(self, *previous: str | None) -> _Days:
        monday = self.today - self.today.weekday() * _DAY
        return (monday - 7 * _DAY, monday - _DAY) if any(previous) else (monday, self.today)

    def past(self, count: str, unit: str) -> _Days:
        times = 0.5 if count == "半" else NUMBER_WORDS.get(count.lower()) or int(count or 1)
        days = round(times * _UNIT_DAYS[_HAN_UNITS.get(unit, unit.lower())])
        return self.today - days * _DAY, self.today

    def today_or_yesterday(self, *yesterday: str | None) -> _Days:
        one = self.today - _DAY if any(yesterday) else self.today
        return one, one

    def _year_number(self, year: str) -> int:
        year = year.lstrip("'’")
        if not year.isdigit():
            return self.today.year - _YEARS_AGO[year.lower()]
        return int(year) if len(year) == 4 else 2000 + int(year)


def _months(first: int, count: int) -> _Days:
    """`first` counts months from the year 0."""
    year, month = divmod(first + count - 1, 12)
    last = date(year, month + 1, monthrange(year, month + 1)[1])
    return date(first // 12, first % 12 + 1, 1), last


def _reordered(read: Callable[..., _Days], *order: int) -> Callable[..., _Days]:
    def read_in_order(*groups: str) -> _Days:
        return read(*(groups[at] for at in order))

    return read_in_order
