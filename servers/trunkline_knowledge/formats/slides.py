"""PPTX, slide by slide, with tables and the speaker's notes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pptx import Presentation

from trunkline_knowledge.documents import Contents, Document, Section


def read(path: Path) -> Contents:
    deck: Any = Presentation(str(path))
    sections: list[Section] = []
    for number, slide in enumerate(deck.slides, 1):
        blocks = list(_texts(slide.shapes))
        if slide.has_notes_slide and slide.notes_slide.notes_text_frame:
            blocks.append(slide.notes_slide.notes_text_frame.text)
        heading = getattr(slide.shapes.title, "text", "")
        sections.append(Section(f"slide {number}", "\n\n".join(blocks), heading))
    return Contents([Document(sections[0].heading if sections else "", sections)])


def _texts(shapes: Any) -> Iterator[str]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _texts(shape.shapes)
        elif shape.has_text_frame:
            yield from (paragraph.text for paragraph in shape.text_frame.paragraphs)
        elif getattr(shape, "has_table", False):
            yield from (" | ".join(cell.text for cell in row.cells) for row in shape.table.rows)
