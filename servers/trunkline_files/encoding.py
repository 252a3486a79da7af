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
from trunkline_files.names import shown

_GUESSED = (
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
    mark: bytes = b""
    is_guessed: bool = False
    """Other code pages may fit the same bytes."""

    def decode(self, data: bytes, errors: str = "strict") -> str:
        return data.removeprefix(self.mark).decode(self.codec, errors)

    def encode(self, text: str) -> bytes:
        return self.mark + (text.removeprefix("\ufeff") if self.mark else text).encode(self.codec)

    def reader(self, file: BinaryIO, newline: str | None) -> io.TextIOWrapper:
        file.seek(len(self.mark))
        return io.TextIOWrapper(file, self.codec, errors="replace", newline=newline)


def detect(file: BinaryIO, named: str | None = None) -> Encoding | None:
    """The encoding of an open file. None if it is binary."""
    file.seek(0)
    blocks = islice(read_blocks(file), limits.MAX_SCANNED_BYTES // BLOCK_BYTES)
    if not (codec := codec_named(named) if named else detect_encoding(blocks, _GUESSED)):
        return None
    file.seek(0)
    start, orders = file.read(4), _BYTE_ORDERS.get(codec, (codec,))
    for order in orders:
        if order.startswith("utf") and start.startswith(mark := "\ufeff".encode(order)):
            return Encoding(order, mark)
    return Encoding(orders[0], is_guessed=not (named or codec.startswith("utf")))


def codec_named(name: str) -> str:
    """Python's own name for a text encoding."""
    try:
        b"\xff".decode(name, errors="replace")
    except (LookupError, ValueError):
        message = f"encoding: {name!r} is no text encoding. Give a name such as gbk or cp1252."
        raise Failure(Code.INVALID_ARGUMENT, message) from None
    return codecs.lookup(name).name


def require_text(path: Path, file: BinaryIO, named: str | None = None) -> Encoding:
    if encoding := detect(file, named):
        return encoding
    raise Failure(Code.INVALID_ARGUMENT, f"{shown(path)} is not text. Use read_media_file.")
