"""The text of a PDF and of its filled form, page by page."""

import logging
import re
from collections.abc import Sequence
from contextlib import closing
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

from trunkline_knowledge.cleanup import CHINESE_OR_JAPANESE
from trunkline_knowledge.documents import Contents, Document, Section
from trunkline_knowledge.formats.pdf_characters import raw
from trunkline_knowledge.formats.pdf_forms import insert_fields, read_fields
from trunkline_knowledge.formats.pdf_fragments import BROKEN_WORD, read_fragments
from trunkline_knowledge.formats.pdf_hyphens import ends_in_broken_code, resolve_hyphens
from trunkline_knowledge.formats.pdf_layout import Line, order_lines

_pdfium: Any = import_module("pypdfium2")
# For a form with an XFA copy, pypdfium2 advises another build. We can read the fields anyway.
logging.getLogger("pypdfium2").setLevel(logging.ERROR)

MAX_STAMP_CHARS = 60
"""A scan may carry this much real text: a page number, or the scanner's name."""

_MIN_OUTLINES = 50
_CHINESE = re.compile(f"[{CHINESE_OR_JAPANESE}，、。]")
_UNMAPPED = re.compile("[\x00\x01\x03-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_FILL_IN_LINE = re.compile("_{3,}")


def read(path: Path) -> Contents:
    texts: dict[int, str] = {}
    scanned: list[str] = []
    garbled: list[str] = []
    with closing(_pdfium.PdfDocument(path)) as pdf:
        if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
            return Contents(problems=["is an XFA form, which is not read; print it to a new PDF"])
        if pdf.get_formtype() != raw.FORMTYPE_NONE:
            pdf.init_forms()
        for number, page in enumerate(pdf, 1):
            with closing(page):
                text = _page_text(page, pdf.formenv)
                if _is_scan(page, text):
                    scanned.append(str(number))
            if 2 * len(_UNMAPPED.findall(text)) > len("".join(text.split())):
                garbled.append(str(number))
            elif text.strip():
                texts[number] = text
    if not texts and not garbled:
        return Contents(problems=["has no text, so it is probably a scan; run OCR on it first"])
    problems: list[str] = []
    if scanned:
        problems.append(f"no text on page {', '.join(scanned)}, probably a scan")
    if garbled:
        problems.append(f"the fonts on page {', '.join(garbled)} name no characters; run OCR on it")
    pages = zip(texts, resolve_hyphens(list(texts.values())), strict=True)
    sections = [Section(f"page {number}", text) for number, text in pages]
    # The title in a PDF's properties is too often that of the template it was made from.
    return Contents([Document("", sections)], problems=problems)


def _page_text(page: Any, form: Any) -> str:
    with closing(page.get_textpage()) as layer:
        fragments, rotation = read_fragments(layer)
    lines = order_lines(fragments)
    if fields := read_fields(page, form, rotation):
        return _FILL_IN_LINE.sub("", _join_lines(insert_fields(lines, fields))).replace("  ", " ")
    return _join_lines(lines)


def _join_lines(lines: Sequence[Line]) -> str:
    """Join lines. Chinese wraps with no space, so a line that did not wrap ends a paragraph."""
    texts = [_line_text(line) for line in lines]
    pieces = texts[:1]
    for at, (before, after) in enumerate(pairwise(texts)):
        if before.endswith(BROKEN_WORD) or ends_in_broken_code(before):
            pieces.append(after)
        elif before.endswith("-") and before[-2:-1].isalpha() and after[:1].islower():
            pieces[-1:] = [before[:-1], BROKEN_WORD, after]
        elif _CHINESE.match(before[-1:]) and _CHINESE.match(after) and not _wraps(lines, at):
            pieces += ["\n\n", after]
        else:
            pieces += ["\n", after]
    return "".join(pieces)


def _line_text(line: Line) -> str:
    text = line[0].text
    for before, after in pairwise(line):
        is_as_drawn = before.line == after.line >= 0 and before.order + 1 == after.order
        if not is_as_drawn:
            text = text.rstrip().replace(BROKEN_WORD, "-") + " "
        text += after.text
    return text.rstrip()


def _wraps(lines: Sequence[Line], at: int) -> bool:
    """Whether the line continues: it is not a table row, and is as long as those around it."""
    line, box = lines[at], lines[at][-1].box
    following = lines[at + 1]
    if box.height > 3 * box.width or len(line[0].text) == 1 == len(following[0].text):
        return True  # vertical text
    if following[0].box.top < box.middle or (len(line) > 1 and len(following) > 1):
        return False
    near = (each[-1].box for each in lines[max(at - 2, 0) : at + 3] if len(each) == 1)
    edges = [each.right for each in near if each.left < box.right]
    return box.right > max(edges, default=0) - 2.5 * box.height


def _is_scan(page: Any, text: str) -> bool:
    """Whether the page is a scan, or has letters that were converted to outlines."""
    if len(text.strip()) > MAX_STAMP_CHARS:
        return False
    images = list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    if not text.strip():
        outlines = sum(1 for _ in page.get_objects([raw.FPDF_PAGEOBJ_PATH]))
        return bool(images) or outlines >= _MIN_OUTLINES
    bounds = (image.get_bounds() for image in images)
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return covered > 0.7 * page.get_width() * page.get_height()
