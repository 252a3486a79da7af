"""Where a document and those that it refers to come from: files, or URLs."""

import asyncio
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit
from urllib.request import url2pathname  # pyright: ignore[reportDeprecated]

import httpx2

from trunkline.registry.openapi_settings import OpenApiSettings
from trunkline.registry.personal_secrets import names_in
from trunkline.registry.watcher import file_version
from trunkline.sources.errors import DeliveryError
from trunkline.sources.openapi.addresses import may_lead_to, origin
from trunkline.sources.openapi.client import MAX_REDIRECTS, ApiClient, HttpReply
from trunkline.sources.openapi.errors import DocumentError, FetchFailed, MissingDocument
from trunkline.sources.openapi.parser import MAX_BYTES, too_large
from trunkline.sources.openapi.request_builder import DEFAULT_HEADERS

Versions = dict[str, str]
"""The version of each document that was read, by its URI."""
Read = Callable[[str], bytes]

_SUFFIXES = (".json", ".yaml", ".yml")
_ACCEPT = "application/json, application/yaml, */*;q=0.8"
_ABSENT = "absent"


class Documents(Protocol):
    """A main document, and the others that its references may reach."""

    name: str
    """The main one's, for messages."""
    uri: str
    max_count: int

    def name_of(self, uri: str) -> str: ...

    async def are_unchanged(self, versions: Versions) -> bool: ...

    def reader(self, versions: Versions) -> Read:
        """A blocking function, for a thread. It adds to `versions`, and raises `DocumentError`."""
        ...


class FileDocuments:
    """A document on disk. It may refer to JSON and YAML files in its folder or the registry's."""

    max_count = 10_000

    def __init__(self, path: Path, registry_path: Path) -> None:
        self._path, self._registry_path = path, registry_path
        self.name, self.uri = str(path), Path(os.path.normpath(path.absolute())).as_uri()

    def name_of(self, uri: str) -> str:
        return self.name if uri == self.uri else str(self._path_of(uri))

    def have_versions(self, versions: Versions) -> bool:
        return all(self._version(uri) == version for uri, version in versions.items())

    async def are_unchanged(self, versions: Versions) -> bool:
        return await asyncio.to_thread(self.have_versions, versions)

    def reader(self, versions: Versions) -> Read:
        def read(uri: str) -> bytes:
            path = self._path_of(uri)
            try:
                if uri != self.uri:
                    self._check_may_read(uri)
                versions[uri] = self._version(uri)
                if not path.is_file():
                    problem = "is not a file" if path.exists() else "does not exist"
                    raise MissingDocument(f"{path} {problem}")
                if path.stat().st_size > MAX_BYTES:
                    raise too_large(str(path))
                return path.read_bytes()
            except (OSError, ValueError, RuntimeError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                raise DocumentError(f"{path} cannot be read: {cause}") from None

        return read

    def _path_of(self, uri: str) -> Path:
        return self._path if uri == self.uri else Path(url2pathname(urlsplit(uri).path))  # pyright: ignore[reportDeprecated]

    def _version(self, uri: str) -> str:
        return str(file_version(self._path_of(uri)))

    def _check_may_read(self, uri: str) -> None:
        if urlsplit(uri)[:2] != urlsplit(self.uri)[:2]:
            raise DocumentError("a document on disk can refer only to files. Save a copy beside it")
        path = self._path_of(uri).resolve()
        if path.suffix.lower() not in _SUFFIXES or path == self._registry_path.resolve():
            raise DocumentError("only JSON and YAML files are read, and never the registry")
        for folder in (self._path.parent.resolve(), self._registry_path.parent.resolve()):
            if path.is_relative_to(folder):
                if not any(part.startswith(".") for part in path.relative_to(folder).parts):
                    return
                raise DocumentError("hidden files and folders are not read")
        raise DocumentError("the file is outside the document's folder and the registry's")


class FetchedDocuments:
    """A document at a URL. It may refer to others of the same origin, and never to a file."""

    max_count = 500

    def __init__(self, settings: OpenApiSettings, client: ApiClient) -> None:
        self._settings, self._client = settings, client
        self._url = httpx2.URL(settings.openapi)
        self.name = self.uri = str(self._url.copy_with(userinfo=b"", query=None, fragment=None))
        self._changed: dict[str, HttpReply] = {}
        """What `are_unchanged` has fetched, so that it is not fetched again."""

    def name_of(self, uri: str) -> str:
        return uri

    async def are_unchanged(self, versions: Versions) -> bool:
        """Raises `DocumentError`."""
        for uri, version in versions.items():
            etag = version.removeprefix("etag ") if version.startswith("etag ") else None
            try:
                reply = await self._fetch(uri, etag)
            except MissingDocument:
                if version != _ABSENT:
                    return False
                continue
            if reply.status != 304 and await asyncio.to_thread(_version_of, reply) != version:
                self._changed = {uri: reply}
                return False
        return True

    def reader(self, versions: Versions) -> Read:
        loop, changed, self._changed = asyncio.get_running_loop(), self._changed, {}

        def read(uri: str) -> bytes:
            if not uri.startswith(f"{origin(self._url)}/") and uri != self.uri:
                raise DocumentError("a fetched document can refer only to its own origin")
            versions[uri] = _ABSENT
            reply = changed.pop(uri, None)
            if reply is None:
                reply = asyncio.run_coroutine_threadsafe(self._fetch(uri, None), loop).result()
            versions[uri] = _version_of(reply)
            return reply.content

        return read

    async def _fetch(self, uri: str, etag: str | None) -> HttpReply:
        try:
            async with asyncio.timeout(self._settings.start_timeout):
                reply = await self._get_following_redirects(uri, etag)
        except (DeliveryError, TimeoutError) as error:
            raise FetchFailed(f"{uri}: {str(error) or 'no answer came'}") from None
        except httpx2.InvalidURL:
            raise MissingDocument(f"{uri:.200} is not a valid URL") from None
        if reply.status in (404, 410):
            raise MissingDocument(f"{uri} answered {reply.status_line}")
        if reply.status != 200 and not (reply.status == 304 and etag):
            advice = ""
            if reply.status in (401, 403):
                advice = (
                    ". It gets `headers` and `query` only if `url` is set and has the same origin, "
                    "and never a person's secret"
                )
            raise FetchFailed(f"{uri} answered {reply.status_line}{advice}")
        if reply.body_problem == "too large":
            raise too_large(uri)
        if reply.body_problem:
            raise FetchFailed(f"{uri} could not be decompressed")
        return reply

    async def _get_following_redirects(self, uri: str, etag: str | None) -> HttpReply:
        """Only the main document may have moved to another origin."""
        url = self._url if uri == self.uri else httpx2.URL(uri, userinfo=self._url.userinfo)
        reply = await self._get(url, etag)
        for _ in range(MAX_REDIRECTS):
            if (location := reply.location) is None:
                break
            may_move = uri == self.uri and may_lead_to(self._url, location)
            if origin(location) != origin(self._url) and not may_move:
                raise FetchFailed(f"{uri} redirects to {origin(location)}, which is not followed")
            reply = await self._get(location, etag)
        return reply

    async def _get(self, url: httpx2.URL, etag: str | None) -> HttpReply:
        settings, headers = self._settings, httpx2.Headers(DEFAULT_HEADERS)
        if settings.url and origin(url) == origin(httpx2.URL(settings.url)):
            headers.update({k: v for k, v in settings.headers.items() if not names_in([v])})
            if settings.query:
                url = url.copy_merge_params(settings.query)
        headers["Accept"] = _ACCEPT
        if etag:
            headers["If-None-Match"] = etag
        return await self._client.send(httpx2.Request("GET", url, headers=headers), MAX_BYTES)


def _version_of(reply: HttpReply) -> str:
    etag = reply.headers.get("etag", "")
    if etag and etag.isascii() and etag.isprintable():
        return f"etag {etag}"
    return hashlib.sha256(reply.content).hexdigest()
