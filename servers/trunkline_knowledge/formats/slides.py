"""PPTX, slide by slide, with tables, diagrams and the speaker's notes."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from trunkline_common.office_package import Relationship
from trunkline_common.typography import raised, struck
from trunkline_knowledge.documents import Contents, Document, Section
from trunkline_knowledge.formats.blocks import Block, Cell, table_blocks
from trunkline_knowledge.formats.numerals import numeral
from trunkline_knowledge.formats.package import DocumentPackage

# An automatic number's type is a format and its punctuation, such as alphaLcParenR.
_FORMATS = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
    "circleNum": "decimalEnclosedCircle",
    "ea1": "chineseCounting",
}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Period": "{}."}
_TRUE = ("1", "true")


def read(path: Path) -> Contents:
    sections: list[Section] = []
    problems: list[str] = []
    with zipfile.ZipFile(path) as archive:
        package = DocumentPackage(archive)
        main = package.main_part("ppt/presentation.xml")
        links = package.links_by_id(main)
        for number, listed in enumerate(package.xml(main).iterfind("sldIdLst/sldId"), 1):
            if link := links.pop(listed.get("r:id", ""), None):
                sections.append(_section(package, link.target, number))
            else:
                problems.append(f"slide {number} is missing from the file")
    return Contents([Document(sections[0].heading if sections else "", sections)], None, problems)


def diagram_blocks(data: Element) -> list[Block]:
    """Return the texts of a SmartArt diagram."""
    return [block for body in data.iterfind("ptLst/pt/t") for block in _paragraphs(body)]


def _section(package: DocumentPackage, name: str, number: int) -> Section:
    slide = package.xml(name)
    blocks = list(_blocks(slide, package, package.links_by_id(name)))
    blocks += _placeholder(package.xml(package.related(name, "notesSlide")), "body")
    heading = " ".join(block.text for block in _placeholder(slide, "title", "ctrTitle"))
    return Section(f"slide {number}", "\n\n".join(block.text for block in blocks), heading)


def _placeholder(slide: Element, *types: str) -> list[Block]:
    for shape in slide.iter("sp"):
        if any(each.get("type") in types for each in shape.iterfind("nvSpPr/nvPr/ph")):
            return [block for body in shape.iterfind("txBody") for block in _paragraphs(body)]
    return []


def _blocks(
    parent: Element, package: DocumentPackage, links: dict[str, Relationship]
) -> Iterator[Block]:
    for child in parent:
        if child.tag == "txBody":
            yield from _paragraphs(child)
        elif child.tag == "tbl":
            yield from table_blocks(list(_cells(row)) for row in child.iterfind("tr"))
        elif child.tag == "relIds" and (link := links.pop(child.get("r:dm", ""), None)):
            yield from diagram_blocks(package.xml(link.target))
        elif child.tag != "Fallback":
            yield from _blocks(child, package, links)


def _cells(row: Element) -> Iterator[Cell]:
    for cell in row.iterfind("tc"):
        if cell.get("hMerge") not in _TRUE and cell.get("vMerge") not in _TRUE:
            blocks = [block for body in cell.iterfind("txBody") for block in _paragraphs(body)]
            yield Cell(blocks, max(int(cell.get("gridSpan", 1)), 1), int(cell.get("rowSpan", 1)))


def _paragraphs(body: Element) -> Iterator[Block]:
    """Yield paragraphs with their numbers. A plain paragraph restarts its level and below."""
    counters: dict[int, int] = {}
    for paragraph in body.iterfind("p"):
        if not (text := "".join(map(_run_text, paragraph))).strip():
            continue
        depth = next((int(each.get("lvl", 0)) for each in paragraph.iterfind("pPr")), 0)
        count = counters.get(depth, 0)
        counters = {level: each for level, each in counters.items() if level < depth}
        if (automatic := paragraph.find("pPr/buAutoNum")) is not None:
            counters[depth] = count + 1
            label = _label(int(automatic.get("startAt", 1)) + count, automatic.get("type", ""))
            text = f"{label} {text}"
        yield Block(text)


def _label(number: int, kind: str) -> str:
    format = next((name for start, name in _FORMATS.items() if kind.startswith(start)), "decimal")
    pattern = next((form for end, form in _PUNCTUATION.items() if kind.endswith(end)), "{}")
    return pattern.format(numeral(number, format))


def _run_text(run: Element) -> str:
    if run.tag == "br":
        return "\n"
    text = run.findtext("t", "")
    for properties in run.iterfind("rPr"):
        if re.match("[1-9]", properties.get("baseline", "")):
            text = raised(text)
        if properties.get("strike", "noStrike") != "noStrike":
            text = struck(text)
    return text
