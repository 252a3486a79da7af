"""Replacing given texts, and the matches of patterns, in text, in JSON and in MCP results."""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic_core import to_json

from trunkline.registry.credentials import names_a_credential
from trunkline_common.json_values import Json, compact_json, is_array, is_object

HIDDEN = "***"
MAX_DEPTH = 200
_SHORTEST_IN_BASE64 = 12

_JSON_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*')
_JSON_START = re.compile(r'\s*[\[{"]')
_PERCENT = re.compile(r"%[0-9A-F]{2}")
_UNESCAPED = re.compile(r"[A-Za-z0-9_.~-]*")
_FREE_FORM = ("structuredContent", "_meta")
_OF_THE_PROTOCOL = ("type", "mimeType", "role", "resultType", "requestState", "nextCursor", "blob")

_Span = tuple[int, int, str]


class Redactor:
    """Replaces each text with its label, and each match of an RE2 pattern with `***`."""

    def __init__(
        self,
        labels: Mapping[str, str],
        patterns: Sequence[Any] = (),
        words: Mapping[str, str] | None = None,
    ) -> None:
        """`words` are replaced only where they stand as a credential, as in `password=word`."""
        self._labels = {
            spelling: label for text, label in labels.items() for spelling in _spellings(text)
        } | dict(labels)
        self._patterns, self._words = patterns, words or {}
        self._word_pattern = _as_a_credential(words) if words else None
        self._escapable = not all(map(_UNESCAPED.fullmatch, labels))
        self._may_be_a_number = any(map(str.isdigit, [*labels, *self._words]))
        self._idle = not (labels or words or patterns)

    def text(self, text: str) -> str:
        spans = [*self._labels_in(text), *self._words_in(text), *self._matches_in(text)]
        return _covered(text, spans) if spans else text

    def document(self, text: str) -> str:
        """JSON is masked value by value, which keeps it valid and sees through its escapes."""
        if not self.may_change(text):
            return text
        if (self._patterns or self._escapable or self._may_be_a_number) and _is_json(text):
            masked = {scalar: self._scalar(scalar) for scalar in set(_JSON_SCALAR.findall(text))}
            text = _JSON_SCALAR.sub(lambda found: masked[found[0]], text)
        return self.text(text)  # what spans several values is hidden too, valid or not

    def value(self, value: Any) -> Any:
        """A masked copy. A number that must be masked becomes a string."""
        return value if self._idle else self._value(value, 0)

    def answer(self, raw: Json, written: bytes | None = None) -> Json:
        """A masked copy of an MCP result, or of a notification's parameters. Binary data stays.

        `written` is the same as JSON text, if the caller has that already.
        """
        if self._idle or not self.may_change((written or to_json(raw)).decode()):
            return raw
        return self._protocol_value(raw)

    def may_change(self, text: str) -> bool:
        """False if nothing in this JSON text, or in any text within it, is to be masked."""
        if self._patterns or (self._escapable and "\\" in text):
            return True
        return any(map(text.__contains__, self._labels)) or any(self._words_in(text))

    def _protocol_value(self, value: Any) -> Any:
        if is_array(value):
            return [self._protocol_value(item) for item in value]
        if not is_object(value):
            return self.document(value) if isinstance(value, str) else value
        masked = dict(value)
        for key, item in value.items():
            is_binary = key == "data" and value.get("type") in ("image", "audio")
            if key in _FREE_FORM:
                masked[key] = self.value(item)
            elif not (isinstance(item, str) and (is_binary or key in _OF_THE_PROTOCOL)):
                masked[key] = self._protocol_value(item)
        return masked

    def _value(self, value: Any, depth: int) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if value is None or isinstance(value, bool):
            return value
        if depth > MAX_DEPTH:
            return HIDDEN
        if is_object(value):
            return self._object(value, depth)
        if is_array(value):
            return [self._value(item, depth + 1) for item in value]
        written = str(value)
        masked = self.text(written)
        return value if masked == written else masked

    def _object(self, value: Json, depth: int) -> Json:
        copy: Json = {}
        for key, item in value.items():
            name = self.text(key)
            if name != key and (name in copy or name in value):
                name = f"{name} ({len(copy) + 1})"  # two hidden keys stay two
            if isinstance(item, str) and item in self._words and names_a_credential(key):
                copy[name] = self._words[item]
            else:
                copy[name] = self._value(item, depth + 1)
        return copy

    def _scalar(self, written: str) -> str:
        meant = json.loads(written) if "\\" in written else written.strip('"')
        masked = self.text(meant)
        return written if masked == meant else compact_json(masked)

    def _labels_in(self, text: str) -> Iterator[_Span]:
        for sought in filter(text.__contains__, self._labels):
            start = text.find(sought)
            while start >= 0:
                yield start, start + len(sought), self._labels[sought]
                start = text.find(sought, start + 1)

    def _words_in(self, text: str) -> Iterator[_Span]:
        if self._word_pattern and any(map(text.__contains__, self._words)):
            for found in self._word_pattern.finditer(text):
                group = "assigned" if found["assigned"] else "password"
                yield *found.span(group), self._words[found[group]]

    def _matches_in(self, text: str) -> Iterator[_Span]:
        if self._patterns and not text.isascii():
            text = text.encode(errors="replace").decode()  # RE2 takes no lone surrogate
        for pattern in self._patterns:
            for found in pattern.finditer(text):
                start, end = found.span()
                if start < end:
                    yield start, end, HIDDEN


def _as_a_credential(words: Mapping[str, str]) -> re.Pattern[str]:
    """Finds one of the words in `password=word`, `"token": "word"` or `://user:word@`."""
    any_word = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.compile(
        r"""(?i:pass\w{0,6}|pwd?|secret|token|key|auth\w{0,9})\\?["']? ?[:=] ?\\?["']?"""
        rf"(?i:bearer )?(?P<assigned>{any_word})(?![\w-])|://[^/:@\s]*:(?P<password>{any_word})@"
    )


def _spellings(secret: str) -> set[str]:
    escaped = {json.dumps(secret)[1:-1], compact_json(secret)[1:-1]}
    raw = secret.encode(errors="surrogateescape")
    encoded = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return {
        *escaped,
        *(compact_json(spelling)[1:-1] for spelling in escaped),
        *(spelling.replace("/", "\\/") for spelling in escaped),
        *encoded,
        *(_PERCENT.sub(lambda found: found[0].lower(), spelling) for spelling in encoded),
        *(_in_base64(raw) if len(raw) >= _SHORTEST_IN_BASE64 else ()),
    }


def _in_base64(raw: bytes) -> Iterator[str]:
    """As in a Basic header, after a user name of any length: the whole groups of three bytes."""
    for start in range(3):
        whole = (len(raw) - start) // 3 * 3
        yield base64.b64encode(raw[start : start + whole]).decode()


def _covered(text: str, spans: list[_Span]) -> str:
    """All spans were found in the same text, so hiding one cannot leave half of another."""
    pieces: list[str] = []
    at = 0
    for start, end, label in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= at:
            pieces += [text[at:start], label]
        elif end > at:
            pieces[-1] = HIDDEN
        at = max(at, end)
    return "".join(pieces) + text[at:]


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
