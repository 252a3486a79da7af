"""How a text file is stored, so that it can be read and then written back the same way."""

import codecs
import io
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from trunkline_common.errors import Code, Failure
from trunkline_common.text import BLOCK_BYTES, detect_encoding, read_blocks
from trunkline_files import limits
from trunkline_files.names import display_name

_CANDIDATES = (
    "utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32",
    "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949", "koi8-r", "koi8-u",
    "cp874", "cp1250", "cp1251", "cp1252", "cp1253", "cp1255", "cp1256",
)  # fmt: skip

# Python's own "utf-16" would write this machine's byte order back, not the file's.
_BYTE_ORDERS = {
    "utf-8-sig": ("utf-8",),
    "utf-16": ("utf-16-le", "utf-16-be"),
    "utf-32": ("utf-32-le", "utf-32-be"),
}


@dataclass(frozen=True)
class Encoding:
    """A file's codec, and the byte order mark that it starts with, if any."""

    codec: str = "utf-8"
    bom: bytes = b""
    is_guessed: bool = False
    """Whether other code pages may fit the same bytes."""

    def decode(self, data: bytes, errors: str = "strict") -> str:
        return data.removeprefix(self.bom).decode(self.codec, errors)

    def encode(self, text: str) -> bytes:
        return self.bom + (text.removeprefix("\ufeff") if self.bom else text).encode(self.codec)

    def reader(self, file: BinaryIO, newline: str | None) -> io.TextIOWrapper:
        file.seek(len(self.bom))
        return io.TextIOWrapper(file, self.codec, errors="replace", newline=newline)


def detect(file: BinaryIO, given_codec: str | None = None) -> Encoding | None:
    """Return the encoding of an open file, or None if it is binary."""
    file.seek(0)
    blocks = islice(read_blocks(file), limits.MAX_SCANNED_BYTES // BLOCK_BYTES)
    if not (
        codec := lookup_codec(given_codec) if given_codec else detect_encoding(blocks, _CANDIDATES)
    ):
        return None
    file.seek(0)
    start, orders = file.read(4), _BYTE_ORDERS.get(codec, (codec,))
    for order in orders:
        if order.startswith("utf") and start.startswith(bom := "\ufeff".encode(order)):
            return Encoding(order, bom)
    return Encoding(orders[0], is_guessed=not (given_codec or codec.startswith("utf")))


def lookup_codec(name: str) -> str:
    """Return Python's canonical name for a text encoding."""
    try:
        b"\xff".decode(name, errors="replace")
    except (LookupError, ValueError):
        message = f"encoding: {name!r} is not a text encoding. Give a name such as gbk or cp1252."
        raise Failure(Code.INVALID_ARGUMENT, message) from None
    return codecs.lookup(name).name


def require_text(path: Path, file: BinaryIO, given_codec: str | None = None) -> Encoding:
    if encoding := detect(file, given_codec):
        return encoding
    raise Failure(Code.INVALID_ARGUMENT, f"{display_name(path)} is not text. Use read_media_file.")
