"""Masks given texts, and the matches of patterns, in text, in JSON and in MCP results."""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic_core import to_json

from trunkline.registry.credentials import is_credential_name
from trunkline_common.json_values import Json, compact_json, is_array, is_object

HIDDEN = "***"
MAX_DEPTH = 200
_MIN_BYTES_FOR_BASE64 = 12

_JSON_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*')
_JSON_START = re.compile(r'\s*[\[{"]')
_PERCENT = re.compile(r"%[0-9A-F]{2}")
_UNESCAPED = re.compile(r"[A-Za-z0-9_.~-]*")
_FREE_FORM_KEYS = ("structuredContent", "_meta")
_PROTOCOL_KEYS = ("type", "mimeType", "role", "resultType", "requestState", "nextCursor", "blob")

_Span = tuple[int, int, str]
"""The start and end of a secret in a text, and the label that replaces it."""


class Redactor:
    """A masker that replaces each given text with its label, and each RE2 match with `***`."""

    def __init__(
        self,
        labels: Mapping[str, str],
        patterns: Sequence[Any] = (),
        weak_passwords: Mapping[str, str] | None = None,
    ) -> None:
        """A weak password is also an ordinary word, such as `postgres`.

        It is replaced only where it is used as a credential, as in `password=postgres`.
        """
        self._labels = {
            form: label for text, label in labels.items() for form in _encoded_forms(text)
        } | dict(labels)
        self._patterns = patterns
        self._weak_passwords = weak_passwords or {}
        self._all_texts = (*self._labels, *self._weak_passwords)
        self._weak_password_pattern = (
            _compile_credential_pattern(weak_passwords) if weak_passwords else None
        )
        self._may_be_escaped = not all(map(_UNESCAPED.fullmatch, labels))
        self._may_be_a_number = any(map(str.isdigit, [*labels, *self._weak_passwords]))
        self._is_empty = not (labels or weak_passwords or patterns)

    def text(self, text: str) -> str:
        """A masked copy of plain text."""
        if not (self._patterns or any(map(text.__contains__, self._all_texts))):
            return text
        spans = [
            *self._find_texts(text),
            *self._find_weak_passwords(text),
            *self._find_pattern_matches(text),
        ]
        return _replace_spans(text, spans) if spans else text

    def document(self, text: str) -> str:
        """A masked copy of text that may be JSON.

        JSON is masked value by value. That keeps it valid, and finds secrets that are escaped.
        """
        if not self.may_change(text):
            return text
        if (self._patterns or self._may_be_escaped or self._may_be_a_number) and _is_json(text):
            masked = {
                scalar: self._mask_json_scalar(scalar) for scalar in set(_JSON_SCALAR.findall(text))
            }
            text = _JSON_SCALAR.sub(lambda found: masked[found[0]], text)
        return self.text(text)  # a secret may span several values, even if that breaks the JSON

    def value(self, value: Any) -> Any:
        """A masked copy. A number that must be masked becomes a string."""
        return value if self._is_empty else self._mask_value(value, 0)

    def answer(self, raw: Json, written: bytes | None = None) -> Json:
        """A masked copy of an MCP result, or of a notification's parameters. Binary data stays.

        `written` is `raw` as JSON text. A caller that has it saves the work of encoding.
        """
        if self._is_empty or not self.may_change((written or to_json(raw)).decode()):
            return raw
        return self._mask_protocol_value(raw)

    def may_change(self, text: str) -> bool:
        """False if nothing in this JSON text, or in any text within it, is to be masked."""
        if self._patterns or (self._may_be_escaped and "\\" in text):
            return True
        return any(map(text.__contains__, self._labels)) or any(self._find_weak_passwords(text))

    def _mask_protocol_value(self, value: Any) -> Any:
        if is_array(value):
            return [self._mask_protocol_value(item) for item in value]
        if not is_object(value):
            return self.document(value) if isinstance(value, str) else value
        masked = dict(value)
        for key, item in value.items():
            is_binary = key == "data" and value.get("type") in ("image", "audio")
            if key in _FREE_FORM_KEYS:
                masked[key] = self.value(item)
            elif not (isinstance(item, str) and (is_binary or key in _PROTOCOL_KEYS)):
                masked[key] = self._mask_protocol_value(item)
        return masked

    def _mask_value(self, value: Any, depth: int) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if value is None or isinstance(value, bool):
            return value
        if depth > MAX_DEPTH:
            return HIDDEN
        if is_object(value):
            return self._mask_object(value, depth)
        if is_array(value):
            return [self._mask_value(item, depth + 1) for item in value]
        written = str(value)
        masked = self.text(written)
        return value if masked == written else masked

    def _mask_object(self, value: Json, depth: int) -> Json:
        copy: Json = {}
        for key, item in value.items():
            name = self.text(key)
            if name != key and (name in copy or name in value):
                name = f"{name} ({len(copy) + 1})"  # two masked keys must not become one
            if isinstance(item, str) and item in self._weak_passwords and is_credential_name(key):
                copy[name] = self._weak_passwords[item]
            else:
                copy[name] = self._mask_value(item, depth + 1)
        return copy

    def _mask_json_scalar(self, written: str) -> str:
        decoded = json.loads(written) if "\\" in written else written.strip('"')
        masked = self.text(decoded)
        return written if masked == decoded else compact_json(masked)

    def _find_texts(self, text: str) -> Iterator[_Span]:
        for secret in filter(text.__contains__, self._labels):
            start = text.find(secret)
            while start >= 0:
                yield start, start + len(secret), self._labels[secret]
                start = text.find(secret, start + 1)

    def _find_weak_passwords(self, text: str) -> Iterator[_Span]:
        if self._weak_password_pattern and any(map(text.__contains__, self._weak_passwords)):
            for found in self._weak_password_pattern.finditer(text):
                group = "assigned" if found["assigned"] else "password"
                yield *found.span(group), self._weak_passwords[found[group]]

    def _find_pattern_matches(self, text: str) -> Iterator[_Span]:
        if self._patterns and not text.isascii():
            text = text.encode(errors="replace").decode()  # RE2 takes no lone surrogate
        for pattern in self._patterns:
            for found in pattern.finditer(text):
                start, end = found.span()
                if start < end:
                    yield start, end, HIDDEN


def _compile_credential_pattern(weak_passwords: Mapping[str, str]) -> re.Pattern[str]:
    """Finds one of the passwords in `password=word`, `"token": "word"` or `://user:word@`."""
    any_password = "|".join(map(re.escape, sorted(weak_passwords, key=len, reverse=True)))
    return re.compile(
        r"""(?i:pass\w{0,6}|pwd?|secret|token|key|auth\w{0,9})\\?["']? ?[:=] ?\\?["']?"""
        rf"(?i:bearer )?(?P<assigned>{any_password})(?![\w-])|://[^/:@\s]*:(?P<password>{any_password})@"
    )


def _encoded_forms(secret: str) -> set[str]:
    """The secret as JSON, a URL or base64 would encode it."""
    escaped = {json.dumps(secret)[1:-1], compact_json(secret)[1:-1]}
    raw = secret.encode(errors="surrogateescape")
    encoded = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    forms = {
        *escaped,
        *(compact_json(form)[1:-1] for form in escaped),
        *(form.replace("/", "\\/") for form in escaped),
        *encoded,
        *(_PERCENT.sub(lambda found: found[0].lower(), form) for form in encoded),
    }
    if len(raw) >= _MIN_BYTES_FOR_BASE64:
        forms.update(_base64_forms(raw))
    return forms


def _base64_forms(raw: bytes) -> Iterator[str]:
    """The secret inside longer base64, such as a Basic header.

    Its offset there is unknown, so each of the three alignments gives its whole 3-byte groups.
    """
    for start in range(3):
        whole = (len(raw) - start) // 3 * 3
        yield base64.b64encode(raw[start : start + whole]).decode()


def _replace_spans(text: str, spans: list[_Span]) -> str:
    """Replace each span with its label. Spans that partly overlap become one `***`."""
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
