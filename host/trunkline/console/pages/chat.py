"""Chat. A turn is rendered from the store, so any replica can show it. Live text is streamed."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace

from starlette.responses import Response, StreamingResponse
from typing_extensions import TypedDict

from trunkline.agent.active_run import RunCallbacks
from trunkline.agent.events import RunEvent, StartEvent
from trunkline.agent.runs import MAX_GOAL_CHARS, Run, RunRequest
from trunkline.agent.states import ENDED, State
from trunkline.console import forms
from trunkline.console.i18n import _, current_language
from trunkline.console.page_request import PageRequest, page_route, redirect
from trunkline.console.pages import conversations
from trunkline.console.services import ConsoleServices, http_status_of
from trunkline.console.views.turn import conversation_address, make_turn
from trunkline.store.rows import RunFilter, new_id
from trunkline_common.errors import Code, Failure, TrunklineError, UsageError

_STREAM_TYPE = "application/x-ndjson"
_TURNS_PER_PAGE, _MAX_RECENT, _MAX_EXAMPLES = 30, 12, 6
_REDRAW_SECONDS = 0.5

_EventQueue = asyncio.Queue[RunEvent | None]
"""None comes after the last event."""


class _Update(TypedDict, total=False):
    """A line of the stream that chat.js reads. An empty one keeps the connection open."""

    html: str
    """The whole turn, whose id is `run`."""
    run: str
    text: str
    """More of the model's text."""
    retract: bool
    """Remove the model's text so far."""
    is_last: bool
    """The turn has its answer or its question."""
    refusal: str
    """Why the message was not used after all."""


class _UnusableMessage(UsageError):
    """A message that the person must change. The text is in their language."""


async def home(_: PageRequest, __: ConsoleServices) -> Response:
    return redirect("/chat")


async def show(
    page: PageRequest, services: ConsoleServices, refusal: TrunklineError | None = None
) -> Response:
    """After a `refusal`, the message is still in the box."""
    conversation, number = page.path_param("conversation"), conversations.read_page_number(page)
    ids = await _newest_turns(page, services, number * _TURNS_PER_PAGE + 1) if conversation else []
    shown = ids[(number - 1) * _TURNS_PER_PAGE : number * _TURNS_PER_PAGE]
    if number > 1 and not shown:
        return redirect(f"/chat/{conversation}")
    runs = [await services.agent.show(page.actor, id_) for id_ in reversed(shown)]
    examples = [] if runs else await services.agent.examples(page.actor, current_language())
    conversation = conversation or new_id("conv")
    return await page.render(
        "chat.html",
        http_status_of(refusal) if refusal else 200,
        conversation=conversation,
        address=conversation_address(conversation),
        turns=[await make_turn(page, services, run) for run in runs],
        number=number,
        has_earlier=len(ids) > number * _TURNS_PER_PAGE,
        seen=_conversation_version(runs[-1] if runs else None),
        recent=await services.agent.conversations(page.actor, limit=_MAX_RECENT),
        examples=examples[:_MAX_EXAMPLES],
        refusal=_explain_refusal(refusal) if refusal else None,
    )


async def send(page: PageRequest, services: ConsoleServices) -> Response:
    events = _EventQueue()
    try:
        request = await _read_message(page, services)
        callbacks = RunCallbacks(on_event=events.put_nowait)
        task = services.background_runs.start(
            page.actor,
            lambda: services.agent.ask(page.actor, request, callbacks),
            subject=f"{request.conversation} {page.form_value('seen')}",
        )
        task.add_done_callback(lambda _: events.put_nowait(None))
        first = await events.get()
        id_ = first["run"] if first else task.result().id  # if it was refused, this raises
        if page.request.headers.get("accept") != _STREAM_TYPE:
            if (await asyncio.wait([task], timeout=5))[0]:
                task.result()
            return redirect(f"/chat/{request.conversation}")
    except TrunklineError as refusal:
        return await show(page, services, refusal)
    updates = _stream_updates(page, services, id_, events, task)
    lines = (json.dumps(update) + "\n" async for update in updates)
    return StreamingResponse(lines, media_type=_STREAM_TYPE, headers={"X-Accel-Buffering": "no"})


async def _read_message(page: PageRequest, services: ConsoleServices) -> RunRequest:
    """From the message box, an example, a choice's button, or the form for missing inputs."""
    ids = await _newest_turns(page, services, 1)
    last = await services.agent.show(page.actor, ids[0]) if ids else None
    if page.form_value("seen") != _conversation_version(last):  # such as a form that was sent twice
        raise Failure(Code.CONFLICT, "The conversation has changed.")
    request = RunRequest(
        page.form_value("text"),
        conversation=page.path_param("conversation"),
        language=current_language(),
    )
    if "text" not in page.form:
        text, label = _read_reply(page, last)
        request = replace(request, text=text, label=label)
    if not request.text.strip():
        raise _UnusableMessage(_("There is nothing to send. Write something first."))
    if len(request.text.strip()) > MAX_GOAL_CHARS:
        limit = f"{MAX_GOAL_CHARS:,}"
        raise _UnusableMessage(_("A message may have %(limit)s characters at most.", limit=limit))
    if placeholder := await _find_placeholder(page, services, request.text.strip()):
        raise _UnusableMessage(_("Replace %(part)s with your own words first.", part=placeholder))
    return request


def _read_reply(page: PageRequest, run: Run | None) -> tuple[str, str]:
    """The text for the agent, and the same as the person saw it."""
    choices = dict(enumerate(run.choices if run else []))
    for index, choice in choices.items():
        if page.form_value("choice") == str(index):
            label = {"yes": _("Yes"), "no": _("No")}.get(choice.kind, choice.label)
            return choice.reply, label
    if run is None or run.form is None or "choice" in page.form:
        raise Failure(Code.CONFLICT, "The question is no longer open.")
    fields = forms.fields_of(run.form)
    forms.read_arguments(fields, page.form)
    filled = [(field, ", ".join(field.entered)) for field in fields if field.text.strip()]
    if len(fields) == 1:
        text = "".join(value for _field, value in filled)
        return text, text
    return (
        "\n".join(f"{field.name}: {value}" for field, value in filled),
        "\n".join(f"{field.label}: {value}" for field, value in filled),
    )


async def _find_placeholder(page: PageRequest, services: ConsoleServices, text: str) -> str | None:
    """Only in a text that began as an example: a pasted log may have "[name]" too."""
    if "[" not in text:
        return None
    for example in await services.agent.examples(page.actor, current_language()):
        if text == example.text or page.form_value("example") == example.skill:
            return next((one for one in example.placeholders if one in text), None)
    return None


def _explain_refusal(error: TrunklineError) -> str:
    if isinstance(error, _UnusableMessage):
        return str(error)
    match error.code if isinstance(error, Failure) else None:
        case Code.CONFLICT:
            return _("Not sent, because the conversation has changed. Read it, then send again.")
        case Code.PERMISSION_DENIED:
            return _("Not sent, because you cannot continue this conversation. Start a new chat.")
        case _:
            return _("That did not go through. Wait for your other requests to end, and try again.")


async def _stream_updates(
    page: PageRequest,
    services: ConsoleServices,
    id_: str,
    events: _EventQueue,
    task: asyncio.Task[Run],
) -> AsyncIterator[_Update]:
    """The turn as `html` whenever it changes, and the model's `text` as it comes."""
    event: RunEvent | None = StartEvent(type="start", run=id_)
    running, last_html, is_last = dict[str, str](), "", False
    while event and await page.is_still_signed_in():
        if event["type"] == "call":
            running[event["id"]] = event["tool"]
        elif event["type"] == "result":
            running.pop(event["id"], None)
        elif event["type"] == "move" and event["run"] == id_:
            is_last = event["to"] in (*ENDED, State.WAITING_INPUT)
        if event["type"] in ("call", "retract"):
            yield {"retract": True}
        if event["type"] == "text":
            if event["run"] == id_:
                yield {"text": event["text"]}
        elif is_last or events.empty() or not last_html:
            turn = await make_turn(page, services, await services.agent.show(page.actor, id_))
            html = page.render_fragment("turn.html", turn=turn, running=running, seen=None)
            if is_last:  # the run may go on to save memories, which nobody should wait for
                yield {"html": html, "run": id_, "is_last": True}
                return
            yield {} if html == last_html else {"html": html, "run": id_}
            last_html = html
        # A skill's steps send no events, so the turn is also rendered again after a short silence.
        event = StartEvent(type="start", run=id_)
        with suppress(TimeoutError):
            event = await asyncio.wait_for(events.get(), _REDRAW_SECONDS)
    error = task.exception() if task.done() and not task.cancelled() else None
    if isinstance(error, Failure) and error.code is Code.CONFLICT:
        yield {"refusal": _explain_refusal(error)}


async def _newest_turns(page: PageRequest, services: ConsoleServices, limit: int) -> list[str]:
    wanted = RunFilter(by=page.person, conversation=page.path_param("conversation"))
    rows = await services.agent.newest(page.actor, wanted, limit)
    return [row["id"] for row in rows if page.is_own(row["person"])]


def _conversation_version(last: Run | None) -> str:
    """A value that changes with each message of the user."""
    if last is None:
        return ""
    replies = sum(1 for move in last.transitions if move["from"] == State.WAITING_INPUT)
    return f"{last.id}.{replies}"


ROUTES = [
    page_route("/", home),
    page_route("/chat", show),
    page_route("/chat/{conversation:path}", show),
    page_route("/chat/{conversation:path}", send, "POST"),
    *conversations.ROUTES,
]
