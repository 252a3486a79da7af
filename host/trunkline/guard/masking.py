"""Keeping secrets and configured patterns out of the record, and out of results."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from trunkline.registry.loading import Registry
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json, compact, is_array, is_object

HIDDEN = "***"
SHORTEST_SECRET = 6
MAX_DEPTH = 200

_JSON_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*')
_JSON_START = re.compile(r'\s*[\[{"]')
_PERCENT = re.compile(r"%[0-9A-F]{2}")
_NOT_TEXT = ("type", "mimeType", "data", "blob", "annotations", "size")

_Span = tuple[int, int, str]


class Mask:
    def __init__(self, registry: Registry) -> None:
        tokens = (principal.token for principal in registry.settings.principals.values())
        labels = {token: HIDDEN for token in tokens if token}
        for name, secret in registry.secrets.items():
            if len(secret) >= SHORTEST_SECRET:
                labels[secret] = f"${{{name}}}"
        self._labels = {
            spelling: label for secret, label in labels.items() for spelling in _spellings(secret)
        } | labels
        self._patterns = _compile(registry) if registry.settings.record.mask else []
        self._idle = not (self._labels or self._patterns)

    def text(self, text: str) -> str:
        spans = self._secrets_in(text)
        if self._patterns:
            spans += self._matches_in(text)
        return _covered(text, spans) if spans else text

    def value(self, value: Any) -> Any:
        """A masked copy. A number that must be masked becomes a string."""
        return value if self._idle else _walk(value, self.text, 0)

    def secrets_only(self, value: Any) -> Any:
        return _walk(value, self._without_secrets, 0) if self._labels else value

    def result(self, raw: Json) -> Json:
        """A masked copy of a `CallToolResult`."""
        if self._idle:
            return raw
        masked = raw | {k: self.value(raw[k]) for k in ("structuredContent", "_meta") if k in raw}
        if is_array(content := raw.get("content")):
            masked["content"] = [self._block(block) for block in content]
        return masked

    def _block(self, block: Any, embedded: bool = False) -> Any:
        if not is_object(block):
            return self.value(block)
        masked = dict(block)
        for key, item in block.items():
            if key == "text" and isinstance(item, str):
                masked[key] = self._document(item)
            elif key == "resource" and not embedded:
                masked[key] = self._block(item, embedded=True)
            elif key not in _NOT_TEXT:
                masked[key] = self.value(item)
        return masked

    def _document(self, text: str) -> str:
        """JSON is masked value by value, which keeps it valid and sees through its escapes."""
        if not self._patterns and "\\" not in text and not self._secrets_in(text):
            return text
        if _is_json(text):
            masked = {scalar: self._scalar(scalar) for scalar in set(_JSON_SCALAR.findall(text))}
            text = _JSON_SCALAR.sub(lambda found: masked[found[0]], text)
        return self.text(text)  # what spans several values is hidden too, valid or not

    def _scalar(self, written: str) -> str:
        meant = json.loads(written) if "\\" in written else written.strip('"')
        masked = self.text(meant)
        return written if masked == meant else compact(masked)

    def _without_secrets(self, text: str) -> str:
        spans = self._secrets_in(text)
        return _covered(text, spans) if spans else text

    def _secrets_in(self, text: str) -> list[_Span]:
        spans: list[_Span] = []
        for secret in filter(text.__contains__, self._labels):
            start = text.find(secret)
            while start >= 0:
                spans.append((start, start + len(secret), self._labels[secret]))
                start = text.find(secret, start + 1)
        return spans

    def _matches_in(self, text: str) -> Iterator[_Span]:
        if not text.isascii():
            text = text.encode(errors="replace").decode()  # RE2 takes no lone surrogate
        for pattern in self._patterns:
            for found in pattern.finditer(text):
                start, end = found.span()
                if start < end:
                    yield start, end, HIDDEN


def _compile(registry: Registry) -> list[Any]:
    import re2

    engine: Any = re2
    options = engine.Options()
    options.log_errors, options.never_capture = False, True
    patterns: list[Any] = []
    for index, source in enumerate(registry.settings.record.mask):
        try:
            patterns.append(engine.compile(source, options))
        except engine.error as error:
            cause = error.args[0].decode(errors="replace")
            what = f"is not an RE2 pattern: {cause}. RE2 has no look-around or back-references."
            raise UsageError(registry.document.problem(("record", "mask", index), what)) from None
    return patterns


def _spellings(secret: str) -> set[str]:
    escaped = {json.dumps(secret)[1:-1], compact(secret)[1:-1]}
    raw = secret.encode(errors="surrogateescape")
    encoded = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return {
        *escaped,
        *(spelling.replace("/", "\\/") for spelling in escaped),
        *encoded,
        *(_PERCENT.sub(lambda found: found[0].lower(), spelling) for spelling in encoded),
    }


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


def _walk(value: Any, mask: Callable[[str], str], depth: int) -> Any:
    if isinstance(value, str):
        return mask(value)
    if value is None or isinstance(value, bool):
        return value
    if depth > MAX_DEPTH:
        return HIDDEN
    if is_object(value):
        copy: Json = {}
        for key, item in value.items():
            name = mask(key)
            if name != key and (name in copy or name in value):
                name = f"{name} ({len(copy) + 1})"  # two hidden keys stay two
            copy[name] = _walk(item, mask, depth + 1)
        return copy
    if is_array(value):
        return [_walk(item, mask, depth + 1) for item in value]
    written = str(value)
    masked = mask(written)
    return value if masked == written else masked


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
