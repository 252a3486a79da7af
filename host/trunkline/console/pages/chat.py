"""Chat. A turn is drawn from the store, so any replica can show it; only live text is streamed."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from trunkline.agent.events import RunEvent, StartEvent
from trunkline.agent.runs import Run
from trunkline.console import forms
from trunkline.console.pages.inbox import approvals_of
from trunkline.console.sources import sources_in
from trunkline.console.visit import Visit, go, go_back, page_route
from trunkline.store.rows import new_id
from trunkline.web.access import CONSOLE_PATH
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json

_STREAM = "application/x-ndjson"
_MAX_TURNS = 30
_REDRAW_SECONDS = 0.5

_Events = asyncio.Queue[RunEvent | None]
"""None follows the last."""


async def home(_: Visit) -> Response:
    return go("/chat")


async def show(visit: Visit) -> Response:
    conversation, who = visit.part("conversation"), visit.who
    runs = await _runs(visit, conversation, _MAX_TURNS) if conversation else []
    recent = await visit.host.runs(principal=who, by=who, limit=60)
    skills = [] if runs else await visit.host.skills(principal=who)
    return await visit.page(
        "chat.html",
        conversation=conversation or new_id("conv"),
        turns=[await _turn(visit, run) for run in reversed(runs)],
        cut=len(runs) == _MAX_TURNS,
        seen=_mark(runs),
        recent=list({row["conversation"]: row for row in recent}.values())[:12],
        skills=[skill for skill in skills if skill["examples"]][:6],
    )


async def send(visit: Visit) -> Response:
    conversation, who = visit.part("conversation"), visit.who
    last, text = await _runs(visit, conversation, 1), visit.sent("text")
    if visit.sent("seen") != _mark(last):  # such as a form that was sent twice
        raise Failure(
            Code.CONFLICT, "The conversation has moved on, so this was not sent. Open it again."
        )
    if last and last[0].form and "text" not in visit.form:
        text = _reply(forms.fields_of(last[0].form), visit)
    events = _Events()
    task = visit.background_runs.start(
        visit.actor,
        lambda: visit.host.ask(
            text, principal=who, conversation=conversation, on_event=events.put_nowait
        ),
        subject=f"{conversation} {visit.sent('seen')}",
    )
    task.add_done_callback(lambda _: events.put_nowait(None))
    first = await events.get()
    id_ = first["run"] if first else task.result().id  # if it was refused, this raises
    if visit.request.headers.get("accept") != _STREAM:
        await asyncio.wait([task], timeout=5)
        return go(f"/chat/{conversation}")
    lines = (json.dumps(one) + "\n" async for one in _news(visit, id_, events))
    return StreamingResponse(lines, media_type=_STREAM, headers={"X-Accel-Buffering": "no"})


async def resume(visit: Visit) -> Response:
    id_, who = visit.part("id"), visit.who
    task = visit.background_runs.start(visit.actor, lambda: visit.host.resume(id_, principal=who))
    if (await asyncio.wait([task], timeout=7))[0]:  # longer than a dead driver's lease
        task.result()
    return go_back(visit.sent("next"), f"/runs/{id_}")


async def _news(visit: Visit, id_: str, events: _Events) -> AsyncIterator[Json]:
    """The turn as `html` whenever it changes, and the model's `text` as it comes."""
    event: RunEvent | None = StartEvent(type="start", run=id_)
    running, drawn = dict[str, str](), ""
    while event and visit.is_signed_in():
        if event["type"] == "call":
            running[event["id"]] = event["tool"]
        elif event["type"] == "result":
            running.pop(event["id"], None)
        if event["type"] in ("call", "retract"):
            yield {"retract": True}
        if event["type"] == "text":
            if event["run"] == id_:
                yield {"text": event["text"]}
        elif events.empty() or not drawn:
            turn = await _turn(visit, await visit.host.run_record(id_, principal=visit.who))
            html = visit.fragment("turn.html", turn=turn, running=running, seen=None)
            yield {} if html == drawn else {"html": html, "run": id_}
            drawn = html
        # A skill's steps send no events, so the turn is also drawn again after a short silence.
        event = StartEvent(type="start", run=id_)
        with suppress(TimeoutError):
            event = await asyncio.wait_for(events.get(), _REDRAW_SECONDS)


async def _runs(visit: Visit, conversation: str, limit: int) -> list[Run]:
    host, who = visit.host, visit.who
    rows = await host.runs(principal=who, by=who, conversation=conversation, limit=limit)
    return [await host.run_record(row["id"], principal=who) for row in rows]


async def _turn(visit: Visit, run: Run) -> Json:
    results = await visit.runtime.agent.full_results(visit.actor, run)
    return {
        "run": run,
        "sources": sources_in(results.values()),
        "approvals": await approvals_of(visit, run),
        "fields": forms.fields_of(run.form or {}),
        "address": f"{CONSOLE_PATH}/chat/{quote(run.conversation)}",
    }


def _mark(newest_first: list[Run]) -> str:
    """Changes with each thing that the user says in a conversation."""
    for run in newest_first[:1]:
        return f"{run.id}.{sum(move['from'] == 'WAITING_INPUT' for move in run.transitions)}"
    return ""


def _reply(fields: list[forms.Field], visit: Visit) -> str:
    """A form's values, as a person would type them."""
    forms.read(fields, visit.form)
    named = len(fields) > 1
    filled = [field for field in fields if field.text.strip()]
    return "\n".join(f"{field.name}: " * named + ", ".join(field.entered) for field in filled)


ROUTES = [
    page_route("/", home),
    page_route("/chat", show),
    page_route("/chat/{conversation:path}", show),
    page_route("/chat/{conversation:path}", send, "POST"),
    page_route("/runs/{id}/resume", resume, "POST"),
]
