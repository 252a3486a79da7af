"""A gateway for persons from an issuer: their names, sessions, prompts, secrets and sign-ins."""

import asyncio
import json
import re
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest

from accounts_server import accounts_server, token_of
from ide import ERAS, USES_OLD_FEATURES, connect
from identity import URL
from loopback import serving
from oauth_provider import Provider, browse, run
from tcp_relay import relay_to
from trunkline import Host
from workspace import is_running, until

STAFF = {"staff": {"claims": {"groups": "it-support"}, "scopes": ["*"]}}
REMOTE = {"X-Forwarded-For": "192.0.2.1"}


@asynccontextmanager
async def gateway(space, issuer, servers=None, principals=STAFF, **issuer_keys):
    """It keeps sessions on PostgreSQL too. `space.join` connects a person."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    space.url, log = f"http://127.0.0.1:{port}/mcp", space.folder / "gateway.log"
    trusted = {"url": issuer.url, "audience": URL, **issuer_keys}
    settings = {"issuer": trusted, "url": space.url, "replicated": False}
    space.configure(servers, principals=principals, gateway=settings, embeddings="off")
    space.join = lambda era, person, **options: connect(
        space.url, era, person, token=issuer.token(sub=person), **options
    )
    with log.open("w") as stderr:
        space.start("serve", "--http", port, stderr=stderr)
    await until(lambda: "http://" in log.read_text(), 60)
    yield
    assert "Traceback" not in log.read_text()


async def post(space, token, message, **headers):
    headers |= {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
    async with httpx2.AsyncClient(verify=False, trust_env=False, timeout=60) as http:
        return await http.post(
            space.url, json={"jsonrpc": "2.0", "id": 1, **message}, headers=headers
        )


async def initialize(space, token):
    client = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    params = {"protocolVersion": "2025-11-25", **client}
    return await post(space, token, {"method": "initialize", "params": params})


async def test_a_jwt_never_names_the_person_behind_a_token_or_the_shell(space, issuer):
    principals = STAFF | {"bot": {"token": "made-up-token-0123456789", "scopes": ["*"]}}
    names = {"u-1": "u-1", "bot": "sub:bot", "local": "sub:local", "sub:bot": "sub:sub:bot"}
    async with gateway(space, issuer, principals=principals):
        for claim in [*names, None]:
            async with connect(space.url, "new", token=issuer.token(sub=claim)) as ide:
                await ide.call("u__say", text=str(claim))
        async with Host.open(space.registry) as host:
            rows = await host.calls()
    assert {row["arguments"]["text"]: row["person"] for row in rows} == names | {"None": "staff"}


async def test_a_token_whose_chosen_claim_names_nobody_is_refused(space, issuer):
    async with gateway(space, issuer, person_claim="email"):
        good = {"email": "a@example.com"}
        assert (await initialize(space, issuer.token(**good))).status_code == 200
        for claims in ({}, {"email": ""}, {"email": ["a", "b"]}, good | {"email_verified": False}):
            refused = await initialize(space, issuer.token(sub="u-1", **claims))
            assert (refused.status_code, "`email`" in refused.text) == (403, True)


async def test_a_colleague_gets_neither_a_persons_session_nor_their_process(space, issuer):
    async with gateway(space, issuer, {"u": space.stdio({"era": "old"})}):
        session = (await initialize(space, issuer.token(sub="u-1"))).headers["mcp-session-id"]
        for person, status in (("u-2", 404), ("u-1", 200)):
            headers = {"Mcp-Session-Id": session}
            answer = await post(space, issuer.token(sub=person), {"method": "ping"}, **headers)
            assert answer.status_code == status
        for person in ("u-1", "u-2", "u-1"):
            async with space.join("old", person) as ide:
                await ide.call("u__say", text="hi")
    assert len(space.noted("start")) == 3  # one lists the tools for all


@pytest.mark.usefixtures("both_stores")
async def test_the_prompt_allows_a_tool_for_an_hour_and_a_decision_elsewhere_ends_it(space, issuer):
    async with gateway(space, issuer), Host.open(space.registry) as host:
        for era in ERAS:
            async with space.join(era, f"u-{era}") as ide:
                ide.answer["content"] = {"confirm": True, "allow": "this tool for an hour"}
                assert [await ide.call("u__wipe", table=t) for t in "ab"] == ["done"] * 2
                assert len(ide.asked) == 1
        async with space.join("old", "u-3") as ide:
            ide.may_answer.clear()
            call = asyncio.create_task(ide.call("u__wipe", table="c"))
            [waiting] = await until(host.approvals)
            await host.approve(waiting["id"])
            assert await asyncio.wait_for(call, 30) == "done"


@pytest.mark.usefixtures("both_stores")
async def test_an_ide_is_told_when_its_person_sets_or_forgets_a_secret(space, issuer):
    async with (
        accounts_server() as server,
        gateway(space, issuer, {"a": server.entry()}),
        Host.open(space.registry) as host,
    ):
        for era in ERAS:
            person = f"u{era}"
            async with space.join(era, person) as ide, space.join(era, "other") as other:
                for one in (ide, other):
                    await one.listen()
                    assert await one.names("tools") == ["a__trunkline_sign_in"]
                await host.set_secret("api", token_of(person), person=person)
                await until(lambda ide=ide: "tools" in ide.notifications)
                assert "a__whoami" in await ide.names("tools")
                assert await ide.read("notes://mine") == f"notes of {person}"
                assert (other.notifications, await other.names("resources")) == ([], [])
                await host.forget_secret("api", person=person)
                await until(lambda ide=ide: lacks_secret(ide))


@USES_OLD_FEATURES
@pytest.mark.parametrize("server_era", ERAS)
async def test_a_subscription_ends_with_the_secret_that_it_used(space, issuer, server_era):
    chatty, pid_file = Path(__file__).parents[2] / "chatty.py", space.folder / "pid"
    start = 'echo $$ > "$0" && exec "$@"'
    entry = {
        "command": "sh",
        "args": ["-c", start, str(pid_file), sys.executable, str(chatty), server_era, "c"],
        "env": {"TOKEN": "${{ secrets.api }}"},
        "per_principal": False,
    }
    async with gateway(space, issuer, {"c": entry}), Host.open(space.registry) as host:
        await host.set_secret("api", token_of("u1"), person="u1")
        async with space.join("new", "u1") as ide:
            await ide.listen("c://memo")
            await ide.call("c__touch")
            await until(lambda: "c://memo" in ide.notifications)
            await host.forget_secret("api", person="u1")
            await until(lambda: not is_running(int(pid_file.read_text())))


async def lacks_secret(ide):
    return "secrets set api" in await ide.call("a__whoami")


@pytest.fixture
async def provider(monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    provider = Provider()
    async with serving(provider) as provider.origin:
        oauth = {"per_person": True}
        provider.servers = {"crm": {"url": f"{provider.origin}/mcp", "oauth": oauth}}
        yield provider


def code_on(page):
    return re.search(r"<h1>(\w{5}-\w{5})</h1>", page.text)[1]


@pytest.mark.usefixtures("both_stores")
async def test_an_ide_that_opens_links_is_sent_to_sign_in_and_its_call_then_runs(
    space, issuer, provider
):
    async with gateway(space, issuer, provider.servers):
        for number, (era, headers) in enumerate([(e, h) for e in ERAS for h in (None, REMOTE)]):
            async with space.join(era, f"u-{number}", headers=headers) as ide:
                assert await ide.code("crm__pay") == "PERMISSION_DENIED"  # the person declined

                async def open_link(url, ide=ide, headers=headers):
                    page = await browse(url)
                    ide.answer["content"] = {"code": code_on(page).lower() if headers else ""}
                    return "accept"

                ide.open_link = open_link
                for _ in range(2):
                    assert "error" not in await ide.call("crm__pay")
                assert len(ide.asked) == (3 if headers else 2)
                assert "crm__trunkline_sign_in" not in await ide.names("tools")
    assert [provider.callers.count(token) for token in provider.access] == [2] * 4
    files = [path for path in space.folder.rglob("*") if path.is_file()]
    tokens = [token.encode() for token in (*provider.access, *provider.refresh)]
    assert not any(token in path.read_bytes() for path in files for token in tokens)


@pytest.mark.parametrize("client", [{}, {"client_id": "registered"}])
async def test_a_link_that_is_passed_on_gives_its_sender_nothing(space, issuer, provider, client):
    tool = "crm__trunkline_sign_in"
    provider.servers["crm"]["oauth"] |= client
    async with (
        gateway(space, issuer, provider.servers),
        space.join("new", "u-1", able=False, headers=REMOTE) as sender,
        space.join("new", "u-2", able=False, headers=REMOTE) as colleague,
    ):
        page = await browse((await sender.call(tool)).split()[-1])
        assert "to let u-1 use your account at crm" in page.text
        assert page.url.path.startswith("/sign-in/crm/") == bool(client)
        assert (await browse(str(page.url))).status_code == 400
        assert await sender.code("crm__pay") == "PERMISSION_DENIED"
        assert "that code is wrong" in await sender.call(tool, code="AAAAA-AAAAA")
        assert "that code is wrong" in await colleague.call(tool, code=code_on(page))
        assert provider.access == {}
        assert "is signed in" in await sender.call(tool, code=code_on(page))
        assert "error" not in await sender.call("crm__pay")


@pytest.mark.usefixtures("both_stores")
async def test_login_signs_one_person_in_and_their_expired_sign_in_stops_nobody_else(
    space, provider
):
    async with space.open(provider.servers) as host:
        for person in ("u-1", "u-2"):
            assert (await run(space, "login", "crm", "--person", person))[0] == 0
            assert (await host.call("crm__pay", person=person)).error is None
        provider.access.clear()
        del provider.refresh[next(iter(provider.refresh))]
        refused = await host.call("crm__pay", person="u-1")
        assert "must sign in to the server crm again" in refused.error.message
        assert (await host.call("crm__pay", person="u-2")).error is None
        assert await run(space, "login", "crm", "--person", "u-2", "--forget") == (
            0,
            "Signed out of crm.\n",
        )
        refused = await host.call("crm__pay", person="u-2")
        assert "`trunkline login crm --person u-2`" in json.loads(refused.text)["error"]["message"]
    assert len(set(provider.callers)) == len(provider.ran) == 3


async def test_a_role_with_no_scope_on_a_server_is_not_sent_to_sign_in(space, issuer, provider):
    staff = {"staff": STAFF["staff"] | {"scopes": ["other:*"]}}
    async with gateway(space, issuer, provider.servers, staff), space.join("new", "u-1") as ide:
        assert "has no scope on the server crm" in await ide.call("crm__pay")
        assert ide.asked == []


@pytest.mark.parametrize("outage", ["refuses", "hangs"])
async def test_reads_go_on_with_known_credentials_while_the_store_is_down(
    space, postgres, provider, outage
):
    crm = provider.servers["crm"] | {"tools": {"look": {"effect": "read"}}}
    async with (
        accounts_server() as server,
        relay_to(postgres) as relay,
        space.open({"a": server.entry(), "crm": crm}, store=relay.url) as host,
    ):
        await run(space, "login", "crm", "--person", "u1")
        await host.set_secret("api", token_of("u1"), person="u1")
        tools = ["a__whoami", "crm__look"] if outage == "refuses" else ["a__whoami"]
        before = [await host.call(tool, person="u1") for tool in tools]
        assert not any(result.error for result in before)
        relay.stop(hang=outage == "hangs")
        for _ in range(2):
            await asyncio.sleep(0.2)
            calls = asyncio.gather(*(host.call(tool, person="u1") for tool in tools))
            after = await asyncio.wait_for(calls, 60)
            assert [one.text for one in after] == [one.text for one in before]
        relay.resume()
