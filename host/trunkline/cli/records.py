"""`approvals`, `calls` and `pins`: what is on record, and a person's word on it."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from trunkline.cli.options import As, AsJson, Registry
from trunkline.cli.output import print_fields, print_json, print_rows, print_text, say
from trunkline.cli.running import with_host
from trunkline_common.command import new_app
from trunkline_common.errors import UsageError

approvals = new_app("Decide on calls that wait for a person.")
calls = new_app("Read the record of calls, and settle unknown outcomes.")
pins = new_app("Review tool definitions that changed.")

Id = Annotated[str, typer.Argument(metavar="ID")]
Time = Annotated[
    str | None, typer.Option(metavar="TIME", help="An ISO date or time, or an age such as 2h.")
]
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@approvals.command("list")
def list_approvals(
    all: Annotated[bool, typer.Option("--all", help="Include those that were decided.")] = False,
    registry: Registry = None,
    principal: As = "local",
    as_json: AsJson = False,
) -> None:
    """List the calls that wait for approval."""
    rows = with_host(registry, lambda host: host.approvals(principal=principal, all=all))
    columns = ["id", "principal", "tool", *["status", "decided_by"] * all, "summary"]
    print_rows(rows, columns, as_json, empty="Nothing waits for approval.", whole=True)


@approvals.command("show")
def show_approval(
    id: Id, registry: Registry = None, principal: As = "local", as_json: AsJson = False
) -> None:
    """Show one, with its exact arguments."""
    rows = with_host(registry, lambda host: host.approvals(principal=principal, all=True))
    found = [row for row in rows if row["id"] == id]
    if not found:
        raise UsageError(f"There is no approval {id} that {principal} may see.")
    print_fields(found[0], as_json)


@approvals.command()
def approve(id: Id, registry: Registry = None, principal: As = "local") -> None:
    """Let the call run, once, when it is made again."""
    row = with_host(registry, lambda host: host.approve(id, principal=principal))
    say(f"Approved: {row['summary']}\nIt runs when {row['principal']} makes the call again.")


@approvals.command()
def reject(
    id: Id,
    reason: Annotated[str, typer.Option(help="The model is told this.")] = "",
    registry: Registry = None,
    principal: As = "local",
) -> None:
    """Refuse the call."""
    row = with_host(registry, lambda host: host.reject(id, reason=reason, principal=principal))
    say(f"Rejected: {row['summary']}")


@calls.command("list")
def list_calls(
    by: Annotated[
        str | None, typer.Option("--by", "--principal", help="Only this principal's calls.")
    ] = None,
    tool: Annotated[str | None, typer.Option(metavar="GLOB", help="Only these tools.")] = None,
    status: Annotated[str | None, typer.Option(help="ok, or an error code.")] = None,
    since: Time = None,
    until: Time = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="The most rows.")] = 100,
    registry: Registry = None,
    principal: As = "local",
    as_json: AsJson = False,
) -> None:
    """List calls, newest first."""
    start, end = _moment(since), _moment(until)
    rows = with_host(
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
    for row in [] if as_json else rows:
        row["started"] = f"{datetime.fromisoformat(row['started']).astimezone():%F %T}"
    columns = ["id", "started", "principal", "tool", "status", "arguments"]
    print_rows(rows[:limit], columns, as_json, empty="No such calls are on record.")
    if len(rows) > limit:
        say(f"There are more than these {limit}. Raise --limit, or filter.")


@calls.command("show")
def show_call(
    id: Id, registry: Registry = None, principal: As = "local", as_json: AsJson = False
) -> None:
    """Show one call."""
    row = with_host(registry, lambda host: host.call_record(id, principal=principal))
    print_fields(row, as_json)


@calls.command()
def settle(
    id: Id,
    applied: Annotated[
        bool, typer.Option("--applied/--not-applied", help="Whether the write happened.")
    ],
    registry: Registry = None,
    principal: As = "local",
) -> None:
    """Say what became of a write whose outcome is unknown."""
    with_host(registry, lambda host: host.settle(id, applied=applied, principal=principal))
    say(f"{id} is settled as {'applied' if applied else 'not applied'}.")


@pins.command("list")
def list_pins(registry: Registry = None, principal: As = "local", as_json: AsJson = False) -> None:
    """Show how each changed definition differs from the accepted one."""
    rows = with_host(registry, lambda host: host.pins(principal=principal))
    if as_json:
        print_json(rows)
    elif rows:
        print_text("\n\n".join(f"{row['name']}\n{row['diff']}" for row in rows))
    else:
        say("No definition has changed.")


@pins.command()
def accept(server: str, registry: Registry = None, principal: As = "local") -> None:
    """Accept a server's tools as they are now."""
    rows = with_host(registry, lambda host: host.accept_pins(server, principal=principal))
    say(f"Accepted: {', '.join(row['name'] for row in rows)}." if rows else "Nothing had changed.")


def _moment(text: str | None) -> datetime | None:
    """A time with no zone is local."""
    if text is None:
        return None
    try:
        if age := re.fullmatch(r"(\d+) ?([smhd])", text):
            return datetime.now(UTC) - timedelta(seconds=int(age[1]) * _UNITS[age[2]])
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is not a time. Write 2026-03-01, or an age: 2h, 7d.") from None
