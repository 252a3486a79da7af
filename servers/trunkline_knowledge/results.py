"""What the tools return."""

from typing import Annotated

from pydantic import BaseModel, Field

Remark = Annotated[str | None, Field(exclude_if=lambda value: value is None)]


class Hit(BaseModel):
    document: str
    title: str
    location: str
    text: str
    uri: str
    why: Remark = None


class Found(BaseModel):
    hits: list[Hit]
    confident: bool
    note: Remark = None


class Part(BaseModel):
    location: str
    text: str


class Page(BaseModel):
    document: str
    title: str
    parts: list[Part]
    next_uri: str | None


class Listed(BaseModel):
    document: str
    title: str
    collection: str
    uri: str


class Listing(BaseModel):
    documents: list[Listed]
    total: int
    collections: list[str]
    next_cursor: str | None
