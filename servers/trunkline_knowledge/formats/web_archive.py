"""Web pages under other names: MHTML, Confluence's "Word" export, and its storage format."""

import re
from pathlib import Path

from trunkline_common.errors import TrunklineError
from trunkline_common.web_pages import pages_in_archive
from trunkline_knowledge.documents import Contents
from trunkline_knowledge.formats.web import contents_of_page, decode_page, read_page

_START_BYTES = 4096
_MIME = re.compile(rb"^mime-version:", re.IGNORECASE | re.MULTILINE)
_HTML = re.compile(r"<(?:html|body|p|h[1-6]|div|table)[\s>]", re.IGNORECASE)
_STORAGE_FORMAT = re.compile(r"<ac:\w|\A\s*(?:<\?xml[^>]*>\s*)?<(?:html|p|h[1-6])[\s>]")


def read(path: Path) -> Contents:
    if path.suffix.lower() == ".xml":
        return contents_of_page(_require_storage_format(read_page(path)))
    if (page := extract_page(path.read_bytes())) is None:
        raise TrunklineError("is in a format that is not read; save it as DOCX or PDF")
    return contents_of_page(page)


def extract_page(data: bytes) -> str | None:
    """Return the HTML of an MHTML archive or of a plain page. None if it is neither."""
    if _MIME.search(data, endpos=_START_BYTES):
        return next((decode_page(*part) for part in pages_in_archive(data)), None)
    page = None if data.startswith((b"\xd0\xcf\x11\xe0", b"{\\rtf", b"PK")) else decode_page(data)
    return page if page and _HTML.search(page) else None


def _require_storage_format(text: str) -> str:
    if "<hibernate-generic" in text[:_START_BYTES]:
        raise TrunklineError(
            "is a Confluence backup, which also holds old and deleted pages; export them as HTML"
        )
    if not _STORAGE_FORMAT.search(text):
        raise TrunklineError("is XML, but not a Confluence page; save it as PDF, DOCX or text")
    return text
