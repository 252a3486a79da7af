"""The contents of a file, in the same form for every format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Section:
    """A part of a document that can be cited: a page, a slide, or the text under a heading."""

    location: str
    """As a person would cite it, such as "page 6". Empty if the document has no parts."""
    text: str
    heading: str = ""
    """The headings above it. They are searched with each of its passages."""


@dataclass(frozen=True, slots=True)
class Document:
    """A document's title and sections."""

    title: str
    sections: Sequence[Section]
    id: str | None = None
    """Set only where a file holds many documents."""


@dataclass(frozen=True, slots=True)
class Contents:
    """The result of reading one file: its documents or its glossary, and any problems."""

    documents: Sequence[Document] = ()
    glossary: Mapping[str, list[str]] | None = None
    problems: Sequence[str] = ()
    """What could not be read: a part of the file, or all of it."""
