"""The zip of XML parts that Word, PowerPoint and Excel save (Office Open XML)."""

import io
import posixpath
from dataclasses import dataclass
from typing import IO
from urllib.parse import unquote
from zipfile import ZipFile

from trunkline_common.xml_elements import iter_elements

MAX_UNPACKED_BYTES = 1_000_000_000


@dataclass(frozen=True, slots=True)
class Relationship:
    """A link from one part of a package to another."""

    id: str
    kind: str
    """The last word of its type, such as `styles`."""
    target: str
    """The name of the other part, which may be missing from the package."""


class OfficePackage:
    """The parts of an Office file, and the relationships between them.

    Programs differ in how they write a part's name. The methods take and return the normal form:
    lower case, with forward slashes, no percent escapes and no leading slash.
    """

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._stored_names = {_normalize(name): name for name in archive.namelist()}

    def has_part(self, name: str) -> bool:
        return name in self._stored_names

    def open(self, name: str) -> IO[bytes]:
        return self._archive.open(self._stored_names[name])

    def read(self, name: str) -> bytes:
        return self._archive.read(self._stored_names[name])

    def relationships(self, name: str) -> list[Relationship]:
        """Return a part's links, without external ones. The name "" is the package itself."""
        folder, file = posixpath.split(name)
        links_part = posixpath.join(folder, "_rels", f"{file}.rels")
        if not self.has_part(links_part):
            return []
        found: list[Relationship] = []
        # Some programs write white space before the XML declaration.
        for link in iter_elements(io.BytesIO(self.read(links_part).lstrip()), "Relationship"):
            if link.get("TargetMode") != "External":
                target = posixpath.join("/", folder, link.get("Target", "").replace("\\", "/"))
                kind = link.get("Type", "").rpartition("/")[2]
                found.append(Relationship(link.get("Id", ""), kind, _normalize(target)))
        return found


def is_too_large(archive: ZipFile) -> bool:
    """Whether the archive unpacks to more than `MAX_UNPACKED_BYTES`."""
    return sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES


def _normalize(name: str) -> str:
    return posixpath.normpath(unquote(name).replace("\\", "/")).lstrip("/").lower()
