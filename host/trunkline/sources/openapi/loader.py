"""Loading a document off the event loop, with a copy of the result on disk."""

import asyncio
from dataclasses import asdict, dataclass

from pydantic import TypeAdapter, ValidationError

from trunkline.sources.disk_cache import DiskCache
from trunkline.sources.openapi.arguments import SuppliedNames
from trunkline.sources.openapi.documents import Documents, Versions
from trunkline.sources.openapi.errors import DocumentError
from trunkline.sources.openapi.operations import Api
from trunkline.sources.openapi.parser import MAX_BYTES, parse_document
from trunkline.sources.openapi.reader import DocumentReader

_FORMAT = 3
"""Raise it when the same document would give another `Api`, so that old copies are not used."""


@dataclass(frozen=True)
class LoadedApi:
    """An API, and the versions of the documents that it was read from."""

    api: Api
    versions: Versions


_ADAPTER = TypeAdapter(LoadedApi)


class ApiLoader:
    """Reads a document only if it has changed since any process last did."""

    def __init__(self, documents: Documents, supplied: SuppliedNames, cache: DiskCache) -> None:
        self._documents, self._supplied = documents, supplied
        self.cache = cache.namespace([_FORMAT, asdict(supplied)])
        self._is_closed = False

    async def cached(self) -> LoadedApi | None:
        """What was last read. The documents may have changed since."""
        return await asyncio.to_thread(self._read_cache)

    async def load(self, known: LoadedApi | None) -> LoadedApi:
        """`known` itself, if it is current. Raises `DocumentError`."""
        if known and await self._documents.are_unchanged(known.versions):
            return known
        versions: Versions = {}
        read, total_bytes = self._documents.reader(versions), 0

        def parse(uri: str) -> object:
            nonlocal total_bytes
            if self._is_closed:
                raise asyncio.CancelledError
            if len(versions) >= self._documents.max_count or total_bytes > MAX_BYTES:
                limits = f"{self._documents.max_count:,} documents, or {MAX_BYTES >> 20} MB"
                raise DocumentError(f"the references lead to more than {limits}")
            total_bytes += len(content := read(uri))
            return parse_document(content, self._documents.name_of(uri))

        def read_api() -> LoadedApi:
            name, uri = self._documents.name, self._documents.uri
            api = DocumentReader(parse(uri), name, uri, parse).read(self._supplied)
            loaded = LoadedApi(api, versions)
            self.cache.put(_ADAPTER.dump_python(loaded, mode="json"), "api")
            return loaded

        return await asyncio.to_thread(read_api)

    def close(self) -> None:
        """A thread that is reading stops before its next document."""
        self._is_closed = True

    def _read_cache(self) -> LoadedApi | None:
        try:
            return _ADAPTER.validate_python(self.cache.get("api"))
        except ValidationError:
            return None
