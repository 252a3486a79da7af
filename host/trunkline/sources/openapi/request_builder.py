"""The HTTP request for one call."""

import uuid
from collections.abc import Mapping

import httpx2

from trunkline.sources.openapi import styles
from trunkline.sources.openapi.body_encoding import (
    EncodedBody,
    encode_body,
    naming,
    refuse_other_names,
)
from trunkline.sources.openapi.errors import UnsendableValue
from trunkline.sources.openapi.operations import (
    PLACEHOLDER,
    ApiOperation,
    Encoding,
    IdempotencyHeader,
    Parameter,
    Place,
    base_media_type,
    is_json_media_type,
)
from trunkline_common.json_values import Json

DEFAULT_HEADERS = {"User-Agent": "trunkline", "Accept-Encoding": "gzip, deflate"}


def cookie_names(headers: Mapping[str, str]) -> list[str]:
    cookies = ";".join(value for name, value in headers.items() if name.lower() == "cookie")
    return [cookie.partition("=")[0].strip() for cookie in cookies.split(";") if cookie.strip()]


class RequestBuilder:
    """Builds the request of one call. Its methods raise `UnsendableValue`."""

    def __init__(self, operation: ApiOperation, arguments: Json, *, is_write: bool) -> None:
        self._operation, self._arguments, self._is_write = operation, arguments, is_write

    def build(
        self, base_url: httpx2.URL, headers: Mapping[str, str], query: Mapping[str, str]
    ) -> httpx2.Request:
        """`headers` and `query` are the registry's. No argument replaces one of them."""
        path, _, own_query = self._path().partition("?")
        if {".", ".."} & set(path.split("/")):
            raise UnsendableValue("a part of the path cannot be . or .., which mean another path")
        reserved = [*query, *httpx2.QueryParams(own_query)]
        pairs = self._pairs("query", reserved) + [(k, styles.escape(v)) for k, v in query.items()]
        query_text = "&".join(filter(None, [own_query, styles.join_pairs(pairs)]))
        address = str(base_url).rstrip("/") + path
        try:
            url = httpx2.URL(f"{address}?{query_text}" if query_text else address)
        except httpx2.InvalidURL:
            raise UnsendableValue("the path and the query are too long for a URL") from None
        body = self._body()
        return httpx2.Request(
            self._operation.method,
            url,
            headers=self._headers(headers, body),
            content=body.content if body else None,
        )

    def _path(self) -> str:
        texts: dict[str, str] = {}
        for parameter in self._operation.parameters:
            if parameter.place == "path":
                value = self._arguments.get(parameter.argument)
                with naming(parameter.argument):
                    texts[parameter.name] = styles.path_text(
                        parameter.name, value, parameter.encoding
                    )
        return PLACEHOLDER.sub(lambda found: texts[found[1]], self._operation.path)

    def _given(self, place: Place) -> list[tuple[Parameter, object]]:
        return [
            (parameter, value)
            for parameter in self._operation.parameters
            if parameter.place == place
            and (value := self._arguments.get(parameter.argument)) is not None
        ]

    def _pairs(self, place: Place, supplied: list[str]) -> list[styles.Pair]:
        write_pairs = styles.query_pairs if place == "query" else styles.cookie_pairs
        reserved = {*supplied, *(p.name for p in self._operation.parameters if p.place == place)}
        pairs: list[styles.Pair] = []
        for parameter, value in self._given(place):
            with naming(parameter.argument):
                if self._is_write and parameter.encoding.style:
                    styles.refuse_empty(value, parameter.encoding)
                written = write_pairs(parameter.name, value, parameter.encoding)
                refuse_other_names(parameter.name, (name for name, _ in written), reserved)
            pairs += written
        # A path may have a query of its own, which names a parameter again.
        return [pair for pair in pairs if not self._is_in_path(pair, place)]

    def _is_in_path(self, pair: styles.Pair, place: Place) -> bool:
        own_query = self._operation.path.partition("?")[2]
        return place == "query" and styles.join_pairs([pair]) in own_query.split("&")

    def _body(self) -> EncodedBody | None:
        operation = self._operation
        used = {parameter.argument for parameter in operation.parameters}
        if operation.idempotency:
            used.add(operation.idempotency.argument)
        rest = {name: value for name, value in self._arguments.items() if name not in used}
        body = operation.body
        if unknown := [name for name in rest if not body or body.argument not in (None, name)]:
            raise UnsendableValue(f"{unknown[0]}: the operation has no such parameter")
        if body is None or (not rest and operation.method in ("GET", "HEAD")):
            return None
        return encode_body(body, rest)

    def _headers(self, supplied: Mapping[str, str], body: EncodedBody | None) -> httpx2.Headers:
        headers = httpx2.Headers(DEFAULT_HEADERS | {"Accept": self._accept()})
        for parameter, value in self._given("header"):
            with naming(parameter.argument):
                headers[parameter.name] = styles.header_text(value, parameter.encoding)
        if header := self._operation.idempotency:
            headers[header.name] = self._idempotency_value(header)
        headers.update(supplied)
        if cookies := self._pairs("cookie", cookie_names(supplied)):
            written = [f"{name}={value}" for name, value in cookies]
            headers["Cookie"] = "; ".join(filter(None, [headers.get("Cookie"), *written]))
        # The registry may name the kind of JSON that the API wants. It cannot describe a form.
        is_named = is_json_media_type(headers.get("Content-Type", ""))
        if body and not (is_named and is_json_media_type(body.content_type)):
            headers["Content-Type"] = body.content_type
        return headers

    def _idempotency_value(self, header: IdempotencyHeader) -> str:
        """The host gives none for a read, and the API may require one all the same."""
        value = str(self._arguments.get(header.argument) or uuid.uuid4())
        if header.max_length and len(value) > header.max_length:
            value = value.replace("-", "")[: header.max_length]
        with naming(header.argument):
            return styles.header_text(value, Encoding())

    def _accept(self) -> str:
        offered = self._operation.responses.media_types
        of_json = [one for one in offered if is_json_media_type(one) and "*" not in one]
        if of_json:
            return min(of_json, key=lambda one: base_media_type(one) != "application/json")
        if not offered or "*/*" in offered:
            return "application/json, */*;q=0.8"
        return ", ".join(offered)
