"""Opening a text file, and detecting its encoding."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from trunkline_common.errors import FileError, UsageError

# A table may hold only a few non-ASCII names. With more encodings to choose from, Chinese names are
# detected as Korean, and Western European names as Polish.
ENCODINGS = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "cp932", "cp1252", "cp1251"),
)
# These score the same as cp1252 on a word such as "naïve". Their own words have no ASCII letters.
_OTHER_ALPHABETS = ("cp1251", "koi8-r", "koi8-u", "cp874", "cp1253", "cp1255", "cp1256")
BLOCK_BYTES = 64 * 1024
_ASCII = bytes(range(128))
_SPACE = re.compile(rb"[\x00-\x20]+")


def detect_encoding(blocks: Iterable[bytes], among: Sequence[str] = ENCODINGS) -> str | None:
    """Return the codec of a file, given the output of `read_blocks`. None for binary data."""
    import chardet

    if not re.search(rb"[\x80-\xff]{2}", sample := _sample(blocks)):
        among = [codec for codec in among if codec not in _OTHER_ALPHABETS]
    return chardet.detect(sample, include_encodings=among, compat_names=False)["encoding"]


def read_blocks(stream: BinaryIO) -> Iterator[bytes]:
    """Yield blocks that end at a line end where possible, so that no character is split."""
    while block := stream.read(BLOCK_BYTES):
        yield block + stream.readline(BLOCK_BYTES)


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Generator[TextIO]:
    """Open the file as text. Line ends are unchanged, and a byte-order mark is skipped."""
    try:
        if not encoding:
            with path.open("rb") as file:
                encoding = detect_encoding(read_blocks(file))
        if encoding is None:
            raise FileError(path, "is not text", flag_hint="If it is, name its --encoding.")
        stream = path.open(encoding=encoding, newline="")
    except OSError as error:
        raise FileError(path, str(error.strerror), separator=": ") from None
    except LookupError:
        raise UsageError(f"--encoding {encoding}: there is no such text encoding.") from None
    with stream:
        try:
            if stream.read(1) != "\ufeff":
                stream.seek(0)
            yield stream
        except UnicodeError:
            raise FileError(
                path,
                f"is not {encoding} text throughout. Save it again as UTF-8",
                flag_hint="Or name its encoding with --encoding.",
            ) from None


def _sample(blocks: Iterable[bytes]) -> bytes:
    """Return the first distinct non-ASCII words. In the whole text, English would dominate."""
    words = b""
    for number, block in enumerate(blocks):
        if number == 0 and (b"\0" in block or block.startswith((BOM_UTF16_LE, BOM_UTF16_BE))):
            return block[:BLOCK_BYTES]  # UTF-16 cannot be split at a byte.
        if not block.isascii():
            words += b"".join(b" " + word for word in _SPACE.split(block) if not word.isascii())
        if len(words) >= BLOCK_BYTES:
            break
    # One truncated character, or a few lines from another program, would make chardet reject UTF-8.
    text = words.decode(errors="replace")
    if len(re.findall("[^\0-\x7f\ufffd]", text)) > 2 * text.count("\ufffd"):
        words = text.encode()
    distinct = {word.translate(None, _ASCII): word for word in words.split(b" ")}
    # Keep the leading space, or a first word such as BM01 would be taken for a bitmap's signature.
    return b" ".join(distinct.values())
