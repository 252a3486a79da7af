"""The text layer of a PDF, page by page."""

from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any

from trunkline_knowledge.documents import Contents, Document, Section

_pdfium: Any = import_module("pypdfium2")


def read(path: Path) -> Contents:
    sections: list[Section] = []
    scanned: list[str] = []
    with closing(_pdfium.PdfDocument(path)) as pdf:
        for number, page in enumerate(pdf, 1):
            with closing(page), closing(page.get_textpage()) as layer:
                if (text := layer.get_text_range()).strip():
                    sections.append(Section(f"page {number}", text))
                elif any(page.get_objects([_pdfium.raw.FPDF_PAGEOBJ_IMAGE])):
                    scanned.append(str(number))
    if not sections:
        return Contents(problems=["has no text, so it is probably a scan; run OCR on it first"])
    problems = [f"no text on page {', '.join(scanned)}, probably a scan"] if scanned else []
    # The title in a PDF's properties is too often that of the template it was made from.
    return Contents([Document("", sections)], problems=problems)
