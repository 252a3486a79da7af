"""Reading a safetensors file: the length of a JSON header, the header, and then the tensors."""

import hashlib
import json
import mmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trunkline_common.search.model_files import ModelError

Floats = NDArray[np.float32]

_LENGTH_BYTES = 8
_SAMPLE_BYTES = 4096
# numpy has no bfloat16. Its bits are the upper half of a float32.
_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2", "F64": "<f8"}


class SafetensorsFile:
    """The tensors of a file that is mapped into memory.

    Only the parts that are used are read, and all processes share them.
    """

    def __init__(self, path: Path) -> None:
        self._name = path.name
        try:
            with path.open("rb") as file:
                self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self._start = _LENGTH_BYTES + int.from_bytes(self._bytes[:_LENGTH_BYTES], "little")
            if self._start > len(self._bytes):
                raise ValueError
            self._entries: dict[str, Any] = json.loads(self._bytes[_LENGTH_BYTES : self._start])
            self._entries.pop("__metadata__", None)
            ends = [self._span(name)[1] for name in self._entries]
        except (ValueError, TypeError, KeyError, AttributeError):
            raise ModelError(f"{self._name} is not a safetensors file") from None
        if max(ends, default=0) > len(self._bytes):
            raise ModelError(f"{self._name} is incomplete")

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def stored(self, name: str) -> NDArray[Any]:
        """Return a tensor without copying it. Pass it, or some of its rows, to `as_floats`."""
        if name not in self._entries:
            raise ModelError(f"{self._name} has no tensor {name}")
        entry = self._entries[name]
        if entry["dtype"] not in _TYPES:
            raise ModelError(f"{self._name} has weights of type {entry['dtype']}, not floats")
        start, end = self._span(name)
        data = memoryview(self._bytes)[start:end]
        return np.frombuffer(data, _TYPES[entry["dtype"]]).reshape(entry["shape"])

    def digest(self) -> str:
        """Hash the header and both ends of each tensor: the whole file would take seconds."""
        digest = hashlib.sha256(self._bytes[: self._start])
        for start, end in map(self._span, self._entries):
            digest.update(self._bytes[start : min(end, start + _SAMPLE_BYTES)])
            digest.update(self._bytes[max(start, end - _SAMPLE_BYTES) : end])
        return digest.hexdigest()

    def _span(self, name: str) -> tuple[int, int]:
        start, end = self._entries[name]["data_offsets"]
        return self._start + start, self._start + end


def as_floats(stored: NDArray[Any]) -> Floats:
    """Convert to aligned float32. A tensor that already is that is not copied."""
    if stored.dtype == np.uint16:
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return np.require(stored, np.float32, "A")
