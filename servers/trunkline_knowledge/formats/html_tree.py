"""Parsing HTML into a tree, even with missing end tags. It also accepts Confluence's XML.

`web_pages.parse_html` does not fit here: lxml's HTML parser drops Confluence's CDATA sections.
"""

import html
import re
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, TreeBuilder

MAX_DEPTH = 150
"""Deeper elements are closed as soon as they open. Their text is kept."""

# Python's parser treats these differently from one version to the next.
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|<!\[(?:[^<>]*>)?", re.DOTALL)
# A comment, such as Word's `<!--[if mso]>…<![endif]-->`, or a script may contain the same markers.
_SECTIONS = re.compile(
    r"(?P<comment><!--.*?(?:-->|\Z))"
    r"|(?P<script><script[\s>].*?(?=</script|\Z))"
    f"|{_CDATA.pattern}",
    re.DOTALL | re.IGNORECASE,
)
_VOID = frozenset(
    {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr"}
)
_CELLS = frozenset({"td", "th"})
_GROUPS = frozenset({"thead", "tbody", "tfoot"})
_TABLE_PARTS = _CELLS | _GROUPS | {"tr", "table", "caption"}
_HEADINGS = frozenset(f"h{level}" for level in range(1, 7))
_PARAGRAPH_ENDS = _HEADINGS | {"p", "div", "ul", "ol", "dl", "pre", "table"}
_CONTAINERS = _TABLE_PARTS | {"noscript", "template", "ac:rich-text-body", "ac:task-body"}
# For each start tag: the open elements that it closes, and those at which the search stops.
_IMPLIED_ENDS: dict[str, tuple[frozenset[str], frozenset[str]]] = {
    **dict.fromkeys(_PARAGRAPH_ENDS, (frozenset({"p"}), _CONTAINERS)),
    **dict.fromkeys(_HEADINGS, (_HEADINGS | {"p"}, _CONTAINERS)),
    **dict.fromkeys(_CELLS, (_CELLS, frozenset({"table"}))),
    **dict.fromkeys(_GROUPS, (_TABLE_PARTS - {"table"}, frozenset({"table"}))),
    **dict.fromkeys(("dt", "dd"), (frozenset({"dt", "dd"}), _CONTAINERS | {"dl"})),
    "tr": (_CELLS | {"tr", "caption"}, frozenset({"table"})),
    "li": (frozenset({"li"}), _CONTAINERS | {"ul", "ol"}),
    "option": (frozenset({"option"}), frozenset({"select"})),
}


def parse(page: str) -> Element:
    parser = _Parser()
    parser.feed(_escape_unclosed(_SECTIONS.sub(_escape_cdata, page)))
    parser.close()
    return parser.root()


def _escape_unclosed(page: str) -> str:
    """Escape comments and tags that never end. Each would cost a scan of the whole page."""
    for start, end in (("<!--", "-->"), ("<", ">")):
        closed, last_end, rest = page.rpartition(end)
        page = closed + last_end + rest.replace(start, html.escape(start))
    return page


def _escape_cdata(section: re.Match[str]) -> str:
    if section["comment"]:
        return section[0]
    return _CDATA.sub(lambda found: html.escape(found[1] or "", quote=False), section[0])


class _Parser(HTMLParser):
    """A tree builder that supplies the end tags which HTML lets an author leave out."""

    def __init__(self) -> None:
        super().__init__()
        self._builder = TreeBuilder()
        self._builder.start("root", {})
        self._open: list[str] = []

    def root(self) -> Element:
        self._close_from(0)
        return self._builder.end("root")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _IMPLIED_ENDS:
            ended, limits = _IMPLIED_ENDS[tag]
            self._close_from(min(self._open_depths(ended, limits), default=len(self._open)))
        self._builder.start(tag, {name: value or "" for name, value in attrs})
        if tag in _VOID or (len(self._open) >= MAX_DEPTH and tag not in ("script", "style")):
            self._builder.end(tag)
        else:
            self._open.append(tag)

    def handle_endtag(self, tag: str) -> None:
        if self._open and self._open[-1] == tag:
            self._close_from(len(self._open) - 1)
            return
        # A stray end tag in a cell does not end the table.
        limits = frozenset({"table"}) if tag in _TABLE_PARTS else _CELLS
        if depths := self._open_depths(_HEADINGS if tag in _HEADINGS else frozenset({tag}), limits):
            self._close_from(depths[0])

    def handle_data(self, data: str) -> None:
        self._builder.data(data)

    def _open_depths(self, tags: frozenset[str], limits: frozenset[str]) -> list[int]:
        """Return the depths at which these tags are open, innermost first."""
        depths: list[int] = []
        for at in reversed(range(len(self._open))):
            if self._open[at] in tags:
                depths.append(at)
            if self._open[at] in limits:
                break
        return depths

    def _close_from(self, depth: int) -> None:
        while len(self._open) > depth:
            self._builder.end(self._open.pop())
