"""Headings and paragraphs, gathered into sections."""

from collections.abc import Iterable, Sequence

from trunkline_knowledge.cleanup import clean_label
from trunkline_knowledge.documents import Document, Section
from trunkline_knowledge.formats.blocks import Block


class Outline:
    """A document that is being built: each heading begins a section."""

    def __init__(self) -> None:
        self._sections: list[Section] = []
        self._open_headings: dict[int, str] = {}
        self._blocks: list[str] = []
        self._has_body = False
        self._title = ""

    def add_heading(self, level: int, text: str) -> None:
        """Start a section. A heading with no text under it goes at the top of the next one."""
        if not text.strip():
            return
        if self._has_body:
            self._end_section()
        self._open_headings = {at: name for at, name in self._open_headings.items() if at < level}
        self._open_headings[level] = clean_label(text, 120)
        self._blocks.append(text.strip())
        if level <= 1:
            self._title = self._title or text

    def add_paragraph(self, text: str) -> None:
        if text.strip():
            self._blocks.append(text.strip("\n"))
            self._has_body = True

    def document(self, title: str = "", extra: Sequence[Section] = ()) -> Document:
        """Finish the document. The default title is the first top-level heading."""
        self._end_section()
        return Document(title.strip() or self._title, [*self._sections, *extra])

    def _end_section(self) -> None:
        path = " > ".join(self._open_headings.values())
        self._sections.append(Section(path, "\n\n".join(self._blocks), path))
        self._blocks, self._has_body = [], False


def document_of(
    blocks: Iterable[Block], title: str = "", extra: Sequence[Section] = ()
) -> Document:
    outline = Outline()
    for block in blocks:
        if block.level is None:
            outline.add_paragraph(block.text)
        else:
            outline.add_heading(block.level, block.text)
    return outline.document(title, extra)
