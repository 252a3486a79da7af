"""Streaming JSON objects from JSON Lines, an array, or the pages that an API returned."""

import json
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, TextIO, cast

from trunkline_common.errors import FileError
from trunkline_common.text import open_text

MAX_VALUE_CHARS = 256_000_000
CHUNK_CHARS = 1_000_000

Record = dict[str, Any]

_PAGE_KEYS = ("issues", "tickets", "results", "result", "records", "rows", "items", "data", "value")
_RECORD_KEYS = frozenset({"id", "key", "number", "title"})
_PAGING_KEY = re.compile("page|url|cursor|link")
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_DECODER = json.JSONDecoder(strict=False)


def read_records(path: Path, encoding: str | None = None) -> Generator[tuple[int, Record]]:
    """Yield each object, with the line where it starts, or where its page starts."""
    with open_text(path, encoding) as stream:
        for line, value in _Scanner(path, stream).values():
            for record in _records_in(value):
                if not isinstance(record, dict):
                    problem = f"line {line}: a JSON object was expected"
                    raise FileError(path, problem, separator=", ")
                yield line, cast("Record", record)


def _records_in(value: Any) -> list[Any]:
    """Return the records of a page such as `{"total": 2, "issues": [...]}`, or the value."""
    if isinstance(value, list):
        return cast("list[Any]", value)
    if not isinstance(value, dict) or not _RECORD_KEYS.isdisjoint(page := cast("Record", value)):
        return [value]
    lists = [key for key, each in page.items() if _is_list_of_objects(each)]
    for key in _PAGE_KEYS:
        if key in lists:
            return page[key]
    texts = [key for key, each in page.items() if isinstance(each, str)]
    return page[lists[0]] if lists and all(map(_PAGING_KEY.search, texts)) else [page]


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(v, dict) for v in cast("list[Any]", value))


class _Scanner:
    """A JSON reader that holds one value in memory at a time, which `json.load` cannot do."""

    def __init__(self, path: Path, stream: TextIO) -> None:
        self._path, self._stream = path, stream
        self._text, self._position, self._line = "", 0, 1

    def values(self) -> Iterator[tuple[int, Any]]:
        while character := self._peek():
            if character == "[":
                yield from self._elements()
            else:
                yield self._line, self._decode()

    def _elements(self) -> Iterator[tuple[int, Any]]:
        self._position += 1
        while self._peek() != "]":
            yield self._line, self._decode()
            if (character := self._peek()) == ",":
                self._position += 1
            elif character != "]":
                raise self._error("a comma or ] is missing" if character else "the file is cut off")
        self._position += 1

    def _peek(self) -> str:
        while not (found := _NOT_SPACE.search(self._text, self._position)):
            self._advance_to(len(self._text))
            if not self._read_more():
                return ""
        self._advance_to(found.start())
        return found[0]

    def _decode(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                is_incomplete = (
                    error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                )
                if not (is_incomplete and self._read_more()):
                    self._advance_to(error.pos)
                    raise self._error(error.msg.removesuffix(" starting at")) from None
            except RecursionError:
                raise self._error("it is nested too deeply") from None
            except ValueError:
                raise self._error("a number is too long") from None
            else:
                self._advance_to(end)
                return value

    def _read_more(self) -> bool:
        buffered = len(self._text) - self._position
        if buffered >= MAX_VALUE_CHARS:
            raise self._error(f"one object may have at most {MAX_VALUE_CHARS:,} characters")
        # Doubling keeps the time for one large value linear.
        if more := self._stream.read(max(CHUNK_CHARS, buffered)):
            self._text, self._position = self._text[self._position :] + more, 0
        return bool(more)

    def _advance_to(self, to: int) -> None:
        self._line += self._text.count("\n", self._position, to)
        self._position = to

    def _error(self, reason: str) -> FileError:
        problem = f"line {self._line}: the JSON cannot be read ({reason})"
        return FileError(self._path, problem, separator=", ")
