"""The record as a stream."""

import asyncio
import json
import random
import signal
import subprocess
import sys

import pytest

from trunkline import Host
from trunkline_common.errors import UsageError
from workspace import eventually, until

ROLES = {"staff": {"scopes": ["*"]}, "auditor": {"scopes": ["audit"]}}
WRITER = """
import asyncio, sys
from trunkline import Host

async def main():
    async with Host.open("registry.yaml") as host:
        for n in range(25):
            await host.call("u__say", {"text": f"{sys.argv[1]} {n}"})
            await host.call("u__pay", {"to": sys.argv[1], "amount": n})

asyncio.run(main())
"""


class Reader:
    """A log system: it goes on from its cursor, and keeps the last row of each call."""

    def __init__(self, **actor):
        self.actor, self.cursor, self.calls = actor, None, {}

    async def read(self, host, limit=None):
        rows, stream = [], host.export_calls(after=self.cursor, **self.actor)
        async for row in stream:
            self.cursor = row.pop("cursor")
            assert self.calls.get(row["id"]) != row, "a call came again with no change"
            self.calls[row["id"]] = row
            rows.append(row)
            if len(rows) == limit:
                await stream.aclose()
        return rows

    async def assert_has_the_record(self, host):
        await self.read(host)
        record = await host.calls(limit=10_000, **self.actor)
        assert self.calls.keys() == {row["id"] for row in record}
        for row in record:
            assert row.items() <= self.calls[row["id"]].items()


class Follower:
    def __init__(self, space, *flags):
        self.file = space.folder / "followed"
        with self.file.open("w") as output:
            words = ["calls", "export", "--follow", *flags]
            self.process = space.start(*words, stdout=output, stderr=subprocess.PIPE, text=True)

    def texts(self):
        return texts(map(json.loads, self.file.read_text().split("\n")[:-1]))


def texts(rows):
    return [row["arguments"]["text"] for row in rows]


async def say(host, text, **actor):
    await host.call("u__say", {"text": text}, **actor)


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr("trunkline.calls.export._PAGE_ROWS", 3)
    monkeypatch.setattr("trunkline.store.exports._BATCH_ROWS", 7)


async def test_cursors_miss_nothing_while_processes_write(space, both_stores, small_pages):
    readers = [Reader(), Reader()]
    async with space.open() as one, Host.open(space.registry) as two:
        writers = [space.spawn(sys.executable, "-c", WRITER, name) for name in "ab"]
        async with asyncio.timeout(120):
            while any(writer.poll() is None for writer in writers):
                await asyncio.gather(readers[0].read(one), readers[1].read(two, limit=5))
                await asyncio.sleep(0.05)
        for reader in readers:
            await reader.assert_has_the_record(one)
            assert [row["status"] for row in reader.calls.values()] == ["ok"] * 100


async def test_a_settled_call_and_a_late_answer_come_again(space, both_stores):
    reader = Reader()
    async with space.open({"u": space.stdio(tools={"pay": {"timeout": 0.3}})}) as host:
        await host.call("u__pay", {"amount": 1, "acts": ["hang"]})
        await host.call("u__pay", {"amount": 2, "acts": ["await release"]})
        settled, late = await reader.read(host)
        assert settled["status"] == late["status"] == "OUTCOME_UNKNOWN"
        await host.settle(settled["id"], applied=True)
        assert [(r["id"], r["status"]) for r in await reader.read(host)] == [(settled["id"], "ok")]
        space.release()
        rows = await until(lambda: reader.read(host))
        assert [(row["id"], row["status"]) for row in rows] == [(late["id"], "ok")]
        assert await reader.read(host) == []


async def test_an_approved_call_names_who_decided(space):
    reader = Reader()
    async with space.open() as host:
        asked = await host.call("u__wipe", {"table": "a"})
        await reader.read(host)
        await host.approve(asked.error.details["approval_id"], person="u-2")
        await host.call("u__wipe", {"table": "a"})
        assert [row["decided_by"] for row in await reader.read(host)] == ["u-2"]


async def test_without_audit_one_gets_only_ones_own_calls(space, both_stores, small_pages):
    async with space.open(principals=ROLES) as host:
        for n in range(20):
            await say(host, str(n), principal="staff", person="u-1" if n % 5 == 0 else "u-2")
        own = await Reader(principal="staff", person="u-1").read(host)
        assert texts(own) == ["0", "5", "10", "15"]
        assert texts(await Reader(principal="auditor").read(host)) == [str(n) for n in range(20)]


async def test_a_bad_or_foreign_cursor_is_refused(space, both_stores):
    reader = Reader()
    async with space.open() as host:
        await say(host, "a")
        await reader.read(host)
        good = reader.cursor
        for cursor in ["", "1", "call_1", f"{good}x", f"{good}{'0' * 30}", "\0\ud83d"]:
            reader.cursor = cursor
            with pytest.raises(UsageError, match="is no cursor"):
                await reader.read(host)
        for cursor in ["00000000-1", f"{good}0"]:
            reader.cursor = cursor
            with pytest.raises(UsageError, match="another store"):
                await reader.read(host)
        reader.cursor = f"{good}\n"
        assert await reader.read(host) == []


async def test_a_cursor_outlives_its_call(space, both_stores, advance):
    reader = Reader()
    async with space.open(record={"days": 1}) as host:
        await say(host, "old")
        await reader.read(host)
    advance(3 * 86_400)
    async with Host.open(space.registry) as host:
        await say(host, "new")
        assert texts(await reader.read(host)) == texts(await Reader().read(host)) == ["new"]


async def test_a_cursor_works_in_a_copy_of_the_store(space, db):
    reader = Reader()
    async with space.open() as host:
        await say(host, "exported")
        await reader.read(host)
        await say(host, "not exported")
    space.run("copy", ".trunkline/host.db", db)
    async with space.open(store=str(db)) as host:
        await say(host, "new")
        assert texts(await reader.read(host)) == ["not exported", "new"]


async def test_odd_values_give_one_line_of_strict_json_each(space, both_stores):
    odd = ["a\nb\r\n", "\u2028\u0085", "表😀", "\x1b[2J", '"\\', "\0", "\ud83d", "x" * 200_000]
    async with space.open(record={"mask": [r"\d{16}"]}) as host:
        for text in [*odd, "4111111111111111"]:
            await say(host, text)
        for arguments in ['{"amount": NaN}', '{"amount": 1e999}', {"amount": float("inf")}, "{"]:
            await host.call("u__pay", arguments)
        await host.call("no\ntool\0", {})
    output = space.run("calls", "export").stdout
    rows = [json.loads(line, parse_constant=pytest.fail) for line in output.splitlines()]
    assert output.isascii() and len(rows) == 14
    assert texts(rows[:5]) == odd[:5] and texts(rows[8:9]) == ["***"]


async def test_any_reader_ends_with_the_record(space, both_stores, small_pages):
    chance = random.Random(1)
    readers = [Reader(), Reader(), Reader(principal="staff", person="u-1")]
    server = space.stdio()
    async with space.open({"u": server}, principals=ROLES) as one, Host.open(space.registry) as two:
        unknown = []
        for n in range(60):
            host = chance.choice([one, two])
            actor = {"principal": "staff", "person": chance.choice(["u-1", "u-2"])}
            match chance.choice(["read", "write", "write", "lose", "settle", "export", "export"]):
                case "read":
                    await say(host, str(n), **actor)
                case "write":
                    amount = chance.randrange(4)
                    await host.call("u__pay", {"amount": amount}, key=f"k{amount}", **actor)
                case "lose":
                    arguments = {"amount": n, "acts": ["hang"]}
                    task = asyncio.create_task(host.call("u__pay", arguments, **actor))
                    await until(
                        lambda sent=arguments: sent in [e["arguments"] for e in space.noted("call")]
                    )
                    await chance.choice(readers).read(host)
                    task.cancel()
                    await asyncio.wait([task])
                    unknown = await host.calls(status="OUTCOME_UNKNOWN")
                case "settle" if unknown:
                    await host.settle(unknown.pop()["id"], applied=chance.random() < 0.5)
                case _:
                    await chance.choice(readers).read(host, limit=chance.randint(1, 9))
        for reader in readers:
            await reader.assert_has_the_record(one)


async def test_follow_prints_new_and_spooled_calls_until_sigterm(space, both_stores, monkeypatch):
    monkeypatch.setattr("trunkline.calls.batch_writer._BATCH_SECONDS", 600)
    async with space.open() as host:
        await say(host, "before")
        follower = Follower(space)
        await until(follower.texts)
        await say(host, "spooled")
        await until(lambda: len(follower.texts()) == 2)
    async with Host.open(space.registry) as host:
        await say(host, "stored")
    eventually(lambda: "stored" in follower.texts())
    follower.process.terminate()
    assert follower.process.wait(30) == 128 + signal.SIGTERM
    assert follower.texts() == ["before", "spooled", "stored"]
    assert follower.process.stderr.read() == ""


@pytest.mark.parametrize(("flags", "calls"), [(["--follow"], 1), ([], 10)])
async def test_the_export_ends_quietly_when_its_reader_does(space, flags, calls):
    async with space.open() as host:
        for _ in range(calls):
            await say(host, "x" * 50_000)
    process = space.start("calls", "export", *flags, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert json.loads(process.stdout.readline())["cursor"]
    process.stdout.close()
    assert (process.wait(30), process.stderr.read()) == (1, b"")


async def test_follow_ends_when_audit_is_taken_away(space):
    async with space.open(principals=ROLES) as host:
        await say(host, "seen")
    follower = Follower(space, "--as", "auditor")
    eventually(follower.texts)
    space.configure(principals={"auditor": {"scopes": ["approve"]}})
    assert follower.process.wait(30) == 1
    assert follower.process.stderr.read() == "Error: auditor has lost the scope `audit`.\n"
