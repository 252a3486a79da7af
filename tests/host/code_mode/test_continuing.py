"""Code that waited, failed, was cancelled or was killed goes on, and repeats no write."""

import asyncio
import itertools
import json
import random
import sqlite3
import subprocess
from contextlib import closing

import pytest
import yaml

import trunkline
from trunkline.store.progress import ProgressTable
from workspace import code_of, eventually, until


async def run(host, source, **options):
    return await host.call("run_code", {"code": source}, **options)


def effects(space):
    return [effect["arguments"].get("amount", "wipe") for effect in space.noted("effect")]


def stored_calls(space):
    with closing(sqlite3.connect(space.folder / ".trunkline/host.db")) as db:
        return db.execute("SELECT count(*) FROM host_code_calls").fetchone()[0]


async def test_after_an_approval_it_has_the_same_results_times_and_random_numbers(
    space, both_stores, advance
):
    source = """
import datetime, random, time
seen = await u__inspect()
label = f"{len(seen)} {datetime.datetime.now()} {time.time()} {random.random()}"
await u__pay(amount=1, to=label)
await u__wipe(table=label)
await u__pay(amount=1, to=label)
time.time() - float(label.split()[-2]) > 3600
"""
    async with space.open(expose="code") as host:
        waiting = (await run(host, source)).error
        assert waiting.code == "APPROVAL_REQUIRED" and waiting.details["line"] == 6
    advance(7200)
    async with space.open(expose="code") as host:
        assert (await run(host, source)).error.details == waiting.details
        await host.approve(waiting.details["approval_id"])
        note, value = (await run(host, source)).text.splitlines()
        assert "not run again: 1; reads from 20" in note and value == "true"
        assert (await host.calls(tool="run_code"))[0]["relation"] == "continued"
        assert effects(space) == [1, "wipe", 1]
        assert [call["name"] for call in space.noted("call")].count("inspect") == 1
        assert code_of(await run(host, source)) == "APPROVAL_REQUIRED"
    assert effects(space) == [1, "wipe", 1, 1]


STUBBORN = """
for _ in range(3):
    try:
        await {}
    except BaseException:
        await u__pay(amount=8)
    else:
        break
    finally:
        await u__pay(amount=9)
"""


async def test_code_cannot_catch_an_approval_or_its_rejection(space):
    source = STUBBORN.format("u__wipe(table='t')")
    async with space.open(expose="code") as host:
        await host.reject((await run(host, source)).error.details["approval_id"], reason="No")
        error = (await run(host, source)).error
        assert error.code == "PERMISSION_DENIED" and "rejected" in error.message
        asked = []
        refused = await run(
            host, source.replace("'t'", "'u'"), approve=lambda q: bool(asked.append(q))
        )
        assert code_of(refused) == "PERMISSION_DENIED" and len(asked) == 1
    assert effects(space) == []


@pytest.mark.parametrize(
    ("act", "applied", "expected"), [("die", True, [1, 9]), ("die early", False, [1, 9])]
)
async def test_code_cannot_catch_an_unknown_outcome_and_goes_on_once_it_is_settled(
    space, act, applied, expected
):
    source = STUBBORN.format(f"u__pay(amount=1, acts=[{act!r}])")
    async with space.open(expose="code") as host:
        for _ in range(2):
            error = (await run(host, source)).error
            assert error.code == "OUTCOME_UNKNOWN" and "May be written" in error.message
        assert len(space.noted("call")) == 1
        await host.settle(error.details["call_id"], applied=applied)
        assert code_of(await run(host, source)) is None
        assert not await host.calls(status="OUTCOME_UNKNOWN")
    assert effects(space) == expected


async def test_calls_behind_one_that_waits_are_not_sent_and_are_on_record_once(space):
    source = "import asyncio\nawait asyncio.gather(u__wipe(table='t'), u__pay(amount=1))"
    async with space.open(expose="code") as host:
        await run(host, source)
        await host.approve((await run(host, source)).error.details["approval_id"])
        assert effects(space) == []
        assert code_of(await run(host, source)) is None
        assert [row["status"] for row in await host.calls(tool="u__pay")] == ["ok", "CANCELLED"]
    assert effects(space) == ["wipe", 1]


async def test_reads_that_need_approval_need_it_once_in_any_order(space):
    source = "import asyncio\nawait asyncio.gather(u__say(text='a'), u__say(text='b'))"
    async with space.open(expose="code", approve=["u__say"]) as host:
        await run(host, source)
        for text in "ba":
            [asked] = [one for one in await host.approvals() if one["arguments"]["text"] == text]
            await host.approve(asked["id"])
            result = await run(host, source)
        assert result.text.endswith('not made again: 1).]\n["a","b"]')


async def test_what_failed_last_is_tried_again_and_what_was_caught_is_not(space):
    source = """
try:
    await u__pay(amount=1, acts=["fail"])
except RuntimeError:
    await u__pay(amount=2)
await u__say(text="x", acts=["fail"])
await u__pay(amount=3, acts=["fail"])
"""
    async with space.open(expose="code") as host:
        lines = [(await run(host, source)).error.details["line"] for _ in range(2)]
        assert lines == [6, 7]
        assert code_of(await run(host, source)) is None
    assert effects(space) == [2, 3]
    assert stored_calls(space) == 0


async def test_a_key_replays_code_that_wrote_and_reads_again_for_code_that_did_not(space):
    async with space.open(expose="code") as host:
        source = "await u__pay(amount=1)\nawait u__say(text='a')"
        first, again = [await run(host, source, key="k") for _ in range(2)]
        assert (first.text, again.text) == ("a", "a") and again.earlier_call
        assert len(space.noted("call")) == 2
        for _ in range(2):
            assert (await run(host, "await u__say(text='b')", key="k")).earlier_call is None
        assert len(space.noted("call")) == 4


async def test_stored_results_need_the_right_to_their_tools(space):
    principals = {"wide": {"scopes": ["*"]}, "narrow": {"scopes": ["*"], "deny": ["u__say"]}}
    done = "said = await u__say(text='private')\nawait u__pay(amount=1)\nprint(said)"
    async with space.open(expose="code", principals=principals) as host:
        for source in (done, f"{done}\n1 / 0"):
            await run(host, source, key="k", principal="wide", person="ann")
            result = await run(host, source, key="k", principal="narrow", person="ann")
            assert code_of(result) == "PERMISSION_DENIED" and "private" not in result.text


@pytest.mark.parametrize("ending", ["'paid'", "1 / 0"])
async def test_a_clients_retry_gets_the_result_of_the_running_code(space, advance, ending):
    source = f"await u__pay(amount=1, acts=['await release'])\n{ending}"
    async with space.open(expose="code") as host:
        first = asyncio.create_task(run(host, source))
        await until(lambda: effects(space))
        advance(1.5)
        retry = asyncio.create_task(run(host, source))
        await asyncio.sleep(0.3)
        space.release()
        assert (await first).text == (await retry).text and (await retry).earlier_call
    assert effects(space) == [1]


async def test_a_cancellation_sends_nothing_more_and_lets_the_sent_write_end(space):
    source = "await u__pay(amount=1, acts=['await release'])\nawait u__pay(amount=2)"
    async with space.open(expose="code") as host:
        running = asyncio.create_task(run(host, source))
        await until(lambda: effects(space))
        running.cancel()
        await asyncio.sleep(0)
        space.release()
        await asyncio.wait([running])
        assert effects(space) == [1] and not await host.calls(unsettled=True)
        assert code_of(await run(host, source)) is None
    assert effects(space) == [1, 2]


async def test_after_a_kill_a_refusal_does_not_let_the_code_send_the_write_anew(space, advance):
    source = "await u__pay(amount=0)\n" + STUBBORN.format("u__pay(amount=1, acts=['hang'])")
    space.configure(expose="code")
    words = ("call", "run_code", json.dumps({"code": source}))
    process = space.start(*words, stdout=subprocess.DEVNULL)
    eventually(lambda: 1 in effects(space))
    process.kill()
    process.wait()
    advance(10)
    rules = [{"tools": ["u__pay"], "require": "args.amount != 1"}]
    async with space.open(expose="code", rules=rules) as host:
        error = (await run(host, source)).error
        assert error.code == "PERMISSION_DENIED" and "May be written" in error.message
    async with space.open(expose="code") as host:
        await host.settle((await run(host, source)).error.details["call_id"], applied=True)
        assert code_of(await run(host, source)) is None
    assert effects(space) == [0, 1, 9]


@pytest.mark.parametrize("waits_for", ["approval", "settling"])
async def test_code_that_wrote_still_goes_on_when_a_person_has_taken_days(
    space, advance, waits_for
):
    second = "u__wipe(table='t')" if waits_for == "approval" else "u__pay(amount=2, acts=['die'])"
    source = f"await u__pay(amount=1)\nawait {second}"
    async with space.open(expose="code") as host:
        details = (await run(host, source)).error.details
    advance(3 * 86_400)
    async with space.open(expose="code") as host:
        if waits_for == "settling":
            await host.settle(details["call_id"], applied=True)
        await host.calls()  # old rows are removed
        assert code_of(await run(host, source, approve=lambda _: True)) is None
    assert effects(space) == [1, "wipe" if waits_for == "approval" else 2]


async def test_a_caller_who_left_as_the_code_ended_gets_its_result_next_time(space, monkeypatch):
    def release_after_cancel(*given):
        loop.call_soon_threadsafe(running.cancel)
        eventually(running.done)
        return release(*given)

    loop, release = asyncio.get_running_loop(), ProgressTable.release
    async with space.open(expose="code") as host:
        with monkeypatch.context() as patch:
            patch.setattr(ProgressTable, "release", release_after_cancel)
            running = asyncio.create_task(run(host, "await u__pay(amount=1)"))
            await asyncio.wait([running])
        assert running.cancelled() and (await run(host, "await u__pay(amount=1)")).earlier_call
    assert effects(space) == [1]


def add_workflow(space, *steps):
    (folder := space.folder / "skills" / "job").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: job\ndescription: A job.\n---\n")
    (folder / "workflow.yaml").write_text(yaml.safe_dump({"steps": list(steps)}))


async def test_a_loop_that_retries_a_workflow_continues_it(space):
    second = {"amount": 2, "acts": ["fail"]}
    add_workflow(
        space,
        {"id": "a", "tool": "u__pay", "arguments": {"amount": 1}},
        {"id": "b", "tool": "u__pay", "arguments": second, "needs": ["a"]},
    )
    async with space.open(expose="code", skills=["skills"]) as host:
        assert code_of(await run(host, STUBBORN.format("skills__job()"))) is None
    assert effects(space) == [1, 8, 9, 2, 9]


async def test_a_workflow_continues_the_code_of_its_step(space):
    source = "await u__pay(amount=1)\nawait u__pay(amount=2, acts=['fail'])"
    add_workflow(space, {"id": "a", "tool": "run_code", "arguments": {"code": source}})
    async with space.open(expose="code", skills=["skills"]) as host:
        assert code_of(await host.call("skills__job")) == "DOWNSTREAM_ERROR"
        assert code_of(await host.call("skills__job")) is None
    assert effects(space) == [1, 2]


async def test_the_calls_of_code_that_nobody_continued_are_removed(space, advance):
    async with space.open(expose="code") as host:
        await run(host, "await u__say(text='a')\nawait u__wipe(table='t')")
    assert stored_calls(space) == 2
    advance(2 * 86_400)
    async with space.open(expose="code") as host:
        await run(host, "1")
    assert stored_calls(space) == 0


STATEMENTS = [
    "await write(await t__tick())",
    "await write(random.random())",
    "await write(time.time())",
    "await write('same')",
    "await asyncio.gather(*[chain() for _ in range(3)])",
    "await write(await asyncio.gather(t__tick(), t__tick()))",
    "wanted.append('left'); t__add(text='left')",
    "wanted.append(f'{await t__tick()}'); await t__drop(text=wanted[-1])",
    "await asyncio.sleep(0.001)",
]
PRELUDE = """
import asyncio, random, time
wanted = []
def write(value):
    wanted.append(f"{value}")
    return t__add(text=wanted[-1])
async def chain():
    await write(await t__tick())
    await write(await t__tick())
"""


@pytest.mark.parametrize("seed", range(3))
async def test_any_program_that_is_interrupted_anywhere_writes_just_what_it_meant(space, seed):
    rng, ticks, written, running = random.Random(seed), itertools.count(), [], []

    async def disturb():
        """Reads end in any order, and any call may be the moment of a cancellation."""
        if rng.random() < 0.15:
            running[-1].cancel()
        await asyncio.sleep(rng.random() / 500)

    @trunkline.tool(effect="read")
    async def tick() -> dict:
        await disturb()
        if rng.random() < 0.1:
            raise trunkline.Failure(trunkline.Code.NO_DATA, "Not yet.")
        return {"n": next(ticks)}

    @trunkline.tool(effect="write")
    async def add(text: str) -> str:
        await disturb()
        if rng.random() < 0.1:
            raise trunkline.Failure(trunkline.Code.CONFLICT, "Busy.")
        written.append(text)
        return "added"

    @trunkline.tool(effect="destructive")
    async def drop(text: str) -> str:
        written.append(text)
        return "dropped"

    space.configure({}, expose="code")
    async with trunkline.Host.open(space.registry, tools={"t": [tick, add, drop]}) as host:
        for number in range(6):
            lines = rng.choices(STATEMENTS, k=4)
            source, key = "\n".join([PRELUDE, *lines, "wanted"]), rng.choice([None, str(number)])
            written.clear()
            for _ in range(200):
                running.append(asyncio.create_task(run(host, source, key=key)))
                await asyncio.wait(running[-1:])
                if running[-1].cancelled():
                    continue
                if (result := running[-1].result()).error is None:
                    break
                assert result.error.code in ("APPROVAL_REQUIRED", "NO_DATA", "CONFLICT")
                if id_ := result.error.details.get("approval_id"):
                    await host.approve(id_)
            wanted = json.loads(result.content[-1]["text"])
            failed = result.text.count("(CONFLICT)")  # it was not awaited, and so did not stop it
            for _ in range(failed):
                wanted.remove("left")
            assert sorted(written) == sorted(wanted), (lines, result.text)
