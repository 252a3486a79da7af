"""Every call is on record, and no secret is."""

import asyncio
import json
import signal
import sys
from datetime import UTC, datetime

import pytest

from trunkline import Failure
from workspace import chat, code_of

PEOPLE = {
    "clerk": {"scopes": ["*"]},
    "intern": {"scopes": ["*:read"]},
    "auditor": {"scopes": ["audit"]},
}
SAY, PAY = {"text": "hi"}, {"amount": 5}
SECRET = "tok-4f9a1c77e2"
CARD = "4000-1234-5678-9010"


def stored_bytes(space):
    return b"".join(file.read_bytes() for file in (space.folder / ".trunkline").glob("host.db*"))


@pytest.fixture
def secretive(space, monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)
    return {"u": space.stdio(env={"TOKEN": "${API_TOKEN}"})}


async def test_every_call_has_a_row_whatever_came_of_it(space):
    calls = {
        "ok": ("u__say", SAY),
        "UNKNOWN_TOOL": ("u__nothing", {}),
        "INVALID_ARGUMENT": ("u__say", {}),
        "PERMISSION_DENIED": ("u__tally", {}),
        "APPROVAL_REQUIRED": ("u__wipe", {"table": "a"}),
        "DOWNSTREAM_ERROR": ("u__say", SAY | {"acts": ["fail"]}),
        "OUTCOME_UNKNOWN": ("u__pay", PAY | {"acts": ["die"]}),
    }
    async with space.open(rules=[{"tools": "u__tally", "require": "false"}]) as host:
        await host.route(chat(*calls.values()))
    async with space.open() as host:
        rows = sorted(await host.calls(), key=lambda row: row["tool_call_id"])
    assert [(row["status"], (row["tool"], row["arguments"])) for row in rows] == [*calls.items()]
    assert all(row["principal"] == "local" and row["duration_ms"] >= 0 for row in rows)


async def test_odd_text_is_recorded_and_loses_no_other_row(space):
    odd = ['{"text": "cut', "[1]", {"text": "\ud83d \x00"}, '{"text": "x", "times": 1e999}']
    async with space.open() as host:
        for arguments in odd:
            await host.call("u__say", arguments)
        await host.call("u__\ud83d", {})
        halved = await host.call("u__pay", PAY | {"acts": ["half a pair"]}, key="\ud83d")
        assert halved.error is None
        rows = await host.calls()
    assert len(rows) == len(odd) + 2
    json.dumps(rows, allow_nan=False)


async def test_a_cancelled_read_and_a_callback_that_raises_are_on_record(space):
    async with space.open() as host:
        await host.tools()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(host.call("u__say", SAY | {"acts": ["hang"]}), 0.3)
        with pytest.raises(ZeroDivisionError):
            await host.call("u__wipe", {"table": "a"}, approve=lambda _: 1 / 0)
        assert [row["tool"] for row in await host.calls()] == ["u__wipe", "u__say"]


async def test_rows_come_newest_first_and_can_be_filtered(space):
    async with space.open(principals=PEOPLE) as host:
        await host.call("u__say", SAY)
        await host.call("u__pay", PAY, principal="clerk")
        between = datetime.now(UTC)
        await host.call("u__pay", PAY, principal="intern")
        await host.call("u__count")

        async def found(**filters):
            return [f"{row['principal']} {row['tool']}" for row in await host.calls(**filters)]

        everything = ["local u__count", "intern u__pay", "clerk u__pay", "local u__say"]
        assert await found() == everything
        assert await found(by="clerk") == ["clerk u__pay"]
        assert await found(tool="u__p*") == everything[1:3]
        assert await found(tool="u_%") == []
        assert await found(status="PERMISSION_DENIED") == ["intern u__pay"]
        assert await found(tool="*ay", status="ok", limit=1) == ["clerk u__pay"]
        assert await found(since=between) == everything[:2]
        assert await found(until=between) == everything[2:]


async def test_others_rows_take_the_audit_scope(space):
    async with space.open(principals=PEOPLE) as host:
        for who in ("local", "clerk"):
            await host.call("u__say", SAY, principal=who)
        own, others = await host.calls(principal="auditor")
        assert await host.calls(principal="clerk") == [own]
        assert (await host.call_record(own["id"], principal="clerk"))["arguments"] == SAY
        with pytest.raises(Failure):
            await host.call_record(others["id"], principal="clerk")
        with pytest.raises(Failure, match="audit"):
            await host.calls(principal="clerk", by="local")


async def test_secrets_and_patterns_are_nowhere_in_the_store(space, secretive):
    words = f"use {SECRET} for {CARD}"
    async with space.open(secretive, record={"mask": r"\d{4}(-\d{4}){3}"}) as host:
        assert (await host.call("u__say", {"text": words})).text.endswith(CARD)
        await host.call("u__say", f'{{"text": "{words}')
        await host.call("u__say", {"text": "x", "times": words})
        await host.call("u__say", {"text": "x", "acts": [{words: [words]}]})
        await host.call("u__pay", PAY | {"to": words}, key=words)
        await host.call("u__wipe", {"table": words}, approve=lambda _: True)
        await host.call(words)
        await host.route(chat(("u__inspect", {})))
    assert space.noted("effect")[0]["arguments"]["to"] == words
    assert b"u__pay" in stored_bytes(space)
    assert [stored_bytes(space).count(text.encode()) for text in (SECRET, CARD)] == [0, 0]


async def test_a_result_that_is_masked_for_the_model_is_stored_masked(space, secretive):
    secretive["u"]["tools"] = {"inspect": {"effect": "write"}}
    settings = {"record": {"mask_results": True}, "limits": {"result_chars": 100}}
    async with space.open(secretive, **settings) as host:
        await host.route(chat(("u__inspect", {})), key="k")
    assert b"TOKEN" in stored_bytes(space)
    assert stored_bytes(space).count(SECRET.encode()) == 0


async def test_a_pattern_masks_a_number_too(space):
    async with space.open(record={"mask": r"\d{16}"}) as host:
        await host.call("u__pay", {"amount": 4000123456789010})
        assert "4000123456789010" not in json.dumps(await host.calls())


async def test_writes_that_differ_only_in_what_is_masked_are_not_the_same(space):
    async with space.open(record={"mask": r"card-\d+"}) as host:
        for to in ("card-1", "card-2"):
            await host.call("u__pay", PAY | {"to": to}, key="k")
    assert len(space.noted("effect")) == 2


async def test_results_can_be_masked_for_the_model(space, secretive):
    async with space.open(secretive, record={"mask_results": True}) as host:
        seen = await host.call("u__inspect")
        refused = await host.call("u__say", {"text": "x", "times": SECRET})
    assert "TOKEN" in seen.text
    assert SECRET not in json.dumps([seen.raw, refused.raw, refused.error.message])


async def test_retention_removes_old_calls_but_never_an_unknown_outcome(space):
    lost = PAY | {"acts": ["die"]}
    async with space.open() as host:
        await host.call("u__say", SAY)
        await host.call("u__pay", PAY)
        await host.call("u__pay", lost)
    async with space.open(record={"days": 1e-9}) as host:
        assert [row["status"] for row in await host.calls()] == ["OUTCOME_UNKNOWN"]
        assert code_of(await host.call("u__pay", lost)) == "OUTCOME_UNKNOWN"


async def test_the_commands_list_show_and_settle(space):
    async with space.open() as host:
        await host.call("u__say", SAY)
        id_ = (await host.call("u__pay", PAY | {"acts": ["die"]})).error.details["call_id"]
    filters = ["--by", "local", "--tool", "u__*", "--since", "2020-01-01", "--limit", 5]
    [row] = space.json("calls", "list", *filters, "--status", "OUTCOME_UNKNOWN", "--json")
    assert row["id"] == id_
    space.run("calls", "settle", id_, status=2)
    space.run("calls", "settle", id_, "--applied")
    assert space.json("calls", "show", id_, "--json")["status"] == "ok"
    assert "soonish" in space.run("calls", "list", "--since", "soonish", status=2).stderr


@pytest.mark.parametrize(
    "bulk",
    [
        {"content": "x" * 300_000},
        {"rows": [{"text": "y" * 50}] * 20_000},
        {f"field {n}": "z" * 300 for n in range(2000)},
        {"parts": {"body": "x" * 200_000, "part": "the short part"}},
    ],
    ids=["text", "list", "keys", "nested"],
)
async def test_a_large_call_keeps_its_short_values_and_marks_each_cut(space, secretive, bulk):
    async with space.open(secretive) as host:
        await host.call("u__pay", bulk | PAY | {"to": f"payroll.csv {SECRET}"})
        [row] = await host.calls()
    text = json.dumps(row["arguments"], ensure_ascii=False)
    assert row["arguments"].items() >= (PAY | {"to": "payroll.csv ${API_TOKEN}"}).items()
    assert len(text) < 150_000 and "…" in text
    assert ("the short part" in text) == ("parts" in bulk)


async def test_a_write_of_many_files_names_each(space):
    files = [{"path": f"src/{n}.py", "mode": "100644", "content": "x" * 1000} for n in range(300)]
    async with space.open() as host:
        await host.call("u__pay", PAY | {"files": files})
        [row] = await host.calls()
    assert [file["path"] for file in row["arguments"]["files"]] == [f["path"] for f in files]


async def test_no_call_runs_once_the_store_was_deleted(space):
    async with space.open() as host:
        await host.call("u__pay", PAY)
        for file in (space.folder / ".trunkline").glob("host.db*"):
            file.unlink()
        for name, arguments in (("u__pay", PAY), ("u__say", SAY)):
            failure = (await host.call(name, arguments)).error
            assert failure.code == "UNAVAILABLE" and "deleted" in failure.message
    assert len(space.noted("call")) == 1


def test_a_read_is_on_record_even_if_its_host_is_killed_at_once(space):
    program = """
import asyncio, os, signal, trunkline
async def main():
    async with trunkline.Host.open("registry.yaml") as host:
        await host.call("u__say", {"text": "hi"})
        os.kill(os.getpid(), signal.SIGKILL)
asyncio.run(main())
"""
    space.configure()
    assert space.spawn(sys.executable, "-c", program).wait(60) == -signal.SIGKILL
    for _ in range(2):
        assert [row["arguments"] for row in space.json("calls", "list", "--json")] == [SAY]
