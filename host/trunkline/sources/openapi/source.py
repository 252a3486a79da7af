"""A REST API of the registry, as a source of tools."""

import asyncio
import functools
import json
import logging
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import httpx2

from trunkline.registry.credentials import is_credential_name
from trunkline.registry.loader import Registry
from trunkline.registry.openapi_settings import OpenApiSettings
from trunkline.registry.personal_secrets import fill, names_in
from trunkline.registry.redaction import Redactor
from trunkline.sources.channel import ClientChannel
from trunkline.sources.credentials import SECRET
from trunkline.sources.errors import CannotStart, RefusedBeforeSending
from trunkline.sources.health import Outage, OutageKind
from trunkline.sources.listings import Listing
from trunkline.sources.openapi.addresses import Addresses
from trunkline.sources.openapi.arguments import SuppliedNames
from trunkline.sources.openapi.caller import OperationCaller, Target
from trunkline.sources.openapi.client import ApiClient
from trunkline.sources.openapi.documents import FetchedDocuments, FileDocuments
from trunkline.sources.openapi.errors import DocumentError, UnusableOperation
from trunkline.sources.openapi.keys import find_keys
from trunkline.sources.openapi.loader import ApiLoader, LoadedApi
from trunkline.sources.openapi.merge_patches import is_merge_patch
from trunkline.sources.openapi.operations import IDEMPOTENCY_META, VERSION_META, Api, Route
from trunkline.sources.openapi.request_builder import cookie_names
from trunkline.sources.openapi.routes import RouteTable
from trunkline.sources.openapi.statuses import ApiAccessDenied
from trunkline.sources.refusals import (
    missing_secret,
    rejected_secrets,
    unreadable_credential,
    unusable_in_header,
)
from trunkline.sources.request import ToolRequest
from trunkline.sources.result import Result
from trunkline.sources.source import Location, SharedState, ToolSource
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object

log = logging.getLogger(__name__)

_CONNECTION_KEYS = {"openapi", "url", "headers", "query"}
_MAX_FETCHED_AGE_SECONDS, _MAX_FILE_AGE_SECONDS = 300, 2
_WAIT_SECONDS = 2
"""How long anyone waits for a new copy of the document, if there is an old one."""
_NO_SECRETS = "The host cannot read the secrets from its store. Try later, or tell the user."


@dataclass(frozen=True)
class _InUse:
    """The copy of the document that calls use."""

    loaded: LoadedApi
    base_urls: dict[str, httpx2.URL]
    """For each operation that may be called."""
    routes: RouteTable
    keys: tuple[str, ...]
    """The values of the entry that may be keys."""


class OpenApiSource(ToolSource[ToolRequest]):
    """A REST API with a tool for each operation of its OpenAPI document."""

    errors_settle_repeats = False

    def __init__(self, name: str, registry: Registry, shared: SharedState) -> None:
        settings = self._api_settings = registry.settings.entry(name, OpenApiSettings)
        super().__init__(name, settings, shared)
        self._connection_key = _connection_key(settings, registry)
        self._client = ApiClient()
        self._caller = OperationCaller(self._client)
        if settings.is_fetched:
            self._documents = FetchedDocuments(settings, self._client)
        else:
            self._documents = FileDocuments(registry.locate(settings.openapi), registry.path)
        cache = shared.cache.namespace(["openapi", settings.openapi, self._documents.uri])
        self._loader = ApiLoader(self._documents, _supplied_names(settings), cache)
        self._listing_cache = self._loader.cache.namespace([name, self.location.connection])
        self._in_use: _InUse | None = None
        self._published: LoadedApi | None = None
        """What `listing` is from."""
        self._load_problem: str | None = None
        """Why the last load failed. An earlier copy may be in use all the same."""
        self._loading: asyncio.Task[None] | None = None
        self._load_began = -math.inf
        self._has_outcome = asyncio.Event()
        """Set when a load has ended, or has put an earlier copy in use."""

    async def list_tools(self) -> None:
        if not self.disabled_reason and not self.is_ready:
            self._start_loading()
            await self._has_outcome.wait()
        if not self.is_ready:
            raise CannotStart(self.start_error or "it was closed")

    async def connect(self, channel: ClientChannel | None) -> None:
        await self.list_tools()

    async def call(self, request: ToolRequest) -> Result:
        headers = await self._headers_for(request.person)
        name, in_use = request.definition["name"], self._in_use
        if not (in_use and name in in_use.base_urls and _is_same(request.definition, in_use)):
            message = "The API's document changed while this call waited. It was not run."
            raise RefusedBeforeSending(Failure(Code.UNAVAILABLE, f"{message} Make the call again."))
        self._learn(in_use.keys)  # the host keeps only the newest that it has learned
        mask, query = self._mask_for(request.person), self._api_settings.query
        api, base_url = in_use.loaded.api, in_use.base_urls[name]
        target = Target(api, in_use.routes, name, base_url, headers, query, mask)
        try:
            return await self._caller.call(target, request)
        except ApiAccessDenied as error:
            if error.failure.details["http_status"] != 401:
                raise
            if names := self.settings.secret_names:
                reason = error.failure.message.rstrip(".")
                raise ApiAccessDenied(
                    rejected_secrets(self.name, request.person, names, reason)
                ) from None
            outage = Outage(OutageKind.CREDENTIALS, "it refused the credentials (HTTP 401)")
            self.health.call_failed(name, outage, opens_breaker=False)
            raise

    async def close(self) -> None:
        self._loader.close()
        if self._loading:
            self._loading.cancel()
            await asyncio.wait([self._loading])
        await self._client.close()

    @property
    def start_error(self) -> str | None:
        return self.disabled_reason or (None if self._in_use else self._load_problem)

    @property
    def is_ready(self) -> bool:
        return self._in_use is not None and not self.disabled_reason

    @property
    def is_listing_confirmed(self) -> bool:
        return self.is_ready and not self._load_problem

    @property
    def pending_seconds(self) -> float | None:
        return time.monotonic() - self._load_began if self._loading else None

    @property
    def is_idle(self) -> bool:
        return self.listing is not None and not self.is_ready and not self._load_problem

    @property
    def has_expired_listing(self) -> bool:
        return self.is_idle and self._api_settings.is_fetched

    @property
    def location(self) -> Location:
        settings = self._api_settings
        connection = json.dumps(settings.model_dump(include=_CONNECTION_KEYS), sort_keys=True)
        return Location((settings.url or settings.openapi).rstrip("/"), connection)

    def declared_idempotency_key(self, definition: Json) -> str | None:
        return as_object(definition.get("_meta")).get(IDEMPOTENCY_META)

    def reconfigure(self, registry: Registry) -> bool:
        settings = registry.settings.entry(self.name, OpenApiSettings)
        if _connection_key(settings, registry) != self._connection_key:
            return False
        self.settings = self._api_settings = settings
        return True

    async def refresh(self, max_age: float | None = None, *, client_asks: bool = False) -> None:
        """A call needs no newer copy than the one that its tool is from, so it waits for no URL."""
        is_fetched = self._api_settings.is_fetched
        is_routine = max_age is None
        if max_age is None:
            max_age = _MAX_FETCHED_AGE_SECONDS if is_fetched else _MAX_FILE_AGE_SECONDS
        if self.is_ready and time.monotonic() - self._load_began >= max_age:
            loading = self._start_loading()
            if client_asks or not (is_routine and is_fetched):
                await asyncio.wait([loading], timeout=_WAIT_SECONDS)

    async def check(self, max_age: float = 0) -> None:
        """The API itself is not asked: no request is known to be harmless and always allowed."""
        is_due = self._loading or time.monotonic() - self._load_began >= max_age
        if is_due and not self.disabled_reason:
            await asyncio.wait([self._start_loading()])

    def cached_listing(self) -> Listing | None:
        """That of an edited file is given only if it is broken, so that a write can be replayed."""
        entry = self._listing_cache.get("listing")
        versions, documents = as_object(entry.get("versions")), self._documents
        is_edited = isinstance(documents, FileDocuments) and not documents.have_versions(versions)
        if not is_edited or self._load_problem:
            with suppress(TypeError):
                return Listing(**as_object(entry.get("listing")))
        return None

    async def _cache_listing(self, listing: Listing) -> None:
        if self._published:
            entry = {"listing": vars(listing), "versions": self._published.versions}
            await asyncio.to_thread(self._listing_cache.put, entry, "listing")

    def _start_loading(self) -> asyncio.Task[None]:
        """One task serves all callers, and continues if they stop waiting."""

        def end(_: object) -> None:
            self._loading = None
            self._has_outcome.set()

        if self._loading is None:
            self._has_outcome.clear()
            self._loading, self._load_began = asyncio.create_task(self._load()), time.monotonic()
            self._loading.add_done_callback(end)
        return self._loading

    async def _load(self) -> None:
        seconds = self._api_settings.start_timeout
        known = self._in_use.loaded if self._in_use else await self._loader.cached()
        stand_in = known if self._api_settings.is_fetched else None
        loading = asyncio.create_task(asyncio.wait_for(self._loader.load(known), seconds))
        try:
            await asyncio.wait([loading], timeout=_WAIT_SECONDS)
            if stand_in and (not loading.done() or loading.exception()):
                with suppress(DocumentError):
                    await self._use(stand_in)
            await self._use(await loading)
        except DocumentError as error:
            self._note_failure(str(error))
        except TimeoutError:
            self._note_failure(f"{self._documents.name} was not read within {seconds:g} s")
        except Exception as error:  # a fault in one document must not stop the other sources
            log.exception("%s could not be read", self._documents.name)
            self._note_failure(f"{self._documents.name} could not be read: {error!r}")
        else:
            self._note_success()
        finally:
            loading.cancel()

    async def _use(self, loaded: LoadedApi) -> None:
        if self._in_use and self._in_use.loaded is loaded:
            return
        api, settings = loaded.api, self._api_settings
        addresses = Addresses(settings, api, self._documents.name)
        base_urls, set_aside = dict[str, httpx2.URL](), dict(api.set_aside)
        for name, operation in api.operations.items():
            try:
                base_urls[name] = addresses.base_url(operation.servers)
            except UnusableOperation as error:
                set_aside[name] = str(error)
        keys = tuple(find_keys(settings, api.key_names))
        self._learn(keys)
        set_aside = self.shared.secrets().in_errors.value(set_aside)
        self._published = loaded
        tools: list[object] = [api.tools[name] for name in base_urls]
        await self.publish(
            Listing(tools, api.protocol, set_aside=set_aside, shared_names=api.shared_names)
        )
        self._in_use = _InUse(loaded, base_urls, RouteTable(_located_routes(api, addresses)), keys)
        self._has_outcome.set()

    def _learn(self, keys: tuple[str, ...]) -> None:
        for key in keys:
            self.shared.secrets().learn(key)

    def _note_failure(self, problem: str) -> None:
        problem = self.shared.secrets().in_errors.text(problem)
        if self._in_use and self._api_settings.is_fetched:
            problem = f"{problem}. An earlier copy of the document is in use"
            if problem != self._load_problem:
                log.warning("%s: %s.", self.name, problem)
            self._load_problem = problem
            self.health.list_failed(Outage(OutageKind.FAILING, problem))
        else:
            self._in_use, self._load_problem = None, problem
            self.health.check_failed(Outage(OutageKind.CANNOT_START, problem))

    def _note_success(self) -> None:
        """A document that can be read says nothing about an outage that a call has found."""
        outage, problem, self._load_problem = self.health.outage, self._load_problem, None
        if outage is None or outage.reason == problem:
            self.health.check_passed()

    async def _headers_for(self, person: str) -> dict[str, str]:
        headers, names = self._api_settings.headers, self.settings.secret_names
        if not names:
            return headers
        try:
            values = (await self.shared.credentials.of(person)).values
        except Failure as failure:
            raise RefusedBeforeSending(Failure(failure.code, _NO_SECRETS)) from None
        secrets: dict[str, str] = {}
        for name in names:
            if (SECRET, name) not in values:
                raise RefusedBeforeSending(missing_secret(self.name, person, name))
            if (value := values[SECRET, name]) is None:
                raise RefusedBeforeSending(unreadable_credential(self.name, person, name))
            if not (value.isascii() and value.isprintable()):
                raise RefusedBeforeSending(unusable_in_header(self.name, person, name))
            secrets[name] = value
        return fill(headers, secrets)

    def _mask_for(self, person: str) -> Redactor:
        """Results keep a secret that reads as an account's name, unless it is sent as a key."""
        secrets = self.shared.secrets().of(person)
        key_names = self._in_use.loaded.api.key_names if self._in_use else ()
        sends_own_key = any(
            names_in([value]) and (is_credential_name(name) or name.lower() in key_names)
            for name, value in self._api_settings.headers.items()
        )
        return secrets.all_credentials if sends_own_key else secrets.in_results


def _connection_key(settings: OpenApiSettings, registry: Registry) -> object:
    """Equal for settings that reach the same API in the same way, by the same document."""
    path = None if settings.is_fetched else registry.locate(settings.openapi)
    return settings.model_dump(include=_CONNECTION_KEYS), path and registry.source_files.get(path)


def _supplied_names(settings: OpenApiSettings) -> SuppliedNames:
    content_type = httpx2.Headers(settings.headers).get("content-type", "")
    return SuppliedNames(
        headers=tuple(sorted(map(str.lower, settings.headers))),
        query=tuple(sorted(settings.query)),
        cookies=tuple(sorted(cookie_names(settings.headers))),
        has_merge_patch_type=is_merge_patch(content_type),
    )


def _located_routes(api: Api, addresses: Addresses) -> Iterator[tuple[httpx2.URL, Route]]:
    base_url = functools.cache(addresses.base_url)
    for route in api.routes:
        with suppress(UnusableOperation):  # no call of this entry goes to its address
            yield base_url(route.servers), route


def _is_same(definition: Json, in_use: _InUse) -> bool:
    """Whether the guards saw the operation that would now be sent."""
    current = in_use.loaded.api.tools[definition["name"]]
    return as_object(definition.get("_meta")).get(VERSION_META) == current["_meta"][VERSION_META]
