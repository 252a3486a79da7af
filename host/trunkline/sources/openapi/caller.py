"""One attempt at a call: the request, any redirects, and the result or the error."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass

import httpx2

from trunkline.registry.redaction import Redactor
from trunkline.sources.errors import FailedWhileRunning, RefusedBeforeSending
from trunkline.sources.openapi.addresses import origin
from trunkline.sources.openapi.client import MAX_REDIRECTS, ApiClient, HttpReply
from trunkline.sources.openapi.errors import UnsendableValue
from trunkline.sources.openapi.fixed_arguments import refuse_overrides
from trunkline.sources.openapi.operations import PLACEHOLDER, Api, ApiOperation
from trunkline.sources.openapi.request_builder import RequestBuilder
from trunkline.sources.openapi.responses import (
    MAX_RESPONSE_BYTES,
    ResponseReader,
    is_page_instead_of_json,
)
from trunkline.sources.openapi.routes import RouteTable
from trunkline.sources.openapi.statuses import error_for
from trunkline.sources.request import ToolRequest
from trunkline.sources.result import Result
from trunkline_common.errors import Code, Failure

_MAX_BYTES_ON_THE_LOOP = 64 << 10
_STILL_RUNNING_SECONDS = 1


@dataclass(frozen=True)
class Target:
    """An operation, with where it is sent and the caller's credentials."""

    api: Api
    routes: RouteTable
    name: str
    base_url: httpx2.URL
    headers: Mapping[str, str]
    query: Mapping[str, str]
    mask: Redactor

    @property
    def operation(self) -> ApiOperation:
        return self.api.operations[self.name]


class OperationCaller:
    """Calls the operations of one API. It never sends a write twice; retries are the host's."""

    def __init__(self, client: ApiClient) -> None:
        self._client = client

    async def call(self, target: Target, request: ToolRequest) -> Result:
        """Raises as `ToolSource.call` does."""
        try:
            outgoing = _build_request(target, request)
        except UnsendableValue as error:
            message = f"The arguments cannot be sent: {error}. Nothing was run."
            raise RefusedBeforeSending(Failure(Code.INVALID_ARGUMENT, message)) from None
        request.monitor.before_send()
        try:
            return await self._exchange(outgoing, target, is_write=request.is_write)
        except Failure as failure:
            if request.is_write and request.is_repeat and failure.code is Code.CONFLICT:
                # The first attempt may still be running, so a later one may get its result.
                reason = f"its repeat met a conflict. {failure.message}"
                raise FailedWhileRunning(reason, _STILL_RUNNING_SECONDS) from None
            raise

    async def _exchange(
        self, outgoing: httpx2.Request, target: Target, *, is_write: bool
    ) -> Result:
        reply = await self._client.send(outgoing, MAX_RESPONSE_BYTES)
        if not is_write:
            reply = await self._follow_redirects(reply, target)
        if not _is_success(reply, target):
            raise error_for(reply, target.mask.text, is_write=is_write)
        if is_write and is_page_instead_of_json(reply, target.operation.responses):
            raise FailedWhileRunning(
                "a web page came in place of the API's JSON, as it does if a proxy wants a sign-in"
            )
        if len(reply.content) > _MAX_BYTES_ON_THE_LOOP:
            return await asyncio.to_thread(_read_result, reply, target, is_write)
        return _read_result(reply, target, is_write)

    async def _follow_redirects(self, reply: HttpReply, target: Target) -> HttpReply:
        """Only within the API's origin: another must get neither credentials nor arguments."""
        for _ in range(MAX_REDIRECTS):
            location, last = reply.location, reply.request
            if location is None or origin(location) != origin(target.base_url):
                break
            keeps_method = last.method in ("GET", "HEAD") or reply.status in (307, 308)
            if not keeps_method and reply.status != 303:
                break
            headers, content = last.headers.copy(), last.content if keeps_method else b""
            if not content:
                headers.pop("content-length", None)
                headers.pop("content-type", None)
            if missing := {k: v for k, v in target.query.items() if k not in location.params}:
                location = location.copy_merge_params(missing)
            following = httpx2.Request(
                last.method if keeps_method else "GET",
                location.copy_with(userinfo=target.base_url.userinfo),
                headers=headers,
                content=content or None,
            )
            reply = await self._client.send(following, MAX_RESPONSE_BYTES)
        return reply


def _build_request(target: Target, request: ToolRequest) -> httpx2.Request:
    """Raises `UnsendableValue`."""
    operation = target.operation
    builder = RequestBuilder(operation, request.arguments, is_write=request.is_write)
    outgoing = builder.build(target.base_url, target.headers, target.query)
    refuse_overrides(operation, request.arguments, request.fixed)
    if target.routes.leads_elsewhere(outgoing, target.base_url, operation.path):
        raise UnsendableValue(f"they turn {operation.path} into the path of another operation")
    return outgoing


def _read_result(reply: HttpReply, target: Target, is_write: bool) -> Result:
    reader = ResponseReader(reply, target.operation.responses, is_write=is_write)
    result = reader.result(f"openapi:{target.name}", shows_etag=target.api.uses_etags)
    return Result(target.mask.answer(result.raw))


def _is_success(reply: HttpReply, target: Target) -> bool:
    """A redirect may come from a proxy that wants a sign-in, so alone it proves nothing."""
    if 200 <= reply.status < 300:
        return True
    is_listed = reply.status in target.operation.responses.redirects
    if target.operation.method in ("GET", "HEAD"):
        return is_listed or reply.status == 304
    if reply.status == 303:
        return is_listed or _is_resource_of_api(reply.location, target)
    return is_listed and reply.status in (302, 304)


def _is_resource_of_api(location: httpx2.URL | None, target: Target) -> bool:
    if location is None or origin(location) != origin(target.base_url):
        return False
    path = location.path.removeprefix(target.base_url.path.rstrip("/"))
    readable = (one.path for one in target.api.operations.values() if one.method == "GET")
    return any(
        re.fullmatch("[^/]+".join(map(re.escape, PLACEHOLDER.split(template)[::2])), path)
        for template in readable
    )
