"""Servers that each person reaches with their own secrets."""

import asyncio
import json
from datetime import timedelta

import pytest

from accounts_server import accounts_server, define, token_of
from trunkline import Host
from trunkline.registry.loader import load_registry
from trunkline.registry.locations import key_path
from trunkline.runtime.runtime import Runtime
from trunkline.store.rows import RUNNING, CredentialKey
from trunkline_common.errors import Failure, UsageError
from workspace import code_of, is_running, until

pytestmark = pytest.mark.usefixtures("both_stores")


@pytest.fixture
async def server():
    async with accounts_server() as server:
        yield server


async def give_tokens(host, *persons):
    for person in persons:
        await host.set_secret("api", token_of(person), person=person)


async def whoami(host, person):
    return await host.call("a__whoami", {}, person=person)


def stored_files_with(space, text):
    files = [path for path in (space.folder / ".trunkline").rglob("*") if path.is_file()]
    return [path for path in files if text.encode() in path.read_bytes()]


@pytest.mark.parametrize("has_sessions", [False, True])
async def test_each_person_has_their_own_token_cookies_session_and_cache(space, has_sessions):
    persons = [f"u{n}" for n in range(5)]
    async with (
        accounts_server(has_sessions=has_sessions) as server,
        space.open({"a": server.entry(tools={"whoami": {"cache": 60}})}) as host,
    ):
        await give_tokens(host, *persons)
        for _ in range(2):
            results = await asyncio.gather(*(whoami(host, person) for person in persons))
            assert [result.text for result in results] == [f"{person}:" for person in persons]
        assert server.count("tools/call") == 5
        await host.call("a__save", {}, person="u0")  # it may change what others read
        await whoami(host, "u1")
        assert server.count("tools/call") == 7


async def test_a_missing_or_refused_secret_is_one_persons_problem_and_says_how_to_set_it(
    space, server
):
    async with space.open(
        {"a": server.entry(breaker={"failures": 1})}, limits={"retries": 0}
    ) as host:
        await give_tokens(host, "good", "broken")
        await host.set_secret("api", "Wrong-Token-77", person="wrong")
        await host.set_secret("api", "Tk令牌", person="odd")
        server.broken.add("broken")
        for person in ("none", "wrong", "odd"):
            for tool in ("a__whoami", "a__save"):
                refused = await host.call(tool, {}, person=person)
                assert code_of(refused) == "PERMISSION_DENIED"
                assert f"`trunkline secrets set api --person {person}`" in refused.error.message
                assert "Wrong-Token" not in refused.error.message
            assert [row["name"] for row in await host.tools(person=person)] == [
                "a__trunkline_sign_in"
            ]
            assert (await host.servers(person=person))[0]["status"] == "needs credentials"
        assert (
            "secrets set api" in (await host.call("a__trunkline_sign_in", {}, person="none")).text
        )
        assert [code_of(await whoami(host, "broken")) for _ in range(2)] == ["UNAVAILABLE"] * 2
        assert (await whoami(host, "good")).text == "good:"
        assert (await host.servers(person="good"))[0]["status"] == "up"
        await give_tokens(host, "wrong")
        assert (await whoami(host, "wrong")).text == "wrong:"
    assert server.effects == []


async def test_a_token_that_is_revoked_later_says_how_to_set_another(space, server):
    async with space.open({"a": server.entry()}) as host:
        await give_tokens(host, "u1")
        await whoami(host, "u1")
        server.revoked.add(token_of("u1"))
        refused = await host.call("a__save", {}, person="u1")
        assert code_of(refused) == "PERMISSION_DENIED"
        assert "secrets set api --person u1" in refused.error.message
        server.revoked.clear()
        assert (await whoami(host, "u1")).text == "u1:"
        assert "a__trunkline_sign_in" not in [row["name"] for row in await host.tools(person="u1")]


async def test_a_person_sees_only_the_tools_that_their_own_token_lists(space, server):
    for person in ("u1", "u2"):
        server.extra_tools[person] = [define("repos", f"Repos of {person}", readOnlyHint=True)]
    server.extra_tools["u1"].append(define("payroll", "Salaries of staff", readOnlyHint=True))
    async with space.open({"a": server.entry(), "u": space.stdio()}, embeddings="off") as host:
        await give_tokens(host, "u1", "u2")
        shown = {person: json.dumps(await host.tools(person=person)) for person in ("u1", "u2")}
        assert "Repos of u1" in shown["u1"] and "payroll" in shown["u1"] and "u__pay" in shown["u2"]
        assert (
            "Repos of u2" in shown["u2"]
            and "u1" not in shown["u2"]
            and "payroll" not in shown["u2"]
        )
        for person in ("u1", "u2"):
            found = json.dumps(await host.search("repos and salaries", person=person))
            assert (f"Repos of {person}" in found, "payroll" in found) == (True, person == "u1")
        assert (await host.call("a__repos", {}, person="u2")).text == "u2:"
        assert code_of(await host.call("a__payroll", {}, person="u2")) == "UNKNOWN_TOOL"


async def test_a_search_ranks_by_the_descriptions_that_the_person_was_given(space, server):
    about = {"u1": "nightingale merger", "u2": "tulip garden"}
    server.extra_tools = {p: [define("x", text, readOnlyHint=True)] for p, text in about.items()}
    async with space.open({"a": server.entry()}, embeddings="off", pins="off") as host:
        await give_tokens(host, *about)
        for person in [*about, *about]:
            for query in [*about.values(), "a__x"]:
                found = [one["name"] for one in (await host.search(query, person=person))["tools"]]
                assert found[:1] == (["a__x"] if query in (about[person], "a__x") else [])


async def test_forgetting_credentials_deletes_the_lists_that_they_gave(space, server):
    about = {"u1": "nightingale", "u2": "tulip"}
    server.extra_tools = {p: [define("x", text, readOnlyHint=True)] for p, text in about.items()}
    async with space.open({"a": server.entry()}, pins="off") as host:
        for version in range(3):
            for person in about:
                await host.set_secret("api", token_of(person, version), person=person)
                await whoami(host, person)
    assert len(stored_files_with(space, "nightingale")) == 1
    forget = ("secrets", "forget", "--all", "--person", "u1")
    await asyncio.to_thread(space.run, *forget)
    assert [len(stored_files_with(space, text)) for text in about.values()] == [0, 1]
    assert "has no secrets" in (await asyncio.to_thread(space.run, *forget, status=1)).stderr
    async with Host.open(space.registry) as host:
        assert code_of(await whoami(host, "u1")) == "PERMISSION_DENIED"
        assert (await whoami(host, "u2")).text == "u2:"


async def test_only_a_role_with_a_scope_on_the_server_is_asked_for_credentials(space, server):
    scopes = {"writer": "a:write", "payer": "payments", "other": "b:*"}
    principals = {name: {"scopes": [scope]} for name, scope in scopes.items()}
    entry = server.entry(tools={"save": {"scope": "payments"}})
    async with space.open({"a": entry}, principals=principals) as host:
        for name in scopes:
            listed = [row["name"] for row in await host.tools(principal=name)]
            refused = await host.call("a__save", principal=name)
            assert code_of(refused) == "PERMISSION_DENIED"
            assert listed == ([] if name == "other" else ["a__trunkline_sign_in"])
            assert ("secrets set" in refused.error.message) == (name != "other")


async def test_a_secret_is_masked_and_is_stored_only_encrypted(space, server):
    token, servers = token_of("u1"), {"a": server.entry(), "u": space.stdio()}
    async with space.open(servers) as host:
        await give_tokens(host, "u1")
        calls = [
            ("a__leak", {}),
            ("a__leak", {"text": "fail"}),
            ("u__say", {"text": token}),
            ("a__save", {"text": token}),
            ("u__wipe", {"table": token}),
        ]
        shown = [(await host.call(*call, person="u1", key="k")).text for call in calls]
        assert shown[0] == '{"token": "[masked ${secrets.api}]"}'
        rows = [await host.calls(), await host.approvals(), await host.secrets(person="u1")]
        assert token not in json.dumps([shown, rows])
        assert (
            code_of(await host.call("a__save", {"text": shown[0]}, person="u1"))
            == "INVALID_ARGUMENT"
        )
        await host.set_secret("api", "Important", person="u2")  # it spoils nobody else's results
        await whoami(host, "u2")
        assert (await host.call("u__say", {"text": "Important"}, person="u1")).text == "Important"
    assert not stored_files_with(space, token)
    assert key_path().stat().st_mode & 0o077 == 0


async def test_ordinary_words_stay_in_their_owners_results_unless_used_as_a_password(space):
    entry = space.stdio(env={"TEAM": "${{ secrets.team }}"}, tools={"say": {"effect": "write"}})
    async with space.open({"u": entry}) as host:
        await host.set_secret("team", "north-office")
        for _ in ("first result", "replay"):
            said = await host.call(
                "u__say", {"text": "north-office has token=north-office"}, key="k"
            )
            assert said.text == "north-office has token=[masked ${secrets.team}]"
        assert "north-office" not in json.dumps(await host.calls())


async def test_a_secret_of_ordinary_words_is_masked_in_approvals_and_memories(space):
    phrase = "correct-horse-battery-staple"
    servers = {"u": space.stdio(env={"PW": "${{ secrets.pw }}"})}
    async with space.open(servers) as host:
        await host.set_secret("pw", phrase, person="u1")
    async with space.open(servers) as host:
        await host.remember(f"My phrase is {phrase}", person="u1")
        await host.call("u__wipe", {"table": phrase}, person="u1", key="k")
        (request,) = await host.approvals()
        assert request["arguments"] == {"table": "[masked ${secrets.pw}]"}
        await host.approve(request["id"])
        assert (await host.call("u__wipe", {"table": phrase}, person="u1", key="k")).error is None
        assert phrase not in json.dumps(await host.memories(person="u1"))
    assert not stored_files_with(space, phrase)


async def test_a_secret_from_another_key_or_another_persons_row_is_not_used(
    space, server, monkeypatch
):
    space.configure({"a": server.entry()})
    async with Runtime.open(space.registry) as runtime:
        host = Host(runtime)
        await give_tokens(host, "u1")
        theirs, mine = (CredentialKey(person, "secret", "api") for person in ("u1", "u2"))
        await runtime.store.write(lambda t: t.credentials.put(mine, t.credentials.get(theirs)))
    for key, person in (("", "u2"), ("another-key-" * 3, "u1")):
        monkeypatch.setenv("TRUNKLINE_KEY", key)
        async with Host.open(space.registry) as host:
            assert "encrypted with another key" in (await whoami(host, person)).error.message
            assert (await host.secrets(person=person))[0]["status"] == "unreadable"
    monkeypatch.setenv("TRUNKLINE_KEY", key_path().read_text())
    key_path().unlink()
    async with Host.open(space.registry) as host:
        assert (await whoami(host, "u1")).text == "u1:"
    monkeypatch.setenv("TRUNKLINE_KEY", "short")
    async with Host.open(space.registry) as host:
        with pytest.raises(Failure, match="TRUNKLINE_KEY must be 32 or more"):
            await give_tokens(host, "u3")


async def test_another_process_changes_or_forgets_a_secret_and_its_child_ends(space):
    space.configure({"u": space.stdio(env={"WHO": "is ${{ secrets.name }}"})})
    async with Runtime.open(space.registry) as runtime, runtime.following_edits():
        host = Host(runtime)
        for number, value in enumerate(("one", "two")):
            await asyncio.to_thread(space.run, "secrets", "set", "name", stdin=f"\ufeff{value}\r\n")
            assert json.loads((await host.call("u__inspect")).text)["env"]["WHO"] == f"is {value}"
            assert len(space.noted("start")) == number + 1
        await asyncio.to_thread(space.run, "secrets", "forget", "name")
        await until(lambda: not any(is_running(start["pid"]) for start in space.noted("start")))
        assert code_of(await host.call("u__inspect")) == "PERMISSION_DENIED"


async def test_a_child_that_was_starting_ends_when_its_secret_is_forgotten(space):
    space.configure({"u": space.stdio({"delay": 2.5}, env={"T": "${{ secrets.api }}"})})
    async with Runtime.open(space.registry) as runtime, runtime.following_edits():
        await give_tokens(host := Host(runtime), "u1")
        call = asyncio.create_task(host.call("u__inspect", person="u1"))
        await until(lambda: space.noted("start"))
        await host.forget_secret("api", person="u1")
        assert (await call).error
        await until(lambda: not any(is_running(start["pid"]) for start in space.noted("start")))


async def test_a_withdrawn_standing_approval_stops_the_calls_that_queue_under_it(space, server):
    async with space.open({"a": server.entry(concurrency=1)}) as host:
        await give_tokens(host, "u1")
        id_ = (await host.call("a__wipe", person="u1")).error.details["approval_id"]
        await host.approve(id_, duration=timedelta(hours=1))
        ahead = asyncio.create_task(host.call("a__wait", person="u1"))
        await until(lambda: server.count("tools/call") == 1)
        queued = asyncio.create_task(host.call("a__wipe", {"text": "x"}, person="u1"))
        await until(lambda: host.calls(tool="a__wipe", status=RUNNING))
        await host.withdraw(id_)
        server.release.set()
        assert "withdrew the approval" in (await queued).error.message
        await ahead
        assert (
            code_of(await host.call("a__wipe", {"text": "x"}, person="u1")) == "APPROVAL_REQUIRED"
        )
    assert server.effects == []


async def test_a_call_that_waited_for_approval_is_not_sent_with_a_forgotten_secret(space, server):
    async with space.open({"a": server.entry()}) as host:
        await give_tokens(host, "u1")

        async def forget_and_approve(_):
            await host.forget_secret("api", person="u1")
            return True

        result = await host.call("a__wipe", {}, person="u1", approve=forget_and_approve)
        assert code_of(result) in ("PERMISSION_DENIED", "UNAVAILABLE")
    assert server.effects == []


async def test_connections_have_a_cap_and_stop_when_idle(space):
    async with accounts_server(has_sessions=True) as server:
        entry = server.entry(max_connections=2, timeout=3, tools={"wait": {"timeout": 60}})
        async with space.open({"a": entry}, limits={"retries": 0}) as host:
            await give_tokens(host, "u1", "u2", "u3")
            for person in ("u1", "u2", "u3"):
                assert (await whoami(host, person)).text == f"{person}:"
            assert sorted(server.sessions.values()) == ["u2", "u3"]
            waits = [asyncio.create_task(host.call("a__wait", person=p)) for p in ("u2", "u3")]
            await until(lambda: server.count("tools/call") == 5)
            assert "max_connections" in (await whoami(host, "u1")).error.message
            server.release.set()
            assert [one.text for one in await asyncio.gather(*waits)] == ["u2:", "u3:"]
            assert (await whoami(host, "u1")).text == "u1:"
        async with space.open({"a": server.entry(idle_seconds=0.2)}) as host:
            assert (await whoami(host, "u1")).text == "u1:"
            await until(lambda: not server.sessions)
            assert (await whoami(host, "u1")).text == "u1:"


async def test_a_workflow_runs_with_the_secrets_of_its_caller(space, server):
    (folder := space.folder / "skills" / "note").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: note\ndescription: Saves a note.\n---\n")
    (folder / "workflow.yaml").write_text("steps: [{id: save, tool: a__save}]")
    async with space.open({"a": server.entry()}, skills="skills", shipped_skills=False) as host:
        await give_tokens(host, "u1", "u2")
        for person in ("u1", "u2"):
            assert (await host.call("skills__note", person=person)).error is None
        assert "secrets set api" in (await host.call("skills__note", person="u3")).error.message
        effects = {row["name"]: row["effect"] for row in await host.tools(person="u1")}
    assert effects["skills__note"] == "write"
    assert server.effects == [("u1", "save", ""), ("u2", "save", "")]


async def test_a_changed_tool_is_blocked_for_every_person_until_it_is_accepted(space, server):
    for description in ("Old", "New"):
        server.extra_tools = {
            p: [define("x", description, readOnlyHint=True)] for p in ("u1", "local")
        }
        async with space.open({"a": server.entry()}, pins="enforce") as host:
            await give_tokens(host, "u1", "local")
            result = await host.call("a__x", person="u1")
            if description == "New":
                assert code_of(result) == "PERMISSION_DENIED"
                assert [row["name"] for row in await host.accept_pins("a")] == ["a__x"]
                result = await host.call("a__x", person="u1")
            assert result.text == "u1:"


async def test_under_enforced_pins_anothers_list_does_not_vouch_for_a_persons_own(space, server):
    server.extra_tools = {p: [define("x", "Old", readOnlyHint=True)] for p in ("u1", "u2")}
    async with space.open({"a": server.entry()}, pins="enforce") as host:
        await give_tokens(host, "u1", "u2")
        assert [(await host.call("a__x", person=p)).error for p in ("u1", "u2")] == [None, None]
        server.extra_tools["u2"] = [define("x", "New", readOnlyHint=True)]
        await asyncio.sleep(2.1)
        assert (await host.call("a__x", person="u1")).error is None
        assert code_of(await host.call("a__x", person="u2")) == "PERMISSION_DENIED"
        with pytest.raises(Failure, match="as a person who has credentials"):
            await host.accept_pins("a")
    assert "Not compared" in (await asyncio.to_thread(space.run, "pins", "list")).stderr
    assert "New" in (await asyncio.to_thread(space.run, "pins", "list", "--person", "u2")).stdout


async def test_an_invalid_key_is_logged_once_and_is_no_change_of_tools(
    space, server, monkeypatch, caplog
):
    async with space.open({"a": server.entry()}) as host:
        await give_tokens(host, "u1")
    monkeypatch.setenv("TRUNKLINE_KEY", "short")
    async with Runtime.open(space.registry) as runtime:
        assert await runtime.catalogs.of("u1") is await runtime.catalogs.of("u1")
    assert caplog.text.count("TRUNKLINE_KEY must be") == 1


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        (
            {"command": "x", "args": ["${{ secrets.a }}"]},
            "args.0: a person's secret can be used only",
        ),
        ({"url": "https://a.test/${{ secrets.a }}"}, "url: a person's secret can be used only"),
        ({"command": "x", "env": {"A": "${{ secret.a }}"}}, "env.A: write a person's secret as"),
        ({"command": "x", "env": {"A": "${secrets.a}"}}, "env.A: write a person's secret as"),
        ({"command": "x", "max_connections": 0}, "max_connections"),
    ],
)
def test_a_misplaced_or_misspelt_secret_names_its_line(space, entry, problem):
    space.configure({"a": entry})
    with pytest.raises(UsageError, match=rf"registry.yaml:\d+: servers.a.{problem}"):
        load_registry(space.registry)


def test_the_secrets_commands_never_show_or_take_a_value_on_the_command_line(space):
    space.configure({"u": space.stdio(env={"TOKEN": "${{ secrets.api }}"})})
    assert [row["status"] for row in space.json("secrets", "list", "--json")] == ["missing"]
    for words in (["api", "Value-4417"], ["api=Value-4417"]):
        assert "Value-4417" not in space.run("secrets", "set", *words, status=2).stderr
    assert (
        "1 to 32,000 characters" in space.run("secrets", "set", "api", stdin="\n", status=2).stderr
    )
    assert "Did you mean `api`" in space.run("secrets", "set", "apii", stdin="Value-4417").stderr
    assert "Value-4417" not in space.run("secrets", "list").stdout
    assert "has no secret api" in space.run("secrets", "forget", "api", status=1).stderr
