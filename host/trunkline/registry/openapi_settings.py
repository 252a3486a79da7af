"""The entry under `servers` for a REST API that an OpenAPI document describes."""

import re
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from trunkline.registry.fields import Seconds, Text, is_http_url
from trunkline.registry.personal_secrets import names_in
from trunkline.registry.source_settings import (
    MayHaveSecrets,
    NoSecrets,
    SourceSettings,
    ToolSettings,
)

HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
IDEMPOTENCY_HEADER = re.compile(r"(?:x[-_])?idempotency[-_]?key", re.IGNORECASE)
FRAMING_HEADERS = ("content-length", "transfer-encoding")
# Only that of ASCII. A class that named all other characters would be slow to compile.
_PUNCTUATION = re.compile(r"(?:(?![\w-])[\x00-\x7f])+")
_PUNCTUATION_IN_GLOB = re.compile(r"(?:(?![\w*?!\[\]-])[\x00-\x7f])+")


def name_for(operation_id: str) -> str:
    """The name of an operation's tool. Model providers take no `/`, `.` or space in one."""
    return _PUNCTUATION.sub("_", operation_id)


class OpenApiSettings(SourceSettings):
    """A REST API. Each operation of its OpenAPI document is a tool."""

    openapi: Annotated[str, Field(min_length=1), NoSecrets]
    """The file or URL of an OpenAPI 3.0 or 3.1 document, in JSON or YAML."""
    url: Annotated[str, NoSecrets] | None = None
    """The address that the operations' paths are added to. Default: the document's own."""
    headers: dict[str, MayHaveSecrets] = {}
    """Sent with every call. ${{ secrets.NAME }} is the calling person's own secret."""
    query: dict[str, Annotated[Text, NoSecrets]] = {}
    """Added to the query string of every call, such as an API key or a version."""
    start_timeout: Seconds = 60
    """The time limit, in seconds, for fetching and reading the document."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is not None:
            _check_address(url)
            if "?" in url or "#" in url:
                raise ValueError("cannot have a ? or a #. Put its parameters under `query`")
        return url

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not HEADER_NAME.fullmatch(name):
                raise ValueError(f"{name!r} is not the name of a header")
            if name.lower() in FRAMING_HEADERS:
                raise ValueError(f"{name} depends on each request's body. Remove it")
            if IDEMPOTENCY_HEADER.fullmatch(name):
                raise ValueError(f"{name} cannot be fixed: all writes would count as one")
            if not (value.isascii() and value.strip().isprintable()):
                raise ValueError(f"the value of {name} must be one line of ASCII")
        return {name: value.strip() for name, value in headers.items()}

    @field_validator("only")
    @classmethod
    def _accept_operation_ids_in_globs(cls, globs: list[str] | None) -> list[str] | None:
        return globs and [_PUNCTUATION_IN_GLOB.sub("_", glob) for glob in globs]

    @field_validator("tools")
    @classmethod
    def _accept_operation_ids(cls, tools: dict[str, ToolSettings]) -> dict[str, ToolSettings]:
        by_name: dict[str, ToolSettings] = {}
        for key, settings in tools.items():
            if name_for(key) in by_name:
                raise ValueError(f"has two entries for the tool {name_for(key)}")
            by_name[name_for(key)] = settings
        return by_name

    @model_validator(mode="after")
    def _check_document_url(self) -> Self:
        if self.is_fetched:
            try:
                _check_address(self.openapi)
            except ValueError as error:
                raise ValueError(f"`openapi` {error}") from None
        return self

    @property
    def is_fetched(self) -> bool:
        return is_http_url(self.openapi)

    @property
    def secret_names(self) -> list[str]:
        return names_in(self.headers.values())


def _check_address(url: str) -> None:
    if not is_http_url(url):
        raise ValueError("must start with http:// or https://")
    import httpx2

    try:
        parsed = httpx2.URL(url)
        is_valid = bool(parsed.host) and 0 <= (parsed.port or 0) < 1 << 16
    except (httpx2.InvalidURL, ValueError):  # its message may quote a password
        is_valid = False
    if not is_valid:
        raise ValueError("is not a valid URL. Check its host and port")
