"""Who asked for a write and who approved it, as the host sends them."""

import io
import json

import pytest
from mcp import Client
from typer.testing import CliRunner

from trunkline_common.server_kit.caller import LOCAL, PRINCIPAL_KEY
from trunkline_tickets.cli import app
from trunkline_tickets.formats import (
    ReadOptions,
    SkippedRows,
    read_tickets,
    write_csv,
    write_json_lines,
)
from trunkline_tickets.server import create_service
from trunkline_tickets.store import TicketStore

TICKET = {"project": "OPS", "title": "Printer jam"}
COMMENT = {"key": "OPS-1", "body": "Tray two."}
WRITERS = [("u-1", "u-2"), ("u-3", "u-4")]


@pytest.fixture
def call(load):
    server = create_service(load.store).server

    async def call(people, tool, /, **arguments):
        meta = {PRINCIPAL_KEY: {"name": "intern", "scopes": ["*"], **people}}
        async with Client(server) as client:
            return json.loads((await client.call_tool(tool, arguments, meta=meta)).content[0].text)

    return call


async def write_approved(call):
    await call({"person": "u-1", "approved_by": "u-2"}, "create_ticket", **TICKET)
    await call({"person": "u-3", "approved_by": "u-4"}, "add_comment", **COMMENT)


def writers(store):
    ticket = store.get(LOCAL, "OPS-1")
    comments = [(each.author, each.approved_by) for each in ticket.comments]
    return [(ticket.reporter, ticket.approved_by), *comments]


@pytest.mark.parametrize(
    "people",
    [{}, {"person": "u-1"}, {"approved_by": "u-2"}, {"person": "u-1", "approved_by": "u-2"}],
)
async def test_a_ticket_and_a_comment_name_the_person_and_any_approver(call, people):
    await call(people, "create_ticket", **TICKET)
    await call(people, "add_comment", **COMMENT)
    ticket = await call({}, "get_ticket", key="OPS-1")
    [comment] = ticket["comments"]
    assert ticket["reporter"] == comment["author"] == people.get("person", "intern")
    for each in (ticket, comment):
        assert each.get("approved_by", "left out") == people.get("approved_by", "left out")


async def test_an_approved_edit_leaves_who_approved_the_ticket(call, load):
    await write_approved(call)
    edited = await call(
        {"approved_by": "u-5"}, "update_ticket", key="OPS-1", version=1, title="Jam"
    )
    assert (edited["version"], writers(load.store)) == (2, WRITERS)


async def test_a_request_id_belongs_to_the_person_whoever_approved(call, load):
    async def create(**people):
        return (await call(people, "create_ticket", **TICKET, request_id="r1"))["key"]

    assert await create(person="u-1", approved_by="u-2") == "OPS-1"
    assert await create(person="u-1") == await create(person="u-1", approved_by="u-3") == "OPS-1"
    assert await create(name="lead", person="u-1") == "OPS-1"
    assert writers(load.store) == [("u-1", "u-2")]
    others = [{"person": "u-2"}, {}, {"name": "local"}, {"person": "local"}]
    assert [await create(**each) for each in others] == ["OPS-2", "OPS-3", "OPS-4", "OPS-5"]


@pytest.mark.parametrize(
    ("name", "write", "options"),
    [
        ("backup.jsonl", write_json_lines, {}),
        ("backup.csv", write_csv, {}),
        ("backup.csv", write_csv, {"mapping": {"title": "title"}}),
    ],
)
async def test_an_export_imports_again_with_its_approvers(
    call, load, tmp_path, name, write, options
):
    await write_approved(call)
    write(load.store.dump(), backup := io.StringIO())
    load({name: backup.getvalue()}, **options)
    assert writers(load.store) == WRITERS
    with TicketStore.open(tmp_path / "restored.db", "off") as restored:
        for _ in range(2):
            counts = restored.load(
                read_tickets([tmp_path / name], ReadOptions(**options), SkippedRows())
            )
            assert writers(restored) == WRITERS
    assert counts.unchanged == 1


async def test_an_export_without_approvers_erases_none(call, load, tmp_path):
    await write_approved(call)
    write_json_lines(load.store.dump(), backup := io.StringIO())
    record = json.loads(backup.getvalue())
    del record["approved_by"], record["comments"][0]["approved_by"]
    load({"full.jsonl": backup.getvalue(), "bare.jsonl": record})
    with TicketStore.open(tmp_path / "restored.db", "off") as restored:
        for name in ("full.jsonl", "bare.jsonl"):
            restored.load(read_tickets([tmp_path / name], ReadOptions(), SkippedRows()))
        assert writers(restored) == writers(load.store) == WRITERS


async def test_a_copy_keeps_the_approvers(call, db, tmp_path):
    await write_approved(call)
    backup = tmp_path / "backup.db"
    assert CliRunner().invoke(app, ["copy", str(db), str(backup)]).exit_code == 0
    with TicketStore.open(backup, "off") as copy:
        assert writers(copy) == WRITERS
