"""Rules, and the approval that only a person gives."""

import asyncio
import json
import os
import pty
import subprocess
import time

import pytest

from trunkline import Failure
from trunkline_common.errors import UsageError
from workspace import chat, code_of, error_in, until

pytestmark = pytest.mark.usefixtures("both_stores")

WIPE = {"table": "orders"}
PEOPLE = {
    "clerk": {"scopes": ["*"], "attributes": {"limit": 100}},
    "junior": {"scopes": ["*"], "self_approve": False},
    "chief": {"scopes": ["*", "approve"], "self_approve": False},
}


async def request(host, arguments=WIPE, **options):
    result = await host.call("u__wipe", arguments, **options)
    assert code_of(result) == "APPROVAL_REQUIRED", result.text
    return result.error.details["approval_id"]


async def test_a_rule_sees_decoded_arguments_and_gives_its_reason(space):
    rule = {"tools": "u__pay*", "require": "args.amount <= principal.limit"}
    rules = [rule | {"reason": "At most ${{ principal.limit }}."}]
    async with space.open(principals=PEOPLE, rules=rules) as host:
        for amount in (100, 99.5, "100"):
            assert (await host.call("u__pay", {"amount": amount}, principal="clerk")).text == "done"
        for amount in (101, 100.5, "5000"):
            refused = (await host.call("u__pay", {"amount": amount}, principal="clerk")).error
            assert refused.code == "PERMISSION_DENIED"
            assert "At most 100." in refused.message
        assert code_of(await host.call("u__pay", {"amount": 10**30}, principal="clerk"))
        assert (await host.call("u__say", {"text": "free"}, principal="clerk")).text == "free"
    assert len(space.noted("effect")) == 3


@pytest.mark.parametrize(
    ("require", "code"),
    [
        ("now > timestamp('2020-01-01T00:00:00Z') && principal.name == 'local'", None),
        ("args.to == 'a'", "PERMISSION_DENIED"),
        ("args.amount", "PERMISSION_DENIED"),
        ("1 / (args.amount - 5) > 0", "PERMISSION_DENIED"),
    ],
)
async def test_only_a_rule_that_is_true_lets_a_call_through(space, require, code):
    async with space.open(rules=[{"tools": "*", "require": require}]) as host:
        assert code_of(await host.call("u__pay", {"amount": 5})) == code


async def test_a_rule_that_does_not_compile_is_a_config_error(space):
    with pytest.raises(UsageError, match=r"registry\.yaml"):
        async with space.open(rules=[{"tools": "*", "require": "args.amount <="}]):
            pass


async def test_an_approval_covers_one_principal_and_exact_arguments_once(space):
    tools = {"wipe": {"summary": "Wipe ${{ args.table }} for good"}}
    async with space.open({"u": space.stdio(tools=tools)}, principals=PEOPLE) as host:
        id_ = await request(host)
        assert await request(host) == id_
        [row] = await host.approvals()
        assert (row["id"], row["principal"], row["tool"]) == (id_, "local", "u__wipe")
        assert "Wipe orders for good" in row["summary"]
        await host.approve(id_)
        await request(host, {"table": "users"})
        await request(host, principal="clerk")
        results = await asyncio.gather(*(host.call("u__wipe", WIPE) for _ in range(4)))
    assert sorted(code_of(r) or "" for r in results) == ["", *["APPROVAL_REQUIRED"] * 3]
    assert len(space.noted("effect")) == 1


async def test_the_model_gets_the_summary_and_no_command(space):
    async with space.open() as host:
        [message] = await host.route(chat(("u__wipe", WIPE)))
    assert "orders" in error_in(message)["message"]
    assert "trunkline" not in error_in(message)["message"].lower()


async def test_a_summary_that_cannot_be_filled_still_shows_the_call(space):
    tools = {"wipe": {"summary": "Wipe ${{ args.missing }}"}}
    async with space.open({"u": space.stdio(tools=tools)}) as host:
        await request(host)
        assert "orders" in (await host.approvals())[0]["summary"]


async def test_the_list_and_the_tool_say_what_needs_approval(space):
    tools = {"tally": {"approve": False}, "inspect": {"approve": True}}
    async with space.open({"u": space.stdio(tools=tools)}, approve=["write", "u__say"]) as host:
        calls = {"pay": {"amount": 1}, "say": {"text": "x"}, "inspect": {}}
        for name, arguments in calls.items():
            held = (await host.call(f"u__{name}", arguments)).error
            await host.approve(held.details["approval_id"])
            codes = [code_of(await host.call(f"u__{name}", arguments)) for _ in range(2)]
            assert codes == [None, "APPROVAL_REQUIRED"]
        assert code_of(await host.call("u__tally")) is None


async def test_a_replay_needs_no_second_approval(space):
    async with space.open() as host:
        await host.approve(await request(host, key="k"))
        for _ in range(2):
            assert (await host.call("u__wipe", WIPE, key="k")).text == "done"
        assert await host.approvals() == []
    assert len(space.noted("effect")) == 1


async def test_an_approval_comes_back_if_nothing_was_sent(space):
    async with space.open({"u": space.http({"statuses": [429]})}, limits={"retries": 0}) as host:
        await host.approve(await request(host))
        codes = [code_of(await host.call("u__wipe", WIPE)) for _ in range(3)]
    assert codes == ["UNAVAILABLE", None, "APPROVAL_REQUIRED"]


async def test_a_rejection_reaches_the_model_and_stands(space):
    async with space.open() as host:
        id_ = await request(host)
        await host.reject(id_, reason="月底之后再说")
        for _ in range(2):
            refused = (await host.call("u__wipe", WIPE)).error
            assert refused.code == "PERMISSION_DENIED"
            assert "月底之后再说" in refused.message
        with pytest.raises(Failure, match="nothing"):
            await host.approve("nothing")
    assert not space.noted("effect")


@pytest.mark.parametrize("by", ["chief", "local"])
async def test_a_yes_given_beforehand_does_not_undo_a_rejection(space, by):
    async with space.open(principals=PEOPLE) as host:
        await host.reject(await request(host), reason="no", principal=by)
    [message] = space.json("route", "--yes", stdin=json.dumps(chat(("u__wipe", WIPE))))
    assert not space.noted("effect")
    assert error_in(message)["code"] == "PERMISSION_DENIED"


async def test_a_person_who_thinks_long_does_not_cost_another_write_its_answer(space):
    def think(_):
        space.release()
        time.sleep(4.5)
        return True

    async with space.open({"u": space.stdio(timeout=4), "v": space.stdio()}) as host:
        await host.tools()
        await host.call("v__say", {"text": "started"})
        paying = asyncio.create_task(host.call("u__pay", {"amount": 1, "acts": ["await release"]}))
        await until(lambda: space.noted("effect"))
        await host.call("v__wipe", WIPE, approve=think)
        assert code_of(await paying) is None


async def test_requests_approvals_and_rejections_expire(space):
    async with space.open(limits={"approval_seconds": 1}) as host:
        ids = [await request(host, {"table": table}) for table in "abc"]
        await host.approve(ids[0])
        await host.reject(ids[1], reason="no")
        await asyncio.sleep(1.1)
        assert await host.approvals() == []
        with pytest.raises(Failure, match="expired"):
            await host.approve(ids[2])
        assert not {await request(host, {"table": table}) for table in "abc"} & set(ids)


async def test_deciding_for_others_takes_the_approve_scope_and_is_recorded(space):
    async with space.open(principals=PEOPLE) as host:
        ids = {who: await request(host, principal=who) for who in PEOPLE}
        assert [row["id"] for row in await host.approvals(principal="clerk")] == [ids["clerk"]]
        for whose, who in (("junior", "junior"), ("junior", "clerk"), ("chief", "chief")):
            with pytest.raises(Failure):
                await host.approve(ids[whose], principal=who)
        with pytest.raises(Failure):
            await host.reject(ids["junior"], reason="no", principal="clerk")
        await request(host, principal="junior", approve=lambda _: True)
        await host.approve(ids["clerk"], principal="clerk")
        await host.approve(ids["junior"], principal="chief")
        for who in ("clerk", "junior"):
            assert (await host.call("u__wipe", WIPE, principal=who)).text == "done"
        [row] = [row for row in await host.approvals(all=True) if row["id"] == ids["junior"]]
    assert "chief" in row.values()


async def test_a_callback_is_asked_after_the_rules_and_may_be_async(space):
    asked = []

    async def agree(question):
        asked.append(question)
        return True

    async with space.open(rules=[{"tools": "u__wipe", "require": "args.table != 'a'"}]) as host:
        assert code_of(await host.call("u__wipe", {"table": "b"}, approve=lambda _: False))
        message = chat(("u__wipe", {"table": "a"}), ("u__wipe", WIPE), ("u__pay", {"amount": 1}))
        refused, *done = await host.route(message, approve=agree)
        await request(host)
    assert error_in(refused)["code"] == "PERMISSION_DENIED"
    assert [one["content"] for one in done] == ["done", "done"]
    assert [(q.principal, q.tool, q.arguments) for q in asked] == [("local", "u__wipe", WIPE)]


def test_the_commands_wait_list_and_approve(space):
    space.configure()
    table = "table=a\x1b[2Jb[/red]"
    space.run("call", "u__wipe", table, status=3)
    assert "\x1b[2J" not in space.run("approvals", "list").stdout
    [row] = space.json("approvals", "list", "--json")
    space.run("approvals", "approve", row["id"])
    assert space.run("call", "u__wipe", table).stdout.strip() == "done"
    [message] = space.json("route", "--yes", stdin=json.dumps(chat(("u__wipe", WIPE))))
    assert message["content"] == "done"


@pytest.mark.parametrize(("typed", "effects"), [(b"y\n", 1), (b"\n", 0), (b"h\n", 1)])
def test_call_asks_at_a_terminal(space, typed, effects):
    space.configure()
    keyboard, terminal = pty.openpty()
    try:
        streams = {"stdin": terminal, "stderr": terminal, "stdout": subprocess.PIPE}
        process = space.start("call", "u__wipe", "table=orders", **streams)
        os.write(keyboard, typed)
        assert (process.wait(60) == 0) == bool(effects)
        assert b"orders" in os.read(keyboard, 10_000)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert len(space.noted("effect")) == effects
    assert len(space.json("approvals", "list", "--standing", "--json")) == (typed == b"h\n")
