"""What the tools return."""

from typing import Annotated, Literal

from pydantic import Field

from trunkline_common.server_kit.models import ToolModel

OptionalText = Annotated[str | None, Field(exclude_if=lambda value: value is None)]
"""A text field that is left out of the JSON when it is None."""

Match = Literal["strong", "possible", "weak"]
"""How sure it is that a passage is about what was asked."""


class Hit(ToolModel):
    """A passage that a search found, with what is needed to cite it."""

    document: str
    title: str
    location: str
    text: str
    uri: str
    match: Match
    quote: str
    sample: Annotated[bool, Field(exclude_if=lambda value: not value)] = False
    why: OptionalText = None


class SearchResult(ToolModel):
    """The result of `search_knowledge`. `confident` is False if no hit is relevant."""

    hits: list[Hit]
    confident: bool
    note: OptionalText = None


class Part(ToolModel):
    """The text at one location of a document."""

    location: str
    text: str


class DocumentPage(ToolModel):
    """The result of `read_document`: consecutive parts, and the URI of the next page."""

    document: str
    title: str
    parts: list[Part]
    next_uri: str | None


class Listed(ToolModel):
    """One document in a `DocumentList`."""

    document: str
    title: str
    collection: str
    uri: str


class DocumentList(ToolModel):
    """The result of `list_documents`: one page of documents, and the caller's collections."""

    documents: list[Listed]
    total: int
    collections: list[str]
    next_cursor: str | None
