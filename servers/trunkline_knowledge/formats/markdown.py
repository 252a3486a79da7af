"""Markdown. The text stays as it was written, so that commands and tables survive."""

import re
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

from trunkline_knowledge.documents import Contents
from trunkline_knowledge.formats.outline import Outline
from trunkline_knowledge.formats.plain import read_text

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n([\w-]+:.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
_TITLE = re.compile(r"^title:(.*)", re.MULTILINE | re.IGNORECASE)
_PARSER = MarkdownIt().disable("inline")


def read(path: Path) -> Contents:
    text, title, outline = read_text(path), "", Outline()
    if front := _FRONT_MATTER.match(text):
        text = text[front.end() :]
        if title_line := _TITLE.search(front[1]):
            title = title_line[1].strip(" \t\"'")
        outline.add_paragraph(_TITLE.sub("", front[1]))
    lines, next_line = text.split("\n"), 0
    for token, inner in pairwise(_PARSER.parse(text)):
        if token.type == "heading_open" and token.map:
            outline.add_paragraph("\n".join(lines[next_line : token.map[0]]))
            outline.add_heading(int(token.tag[1]), inner.content)
            next_line = token.map[1]
    outline.add_paragraph("\n".join(lines[next_line:]))
    return Contents([outline.document(title)])
