"""Reading the XML parts of a Word or PowerPoint file, in the transitional or strict format."""

import zipfile
from functools import lru_cache
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from trunkline_common.errors import TrunklineError
from trunkline_common.office_package import (
    MAX_UNPACKED_BYTES,
    OfficePackage,
    Relationship,
    is_too_large,
)


class DocumentPackage(OfficePackage):
    """A Word or PowerPoint file. Only the parts that hold text are opened.

    So a picture, font or link with a missing target, which many generators write, does no harm.
    """

    def __init__(self, archive: zipfile.ZipFile) -> None:
        if is_too_large(archive):
            raise TrunklineError(f"unpacks to more than {MAX_UNPACKED_BYTES:,} bytes; split it")
        super().__init__(archive)

    def main_part(self, usual_name: str) -> str:
        name = self.related("", "officeDocument") or usual_name
        if not self.has_part(name):
            raise TrunklineError(f"is damaged or of another format: it has no {usual_name}")
        return name

    def xml(self, name: str | None) -> Element:
        """Parse a part. A missing part gives an empty element.

        Names lose their namespace, but `r:id` keeps its `r:`.
        """
        if name is None or not self.has_part(name):
            return Element("")
        root = ElementTree.fromstring(self.read(name).lstrip())
        for element in root.iter():
            element.tag = _short_name(element.tag)
            if element.attrib:
                element.attrib = {_short_name(key): value for key, value in element.attrib.items()}
        return root

    def links_by_id(self, name: str) -> dict[str, Relationship]:
        """Return a part's relationships whose targets exist."""
        return {link.id: link for link in self.relationships(name) if self.has_part(link.target)}

    def related(self, name: str, kind: str) -> str | None:
        """Return the first part of this kind that the part `name` links to."""
        links = self.links_by_id(name).values()
        return next((link.target for link in links if link.kind == kind), None)


def value_at(element: Element, path: str) -> str | None:
    """Return the `val` attribute, which holds nearly every setting in these formats."""
    found = element.find(path)
    return None if found is None else found.get("val")


def number_at(element: Element, path: str) -> int | None:
    value = value_at(element, path)
    return int(value) if value and value.isdecimal() else None


def flag_at(element: Element, path: str) -> bool | None:
    """Return an on/off setting, or None if it is absent. An element with no value means on."""
    found = element.find(path)
    return None if found is None else found.get("val") not in ("0", "false", "off")


@lru_cache(maxsize=2048)
def _short_name(name: str) -> str:
    namespace, _, local = name.rpartition("}")
    is_reference = namespace.endswith("/relationships") and "/officeDocument/" in namespace
    return f"r:{local}" if is_reference else local
