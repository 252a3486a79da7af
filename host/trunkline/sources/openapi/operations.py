"""What is kept of a document: each operation's tool, and how a call becomes a request."""

import re
from dataclasses import dataclass, field
from typing import Literal

from trunkline_common.json_values import Json

Place = Literal["path", "query", "header", "cookie"]
BodyFormat = Literal["json", "form", "multipart", "text", "binary"]

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
"""A parameter in a path, or a variable in a server's URL."""
VERSION_META = "trunkline/operation"
"""In a tool's `_meta`: a digest of its `ApiOperation`."""
IDEMPOTENCY_META = "trunkline/idempotency_key"
"""In a tool's `_meta`: the argument for the Idempotency-Key header."""


@dataclass(frozen=True, slots=True)
class Encoding:
    """How the value of a parameter, or of a form's field, is written."""

    style: str | None = None
    """None if it is written as a document of `media_type`, or else by its own type."""
    explode: bool = False
    allow_reserved: bool = False
    media_type: str | None = None
    is_file: bool = False


@dataclass(frozen=True, slots=True)
class Parameter:
    """An argument that is sent in the path, the query, a header or a cookie."""

    argument: str
    name: str
    place: Place
    encoding: Encoding


@dataclass(frozen=True, slots=True)
class IdempotencyHeader:
    """The header by which the API detects a repeated write."""

    argument: str
    name: str
    max_length: int | None


@dataclass(frozen=True, slots=True)
class Body:
    """How the arguments that are no parameters become the body."""

    media_type: str
    format: BodyFormat
    is_required: bool
    argument: str | None = None
    """The argument that is the whole body. None if each of its fields is an argument."""
    renamed: dict[str, str] = field(default_factory=dict[str, str])
    """The field of each argument that has another name, because a parameter has the field's."""
    fields: tuple[str, ...] = ()
    """For a form, the fields that the document names."""
    encodings: dict[str, Encoding] = field(default_factory=dict[str, Encoding])


@dataclass(frozen=True, slots=True)
class Responses:
    """What the document says about an operation's successful responses."""

    media_types: tuple[str, ...]
    headers: tuple[str, ...]
    redirects: tuple[int, ...]
    """The 3xx statuses that it lists."""


@dataclass(frozen=True, slots=True)
class ApiOperation:
    """One method of one path."""

    method: str
    path: str
    servers: tuple[str, ...]
    """Its own, or its path's. Empty if it uses the document's."""
    parameters: tuple[Parameter, ...]
    idempotency: IdempotencyHeader | None
    body: Body | None
    responses: Responses


@dataclass(frozen=True, slots=True)
class Route:
    """Where the API serves an operation, whether or not that can be a tool."""

    method: str
    path: str
    servers: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Api:
    """All that is kept of a document. It can be stored as JSON."""

    protocol: str
    servers: tuple[str, ...]
    operations: dict[str, ApiOperation]
    tools: dict[str, Json]
    """The definition of each operation's tool, by the same name."""
    set_aside: dict[str, str]
    key_names: tuple[str, ...]
    """The headers and query parameters that carry a key, in lower case."""
    uses_etags: bool
    """Whether an operation takes If-Match, so that a model needs the ETag of a response."""
    shared_names: dict[str, str] = field(default_factory=dict[str, str])
    """For an operation whose name has a suffix, the name that it shares with others."""
    routes: tuple[Route, ...] = ()


def base_media_type(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_json_media_type(media_type: str) -> bool:
    return base_media_type(media_type).endswith(("/json", "+json", "/x-json"))


def is_text_media_type(media_type: str) -> bool:
    base = base_media_type(media_type)
    endings = ("/xml", "+xml", "yaml", "ndjson", "/jsonl", "/graphql", "/sql", "/javascript")
    return base.startswith("text/") or base.endswith(endings)
