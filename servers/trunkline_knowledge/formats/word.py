"""DOCX, with its tables, text boxes and content controls, and with tracked changes accepted."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docx
from docx.oxml.ns import qn

from trunkline_knowledge.documents import Contents
from trunkline_knowledge.formats.outline import Outline

_PARAGRAPH, _ROW, _CELL, _TEXT = map(qn, ("w:p", "w:tr", "w:tc", "w:t"))
_MARKS = {qn("w:tab"): "\t", qn("w:br"): "\n\n", qn("w:noBreakHyphen"): "-", _PARAGRAPH: "\n\n"}
_REPEATED = ".//*[local-name() = 'Fallback'] | .//w:moveFrom"


def read(path: Path) -> Contents:
    document: Any = docx.Document(str(path))
    body, outline = document.element.body, Outline()
    for copy in body.xpath(_REPEATED):
        copy.getparent().remove(copy)
    levels = {style.style_id: _style_level(style) for style in document.styles}
    for block in _blocks(body):
        if block.tag == _ROW:
            cells = (" ".join(_text(cell).split()) for cell in block.iterchildren(_CELL))
            outline.paragraph(" | ".join(cells).strip(" |"))
        elif (level := _outline_level(block) or levels.get(block.style)) is not None:
            outline.heading(level, _text(block))
        else:
            outline.paragraph(_text(block))
    return outline.contents()


def _blocks(element: Any) -> Iterator[Any]:
    for child in element:
        if child.tag in (_PARAGRAPH, _ROW):
            yield child
        else:
            yield from _blocks(child)


def _text(element: Any) -> str:
    return "".join(_MARKS.get(part.tag) or part.text or "" for part in element.iter(_TEXT, *_MARKS))


def _style_level(style: Any) -> int | None:
    """Word stores the English name of a built-in style, whatever language it shows."""
    if named := re.fullmatch(r"title|heading (\d)", (style.name or "").lower()):
        return int(named[1] or 0)
    return _outline_level(style.element)


def _outline_level(element: Any) -> int | None:
    stated = element.find(f"{qn('w:pPr')}/{qn('w:outlineLvl')}")
    level = 9 if stated is None else int(stated.get(qn("w:val")))
    return level + 1 if level < 9 else None
