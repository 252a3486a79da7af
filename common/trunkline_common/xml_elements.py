"""Streaming the elements of a large XML file, whatever their namespace."""

from collections.abc import Iterator
from typing import IO

from lxml import etree

Element = etree._Element  # pyright: ignore[reportPrivateUsage]  # lxml's only name for it


def iter_elements(stream: IO[bytes], *names: str) -> Iterator[Element]:
    """Yield the elements with these names. Entities are not expanded.

    To save memory, each element is cleared when the next one is requested.
    """
    tags = [f"{{*}}{name}" for name in names]
    found = etree.iterparse(
        stream, tag=tags, resolve_entities=False, remove_comments=True, remove_pis=True
    )
    for _, element in found:
        yield element
        element.clear()
        while element.getprevious() is not None:
            del element.getparent()[0]


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element, name: str) -> str:
    """Return the attribute with this local name, or an empty string."""
    for key, value in element.items():
        if str(key).rpartition("}")[2] == name:
            return str(value)
    return ""
