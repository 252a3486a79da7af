"""HTML and wiki pages: what a reader sees, without scripts and menus."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from trunkline_common.errors import TrunklineError
from trunkline_common.typography import raised, struck
from trunkline_common.web_pages import detect_page_encoding
from trunkline_knowledge.cleanup import clean_text
from trunkline_knowledge.documents import Contents
from trunkline_knowledge.formats import confluence, html_tree
from trunkline_knowledge.formats.blocks import Block, Cell, table_blocks
from trunkline_knowledge.formats.numerals import numeral
from trunkline_knowledge.formats.outline import document_of

_HIDDEN_TAGS = frozenset(
    {"title", "style", "template", "noscript", "svg", "nav", "del", "rt", "rp", "annotation"}
)
# The navigation that Confluence and MediaWiki put in an exported page.
_MENUS = frozenset({"breadcrumb-section", "toc-macro", "mw-editsection", "mw-jump-link"})
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCK_TAG = re.compile(
    "p|div|li|ul|dl|dt|dd|tr|td|th|caption|blockquote|section|article|aside|header|footer"
    "|main|figure|figcaption|details|summary|address|form|fieldset|legend|center|br|hr|body"
)
# By a list's `type`, or by its style.
_LIST_FORMATS = {
    **dict.fromkeys(("a", "lower-alpha", "lower-latin"), "lowerLetter"),
    **dict.fromkeys(("A", "upper-alpha", "upper-latin"), "upperLetter"),
    **dict.fromkeys(("i", "lower-roman"), "lowerRoman"),
    **dict.fromkeys(("I", "upper-roman"), "upperRoman"),
    **dict.fromkeys(("cjk-ideographic", "simp-chinese-informal"), "chineseCounting"),
    **dict.fromkeys(("none", "disc", "circle", "square"), None),
    "decimal-leading-zero": "decimalZero",
}
_LIST_STYLE = re.compile(r"list-style(?:-type)?\s*:\s*(?:(?:in|out)side\s+)?([a-z-]+)")
_RAISED = re.compile(r"vertical-align\s*:\s*super")
_STRUCK = re.compile(r"text-decoration[^;]{0,40}line-through")


def read(path: Path) -> Contents:
    return contents_of_page(read_page(path))


def read_page(path: Path) -> str:
    if (page := decode_page(path.read_bytes())) is None:
        raise TrunklineError("is not text")
    return page


def decode_page(data: bytes, charset: str | None = None) -> str | None:
    """Decode a page, or return None if it is not text. `charset` is from its MIME part."""
    if (codec := detect_page_encoding(data, charset)) is None:
        return None
    page = data.decode(codec, "replace").removeprefix("\ufeff")
    return page.replace("\r\n", "\n").replace("\r", "\n")


def contents_of_page(page: str) -> Contents:
    root = html_tree.parse(page)
    icons = {title for picture in root.iter("svg") for title in picture.iter("title")}
    title = next((each.text or "" for each in root.iter("title") if each not in icons), "")
    blocks, problems = _blocks_of_root(root), list[str]()
    if any("\ufffd" in block.text for block in blocks):
        problems.append("some of its bytes do not fit its character set, and read as \ufffd")
    return Contents([document_of(blocks, title)], problems=problems)


def blocks_of_page(page: str) -> list[Block]:
    return _blocks_of_root(html_tree.parse(page))


def _blocks_of_root(root: Element) -> list[Block]:
    confluence.expand(root)
    return _blocks_in(root)


def _blocks_in(element: Element) -> list[Block]:
    builder = _BlockBuilder()
    builder.add_children(element)
    builder.end_block()
    return builder.blocks


class _BlockBuilder:
    """Collects the blocks of one element, and the text of the block that is still open."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._pieces: list[str] = []
        self._label = ""
        """A list item's number, which goes before its first block."""

    def add_children(self, element: Element) -> None:
        self._pieces.append(element.text or "")
        for child in element:
            self._add(child)
            self._pieces.append(child.tail or "")

    def end_block(self) -> None:
        text = "".join(self._pieces)
        self._pieces = []
        if text.strip():
            self._append(Block(" ".join(clean_text(text).split())))

    def _add(self, element: Element) -> None:
        tag, classes = element.tag, element.get("class", "").split()
        if tag in _HIDDEN_TAGS or not _MENUS.isdisjoint([*classes, element.get("id")]):
            return
        if (replacement := _replacement_text(element, classes)) is not None:
            self._pieces.append(replacement)
        elif tag in _HEADINGS:
            text = " ".join(block.text for block in _blocks_in(element))
            self._add_blocks(Block(text.rstrip("¶ "), _HEADINGS[tag]))
        elif tag in ("pre", "script"):
            self._add_blocks(Block(_code_in(element), is_code=True))
        elif tag == "table":
            self._add_table(element)
        elif tag == "ol":
            self._add_list(element)
        elif tag in ("s", "strike") or _STRUCK.search(element.get("style", "")):
            self._add_struck(element)
        elif tag == "sup" or (tag == "span" and _RAISED.search(element.get("style", ""))):
            self._add_raised(element)
        elif _BLOCK_TAG.fullmatch(tag):
            self.end_block()
            self.add_children(element)
            self.end_block()
        else:
            self.add_children(element)

    def _add_struck(self, element: Element) -> None:
        inner = _BlockBuilder()
        inner.add_children(element)
        if inner.blocks or _BLOCK_TAG.fullmatch(element.tag):
            inner.end_block()
            self._add_blocks(*(replace(block, text=struck(block.text)) for block in inner.blocks))
        else:
            self._pieces.append(struck("".join(inner._pieces)))

    def _add_raised(self, element: Element) -> None:
        """A superscript that was never closed contains whole paragraphs. Those are not raised."""
        inner = _BlockBuilder()
        inner.add_children(element)
        if inner.blocks:
            inner.end_block()
            self._add_blocks(*inner.blocks)
        else:
            self._pieces.append(raised("".join(inner._pieces)))

    def _add_table(self, table: Element) -> None:
        """Add a table, after any text outside its cells. A row span ends with its row group."""
        groups: list[list[list[Cell]]] = [[]]
        self.end_block()
        self._collect_rows(table, groups)
        self._add_blocks(*(block for rows in groups for block in table_blocks(rows)))

    def _collect_rows(self, parent: Element, groups: list[list[list[Cell]]]) -> None:
        self._pieces.append(parent.text or "")
        for child in parent:
            if child.tag in ("td", "th"):
                if not groups[-1]:
                    groups[-1].append([])
                groups[-1][-1].append(_cell(child))
            elif child.tag in ("tr", "thead", "tbody", "tfoot", "form"):
                if child.tag == "tr":
                    groups[-1].append([])
                elif child.tag != "form":
                    groups.append([])
                self._collect_rows(child, groups)
            else:
                self._add(child)
            self._pieces.append(child.tail or "")

    def _add_list(self, items: Element) -> None:
        self.end_block()
        style = _LIST_STYLE.search(items.get("style", "").lower())
        format = _LIST_FORMATS.get(style[1] if style else items.get("type", ""), "decimal")
        number, step = _number(items, "start", 1), 1
        if "reversed" in items.attrib:
            number, step = _number(items, "start", len(items.findall("li"))), -1
        self._pieces.append(items.text or "")
        for item in items:
            if item.tag == "li" and format:
                self.end_block()
                number = _number(item, "value", number)
                self._label += f"{numeral(number, format)}. "
                number += step
            self._add(item)
            self._label = ""
            self._pieces.append(item.tail or "")
        self.end_block()

    def _add_blocks(self, *blocks: Block) -> None:
        self.end_block()
        for block in blocks:
            self._append(block)

    def _append(self, block: Block) -> None:
        if block.text.strip():
            self.blocks.append(replace(block, text=self._label + block.text))
            self._label = ""


def _replacement_text(element: Element, classes: list[str]) -> str | None:
    """Return the text of an element that is not shown as its content, or else None."""
    match element.tag:
        case "script" if element.get("type") != "syntaxhighlighter":
            return ""
        case "select":
            options = element.iter("option")
            return " ".join(each.text or "" for each in options if "selected" in each.attrib)
        case "input" if element.get("type") in ("checkbox", "radio"):
            return "☒ " if "checked" in element.attrib else "☐ "
        case "img" if "emoticon" in classes or "emoji" in classes:
            return element.get("alt", "")
        case "time" if not len(element) and not element.text:
            return element.get("datetime", "")
        case "ul" if "inline-task-list" in classes:
            for task in element:
                box = "☒ " if "checked" in task.get("class", "").split() else "☐ "
                task.text = box + (task.text or "")
            return None
        case _:
            return None


def _code_in(element: Element) -> str:
    """Older Confluence exports keep a code macro in a script, which the parser leaves escaped."""
    if element.tag == "script":
        return html.unescape(element.text or "")
    return "".join(_code_pieces(element))


def _code_pieces(element: Element) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if _BLOCK_TAG.fullmatch(child.tag):
            yield "\n"
        if child.tag not in _HIDDEN_TAGS and child.tag != "script":
            yield from _code_pieces(child)
        yield child.tail or ""


def _cell(element: Element) -> Cell:
    columns = _number(element, "colspan", 1) or 1
    # A span of 0 reaches to the end of the group.
    return Cell(_blocks_in(element), columns, _number(element, "rowspan", 1) or 2**31)


def _number(element: Element, name: str, default: int) -> int:
    digits = re.match(r"\s*([0-9]{1,9})", element.get(name, ""))
    return int(digits[1]) if digits else default
