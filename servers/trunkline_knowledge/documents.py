"""What a file holds, whatever its format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Section:
    location: str
    """As a person would cite it, such as "page 6". Empty if the document has no parts."""
    text: str
    heading: str = ""
    """The headings above it. They are searched with each of its passages."""


@dataclass(frozen=True, slots=True)
class Document:
    title: str
    sections: Sequence[Section]
    id: str | None = None
    """Only where a file holds many documents."""


@dataclass(frozen=True, slots=True)
class Contents:
    documents: Sequence[Document] = ()
    glossary: Mapping[str, list[str]] | None = None
    problems: Sequence[str] = ()
    """What could not be read: a part of the file, or all of it."""
