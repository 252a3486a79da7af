"""The record says what became of each call, and an unknown outcome does not outlive its cause."""

import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from trunkline import Failure, Host
from trunkline.console.views.call import tell_history
from trunkline.store import tables
from trunkline.store.rows import is_disputed, now
from workspace import code_of, until

LOST = {"amount": 5, "acts": ["die"]}
SLOW = {"amount": 5, "acts": ["await release"]}
UNKNOWN = "OUTCOME_UNKNOWN"
ROLES = {"clerk": {"scopes": ["*"], "self_approve": False}, "manager": {"scopes": ["approve"]}}


def add_skill(space, name, *steps, **keys):
    (folder := space.folder / "skills" / name).mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: A job.\n---\nDo it.\n")
    steps = [{"id": f"s{n}", "tool": t, "arguments": a} for n, (t, a) in enumerate(steps)]
    (folder / "workflow.yaml").write_text(yaml.safe_dump({"steps": steps, **keys}))


def id_of(result):
    return result.error.details["call_id"]


def story(row):
    return [(event["kind"], event["by"], event["status"]) for event in row["history"]]


async def statuses(host):
    return [row["status"] for row in reversed(await host.calls())]


@pytest.mark.parametrize("applied", [True, False])
async def test_settling_closes_held_repeats_and_skills(space, both_stores, applied):
    add_skill(space, "inner", ("u__pay", LOST))
    add_skill(space, "outer", ("skills__inner", {}))
    async with space.open(skills=["skills"]) as host:
        write = id_of(await host.call("skills__outer"))
        exported = [row async for row in host.export_calls()]
        await host.call("skills__outer")
        await host.call("u__pay", LOST, key="k")
        for row in await host.calls():
            assert (await host.call_record(row["id"]))["to_settle"] == [write]
        with pytest.raises(Failure, match=f"waits for {write}"):
            await host.settle(exported[0]["id"], applied=True)
        await host.call("u__pay", LOST)  # its row is stored after the write is settled
        await host.settle(write, applied=applied)
        own, skills = "ok" if applied else "UNAVAILABLE", ["STOPPED"] * 2
        assert await statuses(host) == [*skills, own, *skills, *["CANCELLED"] * 3]
        again = [row async for row in host.export_calls(after=exported[-1]["cursor"])]
        assert len(again) == 8 and "may have happened" not in json.dumps(again)
        assert code_of(await host.call("u__pay", LOST, key="k")) is None
    assert len(space.noted("effect")) == (1 if applied else 2)


async def test_a_skill_is_unknown_until_all_its_writes_are_settled(space):
    add_skill(space, "job", *(("u__pay", {"amount": n, "acts": ["hang"]}) for n in (1, 2)))
    servers = {"u": space.stdio(tools={"pay": {"timeout": 0.3}})}
    async with space.open(servers, skills=["skills"]) as host:
        await host.call("skills__job")
        writes = await host.calls(unsettled=True)
        assert len(writes) == 2
        for write in writes:
            assert (await statuses(host))[0] == UNKNOWN
            await host.settle(write["id"], applied=True)
        assert await statuses(host) == ["STOPPED", "ok", "ok"]


async def test_a_skill_whose_write_was_never_sent_keeps_its_own_error(space, both_stores):
    add_skill(space, "job", ("u__pay", {"amount": 1}), deadline=0.5)
    async with space.open({"u": space.stdio(concurrency=1)}, skills=["skills"]) as host:
        slow = asyncio.create_task(host.call("u__say", {"text": "x", "acts": ["await release"]}))
        await until(lambda: space.noted("call"))
        await host.call("skills__job")
        space.release()
        await slow
        [row] = await host.calls(tool="skills__job")
        assert row["status"] == "STOPPED" and "ran out of time" in row["answer"]
        assert "settled" not in str(tell_history(await host.call_record(row["id"])))


async def test_a_held_repeat_is_closed_before_its_write_is_purged(space):
    async with space.open(record={"days": 30}) as host:
        write = id_of(await host.call("u__pay", LOST))
        await host.call("u__pay", LOST)
        await host.calls()
        aged = tables.calls.update().where(tables.calls.c.id == write)
        aged = aged.values(started=now() - timedelta(31))
        await host._runtime.store.write(lambda t: t.conn.execute(aged))
        await host.settle(write, applied=True)
    async with Host.open(space.registry) as host:
        await host.call("u__say", {"text": "x"})  # storing it starts the purge
        assert await statuses(host) == ["CANCELLED", "ok"]


async def test_a_resend_that_could_not_connect_is_not_said_to_be_sent(space):
    entry = space.http(tools={"pay_once": {"idempotency_key": "request_id"}})
    async with space.open({"u": entry}, limits={"retries": 0}) as host:
        await host.call("u__pay_once", LOST)
        space.processes[-1].wait(10)
        await host.call("u__pay_once", LOST)
        resend, first = [await host.call_record(row["id"]) for row in await host.calls()]
    assert "It was sent" not in str(tell_history(resend))
    assert "in time" not in str(tell_history(first))


async def test_an_undone_rejection_is_in_the_history(space):
    async with space.open(principals=ROLES) as host:
        asked = await host.call("u__wipe", {"table": "t"}, principal="clerk")
        await host.reject(id_ := asked.error.details["approval_id"], principal="manager")
        await host.call("u__wipe", {"table": "t"}, principal="clerk")
        await host._runtime.approvals.undo_rejection(host._runtime.actor("manager"), id_)
        for row in await host.calls():
            texts = [one.text for one in tell_history(await host.call_record(row["id"]))]
            assert "manager rejected it." in texts and texts[-1] == "manager undid the rejection."


@pytest.mark.parametrize(
    ("applied", "note"),
    [
        (None, "its answer came late"),
        (True, "local settled it as applied, and its answer came late: ok"),
        (False, "local settled it as not applied, but its answer came late: ok"),
    ],
)
async def test_a_late_answer_is_kept_after_a_decision(space, applied, note):
    async def answered():
        row = await host.call_record(write)
        return row["history"][-1]["kind"] == "late_answer" and row

    async with space.open({"u": space.stdio(tools={"pay": {"timeout": 0.3}})}) as host:
        write = id_of(await host.call("u__pay", SLOW))
        await host.call("u__pay", SLOW)
        decisions = []
        if applied is not None:
            await host.settle(write, applied=applied)
            decisions = [("settled", "local", "ok" if applied else "UNAVAILABLE")]
        space.release()
        row = await until(answered)
        assert story(row) == [("no_answer", None, None), *decisions, ("late_answer", None, "ok")]
        assert (row["note"], row["answer"], is_disputed(row)) == (note, "done", applied is False)
        assert await statuses(host) == ["ok", "CANCELLED"]


async def test_a_late_error_disputes_applied_and_sends_nothing_again(space, monkeypatch):
    from trunkline.calls import journal
    from trunkline.sources.result import Result

    async def as_error(tool, result):
        return Result.from_server({"content": [{"type": "text", "text": "no"}], "isError": True})

    async def disputed():
        return is_disputed(await host.call_record(write))

    monkeypatch.setattr(journal, "check_result", as_error)
    async with space.open({"u": space.stdio(tools={"pay": {"timeout": 0.3}})}) as host:
        write = id_of(await host.call("u__pay", SLOW))
        await host.call("u__pay", SLOW, key="held")
        await host.settle(write, applied=True)
        space.release()
        await until(disputed)
        assert "applied, but its answer came late" in (await host.call_record(write))["note"]
        await host.call("u__pay", SLOW, key="held")
    assert len(space.noted("effect")) == 1


async def test_a_resend_a_status_tool_and_running_again_are_in_the_history(space):
    tools = {"pay_once": {"idempotency_key": "request_id"}}
    async with space.open({"u": space.stdio(tools=tools)}, limits={"retries": 0}) as host:
        write = id_of(await host.call("u__pay_once", LOST))
        await host.call("u__pay_once", LOST)
        resend, first = await host.calls()
        assert (resend["relation"], resend["earlier_call"], story(resend)) == ("resent", write, [])
        assert story(first)[1:] == [("other_try_answered", None, "ok")]
        write = id_of(await host.call("u__pay", LOST))
        await host.call("u__pay", LOST, repeat=lambda _: True)
        again, first = await host.calls(limit=2)
        assert (again["relation"], again["earlier_call"]) == ("run_again", write)
        assert story(first)[1:] == [("run_again", "local", None)]
    tools["pay_once"]["status_tool"] = "payment_status"
    async with space.open({"u": space.stdio(tools=tools)}, limits={"retries": 0}) as host:
        await host.call("u__pay_once", LOST)
        [row] = await host.calls(tool="u__pay_once", limit=1)
        assert story(row)[1:] == [("confirmed", "payment_status", "ok")]


async def test_an_answer_after_its_host_counted_as_dead_is_late(space):
    lapse = tables.calls.update().values(lease=now() - timedelta(seconds=1))

    def expire(t):
        t.conn.execute(lapse)
        t.journal.expire_leases()

    async with space.open() as host:
        paying = asyncio.create_task(host.call("u__pay", SLOW))
        await until(lambda: space.noted("effect"))
        await host._runtime.store.write(expire)
        space.release()
        await paying
        [row] = await host.calls()
        assert story(row) == [("host_stopped", None, None), ("late_answer", None, "ok")]


async def test_an_approver_sees_the_writes_to_settle_and_nothing_else(space, both_stores):
    manager = {"principal": "manager"}
    async with space.open(principals=ROLES) as host:
        await host.call("u__pay", {"amount": 1}, principal="clerk")
        write = id_of(await host.call("u__pay", LOST, principal="clerk"))
        await host.call("u__pay", LOST, principal="clerk")
        for wanted in (
            {"unsettled": True},
            {"status": UNKNOWN},
            {"unsettled": True, "by": "clerk"},
        ):
            assert [row["id"] for row in await host.calls(**wanted, **manager)] == [write]
        assert await host.calls(**manager) == []
        assert await host.calls(unsettled=True, principal="clerk", person="u-2") == []
        assert (await host.call_record(write, **manager))["answer"] is None
        others = [row["id"] for row in await host.calls() if row["id"] != write]
        for id_ in others:
            with pytest.raises(Failure, match="may see"):
                await host.call_record(id_, **manager)
        await host.settle(write, applied=False, **manager)
        assert (await host.call_record(write, **manager))["note"].startswith("manager settled")
        with pytest.raises(Failure, match="may see"):
            await host.call_record(write, **manager, person="u-3")


async def test_the_commands_tell_the_same_story(space):
    async with space.open() as host:
        for _ in range(2):
            await host.call("u__pay", {"amount": 1}, key="k")
        await host.settle(id_of(await host.call("u__pay", LOST)), applied=False)
        asked = await host.call("u__wipe", {"table": "t"})
        await host.reject(asked.error.details["approval_id"], reason="Too risky")
        rejected = (await host.calls())[0]["id"]
    listed = space.run("calls", "list").stdout
    assert "ok (not run again)" in listed and "UNAVAILABLE (settled as not applied)" in listed
    shown = space.run("calls", "show", rejected).stdout
    assert "rejected by local at" in shown and "Too risky" in shown


def write_released_store(space, old):
    space.configure(store="old.db")
    with closing(sqlite3.connect(space.folder / "old.db")) as conn, conn:
        conn.executescript((Path(__file__).parents[2] / "released/0.1.0/host.sql").read_text())
        conn.execute("DELETE FROM host_calls")
        for id_, (second, server, status, note, was_sent) in old.items():
            at = f"2026-01-01 00:00:{second:02}.000000"
            conn.execute(
                "INSERT INTO host_calls (id, started, principal, tool, server, status, note, lease,"
                " arguments, attempts, duration_ms, answer)"
                " VALUES (?, ?, 'local', 't', ?, ?, ?, ?, '{}', 1, 5000, 'It may have happened.')",
                (id_, at, server, status, note, at if was_sent else None),
            )


async def test_the_notes_of_a_released_store_become_facts(space):
    old = {
        "skill": (0, "skills", UNKNOWN, None, False),
        "lost": (1, "u", "UNAVAILABLE", "u-1 settled it as not applied", True),
        "held": (20, "u", UNKNOWN, "held behind lost", False),
        "open": (21, "u", UNKNOWN, "its host stopped before an answer came", True),
        "waits": (22, "u", UNKNOWN, "held behind open", False),
        "not resent": (23, "u", UNKNOWN, None, False),
        "replay": (24, "u", "ok", "a replay of first", False),
    }
    write_released_store(space, old)
    async with Host.open(space.registry) as host:
        rows = {row["id"]: row for row in await host.calls()}
        unknown = {id_ for id_, row in rows.items() if row["status"] == UNKNOWN}
        assert unknown == {"open", "waits", "not resent"}
        assert story(rows["lost"])[1:] == [("settled", "u-1", "UNAVAILABLE")]
        assert "may have" not in rows["lost"]["answer"]
        assert story(rows["open"]) == [("host_stopped", None, None)]
        assert (rows["replay"]["relation"], rows["replay"]["earlier_call"]) == ("replayed", "first")
        await host.settle("open", applied=True)
        assert await statuses(host) == [
            *("STOPPED", "UNAVAILABLE", "CANCELLED", "ok", "CANCELLED", "CANCELLED", "ok")
        ]


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
async def test_a_released_skill_waits_for_all_its_unknown_steps(space, order):
    old = {
        "skill": (0, "skills", UNKNOWN, None, False),
        "a": (1, "u", UNKNOWN, None, True),
        "b": (2, "u", UNKNOWN, None, True),
    }
    write_released_store(space, old)
    async with Host.open(space.registry) as host:
        assert (await host.call_record("skill"))["to_settle"] == ["a", "b"]
        for step in order:
            assert (await statuses(host))[0] == UNKNOWN
            await host.settle(step, applied=True)
        assert await statuses(host) == ["STOPPED", "ok", "ok"]
