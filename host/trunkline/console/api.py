"""The JSON API. One table of operations gives both its routes and its OpenAPI document."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, SecretStr, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from typing_extensions import TypedDict

from trunkline.agent.data import Mode
from trunkline.agent.runs import Run
from trunkline.console import own_credentials
from trunkline.console.openapi import Operation, build_document
from trunkline.console.services import ConsoleServices, HostArguments, http_status_of, services_of
from trunkline.guard.approvals import MAX_STANDING
from trunkline.guard.permissions import Actor
from trunkline.runtime.waiting_forms import CLIENT
from trunkline.sources.credentials import SecretRow
from trunkline.store.rows import ApprovalRow, CallDetailRow, CallRow, RunRow, storable
from trunkline.web.access import CONSOLE_PATH, IDENTIFY, Identify
from trunkline.web.authentication import Grant
from trunkline_common.errors import Code, Failure, TrunklineError
from trunkline_common.json_values import Json

_BASE_PATH = "/api/v1"
_ACCESS_CHECK_SECONDS = 0.3


class ApiInput(BaseModel):
    """A query or a body. A field that is not known is refused."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class AskBody(ApiInput):
    """A task for the agent."""

    text: str
    conversation: str | None = Field(None, max_length=200)
    """The conversation to continue. If its run waits for input, `text` is the answer."""
    mode: Mode = "auto"
    constraints: list[str] = []
    wait: float = Field(60, ge=0, le=600)
    """Seconds to wait for the run to stop. After that it is returned as it is, and continues."""


class ResumeBody(ApiInput):
    """The answer to a run's question, if it asked one."""

    reply: str | None = None
    wait: float = Field(60, ge=0, le=600)


class ListQuery(ApiInput):
    """The filters that runs and calls share."""

    by: str | None = None
    """A person or a principal. Others' records need the scope `audit`."""
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    limit: int = Field(100, ge=1, le=1000)


class RunQuery(ListQuery):
    """Which runs to list."""

    state: str | None = None
    conversation: str | None = None


class CallQuery(ListQuery):
    """Which calls to list."""

    tool: str | None = None
    client: str | None = None
    status: str | None = None
    unsettled: bool = False


class ApprovalQuery(ApiInput):
    """Which approvals to list."""

    standing: bool = False
    """List the standing approvals in force instead."""


class ApproveBody(ApiInput):
    """How far an approval goes."""

    seconds: float | None = Field(None, gt=0, le=MAX_STANDING.total_seconds())
    """Also let that person call that tool for this long."""


class RejectBody(ApiInput):
    """The reason for a rejection, which the model sees."""

    reason: str = ""


class SettleBody(ApiInput):
    """Whether the write happened."""

    applied: bool


class SecretBody(ApiInput):
    """The value of a secret. It is stored encrypted, and never returned."""

    value: SecretStr


@dataclass(frozen=True, kw_only=True)
class JoinedRun(Run):
    """The run of an identical earlier request. No new run was started."""

    joined: Literal[True]


class Settled(TypedDict):
    """The outcome that was recorded for a write."""

    id: str
    applied: bool


class ChangedSecret(TypedDict):
    """A secret that was set or forgotten."""

    name: str
    stored: bool


class ErrorDetail(TypedDict):
    """What went wrong. Some errors have more fields, such as `approval_id`."""

    code: Code
    message: str


class ErrorBody(TypedDict):
    """The answer to a request that was refused or failed."""

    error: ErrorDetail


class ApiRequest:
    """One authenticated request. Each public method is an operation: see `Operation`."""

    def __init__(self, services: ConsoleServices, grant: Grant, id_: str) -> None:
        """`id_` is the id or the name in the path, if it has one."""
        self._host, self._policy = services.host, services.policy
        self._runtime, self._background_runs = services.runtime, services.background_runs
        self._grant, self._id = grant, id_
        self._who = HostArguments(principal=grant.who.principal, person=grant.who.person)

    async def ask(self, body: AskBody) -> Run | JoinedRun:
        """Ask the agent to do a task. A retry gets the run that is still running, with `joined`"""
        task = body.model_dump(exclude={"wait"})
        started, joined = self._background_runs.start_or_join(
            self._actor(),
            task,
            lambda on_event: self._host.ask(on_event=on_event, **task, **self._who),
        )
        run = await self._wait_for_run(started.task, await asyncio.shield(started.id), body.wait)
        return JoinedRun(**vars(run), joined=True) if joined else run

    async def resume(self, body: ResumeBody) -> Run:
        """Continue a run that is waiting, whose process died, or whose model was unavailable"""
        task = self._background_runs.start(
            self._actor(),
            lambda: self._host.resume(self._id, body.reply, **self._who),
        )
        return await self._wait_for_run(task, self._id, body.wait)

    async def list_runs(self, query: RunQuery) -> list[RunRow]:
        """List runs, newest first"""
        return await self._host.runs(**self._who, **query.model_dump())

    async def get_run(self, _: ApiInput) -> Run:
        """Get a run, with its transitions and calls"""
        return await self._host.run_record(self._id, **self._who)

    async def list_approvals(self, query: ApprovalQuery) -> list[ApprovalRow]:
        """List the calls that wait for approval"""
        return await self._host.approvals(standing=query.standing, **self._who)

    async def approve(self, body: ApproveBody) -> ApprovalRow:
        """Approve a call. A run that waits for it continues"""
        duration = None if body.seconds is None else timedelta(seconds=body.seconds)
        decided = await self._host.approve(self._id, duration=duration, **self._who)
        await self._background_runs.wake(self._id)
        return decided

    async def reject(self, body: RejectBody) -> ApprovalRow:
        """Reject a call. A run that waits for it gets the reason"""
        decided = await self._host.reject(self._id, reason=body.reason, **self._who)
        await self._background_runs.wake(self._id)
        return decided

    async def withdraw(self, _: ApiInput) -> ApprovalRow:
        """Take back a request or a decision, such as a standing approval. It blocks nothing"""
        withdrawn = await self._host.withdraw(self._id, **self._who)
        await self._background_runs.wake(self._id)
        return withdrawn

    async def list_calls(self, query: CallQuery) -> list[CallRow]:
        """List the calls in the record, newest first"""
        return await self._host.calls(**self._who, **query.model_dump())

    async def get_call(self, _: ApiInput) -> CallDetailRow:
        """Get one call"""
        return await self._host.call_record(self._id, **self._who)

    async def settle(self, body: SettleBody) -> Settled:
        """Record whether a write with an unknown outcome happened"""
        await self._host.settle(self._id, applied=body.applied, **self._who)
        return {"id": self._id, "applied": body.applied}

    async def list_secrets(self, _: ApiInput) -> list[SecretRow]:
        """List your own secrets, and those that your servers need. Values are never shown"""
        return await own_credentials.list_secrets(self._runtime, self._actor())

    async def set_secret(self, body: SecretBody) -> ChangedSecret:
        """Store your own value of a secret that a server needs"""
        # Other names would let any caller fill the store. The message does not repeat the name,
        # which may be a value in the wrong place.
        rows = await own_credentials.list_secrets(self._runtime, self._actor())
        needed = [row["name"] for row in rows if row["servers"]]
        if self._id not in needed:
            hint = f" Servers need: {', '.join(needed)}." if needed else ""
            raise Failure(Code.INVALID_ARGUMENT, f"No server needs a secret of this name.{hint}")
        await self._host.set_secret(self._id, body.value.get_secret_value(), **self._who)
        return {"name": self._id, "stored": True}

    async def forget_secret(self, _: ApiInput) -> ChangedSecret:
        """Delete one of your own secrets. Connections that use it are closed"""
        await self._host.forget_secret(self._id, **self._who)
        return {"name": self._id, "stored": False}

    def _actor(self) -> Actor:
        return self._policy().actor(*self._grant.who, CLIENT)

    async def _wait_for_run(self, task: asyncio.Task[Run], id_: str, seconds: float) -> Run:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not task.done() and not self._grant.access_loss():
                    await asyncio.wait([task], timeout=_ACCESS_CHECK_SECONDS)
        if loss := self._grant.access_loss():  # not 401, after which a client would ask again
            message = f"{loss.reason} The run {id_} had already started. Do not ask again."
            raise Failure(Code.PERMISSION_DENIED, message)
        if task.done():
            return task.result()
        return await self._host.run_record(id_, **self._who)


_OPERATIONS = [
    Operation("post", "/runs", ApiRequest.ask),
    Operation("get", "/runs", ApiRequest.list_runs),
    Operation("get", "/runs/{id}", ApiRequest.get_run),
    Operation("post", "/runs/{id}/resume", ApiRequest.resume),
    Operation("get", "/approvals", ApiRequest.list_approvals),
    Operation("post", "/approvals/{id}/approve", ApiRequest.approve),
    Operation("post", "/approvals/{id}/reject", ApiRequest.reject),
    Operation("post", "/approvals/{id}/withdraw", ApiRequest.withdraw),
    Operation("get", "/calls", ApiRequest.list_calls),
    Operation("get", "/calls/{id}", ApiRequest.get_call),
    Operation("post", "/calls/{id}/settle", ApiRequest.settle),
    Operation("get", "/secrets", ApiRequest.list_secrets),
    Operation("post", "/secrets/{name}", ApiRequest.set_secret),
    Operation("post", "/secrets/{name}/forget", ApiRequest.forget_secret),
]
_COMPONENT_NAMES: dict[type, str] = {
    ApprovalRow: "Approval",
    CallDetailRow: "Call",
    ErrorBody: "Error",
}
"""Generated clients use these names, so they must not change."""


def failure_response(failure: Failure, status: int) -> Response:
    return _json_response({"error": failure.as_dict()}, status)


def _route(operation: Operation) -> Route:
    async def endpoint(request: Request) -> Response:
        """It takes only a token. A cookie is ignored, so another site cannot forge a request."""
        identify: Identify = request.scope[IDENTIFY]
        grant = await identify(request.headers.get("authorization", ""))
        if isinstance(grant, Response):
            return grant
        id_ = request.path_params.get("id") or request.path_params.get("name", "")
        api = ApiRequest(services_of(request), grant, storable(id_))
        try:
            given = await _read_input(operation, request)
            if loss := grant.access_loss():  # a body can be slow to arrive
                raise Failure(Code.PERMISSION_DENIED, loss.reason)
            answer = await operation.handler(api, given)
        except Failure as failure:
            return failure_response(failure, http_status_of(failure))
        except TrunklineError as error:
            return failure_response(Failure(Code.INVALID_ARGUMENT, str(error)), 400)
        return _json_response(answer.as_json() if isinstance(answer, Run) else answer)

    return Route(_BASE_PATH + operation.path, endpoint, methods=[operation.method.upper()])


async def _read_input(operation: Operation, request: Request) -> BaseModel:
    try:
        if operation.method == "get":
            query = {name: storable(value) for name, value in request.query_params.items()}
            return operation.input_type.model_validate(query)
        return operation.input_type.model_validate_json(await request.body() or "{}")
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, e['loc'])) or 'body'}: {e['msg']}" for e in error.errors()[:5]
        )
        raise Failure(Code.INVALID_ARGUMENT, "; ".join(problems)) from None


@cache
def _document() -> Json:
    return build_document(_OPERATIONS, CONSOLE_PATH + _BASE_PATH, ErrorBody, _COMPONENT_NAMES)


async def _openapi(_: Request) -> Response:
    return _json_response(_document())


def _json_response(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type="application/json")


ROUTES = [Route(f"{_BASE_PATH}/openapi.json", _openapi), *map(_route, _OPERATIONS)]
