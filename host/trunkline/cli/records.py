"""The `approvals`, `calls` and `pins` commands, with which a person reviews and decides."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from trunkline.cli.event_loop import run_with_host
from trunkline.cli.options import IdArgument, JsonOption, PrincipalOption, RegistryOption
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

approvals = new_app("Approve or reject calls that wait for a person.")
calls = new_app("Read the record of calls, and settle unknown outcomes.")
pins = new_app("Review tool definitions that changed.")

TimeOption = Annotated[
    str | None, typer.Option(metavar="TIME", help="An ISO date or time, or an age such as 2h.")
]
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@approvals.command("list")
def list_approvals(
    all: Annotated[
        bool, typer.Option("--all", help="Include the requests that were already decided.")
    ] = False,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    as_json: JsonOption = False,
) -> None:
    """List the calls that wait for approval."""
    rows = run_with_host(registry, lambda host: host.approvals(principal=principal, all=all))
    columns = ["id", "principal", "tool", "summary"]
    if all:
        columns = ["id", "principal", "tool", "status", "decided_by", "summary"]
    print_rows(rows, columns, as_json, empty="No call is waiting for approval.", whole=True)


@approvals.command("show")
def show_approval(
    id: IdArgument,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    as_json: JsonOption = False,
) -> None:
    """Show one request for approval, with its exact arguments."""
    rows = run_with_host(registry, lambda host: host.approvals(principal=principal, all=True))
    found = [row for row in rows if row["id"] == id]
    if not found:
        raise UsageError(f"There is no approval {id} that {principal} may see.")
    print_fields(found[0], as_json)


@approvals.command()
def approve(
    id: IdArgument, registry: RegistryOption = None, principal: PrincipalOption = "local"
) -> None:
    """Approve a call. It runs once, when it is made again."""
    row = run_with_host(registry, lambda host: host.approve(id, principal=principal))
    print_message(
        f"Approved: {row['summary']}\nIt runs when {row['principal']} makes the call again."
    )


@approvals.command()
def reject(
    id: IdArgument,
    reason: Annotated[str, typer.Option(help="The reason, which the model sees.")] = "",
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
) -> None:
    """Reject a call."""
    row = run_with_host(registry, lambda host: host.reject(id, reason=reason, principal=principal))
    print_message(f"Rejected: {row['summary']}")


@calls.command("list")
def list_calls(
    by: Annotated[
        str | None, typer.Option("--by", "--principal", help="Only this principal's calls.")
    ] = None,
    tool: Annotated[str | None, typer.Option(metavar="GLOB", help="Only these tools.")] = None,
    status: Annotated[
        str | None, typer.Option(help="Only this status: ok, or an error code.")
    ] = None,
    since: TimeOption = None,
    until: TimeOption = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="The maximum number of rows.")] = 100,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    as_json: JsonOption = False,
) -> None:
    """List calls, newest first."""
    start, end = _parse_time(since), _parse_time(until)
    rows = run_with_host(
        registry,
        lambda host: host.calls(
            principal=principal,
            by=by,
            tool=tool,
            status=status,
            since=start,
            until=end,
            limit=limit + 1,
        ),
    )
    if not as_json:
        for row in rows:
            row["started"] = format_local_time(row["started"])
    columns = ["id", "started", "principal", "tool", "status", "arguments"]
    print_rows(rows[:limit], columns, as_json, empty="No calls in the record match.")
    if len(rows) > limit:
        print_message(f"There are more than these {limit} calls. Raise --limit, or add a filter.")


@calls.command("show")
def show_call(
    id: IdArgument,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    as_json: JsonOption = False,
) -> None:
    """Show one call."""
    row = run_with_host(registry, lambda host: host.call_record(id, principal=principal))
    print_fields(row, as_json)


@calls.command()
def settle(
    id: IdArgument,
    applied: Annotated[
        bool, typer.Option("--applied/--not-applied", help="Whether the write happened.")
    ],
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
) -> None:
    """Record whether a write with an unknown outcome happened."""
    run_with_host(registry, lambda host: host.settle(id, applied=applied, principal=principal))
    print_message(f"{id} is settled as {'applied' if applied else 'not applied'}.")


@pins.command("list")
def list_pins(
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    as_json: JsonOption = False,
) -> None:
    """Show how each changed definition differs from the accepted one."""
    rows = run_with_host(registry, lambda host: host.pins(principal=principal))
    if as_json:
        print_json(rows)
    elif rows:
        print_text("\n\n".join(f"{row['name']}\n{row['diff']}" for row in rows))
    else:
        print_message("No definition has changed.")


@pins.command()
def accept(
    server: str, registry: RegistryOption = None, principal: PrincipalOption = "local"
) -> None:
    """Accept a server's tools as they are now."""
    rows = run_with_host(registry, lambda host: host.accept_pins(server, principal=principal))
    print_message(
        f"Accepted: {', '.join(row['name'] for row in rows)}."
        if rows
        else "No definition has changed."
    )


def _parse_time(text: str | None) -> datetime | None:
    """Parse an age or an ISO time. A time with no zone is local."""
    if text is None:
        return None
    try:
        if age := re.fullmatch(r"(\d+) ?([smhd])", text):
            return datetime.now(UTC) - timedelta(seconds=int(age[1]) * _SECONDS_PER_UNIT[age[2]])
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is not a time. Write 2026-03-01, or an age: 2h, 7d.") from None
