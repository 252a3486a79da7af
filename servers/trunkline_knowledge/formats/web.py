"""HTML: what a reader sees, without scripts and menus."""

import re
from html.parser import HTMLParser
from pathlib import Path

from trunkline_knowledge.documents import Contents
from trunkline_knowledge.formats.outline import Outline
from trunkline_knowledge.formats.plain import text_of
from trunkline_knowledge.tidying import tidy

_UNSEEN = frozenset({"script", "style", "template", "noscript", "svg", "nav", "select"})
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = re.compile(
    "p|div|li|ul|ol|dl|dt|dd|table|tr|caption|pre|blockquote|section|article|aside|header|footer"
    "|main|figure|figcaption|details|summary|address|form|br|hr|body"
)


def read(path: Path) -> Contents:
    page = _Page()
    page.feed(text_of(path))
    page.close()
    page.end_block()
    return page.outline.contents(page.title)


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.outline, self.title = Outline(), ""
        self._pieces: list[str] = []
        self._unseen: list[str] = []
        self._inside = ""
        """A heading, `pre`, `title` or a table's row: each is one block, whatever it holds."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _UNSEEN:
            self._unseen.append(tag)
        elif self._unseen:
            return
        elif tag in _HEADINGS or tag in ("pre", "title", "tr"):
            self.end_block()
            self._inside = tag
        elif tag in ("td", "th") and any(map(str.strip, self._pieces)):
            self._pieces.append(" | ")
        elif _BLOCKS.fullmatch(tag):
            self._break()

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            if tag in self._unseen:
                while self._unseen.pop() != tag:
                    pass
        elif tag in (self._inside, "table") or tag in _HEADINGS:
            self.end_block()
        elif _BLOCKS.fullmatch(tag) and self._inside != "pre":
            self._break()

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._pieces.append(data)

    def end_block(self) -> None:
        text = "".join(self._pieces)
        if self._inside != "pre":
            text = " ".join(tidy(text).split())
        if self._inside == "title":
            self.title = self.title or text
        elif self._inside in _HEADINGS:
            self.outline.heading(_HEADINGS[self._inside], text.rstrip("¶ "))
        else:
            self.outline.paragraph(text)
        self._pieces, self._inside = [], ""

    def _break(self) -> None:
        if self._inside:
            self._pieces.append("\n" if self._inside == "pre" else "\n\n")
        else:
            self.end_block()
