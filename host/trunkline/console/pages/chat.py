"""Chat. A turn is rendered from the store, so any replica can show it. Live text is streamed."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse
from typing_extensions import TypedDict

from trunkline.agent.events import RunEvent, StartEvent
from trunkline.agent.runs import Run
from trunkline.console import forms
from trunkline.console.approval_view import ApprovalView, find_approvals_of_run
from trunkline.console.page_request import (
    PageRequest,
    page_route,
    redirect,
    redirect_back,
)
from trunkline.console.services import ConsoleServices
from trunkline.store.rows import new_id
from trunkline.web.access import CONSOLE_PATH
from trunkline_common.errors import Code, Failure

_STREAM_TYPE = "application/x-ndjson"
_MAX_TURNS = 30
_REDRAW_SECONDS = 0.5

_EventQueue = asyncio.Queue[RunEvent | None]
"""None comes after the last event."""


@dataclass(frozen=True)
class _Turn:
    """A run as one exchange in a conversation."""

    run: Run
    approvals: list[ApprovalView]
    fields: list[forms.FormField]
    """The inputs that the run asks for."""
    address: str
    """Of the conversation's page."""


class _Update(TypedDict, total=False):
    """A line of the stream that console.js reads. An empty one keeps the connection open."""

    html: str
    """The whole turn, whose id is `run`."""
    run: str
    text: str
    """More of the model's text."""
    retract: bool
    """Remove the model's text so far."""


async def home(_: PageRequest, __: ConsoleServices) -> Response:
    return redirect("/chat")


async def show(page: PageRequest, services: ConsoleServices) -> Response:
    conversation = page.path_param("conversation")
    runs = await _latest_runs(page, services, conversation, _MAX_TURNS) if conversation else []
    recent = await services.host.runs(**page.who, by=page.person, limit=60)
    skills = [] if runs else await services.host.skills(**page.who)
    return await page.render(
        "chat.html",
        conversation=conversation or new_id("conv"),
        turns=[await _make_turn(page, services, run) for run in reversed(runs)],
        is_cut=len(runs) == _MAX_TURNS,
        seen=_conversation_version(runs),
        recent=list({row["conversation"]: row for row in recent}.values())[:12],
        skills=[skill for skill in skills if skill["examples"]][:6],
    )


async def send(page: PageRequest, services: ConsoleServices) -> Response:
    conversation = page.path_param("conversation")
    last, text = await _latest_runs(page, services, conversation, 1), page.form_value("text")
    if page.form_value("seen") != _conversation_version(last):  # such as a form that was sent twice
        raise Failure(
            Code.CONFLICT, "The conversation has changed, so this was not sent. Open it again."
        )
    if last and last[0].form and "text" not in page.form:
        text = _form_as_text(forms.fields_of(last[0].form), page)
    events = _EventQueue()
    task = services.background_runs.start(
        page.actor,
        lambda: services.host.ask(
            text, **page.who, conversation=conversation, on_event=events.put_nowait
        ),
        subject=f"{conversation} {page.form_value('seen')}",
    )
    task.add_done_callback(lambda _: events.put_nowait(None))
    first = await events.get()
    id_ = first["run"] if first else task.result().id  # if it was refused, this raises
    if page.request.headers.get("accept") != _STREAM_TYPE:
        await asyncio.wait([task], timeout=5)
        return redirect(f"/chat/{conversation}")
    lines = (json.dumps(one) + "\n" async for one in _stream_updates(page, services, id_, events))
    return StreamingResponse(lines, media_type=_STREAM_TYPE, headers={"X-Accel-Buffering": "no"})


async def resume(page: PageRequest, services: ConsoleServices) -> Response:
    id_ = page.path_param("id")
    task = services.background_runs.start(page.actor, lambda: services.host.resume(id_, **page.who))
    await asyncio.wait([task], timeout=7)  # longer than the lease of a process that died
    if task.done():
        task.result()
    return redirect_back(page.form_value("next"), f"/runs/{id_}")


async def _stream_updates(
    page: PageRequest, services: ConsoleServices, id_: str, events: _EventQueue
) -> AsyncIterator[_Update]:
    """The turn as `html` whenever it changes, and the model's `text` as it comes."""
    event: RunEvent | None = StartEvent(type="start", run=id_)
    running, last_html = dict[str, str](), ""
    while event and await page.is_still_signed_in():
        if event["type"] == "call":
            running[event["id"]] = event["tool"]
        elif event["type"] == "result":
            running.pop(event["id"], None)
        if event["type"] in ("call", "retract"):
            yield {"retract": True}
        if event["type"] == "text":
            if event["run"] == id_:
                yield {"text": event["text"]}
        elif events.empty() or not last_html:
            turn = await _make_turn(page, services, await services.host.run_record(id_, **page.who))
            html = page.render_fragment("turn.html", turn=turn, running=running, seen=None)
            yield {} if html == last_html else {"html": html, "run": id_}
            last_html = html
        # A skill's steps send no events, so the turn is also rendered again after a short silence.
        event = StartEvent(type="start", run=id_)
        with suppress(TimeoutError):
            event = await asyncio.wait_for(events.get(), _REDRAW_SECONDS)


async def _latest_runs(
    page: PageRequest, services: ConsoleServices, conversation: str, limit: int
) -> list[Run]:
    host = services.host
    rows = await host.runs(**page.who, by=page.person, conversation=conversation, limit=limit)
    return [
        await host.run_record(row["id"], **page.who) for row in rows if page.is_own(row["person"])
    ]


async def _make_turn(page: PageRequest, services: ConsoleServices, run: Run) -> _Turn:
    return _Turn(
        run,
        await find_approvals_of_run(services, page.actor, run),
        forms.fields_of(run.form or {}),
        f"{CONSOLE_PATH}/chat/{quote(run.conversation)}",
    )


def _conversation_version(newest_first: list[Run]) -> str:
    """A value that changes with each message of the user."""
    if not newest_first:
        return ""
    run = newest_first[0]
    replies = sum(1 for transition in run.transitions if transition["from"] == "WAITING_INPUT")
    return f"{run.id}.{replies}"


def _form_as_text(fields: list[forms.FormField], page: PageRequest) -> str:
    """A form's values, as a person would type them."""
    forms.read_arguments(fields, page.form)
    filled = [field for field in fields if field.text.strip()]
    if len(fields) == 1:
        return "".join(", ".join(field.entered) for field in filled)
    return "\n".join(f"{field.name}: {', '.join(field.entered)}" for field in filled)


ROUTES = [
    page_route("/", home),
    page_route("/chat", show),
    page_route("/chat/{conversation:path}", show),
    page_route("/chat/{conversation:path}", send, "POST"),
    page_route("/runs/{id}/resume", resume, "POST"),
]
