"""The JSON API. One table gives both its routes and its OpenAPI document."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trunkline.agent.data import Mode
from trunkline.agent.runs import Run
from trunkline.console.visit import Services, status_of
from trunkline.guard.permissions import Actor
from trunkline.store.rows import ApprovalRow, CallDetailRow, CallRow, RunRow, storable
from trunkline.web.access import CONSOLE_PATH, IDENTIFY
from trunkline.web.authentication import Grant
from trunkline_common.errors import Code, Failure, TrunklineError
from trunkline_common.json_values import Json

_REVIEW_SECONDS = 0.3


class Given(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Ask(Given):
    text: str
    conversation: str | None = Field(None, max_length=200)
    """Builds on earlier turns, or answers the question that its run waits on."""
    mode: Mode = "auto"
    constraints: list[str] = []
    wait: float = Field(60, ge=0, le=600)
    """Seconds to wait for the run to rest. After that it is given as it stands, and goes on."""


class Resume(Given):
    reply: str | None = None
    wait: float = Field(60, ge=0, le=600)


class Page(Given):
    by: str | None = None
    """A principal. Others' records need the scope `audit`."""
    until: AwareDatetime | None = None
    limit: int = Field(100, ge=1, le=1000)


class RunFilter(Page):
    state: str | None = None
    conversation: str | None = None


class CallFilter(Page):
    tool: str | None = None
    status: str | None = None
    unsettled: bool = False


class Rejection(Given):
    reason: str = ""


class Outcome(Given):
    applied: bool


@dataclass(frozen=True)
class Api:
    """One caller's operations. A method's docstring is its summary."""

    services: Services
    grant: Grant
    id: str

    @property
    def who(self) -> str:
        return self.grant.principal

    @property
    def actor(self) -> Actor:
        return self.services.runtime.actor(self.who)

    async def ask(self, given: Ask) -> Json:
        """Have the agent do a task. A retry gets the run that is under way, with `joined`"""
        host, asked = self.services.host, given.model_dump(exclude={"wait"})
        run, joined = self.services.background_runs.start_or_join(
            self.actor, asked, lambda note: host.ask(**asked, principal=self.who, on_event=note)
        )
        answer = await self._after(run.task, await asyncio.shield(run.id), given.wait)
        return answer | {"joined": True} if joined else answer

    async def resume(self, given: Resume) -> Json:
        """Go on with a run that waits, or whose process died"""
        task = self.services.background_runs.start(
            self.actor, lambda: self.services.host.resume(self.id, given.reply, principal=self.who)
        )
        return await self._after(task, self.id, given.wait)

    async def list_runs(self, given: RunFilter) -> list[RunRow]:
        """Runs, newest first"""
        return await self.services.host.runs(principal=self.who, **given.model_dump())

    async def get_run(self, _: Given) -> Json:
        """A run, with its moves and calls"""
        return (await self.services.host.run_record(self.id, principal=self.who)).as_json()

    async def list_approvals(self, _: Given) -> list[ApprovalRow]:
        """The calls that wait for a person"""
        return await self.services.host.approvals(principal=self.who)

    async def approve(self, _: Given) -> ApprovalRow:
        """Approve a call. A run that waits for it goes on"""
        decided = await self.services.host.approve(self.id, principal=self.who)
        await self.services.background_runs.wake(self.id)
        return decided

    async def reject(self, given: Rejection) -> ApprovalRow:
        """Reject a call. A run that waits for it is told why"""
        decided = await self.services.host.reject(self.id, reason=given.reason, principal=self.who)
        await self.services.background_runs.wake(self.id)
        return decided

    async def list_calls(self, given: CallFilter) -> list[CallRow]:
        """The record, newest first"""
        return await self.services.host.calls(principal=self.who, **given.model_dump())

    async def get_call(self, _: Given) -> CallDetailRow:
        """One call"""
        return await self.services.host.call_record(self.id, principal=self.who)

    async def settle(self, given: Outcome) -> Json:
        """Say what became of a write whose outcome is unknown"""
        await self.services.host.settle(self.id, applied=given.applied, principal=self.who)
        return {"id": self.id, "applied": given.applied}

    async def _after(self, task: asyncio.Task[Run], id_: str, seconds: float) -> Json:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not task.done() and not self.grant.access_loss():
                    await asyncio.wait([task], timeout=_REVIEW_SECONDS)
        if loss := self.grant.access_loss():  # not 401, after which a client would ask again
            message = f"{loss.reason} The run {id_} had begun. Do not ask again."
            raise Failure(Code.PERMISSION_DENIED, message)
        if task.done():
            return task.result().as_json()
        return (await self.services.host.run_record(id_, principal=self.who)).as_json()


_Answer = Callable[[Api, Any], Awaitable[object]]
_OPERATIONS: list[tuple[str, str, _Answer, type[Given], str]] = [
    ("post", "/runs", Api.ask, Ask, "Run"),
    ("get", "/runs", Api.list_runs, RunFilter, "RunRow[]"),
    ("get", "/runs/{id}", Api.get_run, Given, "Run"),
    ("post", "/runs/{id}/resume", Api.resume, Resume, "Run"),
    ("get", "/approvals", Api.list_approvals, Given, "Approval[]"),
    ("post", "/approvals/{id}/approve", Api.approve, Given, "Approval"),
    ("post", "/approvals/{id}/reject", Api.reject, Rejection, "Approval"),
    ("get", "/calls", Api.list_calls, CallFilter, "Call[]"),
    ("get", "/calls/{id}", Api.get_call, Given, "Call"),
    ("post", "/calls/{id}/settle", Api.settle, Outcome, "Settled"),
]
_BASE = "/api/v1"


def failed(failure: Failure, status: int) -> Response:
    return _json({"error": failure.as_dict()}, status)


def _route(method: str, path: str, answer: _Answer, model: type[Given]) -> Route:
    async def endpoint(request: Request) -> Response:
        """By token alone. A cookie counts for nothing here, so no other page can ride on one."""
        authorization = request.headers.get("authorization", "")
        grant: Grant | Response = await request.scope[IDENTIFY](authorization)
        if isinstance(grant, Response):
            return grant
        api = Api(request.app.state.services, grant, storable(request.path_params.get("id", "")))
        try:
            if method == "get":
                given = model.model_validate(
                    {k: storable(v) for k, v in request.query_params.items()}
                )
            else:
                given = model.model_validate_json(await request.body() or "{}")
        except ValidationError as error:
            wrong = (
                f"{'.'.join(map(str, e['loc'])) or 'body'}: {e['msg']}" for e in error.errors()[:5]
            )
            return failed(Failure(Code.INVALID_ARGUMENT, "; ".join(wrong)), 400)
        if loss := grant.access_loss():  # a body can be slow to arrive
            return failed(Failure(Code.PERMISSION_DENIED, loss.reason), 403)
        try:
            return _json(await answer(api, given))
        except TrunklineError as error:
            failure = (
                error if isinstance(error, Failure) else Failure(Code.INVALID_ARGUMENT, str(error))
            )
            return failed(failure, status_of(error))

    return Route(_BASE + path, endpoint, methods=[method.upper()])


async def _openapi(_: Request) -> Response:
    paths: dict[str, Json] = {}
    for method, path, answer, model, gives in _OPERATIONS:
        schema = model.model_json_schema()
        places = [(name, "path", {"type": "string"}) for name in re.findall(r"{(\w+)}", path)]
        if method == "get":
            places += [(name, "query", one) for name, one in schema["properties"].items()]
        operation: Json = {
            "operationId": answer.__name__,
            "summary": answer.__doc__,
            "parameters": [
                {"name": name, "in": place, "required": place == "path", "schema": one}
                for name, place, one in places
            ],
            "responses": {
                "200": _response("Done", gives),
                "default": _response("Refused", "Error"),
            },
        }
        if method == "post" and schema["properties"]:
            content = {"application/json": {"schema": schema}}
            operation["requestBody"] = {"required": "required" in schema, "content": content}
        paths.setdefault(path, {})[method] = operation
    run = TypeAdapter(Run).json_schema(ref_template="#/components/schemas/{model}")
    schemas = {
        **run.pop("$defs"),
        "Run": run,
        "RunRow": _texts("id conversation principal goal state started updated"),
        "Approval": _texts(
            "id principal tool summary status asked expires", arguments={"type": "object"}
        ),
        "Call": _texts(
            "id started principal tool status",
            arguments={},
            duration_ms={"type": ["number", "null"]},
        ),
        "Settled": _texts("id", applied={"type": "boolean"}),
        "Error": _texts("", error=_texts("code message")),
    }
    return _json(
        {
            "openapi": "3.1.0",
            "info": {"title": "Trunkline", "version": version("trunkline")},
            "servers": [{"url": CONSOLE_PATH + _BASE}],
            "security": [{"token": list[str]()}],
            "paths": paths,
            "components": {
                "schemas": schemas,
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        }
    )


def _texts(names: str, **others: Json) -> Json:
    properties = {name: {"type": "string"} for name in names.split()} | others
    return {"type": "object", "properties": properties, "required": list(properties)}


def _response(description: str, name: str) -> Json:
    one = {"$ref": f"#/components/schemas/{name.removesuffix('[]')}"}
    schema = {"type": "array", "items": one} if name.endswith("[]") else one
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _json(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type="application/json")


ROUTES = [Route(f"{_BASE}/openapi.json", _openapi), *(_route(*one[:4]) for one in _OPERATIONS)]
