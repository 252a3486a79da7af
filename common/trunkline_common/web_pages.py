"""Web pages: their character set, the pages in an MHTML archive, and parsing with lxml."""

import email
import email.policy
import io
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from lxml import etree

from trunkline_common.text import BLOCK_BYTES, detect_encoding, read_blocks
from trunkline_common.xml_elements import Element

_webencodings: Any = import_module("webencodings")

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_XML_DECLARATION = re.compile(r"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w-]+)""")
# Unicode is recognised by its bytes, and the last two stand for no character set.
_IGNORED_ENCODINGS = ("utf-8", "utf-16le", "utf-16be", "x-user-defined", "replacement")


def detect_page_encoding(data: bytes, charset: str | None = None) -> str | None:
    """Return the page's codec, or None if it is not text. `charset` is from its MIME part.

    An editor that saves a page as Unicode leaves the old declaration in it. So a page whose bytes
    are Unicode is read as Unicode, whatever it declares.
    """
    codec = detect_encoding(read_blocks(io.BytesIO(data)))
    if data.isascii() or not (codec or "").startswith("utf"):
        return _declared_encoding(data, charset) or codec
    return codec


def pages_in_archive(archive: bytes) -> Iterator[tuple[bytes, str | None]]:
    """Yield each HTML part, with the character set that its MIME header names."""
    for part in email.message_from_bytes(archive, policy=email.policy.default).walk():
        is_page = part.get_content_type() == "text/html"
        if is_page and isinstance(body := part.get_payload(decode=True), bytes):
            yield body, part.get_content_charset()


def parse_html(data: bytes, encoding: str) -> Element:
    """Parse a page or a fragment, without its comments. Empty data gives an empty root."""
    parser = etree.HTMLParser(encoding=encoding, huge_tree=True, remove_comments=True)
    return etree.fromstring(b"<html>" + data, parser)


def _declared_encoding(data: bytes, charset: str | None) -> str | None:
    start = data[:BLOCK_BYTES]
    labels = [charset]
    for meta in parse_html(start, "iso-8859-1").iter("meta"):
        labels.append(meta.get("charset"))
        if meta.get("http-equiv", "").lower() == "content-type":
            labels += _CHARSET.findall(meta.get("content", ""))
    if declaration := _XML_DECLARATION.match(start.decode("latin-1")):
        labels.append(declaration[1])
    for label in filter(None, labels):
        if (encoding := _webencodings.lookup(label)) and encoding.name not in _IGNORED_ENCODINGS:
            # Browsers read GBK with its superset.
            return "gb18030" if encoding.name == "gbk" else encoding.codec_info.name
    return None
