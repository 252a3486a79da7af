"""Writing one value in the styles that OpenAPI defines. No value can break out of its place."""

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from urllib.parse import quote

from trunkline.registry.openapi_settings import HEADER_NAME
from trunkline.sources.openapi.errors import UnsendableValue
from trunkline.sources.openapi.operations import Encoding, is_json_media_type
from trunkline_common.json_values import compact_json, is_array, is_object

Pair = tuple[str, str]
"""A name as it is, and a value that is escaped for its place."""
Escape = Callable[[str], str]

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
_RESERVED = ":/?@!$'()*,"
"""Those of RFC 3986, less the characters that end or change a value in a query string."""
_NOT_IN_COOKIE = re.compile(r'[^!-~]|[",;\\]')
"""By RFC 6265."""


def escape(text: str) -> str:
    return quote(text, safe="")


def as_text(value: object) -> str:
    """A list or an object inside another has no style of its own, so it is JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):  # 2.0 is a valid integer in JSON, and few servers read 1e-07
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    return compact_json(value)


def as_document(value: object, media_type: str | None) -> str:
    return compact_json(value) if media_type and is_json_media_type(media_type) else as_text(value)


def path_text(name: str, value: object, encoding: Encoding) -> str:
    if not any(_items(value, False, str)):
        raise UnsendableValue("it is a part of the path, so it cannot be empty")
    if encoding.style is None:
        return escape(as_document(value, encoding.media_type))
    if encoding.style == "matrix":
        pairs = _form_pairs(name, value, encoding.explode, ",", escape)
        return "".join(f";{escape(key)}={text}".removesuffix("=") for key, text in pairs)
    if encoding.style == "label":
        if encoding.explode and (is_array(value) or is_object(value)):
            return "." + ".".join(_items(value, True, lambda t: escape(t).replace(".", "%2E")))
        return "." + ",".join(_items(value, False, escape))
    return ",".join(_items(value, encoding.explode, escape))


def header_text(value: object, encoding: Encoding) -> str:
    """Headers have no escapes, so a value that one cannot carry is refused."""
    if is_json_media_type(encoding.media_type or ""):
        text = json.dumps(value, separators=(",", ":"))
    elif encoding.style and (is_array(value) or is_object(value)):
        text = ",".join(_items(value, encoding.explode, _refusing(",", str)))
    else:
        text = as_text(value)
    if not (text.isascii() and text.isprintable()) or text != text.strip():
        raise UnsendableValue(
            "it is sent as a header, so it must be one line of ASCII with no space at either end"
        )
    return text


def query_pairs(name: str, value: object, encoding: Encoding) -> list[Pair]:
    safe = _RESERVED if encoding.allow_reserved else ""
    return field_pairs(name, value, encoding, lambda text: quote(text, safe=safe))


def cookie_pairs(name: str, value: object, encoding: Encoding) -> list[Pair]:
    """Cookies have no escape that all servers decode, so a value is sent as it is, or refused."""
    pairs = field_pairs(name, value, encoding, str)
    # The document asks for these characters, as the punctuation of a list or of JSON.
    punctuation = ""
    if (is_array(value) or is_object(value)) and not encoding.explode:
        punctuation = "," if encoding.style else ',"'
    for key, text in pairs:
        if not HEADER_NAME.fullmatch(key):
            raise UnsendableValue(f"its key {key!r:.80} cannot be the name of a cookie")
        if any(found not in punctuation for found in _NOT_IN_COOKIE.findall(text)):
            raise UnsendableValue(
                "it is sent as a cookie, so it must be ASCII with no space, double quote, comma, "
                "semicolon or backslash"
            )
    return pairs


def field_pairs(name: str, value: object, encoding: Encoding, escape: Escape) -> list[Pair]:
    """The names and values that stand for one value in a query, a form or the cookies."""
    if encoding.style is None:
        return [(name, escape(as_document(value, encoding.media_type)))]
    if encoding.style == "deepObject":
        return [(key, escape(as_text(leaf))) for key, leaf in _leaves(name, value)]
    is_joined = not encoding.explode and (is_array(value) or is_object(value))
    if is_joined and (delimiter := _DELIMITERS.get(encoding.style)):
        # An escaped delimiter is written just as the delimiter is.
        return _form_pairs(name, value, False, escape(delimiter), _refusing(delimiter, escape))
    if is_joined and escape(",") == ",":
        return _form_pairs(name, value, False, ",", _refusing(",", escape))
    return _form_pairs(name, value, encoding.explode, ",", escape)


def is_read_as(name: str, other: str) -> bool:
    """Some servers ignore the letter case of a name, and read `a[]` and `a[b]` as parts of `a`."""
    name, other = name.strip().casefold(), other.casefold()
    return name == other or name.startswith(f"{other}[")


def join_pairs(pairs: list[Pair]) -> str:
    return "&".join(f"{quote(name, safe='$')}={value}" for name, value in pairs)


def refuse_empty(value: object, encoding: Encoding) -> None:
    """For a write, in which "none of them" must not silently become "no limit" or "no change"."""
    if value in ([], {}):
        raise UnsendableValue("a query or a form cannot carry an empty list or object")
    if encoding.style == "deepObject" and (is_array(value) or is_object(value)):
        for member in value.values() if is_object(value) else value:
            refuse_empty(member, encoding)


def _form_pairs(
    name: str, value: object, explode: bool, delimiter: str, escape: Escape
) -> list[Pair]:
    if explode and is_object(value):
        return [
            (key, escape(as_text(item)))
            for key, member in value.items()
            for item in (member if is_array(member) else [member])
            if item is not None
        ]
    items = _items(value, False, escape)
    if explode or not items:
        return [(name, item) for item in items]
    return [(name, delimiter.join(items))]


def _items(value: object, explode: bool, escape: Escape) -> list[str]:
    if is_object(value):
        pairs = [(escape(k), escape(as_text(v))) for k, v in value.items() if v is not None]
        if explode:
            return [f"{key}={text}" for key, text in pairs]
        return [text for pair in pairs for text in pair]
    members = value if is_array(value) else [value]
    return [escape(as_text(member)) for member in members if member is not None]


def _leaves(name: str, value: object) -> Iterator[tuple[str, object]]:
    """OpenAPI defines one level. Deeper ones are written as Stripe, PHP and `qs` read them."""
    if is_object(value):
        for key, member in value.items():
            if not key or "[" in key or "]" in key:
                raise UnsendableValue("its keys cannot be empty, or have [ or ] in them")
            yield from _leaves(f"{name}[{key}]", member)
    elif is_array(value):
        is_flat = not any(is_object(member) or is_array(member) for member in value)
        for index, member in enumerate(value):
            yield from _leaves(f"{name}[]" if is_flat else f"{name}[{index}]", member)
    elif value is not None:
        yield name, value


def _refusing(delimiter: str, escape: Escape) -> Escape:
    def escape_item(text: str) -> str:
        if delimiter in text:
            raise UnsendableValue(f"its items are joined by {delimiter!r}, so none can hold one")
        return escape(text)

    return escape_item
