"""A person's approval, which covers one principal, tool and exact arguments, once."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from trunkline.catalog.tool import Tool
from trunkline.guard.clocks import clocks_stopped
from trunkline.guard.masking import Mask
from trunkline.guard.permissions import Globs, Principal
from trunkline.registry.schema import Settings
from trunkline.store.rows import new_id, now, storable
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

ASSUMED = "assumed"
"""In `approve`: the tools whose effect neither the registry nor a trusted server states."""


@dataclass(frozen=True)
class Question:
    """A call that waits for a person's yes or no."""

    principal: str
    tool: str
    arguments: Json
    summary: str


Asker = Callable[[Question], bool | Awaitable[bool | None] | None]
"""Puts a question to the caller's own person. None means that they gave no answer."""


async def ask(asker: Asker, question: Question) -> bool | None:
    with clocks_stopped():
        if inspect.iscoroutinefunction(asker):
            answer: object = asker(question)
        else:  # it may wait for a person, while other calls are under way
            answer = await asyncio.to_thread(asker, question)
        if inspect.isawaitable(answer):
            answer = await answer
    return None if answer is None else answer is True


def check_may_decide(who: Principal, owner: str) -> None:
    """For approving a call, and for settling one."""
    if who.name == owner and not who.settings.self_approve:
        said = f"{who.name} may not decide on their own calls. Someone else must."
        raise Failure(Code.PERMISSION_DENIED, said)
    if who.name != owner and not who.has("approve"):
        said = f"{who.name} needs the scope `approve` to decide on another's call."
        raise Failure(Code.PERMISSION_DENIED, said)


class Approvals:
    def __init__(self, settings: Settings, store: Store, mask: Mask) -> None:
        self._store, self._mask = store, mask
        self._life = timedelta(seconds=settings.limits.approval_seconds)
        # A destructive call is a write too: asking for `write` must not let it through.
        self._effects = set(settings.approve)
        if "write" in self._effects:
            self._effects.add("destructive")
        self._globs = Globs(settings.approve)

    def needed(self, tool: Tool, by_agent: bool = False) -> bool:
        """An IDE or a program may ask before a tool of unknown effect. For the agent, we must."""
        if tool.settings.approve is not None:
            return tool.settings.approve
        if tool.served and tool.server.settings.approve is not None:
            return tool.server.settings.approve
        if tool.builtin:
            return False
        if self._globs.match(*tool.spellings):
            return True
        if not tool.served:  # a workflow's effect is that of its steps, which ask for themselves
            return False
        asks_if_assumed = by_agent or ASSUMED in self._effects
        return tool.effect in self._effects or (tool.stated_effect is None and asks_if_assumed)

    async def obtain(
        self, who: Principal, question: Question, fingerprint: str, asker: Asker | None
    ) -> str:
        """The id of an approval that is yet to be spent. Raises if there is none."""
        request = await self._store.write(lambda t: self._request(t, question, fingerprint))
        id_ = request["id"]
        if asker and who.settings.self_approve and request["status"] == "pending":
            answer = await ask(asker, question)
            if answer is not None:
                request = await self._store.write(lambda t: self._answer(t, id_, who, answer))
        if request["status"] == "rejected":
            reason = f": {request['reason'].rstrip('.')}" if request["reason"] else ""
            said = f"{request['decided_by']} rejected this call{reason}. It was not run."
            raise Failure(Code.PERMISSION_DENIED, f"{said} Do not try again; tell the user.")
        if request["status"] == "pending":
            person = "the user" if who.settings.self_approve else "someone other than the user"
            raise Failure(
                Code.APPROVAL_REQUIRED,
                f"Not run: {person} must first approve this: {request['summary'].rstrip('.')}. "
                "Ask the user. Once it is approved, make the same call again.",
                approval_id=id_,
            )
        return id_

    async def spend(self, id_: str, call_id: str) -> bool:
        return await self._store.write(lambda t: t.approvals.spend(id_, call_id))

    async def visible_to(self, who: Principal, *, pending: bool) -> list[Json]:
        only = None if who.has("approve") or who.has("audit") else who.name
        return await self._store.read(
            lambda t: t.approvals.newest(only, pending=pending, limit=10_000)
        )

    async def decide(self, id_: str, who: Principal, *, approved: bool, reason: str = "") -> Json:
        def job(t: "Transaction") -> Json:
            request = t.approvals.get(storable(id_))
            if request is None:
                raise Failure(Code.NO_DATA, f"There is no approval {id_}, or it has expired.")
            if approved or who.name != request["principal"]:  # anyone may withdraw their own
                check_may_decide(who, request["principal"])
            if obstacle := _obstacle(request, who, approved):
                raise Failure(Code.CONFLICT, f"The approval {id_} {obstacle}.")
            return self._decide(t, request, who, approved, reason)

        decided = await self._store.write(job)
        self._store.announce("decided", id_)
        return decided

    def _request(self, t: "Transaction", question: Question, fingerprint: str) -> Json:
        if request := t.approvals.standing(fingerprint):
            return request
        # Until it is decided, only credentials are masked: a person must see what they approve.
        request = {
            "id": new_id("apr"),
            "principal": question.principal,
            "tool": question.tool,
            "arguments": self._mask.in_results.value(question.arguments),
            "summary": storable(self._mask.in_results.text(question.summary)),
            "status": "pending",
            "asked": now(),
            "expires": now() + self._life,
        }
        t.approvals.add(request | {"fingerprint": fingerprint})
        return request

    def _answer(self, t: "Transaction", id_: str, who: Principal, approved: bool) -> Json:
        """The caller's own answer, unless someone decided while they thought about it."""
        request = t.approvals.get(id_)
        if request is None or request["expires"] <= now():
            raise Failure(Code.PERMISSION_DENIED, "The request for approval expired. Ask again.")
        if request["status"] == "rejected" or _obstacle(request, who, approved):
            return request
        decided = self._decide(t, request, who, approved, "")
        if not approved:  # a no at the prompt is about this call, and the next one asks again
            t.approvals.change(id_, {"expires": now()})
        return decided

    def _decide(
        self, t: "Transaction", request: Json, who: Principal, approved: bool, reason: str
    ) -> Json:
        decision = {
            "status": "approved" if approved else "rejected",
            "decided": now(),
            "decided_by": who.name,
            "reason": storable(self._mask.text(reason)[:2000]) or None,
            "expires": now() + self._life,
            "arguments": self._mask.value(request["arguments"]),
            "summary": self._mask.text(request["summary"]),
        }
        t.approvals.change(request["id"], decision)
        return request | decision


def _obstacle(request: Json, who: Principal, approved: bool) -> str | None:
    if request["status"] == "spent":
        return f"was already used, by {request['call_id']}"
    if request["expires"] <= now():
        return "has expired. Make the call again"
    if approved and request["status"] == "approved":
        return f"was already given by {request['decided_by']}"
    if request["status"] == "rejected" and request["decided_by"] != who.name:
        return f"was rejected by {request['decided_by']}, and only they can change that"
    return None
