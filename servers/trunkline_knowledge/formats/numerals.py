"""A list item's number, in the formats that Word names."""

from string import ascii_lowercase, ascii_uppercase

MAX_SPELLED = 9999

_SIMPLIFIED = "零一二三四五六七八九", "十百千"
_CHINESE = {
    "chineseCounting": _SIMPLIFIED,
    "chineseCountingThousand": _SIMPLIFIED,
    "japaneseCounting": _SIMPLIFIED,
    "taiwaneseCounting": _SIMPLIFIED,
    "taiwaneseCountingThousand": _SIMPLIFIED,
    "chineseLegalSimplified": ("零壹贰叁肆伍陆柒捌玖", "拾佰仟"),
    "ideographLegalTraditional": ("零壹貳參肆伍陸柒捌玖", "拾佰仟"),
}
_DIGIT_BY_DIGIT = str.maketrans("0123456789", "〇一二三四五六七八九")
_ALPHABETS = {"lowerLetter": ascii_lowercase, "upperLetter": ascii_uppercase}
# After the end of each series, Word continues with digits.
_SERIES = {
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "ideographZodiac": "子丑寅卯辰巳午未申酉戌亥",
    "ideographEnclosedCircle": "㈠㈡㈢㈣㈤㈥㈦㈧㈨㈩",
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
    "decimalEnclosedCircleChinese": "①②③④⑤⑥⑦⑧⑨⑩",
    "decimalEnclosedParen": "⑴⑵⑶⑷⑸⑹⑺⑻⑼⑽⑾⑿⒀⒁⒂⒃⒄⒅⒆⒇",
    "decimalEnclosedFullstop": "⒈⒉⒊⒋⒌⒍⒎⒏⒐⒑⒒⒓⒔⒕⒖⒗⒘⒙⒚⒛",
}
_ROMAN = {
    1000: "M", 900: "CM", 500: "D", 400: "CD", 100: "C", 90: "XC", 50: "L", 40: "XL",
    10: "X", 9: "IX", 5: "V", 4: "IV", 1: "I",
}  # fmt: skip
_UNITS = (
    "", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
_TENS = ("", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_ORDINAL_ENDINGS = {
    "one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth",
    "nine": "ninth", "twelve": "twelfth", "ty": "tieth",
}  # fmt: skip


def numeral(number: int, format: str) -> str:
    """Write a number in a format. It is in digits if the format is unknown or cannot spell it."""
    if format in ("none", "bullet"):
        return ""
    if format == "decimalZero":
        return f"{number:02}"
    if format.startswith("00"):  # a custom format is given by example: "001, 002, 003, ..."
        return str(number).zfill(len(format.partition(",")[0]))
    if not 0 < number <= MAX_SPELLED:
        return str(number)
    if format in _ALPHABETS:
        repeats, place = divmod(number - 1, 26)
        return _ALPHABETS[format][place] * (repeats + 1)
    if number <= len(series := _SERIES.get(format, "")):
        return series[number - 1]
    match format:
        case "upperRoman":
            return _roman(number)
        case "lowerRoman":
            return _roman(number).lower()
        case "ordinal":
            endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
            return f"{number}{endings.get(number % 10, 'th')}"
        case "cardinalText" if number < 100:
            return _english(number).capitalize()
        case "ordinalText" if number < 100:
            return _english_ordinal(number).capitalize()
        case "ideographDigital" | "taiwaneseDigital":
            return str(number).translate(_DIGIT_BY_DIGIT)
        case "chineseCounting" | "taiwaneseCounting" if number >= 100:
            return str(number).translate(_DIGIT_BY_DIGIT)
        case "japaneseCounting" if number >= 100:
            spelled = _chinese(number, *_SIMPLIFIED).replace("零", "")
            return spelled.replace("一十", "十").replace("一百", "百").replace("一千", "千")
        case _:
            return _chinese(number, *_CHINESE[format]) if format in _CHINESE else str(number)


def _roman(number: int) -> str:
    letters = ""
    for value, sign in _ROMAN.items():
        count, number = divmod(number, value)
        letters += sign * count
    return letters


def _english(number: int) -> str:
    if number < 20:
        return _UNITS[number]
    return f"{_TENS[number // 10]}-{_UNITS[number % 10]}".rstrip("-")


def _english_ordinal(number: int) -> str:
    words = _english(number)
    for ending, ordinal in _ORDINAL_ENDINGS.items():
        if words.endswith(ending):
            return words.removesuffix(ending) + ordinal
    return f"{words}th"


def _chinese(number: int, digits: str, units: str) -> str:
    zero, spelled = digits[0], ""
    for digit, unit in zip(f"{number:04}", [*units[::-1], ""], strict=True):
        if digit != "0":
            spelled += digits[int(digit)] + unit
        elif not spelled.endswith(zero):
            spelled += zero
    spelled = spelled.strip(zero)
    return spelled[1:] if spelled.startswith("一十") else spelled
