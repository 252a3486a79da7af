"""The console's guards, its API and its lists, with no browser."""

import asyncio
import json
import logging
import re
import subprocess
from contextlib import asynccontextmanager
from datetime import timedelta
from html import unescape

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from starlette.datastructures import FormData

from accounts_server import accounts_server, token_of
from identity import URL
from scripted_model import ScriptedModel, calls, plans, says
from trunkline.console import forms
from trunkline.console.app import Console
from trunkline.guard.permissions import Identity
from trunkline.host import Host
from trunkline.runtime import background_runs
from trunkline.runtime.runtime import Runtime
from trunkline.store.rows import now
from trunkline.web.access import AccessMiddleware
from trunkline_common.errors import Code, Failure
from workspace import code_of, until

PRINCIPALS = {
    "ada": {"token": "ada", "scopes": ["*", "audit"]},
    "clerk": {"token": "clerk", "scopes": ["*"], "self_approve": False},
    "manager": {"token": "manager", "scopes": ["approve"]},
}


@pytest.fixture
def space(space):
    space.configure(principals=PRINCIPALS)
    return space


@asynccontextmanager
async def console(space, principal=None):
    async with Runtime.open(space.registry) as runtime, runtime.following_edits():
        pages = Console(runtime)
        transport = httpx2.ASGITransport(
            AccessMiddleware(pages, lambda: runtime.policy.registry, "127.0.0.1", 80, pages)
        )
        async with httpx2.AsyncClient(
            transport=transport, base_url="http://127.0.0.1/console/"
        ) as web:
            web.runtime, web.pages = runtime, pages
            if principal:
                await post(web, "sign-in", token=principal)
            yield web
        await pages.close()


async def post(web, path, page=None, **values):
    """With the hidden inputs of the page that has the form."""
    html = (await web.get(page or path, follow_redirects=True)).text
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', html))
    return await web.post(path, data=hidden | values)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def needing_a_secret(space):
    return space.stdio() | {"env": {"API_TOKEN": "${{ secrets.api }}"}}


async def secret_statuses(web, token):
    rows = (await web.get("api/v1/secrets", headers=bearer(token))).json()
    return {row["name"]: row["status"] for row in rows}


async def test_a_session_holds_on_another_replica_until_the_token_changes(space):
    async with console(space) as one:
        assert (await post(one, "sign-in", token="wrong 令牌")).status_code == 403
        signed = await post(one, "sign-in", token="ada", next="//elsewhere.test/")
        assert signed.headers["location"] == "/console/"
        assert {"HttpOnly", "SameSite=lax"} <= set(signed.headers["set-cookie"].split("; "))
    async with console(space) as other:
        other.cookies = one.cookies
        page = await other.get("calls")
        assert page.status_code == 200
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert (await other.get("api/v1/runs")).status_code == 401
        assert (await other.get("calls", headers={"Host": "other.test"})).status_code == 421
    space.configure(principals={"ada": {"token": "new"}})
    async with console(space) as changed:
        changed.cookies = one.cookies
        assert (await changed.get("calls")).headers["location"].startswith("/console/sign-in")


async def test_a_copied_cookie_ends_at_sign_out(space):
    async with console(space, "ada") as web:
        copied = dict(web.cookies)
        await post(web, "sign-out", "calls")
        web.cookies = copied
        assert (await web.get("calls")).headers["location"].startswith("/console/sign-in")


async def test_a_link_and_its_session_end_when_the_console_gains_tokens(space):
    space.configure()
    local = Identity("local", "local")
    async with console(space) as web:
        await web.get("enter", params={"code": web.pages.create_link_code(local)})
        assert (await web.get("calls")).status_code == 200
        unused = web.pages.create_link_code(local)
        space.configure(principals=PRINCIPALS)
        await until(lambda: "ada" in web.runtime.policy.principals.all)
        assert (await web.get("calls")).status_code == 303
        assert (await web.get("enter", params={"code": unused})).status_code == 403


async def test_a_stream_a_form_and_a_waiting_script_end_with_their_token(space):
    slow = calls(("u__say", {"text": "private", "acts": ["await release"] * 3}))
    with ScriptedModel(main=[slow, slow, says("private"), says("private")]) as model:
        space.configure(principals=PRINCIPALS, models=model.settings())
        async with console(space, "ada") as web:
            web.headers["Accept"] = "application/x-ndjson"
            sent = {"arg.amount": "5", "arg.acts": '["await release"]'}
            form = asyncio.create_task(post(web, "tools/u__pay", **sent))
            chat = asyncio.create_task(post(web, "chat/one", text="Say it"))
            asked = {"json": {"text": "Say it"}, "headers": bearer("ada")}
            script = asyncio.create_task(web.post("api/v1/runs", **asked))
            await until(lambda: len(space.noted("call")) == 3)
            space.configure(principals={"ada": {"scopes": ["*"]}}, models=model.settings())
            await asyncio.wait_for(chat, 30)
            assert (await asyncio.wait_for(script, 30)).status_code == 403
            space.release()
            assert "You were signed out" in (await form).text
            assert [row["status"] for row in await Host(web.runtime).calls(tool="u__pay")] == ["ok"]
            await until(lambda: not web.pages.is_busy())


async def test_a_script_that_asks_again_joins_the_running_run(space, monkeypatch):
    monkeypatch.setattr(background_runs, "MIN_RETRY_DELAY", timedelta())
    pays = calls(("u__pay", {"amount": 1, "acts": ["await release"]}))
    with ScriptedModel(main=[pays, says("Paid.")]) as model:
        space.configure(principals=PRINCIPALS, models=model.settings())
        async with console(space) as web:
            asked = {"json": {"text": "Pay one", "wait": 0}, "headers": bearer("ada")}
            first, again = [(await web.post("api/v1/runs", **asked)).json() for _ in range(2)]
            document = (await web.get("api/v1/openapi.json")).json()
            Draft202012Validator(document | {"$ref": "#/components/schemas/JoinedRun"}).validate(
                again
            )
            assert (again["id"], again["joined"], first.get("joined")) == (first["id"], True, None)
            space.release()
            await until(lambda: not web.pages.is_busy())
    assert len(space.noted("effect")) == 1


async def test_a_form_runs_only_with_its_csrf_value_and_once_for_its_key(space):
    async with console(space, "ada") as web:
        sent = {"arg.amount": "5"}
        assert (await post(web, "tools/u__pay", csrf="", **sent)).status_code == 403
        assert "Enter a number" in (await post(web, "tools/u__pay", **{"arg.amount": "1,5"})).text
        assert (await web.post("tools/u__pay", data={"x": "x" * (5 << 20)})).status_code == 413
        assert not space.noted("effect")
        for _ in range(2):
            assert "Done" in (await post(web, "tools/u__pay?form=k", **sent)).text
        assert len(space.noted("effect")) == 1
        for path, status in {"nothing": 404, "runs/%00": 404, "calls?to=soon": 400}.items():
            assert (await web.get(path)).status_code == status


async def test_a_form_has_date_inputs_and_shows_each_problem_beside_its_field(space):
    day = {"type": "string", "format": "date", "description": "The first day."}
    fields = {"from": {"$ref": "#/$defs/day"}, "n": {"type": "integer", "maximum": 3}}
    schema = {"type": "object", "properties": fields, "required": ["from"], "$defs": {"day": day}}
    tools = [{"name": "say", "inputSchema": schema}]
    space.configure({"u": space.stdio({"tools": tools})}, principals=PRINCIPALS)
    async with console(space, "ada") as web:
        html = (await post(web, "tools/u__say", **{"arg.n": "4"})).text
    assert 'type="date"' in html and "The first day." in html and "Format:" not in html
    errors = re.findall(r'class="error">(.*?)<', html)
    assert errors == ["This is required.", "Enter 3 or less."]
    assert "Nothing was run" not in html


@pytest.mark.parametrize(
    ("failure", "errors", "all_shown"),
    [
        (
            Failure(Code.INVALID_ARGUMENT, "a: too long; b: odd; or not"),
            ["too long.", "odd; or not."],
            True,
        ),
        (Failure(Code.INVALID_ARGUMENT, "Bad input; b[0]: empty."), [None, "[0]: empty."], False),
        (
            Failure(Code.NO_DATA, "No such supplier.", inputs=["a"]),
            ["No such supplier.", None],
            True,
        ),
        (Failure(Code.CONFLICT, "a: taken"), [None, None], False),
    ],
)
def test_a_servers_message_is_shown_beside_the_fields_that_it_names(failure, errors, all_shown):
    fields = forms.fields_of({"properties": {"a": {}, "b": {}}})
    assert forms.show_errors(fields, failure) == all_shown
    assert [field.error for field in fields] == errors


async def test_an_unknown_outcome_is_settled_in_the_inbox(space):
    async with console(space, "ada") as web:
        lost = await post(web, "tools/u__pay", **{"arg.amount": "5", "arg.acts": '["die"]'})
        assert "Outcome unknown" in lost.text
        [action] = re.findall(r'"/console/(calls/\w+/settle)"', (await web.get("inbox")).text)
        await post(web, action, "inbox", choice="applied")
        assert "Nothing is waiting" in (await web.get("inbox")).text
        assert "ada settled it as applied" in (await web.get(action.removesuffix("/settle"))).text


async def test_a_script_asks_approves_and_reads_runs_as_the_openapi_document_says(space):
    first = {"id": "look", "tool": "u__say", "arguments": {"text": "old"}}
    second = {"id": "wipe", "tool": "u__wipe", "arguments": {"table": "${{ steps.look.text }}"}}
    with ScriptedModel(planner=[plans(first, second)], main=[says("Wiped.")]) as model:
        servers = {"u": space.stdio(), "own": needing_a_secret(space)}
        space.configure(servers, principals=PRINCIPALS, models=model.settings())
        async with console(space, "clerk") as web:
            document, answered = (await web.get("api/v1/openapi.json")).json(), set()

            async def api(token, method, path, id="", status=200, **options):
                address = "api/v1" + path.format(id=id, name=id)
                response = await web.request(method, address, headers=bearer(token), **options)
                assert response.status_code == status, response.text
                responses = document["paths"][path][method]["responses"]
                schema = responses.get(str(status), responses["default"])["content"][
                    "application/json"
                ]
                Draft202012Validator(document | schema["schema"]).validate(response.json())
                if response.is_success:
                    answered.add((method, path))
                return response.json()

            async def finished():
                return (await api("clerk", "get", "/runs/{id}", run["id"]))["answer"]

            await api("clerk", "post", "/runs", status=400, json={"text": " "})
            await api("clerk", "post", "/runs", status=400, json={"txet": "Wipe"})
            run = await api("clerk", "post", "/runs", json={"text": "Wipe", "mode": "plan"})
            [asked] = await api("manager", "get", "/approvals")
            assert run["approval_ids"] == [asked["id"]]
            await api("clerk", "post", "/approvals/{id}/approve", asked["id"], 403)
            await api("manager", "post", "/approvals/{id}/approve", asked["id"])
            assert await until(finished) == "Wiped."
            await api("manager", "get", "/runs/{id}", run["id"], 404)
            assert await api("manager", "get", "/calls") == []
            assert len(await api("ada", "get", "/runs", params={"by": "clerk"})) == 1
            wiped = await api("ada", "get", "/calls", params={"tool": "*wipe", "status": "ok"})
            assert [call["principal"] for call in wiped] == ["clerk"]
            assert "Wipe, after Look" in (await web.get(f"runs/{run['id']}")).text
            assert (await api("ada", "get", "/calls/{id}", wiped[0]["id"]))[
                "decided_by"
            ] == "manager"
            assert (await api("clerk", "post", "/runs/{id}/resume", run["id"]))["id"] == run["id"]

            host = Host(web.runtime)
            waiting = (await host.call("u__wipe", {"table": "new"})).error.details["approval_id"]
            await api("manager", "post", "/approvals/{id}/reject", waiting, json={"reason": "No"})
            regretted = await host.call("u__wipe", {"table": "other"}, principal="clerk")
            withdrawn = regretted.error.details["approval_id"]
            await api("clerk", "post", "/approvals/{id}/withdraw", withdrawn)
            assert await api("manager", "get", "/approvals") == []
            lost = (await host.call("u__pay", {"amount": 5, "acts": ["die"]})).error.details[
                "call_id"
            ]
            await api("manager", "post", "/calls/{id}/settle", lost, json={"applied": True})
            await api("clerk", "post", "/secrets/{name}", "api", json={"value": token_of("clerk")})
            assert [row["status"] for row in await api("clerk", "get", "/secrets")] == ["set"]
            await api("clerk", "post", "/secrets/{name}/forget", "api")
            assert answered == {(m, path) for path, ms in document["paths"].items() for m in ms}
            assert document["components"]["schemas"].keys() >= {
                *("Run", "RunRow", "Approval", "Call", "CallRow", "TransitionRow"),
                *("Settled", "Error"),
            }


async def test_persons_of_one_role_each_set_use_and_forget_only_their_own_secret(
    space, issuer, caplog
):
    caplog.set_level(logging.DEBUG, "trunkline")
    principals = {"staff": {"claims": {"groups": "it-support"}, "scopes": ["*"]}, **PRINCIPALS}
    gateway = {"issuer": {"url": issuer.url, "audience": URL}}
    tokens = {person: issuer.token(sub=person) for person in ("u1", "u2")} | {"ada": "ada"}
    async with accounts_server() as server:
        space.configure({"a": server.entry()}, principals=principals, gateway=gateway)
        async with console(space) as web:
            host, answers = Host(web.runtime), []

            async def send(person, path, /, **body):
                headers = bearer(tokens[person])
                response = await web.post(f"api/v1/secrets/{path}", json=body, headers=headers)
                answers.append(response.text)
                return response

            async def call(person, tool="a__whoami"):
                return await host.call(tool, {}, principal="staff", person=person)

            stored = await send("u1", "api", value=token_of("u1"))
            assert stored.json() == {"name": "api", "stored": True}
            for other in ("u2", "ada"):
                assert await secret_statuses(web, tokens[other]) == {"api": "missing"}
                assert (await send(other, "api/forget")).status_code == 404
                assert (await send(other, "api", value="x", person="u1")).status_code == 400
            assert code_of(await call("u2")) == "PERMISSION_DENIED"

            await send("u2", "api", value=token_of("u2"))
            assert [(await call(person)).text for person in ("u1", "u2")] == ["u1:", "u2:"]
            assert (await send("u2", "api/forget")).json() == {"name": "api", "stored": False}
            assert code_of(await call("u2")) == "PERMISSION_DENIED"
            assert "${secrets.api}" in (await call("u1", "a__leak")).text

            listed = await web.get("api/v1/secrets", headers=bearer(tokens["u1"]))
            assert [(row["status"], row["servers"]) for row in listed.json()] == [("set", ["a"])]
            record = [await host.call_record(row["id"]) for row in await host.calls()]
    assert len(record) == 5
    shown = json.dumps([answers, listed.text, record, caplog.text])
    assert token_of("u1") not in shown and token_of("u2") not in shown


async def test_a_bad_secret_is_refused_and_its_value_is_not_repeated(space, caplog):
    caplog.set_level(logging.DEBUG, "trunkline")
    space.configure({"u": needing_a_secret(space)}, principals=PRINCIPALS)
    value = token_of("ada")
    cases = [
        ("apy", {"json": {"value": value}}, "Servers need: api."),
        ("not a name", {"json": {"value": value}}, "Servers need: api."),
        (value, {"json": {"value": "api"}}, "Servers need: api."),
        ("api", {"json": {"value": " "}}, "1 to 32,000 characters"),
        ("api", {"json": {"value": value * 2000}}, "1 to 32,000 characters"),
        ("api", {"json": {"value": f"{value}\0"}}, "control character"),
        ("api", {"json": {"value": [value]}}, "value: Input should be a valid string"),
        ("api", {"json": {"secret": value}}, "value: Field required"),
        ("api", {"json": value}, "body: Input should be an object"),
        ("api", {"content": value}, "body: Invalid JSON"),
        ("api", {"params": {"value": value}}, "value: Field required"),
    ]
    async with console(space) as web:
        for name, sent, problem in cases:
            refused = await web.post(f"api/v1/secrets/{name}", headers=bearer("ada"), **sent)
            assert refused.status_code == 400
            assert problem in refused.json()["error"]["message"]
            assert value not in refused.text
        assert await secret_statuses(web, "ada") == {"api": "missing"}
    assert value not in caplog.text


async def test_secrets_need_a_bearer_token_and_ignore_a_session_cookie(space):
    space.configure({"u": needing_a_secret(space)}, principals=PRINCIPALS)
    async with console(space, "ada") as web:
        for headers in ({}, bearer("wrong")):
            assert (await web.get("api/v1/secrets", headers=headers)).status_code == 401
            for path in ("api/v1/secrets/api", "api/v1/secrets/api/forget"):
                refused = await web.post(path, json={"value": "x"}, headers=headers)
                assert refused.status_code == 401
        assert await secret_statuses(web, "ada") == {"api": "missing"}


@pytest.mark.parametrize(("decision", "state"), [("approve", "FINISHED"), ("withdraw", "FAILED")])
async def test_a_decision_in_another_process_wakes_a_waiting_run(space, decision, state):
    with ScriptedModel(main=[calls(("u__wipe", {"table": "a"})), says("Wiped.")]) as model:
        space.configure(principals=PRINCIPALS, models=model.settings())
        async with console(space) as web:
            run = (
                await web.post("api/v1/runs", json={"text": "Wipe"}, headers=bearer("clerk"))
            ).json()
            who = "manager" if decision == "approve" else "clerk"
            await asyncio.to_thread(
                space.run, "approvals", decision, *run["approval_ids"], "--as", who
            )

            async def ended():
                shown = (await web.get(f"api/v1/runs/{run['id']}", headers=bearer("clerk"))).json()
                return shown["state"] in ("FINISHED", "FAILED") and shown

            shown = await until(ended)
            assert (await web.get("api/v1/approvals", headers=bearer("clerk"))).json() == []
    assert (shown["state"], len(space.noted("effect"))) == (state, int(decision == "approve"))
    assert decision == "approve" or "clerk withdrew the request" in shown["reason"]


async def test_a_chat_message_that_is_sent_twice_makes_one_run(space):
    with ScriptedModel(main=[calls(("u__pay", {"amount": 1})), says("Paid.")]) as model:
        space.configure(principals=PRINCIPALS, models=model.settings())
        async with console(space, "ada") as web:
            sent = [await post(web, "chat/one", text="Pay one", seen="") for _ in range(2)]
            assert [response.status_code for response in sent] == [303, 409]
            assert len(await Host(web.runtime).runs()) == 1


async def test_the_models_text_is_streamed_and_keeps_its_characters(space):
    answer = "See __init__.py for 2*3*4, **twice**."
    with ScriptedModel(main=[says(answer)]) as model:
        space.configure(principals=PRINCIPALS, models=model.settings())
        async with console(space, "ada") as web:
            web.headers["Accept"] = "application/x-ndjson"
            lines = (await post(web, "chat/one", text="Where is it?")).text.splitlines()
            assert "".join(json.loads(line).get("text", "") for line in lines) == answer
            page = await web.get("chat/one")
            assert "See __init__.py for 2*3*4, <strong>twice</strong>." in page.text


async def test_paging_and_the_chart_count_each_call_once_and_only_those_one_may_see(space):
    start = now().replace(microsecond=0) - timedelta(seconds=5)
    rows = [
        {"id": f"call_{n}", "started": start + timedelta(microseconds=30 * n), "tool": "t"}
        | dict.fromkeys(("principal", "person"), "clerk" if n < 150 else "ada")
        | {"status": "ok" if n % 10 else "TIMEOUT"}
        | {"arguments": {}, "attempts": 1, "duration_ms": 7}
        for n in range(170)
    ]
    async with console(space, "clerk") as web:
        await web.runtime.store.write(lambda t: t.calls.add(rows))
        seen, queries = [], [""]
        while queries:
            html = (await web.get(f"calls{unescape(queries[0])}")).text
            seen += re.findall(r"/calls/call_(\d+)", html)
            queries = re.findall(r'href="(\?[^"]+)">Older', html)
        assert list(map(int, seen)) == list(reversed(range(150)))
        assert "150 calls, 15 failed" in (await web.get("servers")).text


async def test_a_changed_definition_is_accepted_only_as_it_was_shown(space):
    def define(description):
        tool = {"name": "say", "description": description, "inputSchema": {"type": "object"}}
        space.configure({"u": space.stdio({"tools": [tool]})}, principals=PRINCIPALS)

    define("Says it")
    async with console(space, "ada") as web:
        await web.get("tools")
    define("Says it <b>louder</b>")
    async with console(space, "manager") as web:
        assert "&lt;b&gt;louder" in (await web.get("servers")).text
        assert (await post(web, "servers/accept", "servers", seen="older")).status_code == 409
        await post(web, "servers/accept", "servers")
        assert "louder" not in (await web.get("servers")).text


def test_the_gateway_mounts_the_console_and_keeps_its_own_access_checks(space):
    assert "--http" in space.run("serve", "--console", status=2).stderr
    process = space.start("serve", "--http", 0, "--console", stderr=subprocess.PIPE, text=True)
    address = next(line for line in process.stderr if "listening" in line).split()[-1]
    with httpx2.Client(base_url=address.removesuffix("mcp"), trust_env=False, timeout=30) as web:
        assert "Your token" in web.get("console", follow_redirects=True).text
        assert web.get("console/api/v1/runs", headers=bearer("ada")).json() == []
        assert web.post("mcp", json={}).status_code == 401


_LINE = st.text(min_size=1).filter(lambda text: text == text.strip() and "\n" not in text)
_KINDS = {
    "csrf": ({"type": "string"}, _LINE),
    "count": ({"type": ["integer", "null"]}, st.integers(-(10**20), 10**20)),
    "flag": ({"anyOf": [{"type": "boolean"}, {"type": "null"}]}, st.booleans()),
    "level": ({"enum": [1, "1", "", " ", 2, None]}, st.sampled_from([1, "1", "", " ", 2])),
    "labels": ({"type": "array", "items": {"type": "string"}}, st.lists(_LINE, min_size=1)),
    "kinds": ({"type": "array", "items": {"enum": ["a", "乙"]}}, st.just(["a", "乙"])),
    "more": ({"type": "object"}, st.dictionaries(st.text(), st.integers())),
}


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.fixed_dictionaries({}, optional={name: kind[1] for name, kind in _KINDS.items()}))
def test_arguments_come_back_from_a_form_as_they_went_in(arguments):
    schema = {"properties": {name: kind[0] for name, kind in _KINDS.items()}}
    fields = forms.fields_of(schema)
    for field in fields:
        field.fill(arguments.get(field.name))
    filled = [(field.key, one) for field in fields for one in field.entered]
    assert forms.read_arguments(forms.fields_of(schema), FormData(filled)) == arguments


_PRESENT = {"title": "One\r\ntwo ", "tags": ["red", "old"], "due": "2027-01-02", "n": 5, "by": "x"}
_EDITED = {
    "properties": {
        "title": {"type": "string"},
        "tags": {"type": "array", "items": {"enum": ["red", "blue"]}},
        "due": {"type": "string", "format": "date", "nullable": True},
        "n": {"type": "number"},
        "by": {"type": "string"},
    },
    "required": ["title"],
}


@pytest.mark.parametrize(
    ("typed", "changes", "errors"),
    [
        ({}, {}, []),
        ({"title": ["New"]}, {"title": "New"}, []),
        ({"by": [""], "due": [""]}, {"by": "", "due": None}, []),
        ({"tags": ["red", "old", "blue"]}, {"tags": ["red", "old", "blue"]}, []),
        ({"n": [""]}, {}, ["This cannot be empty."]),
    ],
)
def test_an_edit_sends_what_was_changed_and_keeps_the_rest_exactly(typed, changes, errors):
    posted = []
    for field in forms.fields_of(_EDITED):
        shown = field.start_edit(_PRESENT[field.name])
        posted += [(field.key, one) for one in typed.get(field.name, shown)]
        posted.append((f"before.{field.name}", field.before))
    fields = forms.fields_of(_EDITED)
    arguments = forms.read_arguments(fields, FormData(posted))
    assert arguments == {"title": _PRESENT["title"]} | changes
    assert [field.error for field in fields if field.error] == errors
    assert any(field.is_changed for field in fields) == bool(typed)
