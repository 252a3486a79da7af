"""Units of amounts, such as EUR, 万元 or "in thousands", alone or in a column header."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

MAX_UNIT_CHARS = 40
MAX_NOTE_CHARS = 1000


class Unit(NamedTuple):
    """A unit of money: the factor that a number is multiplied by, and its currency."""

    scale: int = 1
    currency: str = ""
    """An ISO 4217 code, a sign that several currencies share (`$`, `¥`, `Rs`), or empty."""


_CURRENCY_NAMES = {
    "€": "EUR",
    "£": "GBP",
    "RMB": "CNY",
    "元": "CNY",
    "人民币元": "CNY",
    "港币": "HKD",
    "$": "$",
    "DOLLAR": "$",
    "¥": "¥",
    "美金": "USD",
    "円": "JPY",
    "YUAN": "CNY",
    "RMBYUAN": "CNY",
    "POUNDSTERLING": "GBP",
    "UNITEDSTATESDOLLAR": "USD",
    "RS": "Rs",
    "RS.": "Rs",
    "RUPEE": "Rs",
}
_SHARED_SIGNS = {
    "$": re.compile(r"..D|MXN|BRL|ARS|CLP|COP"),
    "¥": re.compile("CNY|JPY"),
    "Rs": re.compile("INR|PKR|LKR|NPR|MUR|SCR"),
}
# These codes are not also words, so they match in any letter case. ALL and TOP are words.
COMMON_CURRENCY = "USD|EUR|GBP|CNY|RMB|JPY|HKD|CAD|AUD|CHF|INR|SGD|SEK|NOK|DKK|PLN|[$€£¥]"
_SCALE_WORDS = {
    10**3: "千|仟|THOUSANDS?|TSD|TAUSEND|'?000'?S?|X?1[,.']?000S?",
    10**4: "万|萬|X?10[,.']?000|10K|(?:TEN|TENSOF|10)-?THOUSANDS?",
    10**5: "十万|LAKHS?|LACS|(?:HUNDRED|HUNDREDSOF|100)-?THOUSANDS?",
    10**6: "百万|百萬|佰万|佰萬|MILLIONS?|MILLIONEN|MIO|MN",
    10**7: "千万|千萬|CRORES?",
    10**8: "亿|億|(?:HUNDRED|HUNDREDSOF|100)-?MILLIONS?",
    10**9: "十亿|BILLIONS?|BN|MRD",
}
_SCALES = {scale: re.compile(words) for scale, words in _SCALE_WORDS.items()}
_WITH_SCALE_WORD = re.compile(f"(.*?)({'|'.join(_SCALE_WORDS.values())})\\.?(?:OF)?(.*)")
# A letter is a scale only beside a currency, as in kEUR, TEUR or $m.
_WITH_SCALE_LETTER = re.compile(
    f"(?P<before>[KTM])?(?P<currency>{COMMON_CURRENCY})(?P<after>K|MM?)?"
)

_SPELLINGS = str.maketrans("’幣臺歐圓圆鎊", "'币台欧元元镑")
_BRACKETED = re.compile(r"[(\[【]([^()\[\]【】]*)[)\]】]")
_SEPARATOR = re.compile(r"(?<!\d),|,(?!\d)|[;、/:]")


@lru_cache(maxsize=1024)
def read_unit(text: str) -> Unit | None:
    """Parse a text that is only a unit, such as `usd`, `万元` or `EUR '000`. Else None."""
    if len(text) > MAX_UNIT_CHARS:
        return None
    text = "".join(unicodedata.normalize("NFKC", text).upper().translate(_SPELLINGS).split())
    # 万元人民币 is 万人民币: this 元 only means "units of that currency".
    if not text.endswith("元"):
        text = re.sub("元(?=.{2})", "", text)
    if (currency := _currency(text)) is not None:
        return Unit(1, currency)
    if found := _WITH_SCALE_LETTER.fullmatch(text):
        scale = 10**6 if "M" in (found["before"] or found["after"]) else 10**3
        return Unit(scale, _currency(found["currency"]) or "")
    if not (found := _WITH_SCALE_WORD.fullmatch(text)):
        return None
    before, after = _currency(found[1].removesuffix("IN")), _currency(found[3])
    if before is None or after is None:
        return None
    scale = next(scale for scale, words in _SCALES.items() if words.fullmatch(found[2]))
    # In 港币万元 the last 元 only means "units of that currency".
    currency = before if before and found[3] == "元" else common_currency(before, after)
    return None if currency is None else Unit(scale, currency)


def common_currency(first: str, second: str) -> str | None:
    """Return the currency that both name, such as CAD for `$` and `CAD`. None if they differ."""
    for vague, exact in ((first, second), (second, first)):
        if vague in ("", exact) or (vague in _SHARED_SIGNS and _SHARED_SIGNS[vague].match(exact)):
            return exact
    return None


@lru_cache(maxsize=4096)
def split_unit(header: str) -> tuple[str, Unit | None]:
    """Split a header such as `Amount (kEUR)`, `金额/万元` or `AmountUSD` into name and unit."""
    header = unicodedata.normalize("NFKC", header[:MAX_NOTE_CHARS]).strip()
    for found in _BRACKETED.finditer(header):
        pieces = _SEPARATOR.split(found[1])
        units = [
            (piece, unit) for piece in pieces if (unit := unit_among_words(piece, in_brackets=True))
        ]
        if units and (unit := merge_units([unit for _, unit in units])):
            rest = [piece for piece in pieces if piece not in dict(units) and piece != "单位"]
            return f"{header[: found.start()]} {' '.join(rest)} {header[found.end() :]}", unit
    for start in range(max(0, len(header) - MAX_UNIT_CHARS), len(header)):
        before, rest = header[:start], header[start:]
        is_inside_word = bool(re.search("[A-Za-z0-9]$", before)) and rest[0].isascii()
        if is_inside_word and not re.fullmatch(COMMON_CURRENCY, rest, re.IGNORECASE):
            continue
        if unit := unit_among_words(rest):
            return re.sub(r"(?i)(\bin|单位)?\W*$", "", before), unit
    return header, None


def merge_units(units: list[Unit]) -> Unit | None:
    """Merge partial units, such as "EUR" and "thousands". Return None if they conflict."""
    scales = {unit.scale for unit in units} - {1}
    if len(scales) > 1:
        return None
    currency = ""
    for unit in units:
        if (agreed := common_currency(currency, unit.currency)) is None:
            return None
        currency = agreed
    return Unit(max(scales, default=1), currency)


def unit_among_words(text: str, *, in_brackets: bool = False) -> Unit | None:
    """Like `read_unit`, for part of a sentence, where "top", "all" or "000" is not a unit."""
    text = re.sub(r"(?i)^\s*(in\s+|单位)", "", text).strip()
    if not text or (text.isdecimal() and not in_brackets) or not (unit := read_unit(text)):
        return None
    if text.upper() in ("MN", "BN"):  # Minnesota, Brunei.
        return None
    is_word = len(text) <= 3 and text.isascii() and text.isalpha() and not text.isupper()
    if is_word and unit.scale == 1 and not re.fullmatch(COMMON_CURRENCY, text, re.IGNORECASE):
        return None
    return unit


def is_part_of_currency_name(word: str) -> bool:
    """Whether a currency's name ends in this word, such as Baht or Pesos."""
    return any(name.endswith(word.upper().removesuffix("S")) for name in _currencies())


def _currency(name: str) -> str | None:
    if not name:
        return ""
    # A name may be in the plural. A code is not: TOPS is a word.
    for each in (name, name.removesuffix("S") if len(name) > 4 else name):
        if code := _CURRENCY_NAMES.get(each) or _currencies().get(each):
            return code
    return None


@lru_cache(maxsize=1)
def _currencies() -> dict[str, str]:
    """Map each currency's code, sign, and English and Chinese names to its ISO 4217 code."""
    from babel import Locale
    from babel.numbers import list_currencies

    english, chinese = Locale("en"), Locale("zh")
    tables: list[Mapping[str, str]] = [chinese.currencies, english.currencies]
    tables += [english.currency_symbols, chinese.currency_symbols]
    names = {
        "".join(name.upper().split()): code for table in tables for code, name in table.items()
    }
    return names | {code: code for code in list_currencies()}
