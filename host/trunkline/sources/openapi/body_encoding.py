"""The body of a request, from the arguments that are no parameters."""

import base64
import mimetypes
from collections.abc import Collection, Generator, Iterable
from contextlib import contextmanager
from dataclasses import dataclass

import httpx2

from trunkline.sources.openapi import styles
from trunkline.sources.openapi.errors import UnsendableValue
from trunkline.sources.openapi.operations import Body, Encoding, is_json_media_type
from trunkline_common.json_values import Json, as_object, compact_json, is_array, is_object

_BINARY = "application/octet-stream"

_Part = tuple[str, tuple[str | None, bytes, str | None]]
"""A field's name, with a file's name, the content and its type."""


@dataclass(frozen=True)
class EncodedBody:
    """The bytes of a body, and its Content-Type."""

    content: bytes
    content_type: str


@dataclass(frozen=True)
class _File:
    content: bytes
    name: str | None
    content_type: str | None


def encode_body(body: Body, arguments: Json) -> EncodedBody | None:
    """None if no body is to be sent. Raises `UnsendableValue`."""
    if body.argument:
        if body.argument not in arguments:
            return None
        with naming(body.argument):
            return _encode_whole(body, arguments[body.argument])
    if not arguments and not body.is_required:
        return None
    fields = {body.renamed.get(name, name): value for name, value in arguments.items()}
    if body.format == "json":
        return EncodedBody(compact_json(fields).encode(), body.media_type)
    given = {name: value for name, value in fields.items() if value is not None}
    return _encode_form(body, given) if body.format == "form" else _encode_multipart(body, given)


@contextmanager
def naming(argument: str) -> Generator[None]:
    """Put the argument's name before the reason why it cannot be sent."""
    try:
        yield
    except UnsendableValue as error:
        raise UnsendableValue(f"{argument}: {error}") from None


def refuse_other_names(own: str, written: Iterable[str], reserved: Collection[str]) -> None:
    """The keys of an exploded object must not stand in for a value that is checked or fixed."""
    others = [other for other in reserved if not styles.is_read_as(own, other)]
    for name in written:
        if name != own and any(styles.is_read_as(name, other) for other in others):
            raise UnsendableValue(f"its key {name!r} is the name of another parameter or field")


def _encode_whole(body: Body, value: object) -> EncodedBody:
    if body.format == "json":
        return EncodedBody(compact_json(value).encode(), body.media_type)
    if body.format == "text":
        base = body.media_type.partition(";")[0]
        return EncodedBody(styles.as_text(value).encode(), f"{base}; charset=utf-8")
    file = _read_file(value)
    declared = None if "*" in body.media_type else body.media_type
    return EncodedBody(file.content, file.content_type or declared or _guess_type(file))


def _encode_form(body: Body, fields: Json) -> EncodedBody:
    pairs: list[styles.Pair] = []
    for name, value in fields.items():
        encoding = body.encodings.get(name, Encoding())
        with naming(name):
            for item in _split(value, encoding):
                written = styles.query_pairs(name, item, encoding)
                refuse_other_names(name, (key for key, _ in written), body.fields)
                pairs += written
    return EncodedBody(styles.join_pairs(pairs).encode(), body.media_type)


def _encode_multipart(body: Body, fields: Json) -> EncodedBody | None:
    parts: list[_Part] = []
    for name, value in fields.items():
        encoding = body.encodings.get(name, Encoding())
        with naming(name):
            written = _parts_of(name, value, encoding)
            refuse_other_names(name, (key for key, _ in written), body.fields)
        parts += written
    if not parts:
        return None
    carrier = httpx2.Request("POST", "http://unused.invalid", files=parts)
    return EncodedBody(carrier.read(), carrier.headers["content-type"])


def _parts_of(name: str, value: object, encoding: Encoding) -> list[_Part]:
    if encoding.is_file:
        files = map(_read_file, value if is_array(value) else [value])
        return [
            (
                name,
                (
                    f.name or name,
                    f.content,
                    f.content_type or encoding.media_type or _guess_type(f),
                ),
            )
            for f in files
        ]
    parts: list[_Part] = []
    for item in _split(value, encoding):
        is_json = encoding.style is None and (is_object(item) or is_array(item))
        media_type = encoding.media_type or ("application/json" if is_json else None)
        pairs = styles.field_pairs(name, item, encoding, str)
        parts += [(key, (None, text.encode(), media_type)) for key, text in pairs]
    return parts


def _split(value: object, encoding: Encoding) -> list[object]:
    """With no style, each item of a list is a field of its own, unless the field is JSON."""
    if encoding.style is None and (
        is_object(value) or is_json_media_type(encoding.media_type or "")
    ):
        return [value]
    styles.refuse_empty(value, encoding)
    if encoding.style is None and is_array(value):
        return [item for item in value if item is not None]
    return [value]


def _read_file(value: object) -> _File:
    if isinstance(value, str):
        return _File(value.encode(), None, None)
    given = as_object(value)
    if ("text" in given) == ("base64" in given):
        raise UnsendableValue("give a file's content as either `text` or `base64`")
    content_type = given.get("content_type", "").strip()
    if not (content_type.isascii() and content_type.isprintable()):
        raise UnsendableValue("its content_type must be one line of ASCII")
    if "text" in given:
        content = given["text"].encode()
    else:
        try:
            content = base64.b64decode("".join(given["base64"].split()), validate=True)
        except ValueError:
            raise UnsendableValue("its `base64` is not valid base64") from None
    return _File(content, given.get("filename"), content_type or None)


def _guess_type(file: _File) -> str:
    return mimetypes.guess_type(file.name or "")[0] or _BINARY
