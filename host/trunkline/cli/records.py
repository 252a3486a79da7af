"""The `approvals`, `calls` and `pins` commands, with which a person reviews and decides."""

import json
import re
import select
import sys
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from trunkline.cli.call_tree import AllCallsOption, describe_status, print_code, print_inner_calls
from trunkline.cli.event_loop import run_with_host, run_with_reloading_host
from trunkline.cli.options import (
    IdArgument,
    JsonOption,
    PersonOption,
    PrincipalOption,
    RegistryOption,
)
from trunkline.cli.output import (
    format_local_time,
    print_fields,
    print_json,
    print_message,
    print_rows,
    print_text,
)
from trunkline_common.command import new_app
from trunkline_common.errors import UsageError

if TYPE_CHECKING:
    from trunkline.guard.tool_changes import PinChangeRow
    from trunkline.host import Host
    from trunkline.runtime.health import ServerRow
    from trunkline.store.rows import CallApproval, CallEvent

approvals = new_app("Approve, reject or withdraw calls that wait for a person.")
calls = new_app("Read the record of calls, and settle unknown outcomes.")
pins = new_app("Review tool definitions that changed.")

TimeOption = Annotated[
    str | None, typer.Option(metavar="TIME", help="An ISO date or time, or an age such as 2h.")
]
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_EVENTS = {
    "no_answer": "no answer came",
    "host_stopped": "its host stopped before an answer came",
    "run_again": "{by} chose to run it again",
    "settled": "{by} settled it as {outcome}",
    "confirmed": "{by} confirmed that it was applied",
    "other_try_answered": "the answer to {call_id} settled it: {status}",
    "late_answer": "its answer came late: {status}",
}


@approvals.command("list")
def list_approvals(
    all: Annotated[
        bool, typer.Option("--all", help="Include the requests that were already decided.")
    ] = False,
    standing: Annotated[
        bool, typer.Option("--standing", help="List the standing approvals in force instead.")
    ] = False,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the calls that wait for approval."""
    rows = run_with_host(
        registry,
        lambda host: host.approvals(principal=principal, person=person, all=all, standing=standing),
    )
    columns, empty = ["id", "person", "tool", "summary"], "No call is waiting for approval."
    if standing:
        columns = ["id", "person", "tool", "decided_by", "standing_until"]
        empty = "No standing approval is in force."
    elif all:
        columns = ["id", "person", "tool", "status", "decided_by", "summary"]
    if not as_json:
        for row in rows:
            row["standing_until"] = row["standing_until"] and format_local_time(
                row["standing_until"]
            )
    print_rows(rows, columns, as_json, empty=empty, whole=True)


@approvals.command("show")
def show_approval(
    id: IdArgument,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show one request for approval, with its exact arguments."""
    from trunkline.calls.code_argument import split_code

    rows = run_with_host(
        registry, lambda host: host.approvals(principal=principal, person=person, all=True)
    )
    found = [row for row in rows if row["id"] == id]
    if not found:
        raise UsageError(f"There is no approval {id} that {person or principal} may see.")
    if as_json:
        print_json(found[0])
        return
    code, arguments = split_code(found[0]["tool"], found[0]["arguments"])
    print_fields({**found[0], "arguments": arguments}, as_json)
    if code:
        print_code(code)


@approvals.command()
def approve(
    id: IdArgument,
    duration: Annotated[
        str | None,
        typer.Option(
            "--for",
            metavar="TIME",
            help="Also let that person call that tool for this long, such as 30m, 1h or 7d.",
        ),
    ] = None,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
) -> None:
    """Approve a call. It runs once, when it is made again."""
    length = None if duration is None else _parse_duration(duration)
    if duration is not None and length is None:
        raise UsageError(f"--for {duration!r} is not a length of time. Write 30m, 1h or 7d.")
    row = run_with_host(
        registry, lambda host: host.approve(id, duration=length, principal=principal, person=person)
    )
    print_message(
        f"Approved: {row['summary']}\n"
        f"It runs when {row['person']} makes the call again, "
        "or by itself if it waits in a running console."
    )
    if until := row["standing_until"]:
        print_message(
            f"{row['person']} may call {row['tool']} without asking until "
            f"{format_local_time(until)}. To end that: trunkline approvals withdraw {id}"
        )


@approvals.command()
def reject(
    id: IdArgument,
    reason: Annotated[str, typer.Option(help="The reason, which the model sees.")] = "",
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
) -> None:
    """Reject a call."""
    row = run_with_host(
        registry, lambda host: host.reject(id, reason=reason, principal=principal, person=person)
    )
    print_message(f"{row['status'].capitalize()}: {row['summary']}")


@approvals.command()
def withdraw(
    id: IdArgument,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
) -> None:
    """Take back your request or your decision, or a standing approval. It blocks nothing."""
    row = run_with_host(
        registry, lambda host: host.withdraw(id, principal=principal, person=person)
    )
    if row["standing_until"]:
        print_message(f"Withdrawn: {row['person']} must ask again to call {row['tool']}.")
    else:
        print_message(f"Withdrawn: {row['summary']}")


@calls.command("list")
def list_calls(
    by: Annotated[
        str | None,
        typer.Option("--by", "--principal", help="Only the calls of this person or principal."),
    ] = None,
    tool: Annotated[str | None, typer.Option(metavar="GLOB", help="Only these tools.")] = None,
    client: Annotated[
        str | None, typer.Option(metavar="GLOB", help="Only the calls of these clients.")
    ] = None,
    status: Annotated[
        str | None, typer.Option(help="Only this status: ok, or an error code.")
    ] = None,
    unsettled: Annotated[
        bool, typer.Option("--unsettled", help="Only the writes that wait to be settled.")
    ] = False,
    since: TimeOption = None,
    until: TimeOption = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="The maximum number of rows.")] = 100,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """List calls, newest first."""
    start, end = _parse_time(since), _parse_time(until)
    rows = run_with_host(
        registry,
        lambda host: host.calls(
            principal=principal,
            person=person,
            by=by,
            tool=tool,
            client=client,
            status=status,
            since=start,
            until=end,
            unsettled=unsettled,
            limit=limit + 1,
        ),
    )
    if not as_json:
        for row in rows:
            row["started"] = format_local_time(row["started"])
    columns = ["id", "started", "person", "tool", "status", "arguments"]
    shown = rows[:limit]
    if not as_json:
        for row in shown:
            row["status"] = describe_status(row)
    print_rows(shown, columns, as_json, empty="No calls in the record match.")
    if len(rows) > limit:
        print_message(f"There are more than these {limit} calls. Raise --limit, or add a filter.")


@calls.command()
def export(
    after: Annotated[
        str | None,
        typer.Option(metavar="CURSOR", help="Only calls that came or changed after this cursor."),
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep running, and print calls as they come.")
    ] = False,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
) -> None:
    """Print the record as JSON Lines, oldest first, for a log system."""
    import asyncio

    async def print_calls(host: "Host") -> None:
        rows = host.export_calls(after=after, follow=follow, principal=principal, person=person)
        async with aclosing(rows):
            async for row in rows:
                # ASCII, because some readers also end a line at U+2028 and other characters.
                sys.stdout.write(json.dumps(row, separators=(",", ":")) + "\n")
                if follow:
                    sys.stdout.flush()

    async def work(host: "Host") -> None:
        async with asyncio.TaskGroup() as tasks:
            printing = tasks.create_task(print_calls(host))
            while not (await asyncio.wait([printing], timeout=0.5))[0]:
                if _is_stdout_closed():
                    raise BrokenPipeError

    run_with_reloading_host(registry, work)


@calls.command("show")
def show_call(
    id: IdArgument,
    show_all: AllCallsOption = False,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show one call, with the calls that it made."""
    from trunkline.calls.code_argument import split_code

    row = run_with_host(
        registry, lambda host: host.call_record(id, principal=principal, person=person)
    )
    if as_json:
        print_json(row)
        return
    code, arguments = split_code(row["tool"], row["arguments"])
    readable = {
        "arguments": arguments,
        "inner_calls": None,
        "earlier_inner_calls": None,
        "history": "\n".join(map(_describe_event, row["history"])) or None,
        "approval": row["approval"] and _describe_approval(row["approval"]),
        "to_settle": " ".join(row["to_settle"]) or None,
    }
    fields = {key: value for key, value in {**row, **readable}.items() if value is not None}
    print_fields(fields, as_json)
    if code:
        print_code(code)
    title = f"Inner calls of {row['earlier_call']}, which this call continued:"
    print_inner_calls(title, row["earlier_inner_calls"], show_all=show_all)
    if row["earlier_inner_calls"]["calls"]:
        print_text(f"For any tries before that: trunkline calls show {row['earlier_call']}")
    print_inner_calls("Inner calls:", row["inner_calls"], show_all=show_all)


@calls.command()
def settle(
    id: IdArgument,
    applied: Annotated[
        bool, typer.Option("--applied/--not-applied", help="Whether the write happened.")
    ],
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
) -> None:
    """Record whether a write with an unknown outcome happened."""
    run_with_host(
        registry, lambda host: host.settle(id, applied=applied, principal=principal, person=person)
    )
    print_message(f"{id} is settled as {'applied' if applied else 'not applied'}.")


@pins.command("list")
def list_pins(
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show how each changed definition differs from the accepted one."""

    async def compare(host: "Host") -> "tuple[list[PinChangeRow], list[ServerRow]]":
        rows = await host.pins(principal=principal, person=person)
        return rows, await host.servers(person=person or principal)

    rows, servers = run_with_host(registry, compare)
    if skipped := [one["name"] for one in servers if one["status"] == "needs credentials"]:
        print_message(
            f"Not compared, for lack of credentials: {', '.join(skipped)}. "
            "Add --person NAME for someone who has them."
        )
    if down := [one["name"] for one in servers if one["status"] == "down"]:
        print_message(f"Down, so changes may be missing: {', '.join(down)}.")
    if as_json:
        print_json(rows)
    elif rows:
        print_text("\n\n".join(f"{row['name']}\n{row['diff']}" for row in rows))
    else:
        print_message("No definition has changed.")


@pins.command()
def accept(
    server: str,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
) -> None:
    """Accept a server's tools as they are now."""
    rows = run_with_host(
        registry, lambda host: host.accept_pins(server, principal=principal, person=person)
    )
    print_message(
        f"Accepted: {', '.join(row['name'] for row in rows)}."
        if rows
        else "No definition has changed."
    )


def _describe_event(event: "CallEvent") -> str:
    outcome = "applied" if event["status"] == "ok" else "not applied"
    text = _EVENTS[event["kind"]].format(**event, outcome=outcome)
    return f"{format_local_time(event['at'])}  {text}" if event["at"] else text


def _describe_approval(approval: "CallApproval") -> str:
    status, person, time = approval["status"], approval["decided_by"], approval["decided"]
    if status == "withdrawn":
        person, time = approval["withdrawn_by"], approval["withdrawn"]
    elif status == "expired":
        person, time = None, approval["expires"]
    words = {"spent": "approved", "covered": "covered by a standing approval"}
    text = words.get(status, status)
    if person:
        text += f" by {person}"
    if time:
        text += f" at {format_local_time(time)}"
    if approval["reason"]:
        text += f": {approval['reason']}"
    if status == "rejected" and approval["withdrawn_by"]:
        text += f" (undone by {approval['withdrawn_by']})"
    return f"{text}, and used by {approval['call_id']}" if approval["call_id"] else text


def _is_stdout_closed() -> bool:
    """A write would show it too, but no call may come for hours."""
    if sys.platform == "win32":
        return False
    poll = select.poll()
    poll.register(sys.stdout, select.POLLERR | select.POLLHUP)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))


def _parse_duration(text: str) -> timedelta | None:
    found = re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?([smhd])", text.strip().lower())
    return timedelta(seconds=float(found[1]) * _SECONDS_PER_UNIT[found[2]]) if found else None


def _parse_time(text: str | None) -> datetime | None:
    """Parse an age or an ISO time. A time with no zone is local."""
    if text is None:
        return None
    try:
        if (age := _parse_duration(text)) is not None:
            return datetime.now(UTC) - age
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is not a time. Write 2026-03-01, or an age: 2h, 7d.") from None
