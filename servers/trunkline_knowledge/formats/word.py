"""DOCX as Word shows it, with its automatic numbers and with tracked changes accepted."""

import io
import zipfile
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element

from trunkline_common.typography import join_with_strikethrough, raised
from trunkline_knowledge.documents import Contents, Section
from trunkline_knowledge.formats import word_symbols
from trunkline_knowledge.formats.blocks import Block, Cell, repeated_blocks, table_blocks
from trunkline_knowledge.formats.outline import document_of
from trunkline_knowledge.formats.package import DocumentPackage, flag_at, number_at, value_at
from trunkline_knowledge.formats.slides import diagram_blocks
from trunkline_knowledge.formats.web import blocks_of_page
from trunkline_knowledge.formats.web_archive import extract_page
from trunkline_knowledge.formats.word_lists import Numbering, Styles

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n\n", "cr": "\n\n", "noBreakHyphen": "-"}
# Deleted text, properties, and the pronunciation above Chinese or Japanese characters.
_NOT_SHOWN = frozenset({"del", "moveFrom", "pPr", "rPr", "sdtPr", "sectPr", "rt"})
_NOTES = {"footnoteReference": "footnotes", "endnoteReference": "endnotes"}
_PLACEHOLDER = "sdtPr/showingPlcHdr"
_MAIN = "word/document.xml"
# In twentieths of a point.
_MIN_COLUMN_WIDTH = 200


def read(path: Path) -> Contents:
    with zipfile.ZipFile(path) as archive:
        document = _DocumentReader(DocumentPackage(archive))
        blocks = document.body()
        margins = "\n\n".join(document.headers_and_footers())
    extra = [Section("header and footer", margins)] if margins else []
    return Contents([document_of(blocks, extra=extra)], problems=document.problems)


@dataclass(slots=True)
class _Paragraph:
    """A paragraph that is being read: (text, is_struck) pieces, and the blocks that follow it."""

    pieces: list[tuple[str, bool]] = field(default_factory=list[tuple[str, bool]])
    attached: list[Block] = field(default_factory=list[Block])
    """Its text boxes and footnotes."""

    @property
    def text(self) -> str:
        return join_with_strikethrough(self.pieces)


class _DocumentReader:
    """A reader that makes one pass over a document, in reading order."""

    def __init__(self, package: DocumentPackage) -> None:
        self._package, self._main = package, package.main_part(_MAIN)
        self._links = package.links_by_id(self._main)
        self._root = package.xml(self._main)
        _clear_stale_placeholder_flags(self._root, self._part("glossaryDocument"))
        self._styles = Styles(self._part("styles"))
        self._numbering = Numbering(self._part("numbering"), self._styles)
        self._notes = {
            (reference, note.get("id")): note
            for reference, kind in _NOTES.items()
            for note in self._part(kind)
        }
        self._note_count = 0
        self._in_field_code: list[bool] = []
        self.problems: list[str] = []

    def body(self) -> list[Block]:
        return self._blocks(self._root)

    def headers_and_footers(self) -> list[str]:
        """They often hold a policy's version and date. A bare page number is left out."""
        texts: dict[str, None] = {}
        for reference in self._root.iterfind(".//sectPr/*"):
            link = self._links.pop(reference.get("r:id", ""), None)
            if link and link.kind in ("header", "footer"):
                blocks = self._blocks(self._package.xml(link.target))
                texts |= dict.fromkeys(block.text.strip() for block in blocks)
        return [text for text in texts if any(map(str.isalpha, text))]

    def _part(self, kind: str) -> Element:
        return self._package.xml(self._package.related(self._main, kind) or f"word/{kind}.xml")

    def _blocks(self, parent: Element) -> list[Block]:
        blocks: list[Block] = []
        outer, self._in_field_code = self._in_field_code, []
        paragraph = _Paragraph()
        for element in _visible_elements(parent, "p", "tbl", "altChunk"):
            if element.tag == "p":
                self._add_inline(element, element, paragraph)
                # A field that a generator never ended must not hide the rest of the document.
                self._in_field_code.clear()
                if _is_joined_to_next(element, paragraph):
                    continue
            blocks += self._finish(element, paragraph)
            paragraph = _Paragraph()
            if element.tag == "tbl":
                blocks += table_blocks(self._rows(element))
            elif element.tag == "altChunk":
                blocks += self._inserted_file(element)
        blocks += self._finish(Element("p"), paragraph)
        self._in_field_code = outer
        return blocks

    def _finish(self, element: Element, paragraph: _Paragraph) -> list[Block]:
        """An empty paragraph takes a number too, unless it only ends a section."""
        text = paragraph.text
        if not text.strip() and element.find("pPr/sectPr") is not None:
            return paragraph.attached
        text = self._numbering.next_label(element) + text
        if not text.strip():
            return paragraph.attached
        return [Block(text, self._styles.heading_level(element)), *paragraph.attached]

    def _rows(self, table: Element) -> Iterator[list[Cell]]:
        above: dict[int, list[Block]] = {}
        narrow_columns = _narrow_columns(table)
        for row in _visible_elements(table, "tr"):
            if row.find("trPr/del") is not None:
                continue
            column = max(number_at(row, "trPr/gridBefore") or 0, 0)
            indent = _count_visible_columns(0, column, narrow_columns)
            cells = [Cell([], indent)] if indent else []
            for cell in _visible_elements(row, "tc"):
                if cell.find("tcPr/cellDel") is not None:
                    continue
                merge = cell.find("tcPr/vMerge")
                span = max(number_at(cell, "tcPr/gridSpan") or 1, 1)
                columns = max(_count_visible_columns(column, span, narrow_columns), 1)
                if merge is not None and merge.get("val") != "restart" and column in above:
                    cells.append(Cell(above[column], columns))
                else:
                    cells.append(Cell(self._blocks(cell), columns))
                    above[column] = repeated_blocks(cells[-1].blocks)
                column += span
            yield cells

    def _add_inline(self, parent: Element, owner: Element, paragraph: _Paragraph) -> None:
        """`owner` is the `w:p`, whose style its runs inherit."""
        for element in _visible_elements(parent, "r", "oMath", "txbxContent", "relIds"):
            if element.tag == "r":
                self._add_run(element, owner, paragraph)
            elif element.tag == "oMath":
                paragraph.pieces.append((word_symbols.formula(element), False))
            elif element.tag == "txbxContent":
                paragraph.attached += self._blocks(element)
            elif link := self._links.pop(element.get("r:dm", ""), None):
                paragraph.attached += diagram_blocks(self._package.xml(link.target))

    def _add_run(self, run: Element, owner: Element, paragraph: _Paragraph) -> None:
        holders = [
            run,
            *self._styles.chain(value_at(run, "rPr/rStyle")),
            *self._styles.chain(value_at(owner, "pPr/pStyle")),
        ]
        formats = [each for holder in holders if (each := holder.find("rPr")) is not None]
        is_hidden = _is_on(formats, "vanish")
        is_struck = _is_on(formats, "strike") or _is_on(formats, "dstrike")
        for element in run:
            text = ""
            if element.tag == "fldChar":
                text = self._read_field_char(element)
            elif is_hidden or any(self._in_field_code) or element.tag in _NOT_SHOWN:
                continue
            elif element.tag == "t":
                text = _apply_formats(element.text or "", formats)
            elif element.tag == "sym":
                text = word_symbols.symbol(element)
            elif element.tag in _CHARACTERS:
                text = _CHARACTERS[element.tag]
            elif element.tag in _NOTES:
                text = self._attach_note(element, paragraph)
            else:
                self._add_inline(element, owner, paragraph)
            if text and not is_hidden:
                paragraph.pieces.append((text, is_struck))

    def _read_field_char(self, field_char: Element) -> str:
        """A field is its code and then its result, and either may hold other fields."""
        kind = field_char.get("fldCharType")
        if kind == "begin":
            self._in_field_code.append(True)
            return word_symbols.form_value(field_char)
        if self._in_field_code:
            self._in_field_code.pop()
            if kind == "separate":
                self._in_field_code.append(False)
        return ""

    def _attach_note(self, reference: Element, paragraph: _Paragraph) -> str:
        """Put a note right after its paragraph, so that a condition is cited with its rule."""
        if (note := self._notes.pop((reference.tag, reference.get("id")), None)) is None:
            return ""
        self._note_count += 1
        marker = f"[{self._note_count}]"
        text = " ".join(block.text.strip() for block in self._blocks(note))
        paragraph.attached.append(Block(f"{marker} {text}"))
        return marker

    def _inserted_file(self, chunk: Element) -> list[Block]:
        """Generators, such as a wiki's export, leave whole files for Word to convert."""
        if link := self._links.pop(chunk.get("r:id", ""), None):
            data = self._package.read(link.target)
            if link.target.endswith((".docx", ".docm", ".dotx")):
                with zipfile.ZipFile(io.BytesIO(data)) as archive:
                    return _DocumentReader(DocumentPackage(archive)).body()
            if page := extract_page(data):
                return blocks_of_page(page)
        self.problems.append("an inserted file in it is not read; save it again in Word")
        return []


def _narrow_columns(table: Element) -> list[int]:
    """Where the borders of two rows almost meet, Word's grid has a column too narrow for text."""
    widths = (each.get("w", "") for each in table.iterfind("tblGrid/gridCol"))
    known = {at: int(width) for at, width in enumerate(widths) if width.isdecimal()}
    narrow = [at for at, width in known.items() if width < _MIN_COLUMN_WIDTH]
    # Some generators give every column a token width, and leave the layout to Word.
    return narrow if len(narrow) < len(known) else []


def _count_visible_columns(first: int, span: int, narrow_columns: list[int]) -> int:
    return span - (bisect_left(narrow_columns, first + span) - bisect_left(narrow_columns, first))


def _clear_stale_placeholder_flags(root: Element, glossary: Element) -> None:
    """A program that fills a template often leaves a control marked as showing its placeholder."""
    placeholders = {
        value_at(part, "docPartPr/name"): _words(part)
        for part in glossary.iterfind("docParts/docPart")
    }
    for control in root.iter("sdt"):
        if (flag := control.find(_PLACEHOLDER)) is not None:
            placeholder = placeholders.get(value_at(control, "sdtPr/placeholder/docPart"))
            if placeholder and placeholder != _words(control):
                flag.set("val", "0")


def _words(element: Element) -> list[str]:
    return "".join(each.text or "" for each in element.iter("t")).split()


def _visible_elements(parent: Element, *tags: str) -> Iterator[Element]:
    """Yield the nearest descendants with these tags that are part of the visible text."""
    if parent.tag == "AlternateContent":
        # The same content, once for each kind of reader.
        forms = (list(_visible_elements(form, *tags)) for form in parent)
        yield from next(filter(None, forms), ())
        return
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag == "sdt" and flag_at(child, _PLACEHOLDER):
            # "Click here to enter text" is not content, but a cell must keep its position.
            yield from (Element("tc") for _ in child.iterfind("sdtContent/tc") if "tc" in tags)
        elif child.tag not in _NOT_SHOWN:
            yield from _visible_elements(child, *tags)


def _is_joined_to_next(element: Element, paragraph: _Paragraph) -> bool:
    """Whether the mark at the paragraph's end is deleted, or hidden with all its text."""
    if (mark := element.find("pPr/rPr")) is None:
        return False
    is_deleted = mark.find("del") is not None or mark.find("moveFrom") is not None
    return is_deleted or (bool(flag_at(mark, "vanish")) and not paragraph.pieces)


def _is_on(formats: list[Element], name: str) -> bool:
    flags = (flag_at(each, name) for each in formats)
    return next((flag for flag in flags if flag is not None), False)


def _apply_formats(text: str, formats: list[Element]) -> str:
    if not formats:
        return text
    if (fonts := formats[0].find("rFonts")) is not None:
        text = word_symbols.in_font(text, fonts.get("ascii", ""))
    is_raised = any(value_at(each, "vertAlign") == "superscript" for each in formats)
    return raised(text) if is_raised else text
