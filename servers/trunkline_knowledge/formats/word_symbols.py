"""What Word draws but does not store as text: symbols, form fields and formulas."""

from xml.etree.ElementTree import Element

from trunkline_knowledge.formats.package import flag_at, number_at, value_at

# These fonts draw their own pictures at the codes of letters.
_SYMBOL_FONTS = {
    "Wingdings": {
        0x6F: "☐", 0x71: "☐", 0x72: "☐", 0x78: "☒", 0xA8: "☐", 0xDF: "←", 0xE0: "→", 0xE8: "→",
        0xFB: "✗", 0xFC: "✓", 0xFD: "☒", 0xFE: "☑",
    },
    "Wingdings 2": {0x4F: "✗", 0x50: "✓", 0x51: "☒", 0x52: "☑", 0x53: "☒", 0x54: "☒", 0xA3: "☐"},
    "Symbol": {
        0x2B: "+", 0x2D: "-", 0x3C: "<", 0x3D: "=", 0x3E: ">", 0x44: "Δ", 0x57: "Ω", 0x6D: "μ",
        0xA3: "≤", 0xAE: "→", 0xB0: "°", 0xB1: "±", 0xB3: "≥", 0xB4: "×", 0xB8: "÷", 0xB9: "≠",
        0xBB: "≈", 0xD6: "√",
    },
}  # fmt: skip
_PRIVATE_USE = 0xF000
_OPERANDS = {"den": "/{}", "num": "{}", "sub": "_{}", "sup": "^{}", "deg": "{}"}


def in_font(text: str, font: str) -> str:
    if (signs := _SYMBOL_FONTS.get(font)) is None:
        return text
    return "".join(signs.get(ord(each) & ~_PRIVATE_USE, each) for each in text)


def symbol(element: Element) -> str:
    """Return the character of a `w:sym`, or nothing for a picture in an unknown font."""
    code, font = int(element.get("char") or "20", 16), element.get("font", "")
    if font in _SYMBOL_FONTS:
        return _SYMBOL_FONTS[font].get(code & ~_PRIVATE_USE, "")
    return chr(code) if code < _PRIVATE_USE else ""


def form_value(field: Element) -> str:
    """Return the state of a check box or a drop-down list in a legacy form field."""
    if (box := field.find("ffData/checkBox")) is not None:
        is_checked = flag_at(box, "checked")
        if is_checked is None:
            is_checked = flag_at(box, "default")
        return "☒" if is_checked else "☐"
    if (choices := field.find("ffData/ddList")) is not None:
        chosen = number_at(choices, "result")
        if chosen is None:
            chosen = number_at(choices, "default") or 0
        entries = choices.findall("listEntry")
        return entries[chosen].get("val", "") if chosen < len(entries) else ""
    return ""


def formula(element: Element) -> str:
    """Write an equation on one line, such as (a+b)/2."""
    if element.tag == "t":
        return element.text or ""
    if element.tag in ("del", "moveFrom"):
        return ""
    if element.tag == "d":
        inner = (value_at(element, "dPr/sepChr") or ",").join(map(formula, element.findall("e")))
        opening, closing = value_at(element, "dPr/begChr"), value_at(element, "dPr/endChr")
        return f"{opening or '('}{inner}{closing or ')'}"
    text = "".join(map(formula, element))
    if element.tag == "rad":
        return f"√({text})"
    if element.tag == "nary":
        return (value_at(element, "naryPr/chr") or "∫") + text
    if element.tag in _OPERANDS and text:
        return _OPERANDS[element.tag].format(text if text.isalnum() else f"({text})")
    return text
