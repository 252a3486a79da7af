"""Detecting a file's format by its content, because exports often have the wrong extension."""

import re
from pathlib import Path
from typing import Literal

from trunkline_common.errors import FileError
from trunkline_common.text import open_text

WorkbookKind = Literal["zip", "xls", "xml", "html", "mhtml"]

_START_BYTES = 64 * 1024
_WORKBOOK_SIGNATURES: dict[WorkbookKind, re.Pattern[bytes]] = {
    "zip": re.compile(rb"PK\x03\x04"),
    "xls": re.compile(rb"\xd0\xcf\x11\xe0"),
    "mhtml": re.compile(rb"\s*MIME-Version:", re.IGNORECASE),
    "xml": re.compile(rb"\s*(<[?!][^>]*>\s*)*<(\w+:)?Workbook\s"),
    "html": re.compile(
        rb"\s*(<[?!][^>]*>\s*)*<(html|head|meta|style|body|div|table)[\s>]", re.IGNORECASE
    ),
}
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])')


def workbook_kind(path: Path) -> WorkbookKind | None:
    if path.exists() and not path.is_file():
        # A pipe can be read only once, and a table is read from its start several times.
        raise FileError(path, "is not a regular file")
    try:
        with path.open("rb") as stream:
            start = stream.read(_START_BYTES)
    except OSError as error:
        raise FileError(path, str(error.strerror), separator=": ") from None
    # Without its byte-order mark and zero bytes, UTF-16 markup starts as UTF-8 does.
    start = start.lstrip(b"\xef\xbb\xbf\xff\xfe").replace(b"\0", b"")
    return next(
        (kind for kind, signature in _WORKBOOK_SIGNATURES.items() if signature.match(start)), None
    )


def is_workbook(path: Path) -> bool:
    return workbook_kind(path) is not None


def is_json(path: Path, encoding: str | None = None) -> bool:
    if is_workbook(path):
        return False
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") and path.stat().st_size:
        return True
    with open_text(path, encoding) as stream:
        return bool(_JSON_START.match(stream.read(4096)))
