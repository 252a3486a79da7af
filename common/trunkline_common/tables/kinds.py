"""What kind of file this is, mostly by its content: exports often carry the wrong extension."""

import re
from pathlib import Path

from trunkline_common.errors import TrunklineError
from trunkline_common.text import open_text

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])')


def is_workbook(path: Path) -> bool:
    if path.exists() and not path.is_file():
        # A pipe can be read only once, and a table is read from its start several times.
        raise TrunklineError(f"{path} is not a regular file.")
    try:
        with path.open("rb") as stream:
            return stream.read(4) in _WORKBOOK_MARKS
    except OSError as error:
        raise TrunklineError(f"{path}: {error.strerror}.") from None


def is_json(path: Path, encoding: str | None = None) -> bool:
    if is_workbook(path):
        return False
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") and path.stat().st_size:
        return True
    with open_text(path, encoding) as stream:
        return bool(_JSON_START.match(stream.read(4096)))
