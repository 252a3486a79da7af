"""Opening a text file in whatever encoding it was saved."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from trunkline_common.errors import TrunklineError, UsageError

# Among all the encodings there are, a few accented letters fit too many to tell apart.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
SAMPLE_BYTES = 64 * 1024


def encoding_of(sample: bytes) -> str:
    import chardet

    found = chardet.detect(sample, include_encodings=ENCODINGS, compat_names=False)
    return found["encoding"] or "utf-8"


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Generator[TextIO]:
    """The file as a stream of text, with its line ends as they are and no byte-order mark."""
    try:
        encoding = encoding or encoding_of(_sample(path))
        stream = path.open(encoding=encoding, newline="")
    except OSError as error:
        raise TrunklineError(f"{path}: {error.strerror}.") from None
    except LookupError:
        raise UsageError(f"--encoding {encoding}: there is no such text encoding.") from None
    with stream:
        try:
            if stream.read(1) != "\ufeff":
                stream.seek(0)
            yield stream
        except UnicodeError:
            raise TrunklineError(
                f"{path} is not {encoding} text throughout. "
                "Name its encoding with --encoding, or save it again as UTF-8."
            ) from None


def _sample(path: Path) -> bytes:
    """The file's first words that are not plain ASCII, however far in they come."""
    with path.open("rb") as stream:
        while block := stream.read(SAMPLE_BYTES):
            if b"\0" in block:  # UTF-16 cannot be split at a byte.
                return block
            if not block.isascii():
                words = (block + stream.read(SAMPLE_BYTES)).split()
                return b" ".join(word for word in words if not word.isascii())
    return b""
