"""Cleaning extracted text, so that it matches what its author typed."""

import re
import unicodedata

from trunkline_common.han import HAN, KANA

CHINESE_OR_JAPANESE = KANA + HAN
"""Scripts in which a line can wrap at any character, as the inside of a character class."""

_WRAP = re.compile(
    rf"(?<=[{CHINESE_OR_JAPANESE}，、])[ \t]*\n[ \t]*(?=[{CHINESE_OR_JAPANESE}，、。])"
)
# Radicals, compatibility ideographs, ligatures, and full-width letters and digits. NFKC on the
# whole text would also turn Chinese commas into Latin ones, and m² into m2.
_COMPATIBLE = re.compile("[\u2e80-\u2fdf\uf900-\ufb06\U0002f800-\U0002fa1f０-９Ａ-Ｚａ-ｚ\xa0]")
# PDFs give these radicals for the characters that look the same, and NFKC leaves them.
_RADICALS = {
    chr(code): character
    for code, character in {
        0x2EA0: "民", 0x2EC1: "虎", 0x2EC4: "西", 0x2EC5: "见", 0x2EC6: "角", 0x2EC9: "贝",
        0x2ECB: "车", 0x2ED1: "長", 0x2ED3: "长", 0x2ED4: "门", 0x2ED8: "青", 0x2ED9: "韦",
        0x2EDA: "页", 0x2EDB: "风", 0x2EDC: "飞", 0x2EDD: "食", 0x2EE2: "马", 0x2EE3: "骨",
        0x2EE4: "鬼", 0x2EE5: "鱼", 0x2EE6: "鸟", 0x2EE7: "卤", 0x2EE8: "麦", 0x2EE9: "黄",
        0x2EEC: "齐", 0x2EEE: "齿", 0x2EF0: "龙", 0x2EF3: "龟",
    }.items()
}  # fmt: skip
_LINE_END = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")
_INVISIBLE = re.compile(
    "\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\ufeff\ufffe\ud800-\udfff]"
)
_BLANK_LINES = re.compile(r"\n{3,}")


def clean_text(text: str) -> str:
    """Normalise extracted text. A single line break between Chinese characters is removed."""
    text = _COMPATIBLE.sub(_standard_form, _INVISIBLE.sub("", _LINE_END.sub("\n", text)))
    text = "\n".join(line.rstrip() for line in text.split("\n"))
    return _BLANK_LINES.sub("\n\n", _WRAP.sub("", text)).strip()


def clean_label(text: str, max_chars: int = 200) -> str:
    """Clean a title or heading into one line of limited length."""
    return " ".join(clean_text(text).split())[:max_chars]


def _standard_form(found: re.Match[str]) -> str:
    return _RADICALS.get(found[0]) or unicodedata.normalize("NFKC", found[0])
