"""Plain text."""

from pathlib import Path

from trunkline_common.text import open_text
from trunkline_knowledge.documents import Contents, Document, Section


def read(path: Path) -> Contents:
    return Contents([Document("", [Section("", read_text(path))])])


def read_text(path: Path) -> str:
    with open_text(path) as stream:
        return stream.read().replace("\r\n", "\n").replace("\r", "\n")
