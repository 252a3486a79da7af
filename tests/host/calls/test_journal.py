"""No write runs twice by accident. Effects are counted from the server's own diary."""

import asyncio
import json
import signal
import subprocess

import pytest

from trunkline import Code, Failure
from trunkline.store.store import CommitUnknown, Store
from workspace import chat, code_of, error_in, eventually, until

pytestmark = pytest.mark.usefixtures("both_stores")

PAY = {"amount": 5}
LOST = PAY | {"acts": ["die"]}
SLOW = PAY | {"acts": ["await release"]}
ONCE = {"pay_once": {"idempotency_key": "request_id"}}
ASKED = {"pay_once": ONCE["pay_once"] | {"status_tool": "payment_status"}}
CLERK = {"clerk": {"scopes": ["*"]}}


def effects(space):
    return len(space.noted("effect"))


def sent(space, name):
    return [call["arguments"] for call in space.noted("call") if call["name"] == name]


async def test_a_key_replays_the_first_result_even_in_another_host(space):
    for _ in range(2):
        async with space.open() as host:
            for _ in range(2):
                result = await host.call("u__tally", {}, key="k")
                assert (result.text, result.data) == ('{"n": 1}', {"n": 1})
    assert effects(space) == 1


async def test_a_key_covers_one_principal_tool_and_arguments(space):
    async with space.open(principals=CLERK) as host:
        await host.call("u__pay", {"to": "a", "amount": 5}, key="k")
        await host.call("u__pay", '{"amount": "5", "to": "a"}', key="k")
        await host.call("u__pay", {"to": "a", "amount": 5.0}, key="k")
        assert effects(space) == 1
        await host.call("u__pay", {"to": "a", "amount": 6}, key="k")
        await host.call("u__pay", {"to": "a", "amount": 5}, key="k", principal="clerk")
        await host.call("u__pay", {"to": "a", "amount": 5}, key="K")
        await host.call("u__pay", {"to": "a", "amount": 5})
        await host.call("u__pay", {"to": "a", "amount": 5})
    assert effects(space) == 6


async def test_identical_calls_in_one_message_each_run_once(space):
    twice = chat(("u__pay", PAY), ("u__pay", PAY))
    respelled = chat(("u__pay", PAY), ("u__say", {"text": "x"}), ("u__pay", {"amount": "5"}))
    async with space.open() as host:
        for message in (twice, twice, respelled):
            assert (await host.route(message, key="k"))[-1]["content"] == "done"
            assert effects(space) == 2
        await host.route(respelled, key="other")
    assert effects(space) == 4


async def test_a_failed_write_is_replayed_but_a_refusal_is_not(space):
    failing = PAY | {"acts": ["fail"]}
    async with space.open(rules=[{"tools": "u__pay", "require": "false"}]) as host:
        assert code_of(await host.call("u__pay", failing, key="k")) == "PERMISSION_DENIED"
    async with space.open() as host:
        for _ in range(2):
            assert code_of(await host.call("u__pay", failing, key="k")) == "DOWNSTREAM_ERROR"
    assert len(sent(space, "pay")) == 1


async def test_a_second_caller_waits_for_the_write_under_way(space):
    async with space.open() as one, space.open() as other:
        first = asyncio.create_task(one.call("u__pay", SLOW, key="k"))
        await until(lambda: effects(space))
        assert [row["status"] for row in await other.calls()] == ["RUNNING"]
        later = [asyncio.create_task(host.call("u__pay", SLOW, key="k")) for host in (one, other)]
        done, _ = await asyncio.wait(later, timeout=6)  # longer than a lease that is not renewed
        assert not done
        space.release()
        assert [result.text for result in await asyncio.gather(first, *later)] == ["done"] * 3
    assert effects(space) == 1


async def test_a_lost_answer_is_unknown_and_holds_back_only_its_twins(space):
    async with space.open(principals=CLERK) as host:
        first = await host.call("u__pay", LOST, key="k")
        assert code_of(first) == "OUTCOME_UNKNOWN"
        for key in ("k", "other", None):
            held = (await host.call("u__pay", LOST | {"amount": 5.0}, key=key)).error
            assert held.code == "OUTCOME_UNKNOWN"
            assert held.details["call_id"] == first.error.details["call_id"]
        assert effects(space) == 1
        assert (await host.call("u__pay", {"amount": 6})).text == "done"
        assert (await host.call("u__pay", LOST, principal="clerk")).text == "done"


async def test_a_twin_sent_while_the_first_is_under_way_is_held_if_that_is_lost(space):
    hung = PAY | {"acts": ["hang"]}
    async with space.open({"u": space.stdio(timeout=0.5)}) as host:
        results = await asyncio.gather(*(host.call("u__pay", hung) for _ in range(3)))
    assert [code_of(result) for result in results] == ["OUTCOME_UNKNOWN"] * 3
    assert effects(space) == 1


async def test_a_hold_ends_but_a_key_is_never_sent_again(space):
    async with space.open(limits={"hold_seconds": 0}) as host:
        await host.call("u__pay", LOST, key="k")
        assert code_of(await host.call("u__pay", LOST, key="k")) == "OUTCOME_UNKNOWN"
        assert (await host.call("u__pay", LOST)).text == "done"
    assert effects(space) == 2


@pytest.mark.parametrize("applied", [True, False])
async def test_settling_says_what_a_replay_does(space, applied):
    async with space.open() as host:
        id_ = (await host.call("u__pay", LOST, key="k")).error.details["call_id"]
        await host.settle(id_, applied=applied)
        assert (await host.call_record(id_))["status"] != "OUTCOME_UNKNOWN"
        assert await host.calls(status="OUTCOME_UNKNOWN") == []
        for _ in range(2):
            assert code_of(await host.call("u__pay", LOST, key="k")) is None
        with pytest.raises(Failure, match=id_):
            await host.settle(id_, applied=not applied)
    assert effects(space) == (1 if applied else 2)


async def test_only_an_unknown_write_of_ones_own_can_be_settled(space):
    async with space.open(principals=CLERK) as host:
        unknown = (await host.call("u__pay", LOST)).error.details["call_id"]
        running = asyncio.create_task(host.call("u__pay", SLOW))
        await until(lambda: effects(space) == 2)
        [row] = await host.calls(status="RUNNING")
        for id_, who in ((unknown, "clerk"), (row["id"], "local"), ("nothing", "local")):
            with pytest.raises(Failure):
                await host.settle(id_, applied=False, principal=who)
        space.release()
        assert (await running).text == "done"
        assert code_of(await host.call("u__pay", LOST)) == "OUTCOME_UNKNOWN"


async def test_a_person_can_say_run_it_again(space):
    asked = []
    async with space.open() as host:
        await host.call("u__pay", LOST)
        assert code_of(await host.call("u__pay", LOST, repeat=asked.append)) == "OUTCOME_UNKNOWN"
        held = await host.call("u__pay", LOST, approve=lambda _: True)
        assert (code_of(held), effects(space)) == ("OUTCOME_UNKNOWN", 1)
        assert (await host.call("u__pay", LOST, repeat=lambda _: True)).text == "done"
    assert [(q.principal, q.tool, q.arguments) for q in asked] == [("local", "u__pay", LOST)]
    assert effects(space) == 2


async def test_the_host_fills_the_idempotency_key_whatever_the_model_sends(space):
    async with space.open({"u": space.stdio(tools=ONCE)}) as host:
        for format in ("openai", "responses", "anthropic", "mcp"):
            [tool] = [t for t in await host.tools(format=format) if "pay_once" in json.dumps(t)]
            assert "request_id" not in json.dumps(tool)
        for _ in range(2):
            await host.call("u__pay_once", PAY)
        await host.call("u__pay_once", PAY | {"request_id": "mine"})
    keys = [effect["key"] for effect in space.noted("effect")]
    assert len(set(keys)) >= 2
    assert "mine" not in keys


@pytest.mark.parametrize("again", ["k", "other", None])
async def test_an_unknown_write_is_tried_again_under_the_same_value(space, again):
    async with space.open({"u": space.stdio(tools=ONCE)}, limits={"retries": 0}) as host:
        assert code_of(await host.call("u__pay_once", LOST, key="k")) == "OUTCOME_UNKNOWN"
        assert (await host.call("u__pay_once", LOST, key=again)).text == "done"
        assert await host.calls(status="OUTCOME_UNKNOWN") == []
        for key in {"k", again} - {None}:
            assert (await host.call("u__pay_once", LOST, key=key)).text == "done"
    assert effects(space) == 1


@pytest.mark.parametrize(("act", "code"), [("die", None), ("die early", "OUTCOME_UNKNOWN")])
async def test_a_status_tool_settles_only_by_saying_applied(space, act, code):
    async with space.open({"u": space.stdio(tools=ASKED)}, limits={"retries": 0}) as host:
        assert code_of(await host.call("u__pay_once", PAY | {"acts": [act]})) == code
        [row] = await host.calls(tool="u__pay_once")
    assert row["status"] == (code or "ok")
    [write] = sent(space, "pay_once")
    assert sent(space, "payment_status") == [{"request_id": write["request_id"]}]


async def test_a_write_that_never_left_is_unavailable_and_can_be_sent_again(space):
    async with space.open({"u": space.http()}) as host:
        await host.tools()
        space.close()
        assert code_of(await host.call("u__pay", PAY, key="k")) == "UNAVAILABLE"
    async with space.open() as host:
        assert (await host.call("u__pay", PAY, key="k")).text == "done"
    assert effects(space) == 1


async def test_cancelling_after_sending_leaves_the_outcome_unknown(space):
    async with space.open() as host:
        task = asyncio.create_task(host.route(chat(("u__pay", SLOW))))
        await until(lambda: effects(space))
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert [row["status"] for row in await host.calls()] == ["OUTCOME_UNKNOWN"]
        [again] = await host.route(chat(("u__pay", SLOW)))
    assert (error_in(again)["code"], effects(space)) == ("OUTCOME_UNKNOWN", 1)


async def test_an_answer_that_comes_late_settles_the_call(space):
    async with space.open({"u": space.stdio(timeout=0.3)}) as host:
        assert code_of(await host.call("u__pay", SLOW, key="k")) == "OUTCOME_UNKNOWN"
        space.release()
        await until(lambda: host.calls(status="ok"), 10)
        assert (await host.call("u__pay", SLOW, key="k")).text == "done"
    assert effects(space) == 1


@pytest.mark.parametrize("tool", ["u__pay", "u__pay_once"])
async def test_a_model_told_unknown_does_not_write_twice_after_a_late_answer(space, tool):
    server = space.stdio(timeout=0.3, tools=ONCE)
    async with space.open({"u": server}, limits={"retries": 0}) as host:
        assert code_of(await host.call(tool, SLOW)) == "OUTCOME_UNKNOWN"
        space.release()
        await until(lambda: host.calls(status="ok"), 10)
        await host.call(tool, SLOW)
    assert effects(space) == 1


async def test_a_late_answer_outweighs_a_guess_that_it_was_not_applied(space):
    async with space.open({"u": space.stdio(timeout=0.3)}) as host:
        id_ = (await host.call("u__pay", SLOW, key="k")).error.details["call_id"]
        await host.settle(id_, applied=False)
        space.release()
        await until(lambda: host.calls(status="ok"), 3)
        await host.call("u__pay", SLOW, key="k")
    assert effects(space) == 1


async def test_a_hold_starts_when_the_outcome_became_unknown(space):
    hung = PAY | {"acts": ["hang"]}
    async with space.open({"u": space.stdio(timeout=2)}, limits={"hold_seconds": 2}) as host:
        codes = [code_of(await host.call("u__pay", hung)) for _ in range(2)]
    assert (codes, effects(space)) == (["OUTCOME_UNKNOWN"] * 2, 1)


async def test_a_key_that_a_status_tool_answered_is_not_sent_later(space):
    tools, slow = {"pay_once": {"status_tool": "payment_status"}}, SLOW | {"request_id": "r"}
    async with space.open({"u": space.stdio(tools=tools)}) as host:
        task = asyncio.create_task(host.call("u__pay_once", slow, key="first"))
        await until(lambda: effects(space))
        task.cancel()
        await asyncio.wait([task])
        for _ in range(2):
            assert code_of(await host.call("u__pay_once", slow, key="second")) is None
    assert len(sent(space, "pay_once")) == 1


async def test_a_replay_never_says_that_nothing_was_changed(space):
    server = space.http()
    async with space.open({"u": server}) as host:
        assert (await host.call("u__pay", PAY, key="k")).text == "done"
    space.close()
    async with space.open({"u": server}) as host:
        assert "Nothing was changed" not in (await host.call("u__pay", PAY, key="k")).text


async def test_nothing_is_sent_if_the_journal_cannot_be_written(space):
    (space.folder / "file").touch()
    async with space.open(store="file/host.db") as host:
        assert code_of(await host.call("u__pay", PAY)) == "UNAVAILABLE"
    assert not space.noted("call")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
async def test_a_stopped_host_leaves_its_write_unknown(space, how):
    space.configure()
    quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = space.start("call", "u__pay", json.dumps(SLOW), "--key", "k", **quiet)
    eventually(lambda: effects(space))
    process.send_signal(how)
    process.wait(30)
    async with space.open() as host:
        if how == signal.SIGINT:
            assert [row["status"] for row in await host.calls()] == ["OUTCOME_UNKNOWN"]
        for key in (None, "k"):
            assert code_of(await host.call("u__pay", SLOW, key=key)) == "OUTCOME_UNKNOWN"
    assert effects(space) == 1


async def test_a_write_cancelled_just_as_its_answer_comes_is_not_sent_again(space, monkeypatch):
    from trunkline.calls.attempt import Attempt

    call_source = Attempt._call_source

    async def answer_and_cancel(*arguments):
        result = await call_source(*arguments)
        paying.cancel()
        return result

    async with space.open() as host:
        with monkeypatch.context() as patch:
            patch.setattr(Attempt, "_call_source", answer_and_cancel)
            paying = asyncio.create_task(host.call("u__pay", {"amount": 1}, key="k"))
            await asyncio.wait([paying])
        assert code_of(await host.call("u__pay", {"amount": 1}, key="k")) == "OUTCOME_UNKNOWN"
    assert len(space.noted("effect")) == 1


async def test_a_write_whose_entry_may_not_be_saved_is_refused_and_blocks_nothing(
    space, monkeypatch
):
    write = Store.write

    async def commit_and_lose_the_connection(store, job, locks=None):
        await write(store, job, locks)
        raise CommitUnknown(Code.UNAVAILABLE, "The connection broke.")

    async with space.open() as host:
        assert code_of(await host.call("u__pay", {"amount": 1})) is None
        with monkeypatch.context() as patch:
            patch.setattr(Store, "write", commit_and_lose_the_connection)
            assert code_of(await host.call("u__pay", PAY)) == "UNAVAILABLE"
        assert code_of(await host.call("u__pay", PAY)) is None
        assert [call["status"] for call in await host.calls()] == ["ok", "UNAVAILABLE", "ok"]
    assert len(space.noted("effect")) == 2
