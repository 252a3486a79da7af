"""A successful response, as the result of a tool."""

import base64
import codecs
import json
import re
from contextlib import suppress

from pydantic_core import from_json

from trunkline.sources.decimals import fits_float
from trunkline.sources.mcp.lines import repair_escapes
from trunkline.sources.openapi.client import HttpReply
from trunkline.sources.openapi.operations import (
    Responses,
    base_media_type,
    is_json_media_type,
    is_text_media_type,
)
from trunkline.sources.result import Result, text_block
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, compact_json

MAX_RESPONSE_BYTES = 32 << 20

_PAGING_HEADER = re.compile(
    r"link|content-range|retry-after|.*(?:operation-location|asyncoperation)"
    r"|(?:.*-)?(?:total|totalpages|next|cursor|pages?|pagination|continuation)(?:-.*)?"
)
_HEADERS_OF_HEAD = ("content-type", "content-length", "last-modified", "etag")
_STRING_OR_SPACE = re.compile(r'("(?:[^"\\]++|\\.)*+")|\s+')
_MAY_BE_INEXACT = re.compile(r"[0-9.]{17}|[0-9][eE]")
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_XML_ENCODING = re.compile(rb"<\?xml[^>]{0,100}encoding=[\"']([\w-]+)")
_PAGE_START = re.compile(rb"<(?:!doctype\s+html|html|head|body|form)[\s>]", re.IGNORECASE)
_MAX_BYTES_BEFORE_PAGE = 4096
_NOT_JSON = object()


class ResponseReader:
    """Turns one successful response into a result."""

    def __init__(self, reply: HttpReply, expected: Responses, *, is_write: bool) -> None:
        self._reply, self._expected, self._is_write = reply, expected, is_write
        self._media_type = base_media_type(reply.headers.get("content-type", ""))
        self._notes: list[str] = []
        """They follow the body in a block of their own, so that the body stays as it is."""

    def result(self, uri: str, *, shows_etag: bool) -> Result:
        """`uri` names binary content. Raises `Failure` for a read whose body is lost."""
        reply, raw = self._reply, Json(content=[])
        has_body = bool(reply.content.strip()) and reply.status < 300
        if has_body:
            raw = self._read_body(uri)
        if reply.body_problem:
            self._note_body_problem()
        elif reply.status == 202:
            self._notes.append(f"{reply.status_line}: the work may not be finished yet.")
        elif not has_body or reply.status not in (200, 201):
            self._notes.insert(0, reply.status_line)
        self._notes += self._useful_headers(has_body=has_body, shows_etag=shows_etag)
        if self._notes:
            raw["content"].append(text_block("\n".join(self._notes)))
        return Result(raw)

    def _note_body_problem(self) -> None:
        problem, advice = "could not be decompressed", "Try later, or tell the user."
        if self._reply.body_problem == "too large":
            problem, advice = f"is larger than {MAX_RESPONSE_BYTES >> 20} MB", "Ask for less."
        if not self._is_write:
            raise Failure(Code.DOWNSTREAM_ERROR, f"The API's answer {problem}. {advice}")
        self._notes.append(
            f"{self._reply.status_line}. The write was done, but its answer {problem}. "
            "Do not repeat it."
        )

    def _read_body(self, uri: str) -> Json:
        text = decode_text(self._reply)
        if text is None:
            return {"content": [self._binary_block(uri)]}
        is_json = is_json_media_type(self._media_type)
        data = _parse_json(text) if is_json or text.lstrip()[:1] in ("{", "[") else _NOT_JSON
        if data is _NOT_JSON:
            if is_json:
                self._notes.append("The answer is not valid JSON. It may be incomplete.")
            elif self._is_unexpected_page():
                self._notes.append("The answer is a web page, which the API does not describe.")
            return {"content": [text_block(text)]}
        raw: Json = {"content": [text_block(compact_text(text) if is_json else text)]}
        return raw if data is None else raw | {"structuredContent": data}

    def _is_unexpected_page(self) -> bool:
        offered = self._expected.media_types
        is_described = not offered or any("html" in one or "*" in one for one in offered)
        return self._media_type == "text/html" and not is_described

    def _binary_block(self, uri: str) -> Json:
        media_type = self._media_type or "application/octet-stream"
        kind, data = media_type.partition("/")[0], base64.b64encode(self._reply.content).decode()
        if kind in ("image", "audio"):
            return {"type": kind, "mimeType": media_type, "data": data}
        return {"type": "resource", "resource": {"uri": uri, "mimeType": media_type, "blob": data}}

    def _useful_headers(self, *, has_body: bool, shows_etag: bool) -> list[str]:
        wanted = {"etag"} if shows_etag else set[str]()
        if not has_body:
            wanted.update(self._expected.headers)
        if self._reply.request.method == "HEAD":
            wanted.update(_HEADERS_OF_HEAD)
        if not self._body_has_location():
            wanted.add("location")
        return [
            f"{name.title()}: {value}"
            for name, value in self._reply.headers.items()
            if (name in wanted or _PAGING_HEADER.fullmatch(name)) and name != "set-cookie"
        ]

    def _body_has_location(self) -> bool:
        """Whether a 201's body has the new resource's id, so that its Location adds nothing."""
        last_part = self._reply.headers.get("location", "").rstrip("/").rpartition("/")[2]
        as_id = rb'"id"\s*:\s*"?' + re.escape(last_part.encode()) + rb'["\s,}]'
        return self._reply.status == 201 and re.search(as_id, self._reply.content) is not None


def is_page_instead_of_json(reply: HttpReply, expected: Responses) -> bool:
    """Many servers label any answer as HTML, so the body must be a page too."""
    expects_json = bool(expected.media_types) and all(map(is_json_media_type, expected.media_types))
    media_type = base_media_type(reply.headers.get("content-type", ""))
    if not (expects_json and reply.status == 200 and "html" in media_type):
        return False
    start = reply.content[:_MAX_BYTES_BEFORE_PAGE].removeprefix(codecs.BOM_UTF8).lstrip()
    return start.startswith(b"<") and _PAGE_START.search(start) is not None


def decode_text(reply: HttpReply) -> str | None:
    """None for a body that is not text."""
    content, media_type = reply.content, base_media_type(reply.headers.get("content-type", ""))
    is_json = is_json_media_type(media_type)
    if not is_json and not is_text_media_type(media_type):
        is_media = media_type.startswith(("image/", "audio/", "video/", "application/pdf"))
        if is_media or _CONTROL_CHARACTER.search(content):
            return None
        try:
            return content.decode(reply.charset or "utf-8-sig")
        except (ValueError, LookupError):
            return None
    in_xml = _XML_ENCODING.match(content)
    declared = reply.charset or (in_xml[1].decode() if in_xml else None)
    unicode = json.detect_encoding(content)
    # JSON is Unicode by its standard, and servers often declare another charset by mistake.
    for charset in filter(None, (unicode, declared) if is_json else (declared, unicode)):
        with suppress(ValueError, LookupError):
            return content.decode(charset).encode(errors="replace").decode("utf-8-sig")
    return content.decode(errors="replace")


def compact_text(json_text: str) -> str:
    """Valid JSON without its spaces and needless escapes. Each number keeps its digits."""

    def compact(found: re.Match[str]) -> str:
        string = found[1] or ""
        if "\\u" in string or "\\/" in string:
            return compact_json(from_json(repair_escapes(string.encode())))
        return string

    return _STRING_OR_SPACE.sub(compact, json_text)


def _parse_json(text: str) -> object:
    content = repair_escapes(text.encode())
    try:
        data = from_json(content, allow_inf_nan=False)  # it also limits the depth
        return json.loads(content, parse_float=_exact) if _MAY_BE_INEXACT.search(text) else data
    except ValueError:
        return _NOT_JSON


def _exact(written: str) -> float | str:
    """A decimal that a float would round stays text."""
    return float(written) if fits_float(written) else written
