"""How a text file is stored, so that it can be read and then written back the same way."""

import codecs
import io
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from trunkline_common.errors import Code, Failure
from trunkline_common.text import ENCODINGS, encoding_of
from trunkline_files.names import shown

SAMPLE_BYTES = 1024 * 1024
_GUESSED = (*ENCODINGS, "big5", "cp949", "euc-jp")
_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")


@dataclass(frozen=True)
class Encoding:
    codec: str = "utf-8"
    mark: bytes = b""

    def decode(self, data: bytes, errors: str = "strict") -> str:
        return data.removeprefix(self.mark).decode(self.codec, errors)

    def encode(self, text: str) -> bytes:
        return self.mark + (text.removeprefix("\ufeff") if self.mark else text).encode(self.codec)

    def reader(self, file: BinaryIO, newline: str | None) -> io.TextIOWrapper:
        file.seek(len(self.mark))
        return io.TextIOWrapper(file, self.codec, errors="replace", newline=newline)


def detect(data: bytes) -> Encoding | None:
    """The encoding of a file that starts with `data`. None if it is binary."""
    # Python's own "utf-16" would write this machine's byte order back, not the file's.
    for codec in _MARKED:
        if data.startswith(mark := "\ufeff".encode(codec)):
            return Encoding(codec, mark)
    codec = "utf-8" if _is_utf8(data) else encoding_of(data, _GUESSED)
    return Encoding(codec) if codec else None


def require_text(path: Path, data: bytes) -> Encoding:
    if encoding := detect(data):
        return encoding
    raise Failure(Code.INVALID_ARGUMENT, f"{shown(path)} is not text. Use read_media_file.")


def _is_utf8(data: bytes) -> bool:
    """A log with one torn character still counts. In another encoding, most would be torn."""
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(data)
    torn = text.count("\ufffd") - data.count("\ufffd".encode())
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return "\0" not in text and torn * 20 <= beyond_ascii
