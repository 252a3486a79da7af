"""Opening a text file in whatever encoding it was saved."""

import re
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from trunkline_common.errors import TrunklineError, UsageError

# Among all the encodings there are, a few accented letters fit too many to tell apart.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
SAMPLE_BYTES = 64 * 1024
_SPACE = re.compile(rb"[\x00-\x20]+")


def encoding_of(sample: bytes, among: Sequence[str] = ENCODINGS) -> str | None:
    """None for binary data. Only words beyond ASCII are shown: English would outvote them."""
    import chardet

    if b"\0" not in sample:  # UTF-16 cannot be split at a byte.
        sample = b"".join(b" " + word for word in _SPACE.split(sample) if not word.isascii())
    return chardet.detect(sample, include_encodings=among, compat_names=False)["encoding"]


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Generator[TextIO]:
    """The file as a stream of text, with its line ends as they are and no byte-order mark."""
    try:
        encoding = encoding or encoding_of(_sample(path))
        if encoding is None:
            raise TrunklineError(f"{path} is not text. If it is, name its --encoding.")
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
    """The file's first block that is not plain ASCII, however far in it comes."""
    with path.open("rb") as stream:
        blocks = iter(lambda: stream.read(SAMPLE_BYTES), b"")
        first = next((block for block in blocks if b"\0" in block or not block.isascii()), b"")
        return first + stream.read(SAMPLE_BYTES)
