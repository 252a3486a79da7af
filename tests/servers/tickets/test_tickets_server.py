import json
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client

from trunkline_common.server_kit.caller import LOCAL
from trunkline_tickets.imported import ImportedTicket
from trunkline_tickets.server import create_service
from trunkline_tickets.store import TicketStore


@pytest.fixture
def server(tmp_path):
    with TicketStore.open(tmp_path / "tickets.db") as store:
        store.load([ImportedTicket("acme/web#3", "OPS", "登录失败")])
        yield create_service(store).server


async def call(client, tool, **arguments):
    return json.loads((await client.call_tool(tool, arguments)).content[0].text)


async def test_a_ticket_is_opened_discussed_and_resolved(server):
    async with Client(server) as client:
        made = await call(client, "create_ticket", project="OPS", title="Jam", request_id="r1")
        key = made["key"]
        await call(client, "add_comment", key=key, body="Tray two.")
        await call(client, "update_ticket", key=key, version=1, status="Resolved", priority="High")
        ticket = await call(client, "get_ticket", key=key)
        assert (ticket["status"], ticket["priority"], ticket["version"]) == ("resolved", "high", 2)
        assert (await call(client, "search_tickets", query="tray"))["total"] == 1
        status = await call(client, "get_request_status", request_id="r1")
        assert status == {"status": "applied", "key": key}


async def test_a_blank_title_is_refused_by_name(server):
    async with Client(server) as client:
        error = (await call(client, "create_ticket", project="OPS", title="  "))["error"]
    assert error["code"] == "INVALID_ARGUMENT" and error["message"].startswith("title")


async def test_a_ticket_is_a_resource_and_can_be_triaged(server):
    async with Client(server) as client:
        resource = await client.read_resource("ticket:///acme/web%233")
        prompt = await client.get_prompt("triage", {"key": "acme/web#3"})
    assert json.loads(resource.contents[0].text)["title"] == "登录失败"
    assert "登录失败" in prompt.messages[0].content.text


def test_a_seed_fills_only_an_empty_store_however_many_start_at_once(tmp_path):
    seed, db = tmp_path / "seed.csv", tmp_path / "tickets.db"
    program = Path(sys.executable).with_name("trunkline-tickets")
    command = [program, "serve", "--db", db, "--seed", seed]
    seed.write_text("Issue key,Summary,Comment\nOPS-1,Printer jam,Tray two\n")
    children = [subprocess.Popen(command, stdin=subprocess.DEVNULL) for _ in range(3)]
    assert [child.wait(120) for child in children] == [0, 0, 0]
    seed.write_text("Issue key,Summary\nOPS-2,VPN drops\n")
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=120)
    with TicketStore.open(db) as store:
        assert (store.search(LOCAL).total, store.get(LOCAL, "OPS-1").comment_count) == (1, 1)


async def test_tickets_are_counted_listed_and_mentioned_with_their_addresses(server):
    async with Client(server) as client:
        await call(client, "create_ticket", title="Jam", priority="urgent")
        filters = {"priority": "URGENT", "unresolved": True, "created_from": "2020-01-01"}
        counted = await call(client, "count_tickets", by="project", query="jam", **filters)
        assert counted["groups"] == [{"value": "OPS", "count": 1}]
        error = (await call(client, "search_tickets", created_to="last week"))["error"]
        assert error["message"].startswith("created_to")
        [listed] = (await call(client, "search_tickets", query="登录"))["tickets"]
        assert listed["uri"] == "ticket:///acme/web%233"
        [mention] = (await call(client, "find_mentions", text="urgent?"))["mentions"]
        assert mention["kind"] == "priority"
        assert (await call(client, "get_status"))["sample"] is False
