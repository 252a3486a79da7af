"""The unit that a title or note states for a table's amounts, and whether it can be read."""

import re
import unicodedata
from collections.abc import Iterator

from trunkline_common.han import HAN
from trunkline_common.tables.units import (
    COMMON_CURRENCY,
    MAX_NOTE_CHARS,
    Unit,
    is_part_of_currency_name,
    read_unit,
    unit_among_words,
)


def _any_of(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


# Words that introduce a unit.
_LABEL = r"金额单位|货币单位|单位|單位|币种|币别|以|\b(?:in|unit|units|currency|curr|währung)\b"
_PHRASE_BOUNDARY = _any_of(
    # A label or an opening bracket, after which a unit is expected.
    rf"(?P<label>{_LABEL}|[(\[【])[\s:;/为是]*",
    # The end of a sentence, but not of a short abbreviation such as "Mio."
    r"(?<=\w{4})\.\s",
    # Other punctuation, but not a comma inside a number. A wide gap also ends a phrase.
    r"(?<!\d),|[;:、。)\]】|–—]|\s-\s|\s\s+",
    # The ends of 以万元为单位 and 以万元计, and a space after a Chinese unit.
    r"为|计(?!\w)|(?<=[元币])\s",
)
# Text with a unit that does not apply to the table's amounts.
_UNRELATED_UNIT = _any_of(
    # The unit of a quantity: 数量单位:万件, "quantities in thousands".
    r"(数量|重量)(单位|單位)?[:\s(]*[^\s,;:]*",
    r"\b(quantit\w+|qty|weights?|volumes?) (are )?in \w+",
    # The unit of the one figure that follows it: "Budget(kEUR): 500".
    r"(?<=\w)\([^()]*\)[:\s]+[\d.,]+(?![-/年\d.,])",
    # A threshold or a total: 万元以上, "over EUR 5 million".
    r"[十百千万亿]+元以[上下内]",
    r"(\b(over|above|under|below|exceeding|than|up to|at least|total|limit)\b|[<>≤≥])"
    r"[:\s]*([a-z]{3} ?|[$€£¥])?\d[\d,.'’]*( ?(k|m|thousand|million)\b)?",
)
_ENDS_IN_NUMBER = re.compile(r"(\d|\b(a|one|two|five|ten|half))\W*$", re.IGNORECASE)
_ENDS_IN_YEAR = re.compile(r"\b20\d\d\W*$")
# Without a label, $10,000 may be a sum as well as a unit.
_ROUND_SUM = re.compile(r"(?<![\dx])1[0,.']*(000|0K)|\b(100?|ten|hundred)\b", re.IGNORECASE)
# "USD (K)"
_LETTER_IN_BRACKETS = re.compile(rf"({COMMON_CURRENCY})\s*\(\s*(K|MM?|MN|BN)\s*\)", re.IGNORECASE)
# "Currency: USD US Dollar"
_CODE_AND_NAME = re.compile(r"(?<=: )(?P<code>[A-Z]{3}) (?P<name>[A-Z]\w+( [A-Z]\w+)*)\b(?!:)")

# The next two patterns find what may be a scale, even one that `read_unit` cannot read.
_SCALE_WORD = re.compile(
    r"\b(?:tens|(?:hundred|thousand|[mb]illion|trillion|lakh|crore)s?|lacs|tsd|mio|mrd|mln"
    r"|tausend\w*|milli(?:onen|ers|ards?|arden)|miles de|millones|milhares|milhões|migliaia|milioni"
    r"|тыс\w*|млн|млрд)\b",
    re.IGNORECASE,
)
_SCALE_SIGN = _any_of(
    # "000s", "'000" and "x 1,000"
    r"(?<![\d,.'’])['’]?\b000['’]?s\b",
    r"(?<!\d)['’]0,?000?\b",
    r"(?<!\w)[x×] ?10[0,.]+\b",
    # An abbreviation after a currency or "in": "Rs. cr", "in mill."
    rf"(?:(?<![a-z])(?:{COMMON_CURRENCY}|rs|yuan)|₹|\bin)[\s.,:(]+"
    r"(?:10+ ?)?(?:[kmb]|mm|mn|bn|cr|mill?)\.?\s*(?:[),;:]|$)",
    # A currency and a round number, in either order: "RMB 10,000", "10,000 yuan"
    rf"(?:{COMMON_CURRENCY}) ?(?:10?[,.']?000|(?:ten|hundred|100?) [a-z]+)\W*$",
    rf"^\W*(?:10?[,.']?000|10k|(?:ten|hundred) [a-z]+) (?:{COMMON_CURRENCY}|yuan)\W*$",
    # 万元 or 백만원, unless it follows a number or is part of a company's name.
    r"(?<![\d.一二两三四五六七八九十百千万壹贰叁肆伍陆柒捌玖拾佰仟萬亿億])(?<!\d )"
    r"[十百千仟万萬亿億천만억백]+\w{0,2}[元圆圓円币幣원](?!\w*公司)",
)

_DECLARATION_START = _any_of(
    # "Unit:" or "Scale =". Not "Business unit" or 编制单位, which name an organisation.
    r"(?:(?<!\w)(?<![a-z] )|(?:amount|currency|monetary) |金额|货币)"
    r"(?:units?|scale|scaling(?: factor)?|[单單]位)\s*[:=/;]+",
    # "Amounts are stated in"
    r"\b(?:amounts?|figures|values?)(?: are)?(?: \w+ed| shown)? in\b",
    # "Currency:", if more words follow the code.
    r"\bcurrency:(?=\s*(?-i:[A-Z]{3}) )",
)
# The declared value ends at a wide gap, a dash, the next label, or punctuation.
_DECLARED_VALUE = r"(?:(?!\s\s|\s-\s|\s?[^\W\d]+:|,\D)[^:;(|。])+"
_DECLARATION = re.compile(
    rf"(?:{_DECLARATION_START.pattern})\s*(?P<value>{_DECLARED_VALUE})", re.IGNORECASE
)
# The end of a declared value that does not change the unit.
_QUALIFIER = _any_of(
    # The sentence after a currency code.
    r"(?<=[A-Z]{3})\.\s(?!cur).*",
    r" (unless|except|excl\w*|incl\w*|net|gross|as|at|for|and|with|only|before|after)\b.*",
)
# A declared value that is not a unit, and gives no scale.
_NO_SCALE = _any_of(
    r"1|ones|units|full|words|figures",
    # An ERP's "local currency", "doc. curr." or LC.
    r".*(currenc(y|ies)|\bcurr?|crcy|ccy)|[dfglt]cy?\d?",
    # "Amounts in brackets are credits"
    r"(brackets|parentheses|red|bold|italics|dispute|arrears|this|the)\b.*",
    # 单位 also comes before an organisation or a measure.
    rf"(?!.*[元圆圓円币幣万萬千仟亿億]$).*[{HAN}].*",
)


def units_in_note(note: str) -> Iterator[Unit]:
    """Yield the units that a title or note states: `单位：万元`, "All amounts in EUR thousands".

    "Contracts over 5 million EUR" and `100万元以上` state none.
    """
    return _units_in(_normalize(note))


def has_unclear_unit(note: str) -> bool:
    """Whether the note seems to give a unit or a scale that `units_in_note` cannot read."""
    note = _normalize(note)
    if any(unit.scale > 1 for unit in _units_in(note)):
        return False
    values = (found["value"].strip(". )") for found in _DECLARATION.finditer(note))
    if not all(map(_is_plain_currency, values)):
        return True
    words = _SCALE_WORD.finditer(note)
    return bool(_SCALE_SIGN.search(note)) or any(_may_be_scale(note, found) for found in words)


def _units_in(note: str) -> Iterator[Unit]:
    for label, phrase in _split_phrases(note):
        if label == "(" and re.fullmatch(r"1[\d,.]+", phrase):
            continue  # "Invoices (1,000)" gives a count.
        if unit := _unit_in_phrase(phrase.rstrip(". ").split(), has_label=bool(label)):
            yield unit


def _split_phrases(note: str) -> Iterator[tuple[str, str]]:
    """Yield (label, phrase) pairs. The label is the one before the phrase, or is empty."""
    start, label = 0, ""
    for boundary in _PHRASE_BOUNDARY.finditer(note):
        phrase = note[start : boundary.start()]
        yield label, phrase
        start = boundary.end()
        if boundary["label"]:
            label = boundary["label"]
        elif phrase.strip():
            label = ""
    yield label, note[start:]


def _normalize(note: str) -> str:
    """Simplify the spelling, and remove units that do not apply to the table's amounts."""
    note = unicodedata.normalize("NFKC", note[:MAX_NOTE_CHARS])
    note = _CODE_AND_NAME.sub(_drop_currency_name, note)
    return _UNRELATED_UNIT.sub("", _LETTER_IN_BRACKETS.sub(r"\1 \2", note))


def _drop_currency_name(found: re.Match[str]) -> str:
    """ERPs print a currency's name after its code: USD US Dollar."""
    unit = read_unit(found["code"])
    return found["code"] if unit and unit == read_unit(found["name"]) else found[0]


def _is_plain_currency(declared: str) -> bool:
    """Whether the text after "Unit:" or "Amounts in" is understood, and gives no scale."""
    declared = _QUALIFIER.sub("", declared)
    if not declared or _NO_SCALE.fullmatch(declared):
        return True
    unit = read_unit(declared)
    return unit is not None and unit.scale == 1


def _may_be_scale(note: str, word: re.Match[str]) -> bool:
    """False if the word is part of a figure (5 million) or of a name (Thousand Oaks)."""
    before, after = note[: word.start()], note[word.end() :]
    if word[0].lower().endswith("s") and not _ENDS_IN_NUMBER.search(before):
        return True
    is_count = _ENDS_IN_NUMBER.search(before) and not _ENDS_IN_YEAR.search(before)
    following = re.match(r" ([A-Z]\w+)", after)
    is_name = word[0][0].isupper() and following and not is_part_of_currency_name(following[1])
    return not (is_count or is_name)


def _unit_in_phrase(words: list[str], has_label: bool) -> Unit | None:
    """Find a unit that is all or the start of a labelled phrase, or the end of any phrase."""
    if has_label and (unit := unit_among_words(" ".join(words))):
        return unit
    # Part of "thousand million" or "tens of millions" would be the wrong scale.
    if len(_SCALE_WORD.findall(" ".join(words))) > 1:
        return None
    for count in range(min(4, len(words)), 0, -1):
        opening = " ".join(words[:count])
        unit = unit_among_words(opening) if has_label else None
        if unit and unit.scale > 1 and (unit.currency or opening.lower().endswith("s")):
            return unit
        ending = " ".join(words[-count:])
        unit = unit_among_words(ending)
        is_figure = _ENDS_IN_NUMBER.search(" ".join(words[:-count])) or _ROUND_SUM.search(ending)
        if unit and unit.scale > 1 and unit.currency and not is_figure:
            return unit
    return None
