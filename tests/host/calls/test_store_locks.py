"""Hosts that share a PostgreSQL store: which writes wait for each other, and their races."""

import asyncio
import itertools
import random
import threading
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import pytest
import sqlalchemy as sa

import trunkline
from trunkline import Code, Host
from trunkline.store.exports import ExportTable
from trunkline.store.journal import JournalTable
from workspace import code_of, until

WAITING_FOR_US = """
    SELECT count(*) FROM pg_stat_activity
    WHERE application_name = %s AND cardinality(pg_blocking_pids(pid)) > 0
"""


class Cluster:
    """Three hosts, each with its own connections and writer thread, and one list of effects."""

    def __init__(self, space, postgres):
        self.effects, self.hosts = [], []
        self._space, self._postgres, self._name = space, postgres, postgres.rpartition("%3D")[2]

    @asynccontextmanager
    async def open(self, **keys):
        @trunkline.tool(effect="write")
        async def pay(amount: int, to: str = "") -> str:
            self.effects.append(amount)
            await asyncio.sleep(0)
            return f"paid {to}"

        @trunkline.tool(effect="destructive")
        async def wipe(amount: int) -> str:
            self.effects.append(amount)
            return "wiped"

        @trunkline.tool(effect="read")
        async def look(amount: int, to: str = "") -> str:
            return "seen"

        self._space.configure({}, store=f"{self._postgres}&application_name={self._name}", **keys)
        async with AsyncExitStack() as stack:
            for _ in range(3):
                opening = Host.open(self._space.registry, tools={"s": [pay, wipe, look]})
                self.hosts.append(host := await stack.enter_async_context(opening))
                await host.call("s__pay", {"amount": -1})
                await host.calls()  # this also ends its first purge, which locks the whole store
            self.effects.clear()
            yield self.hosts

    async def until_one_waits(self):
        import psycopg

        with psycopg.connect(self._postgres, autocommit=True) as conn:
            await until(lambda: conn.execute(WAITING_FOR_US, [self._name]).fetchone()[0])

    def all_call(self, tool, amount, **options):
        return asyncio.gather(
            *(one.call(tool, {"amount": amount}, **options) for one in self.hosts)
        )


@pytest.fixture
def cluster(space, postgres):
    return Cluster(space, postgres)


@asynccontextmanager
async def held_open(monkeypatch, method, call):
    """Keeps the transaction open in which `call` first runs that method of the journal."""
    plain, entered, released = getattr(JournalTable, method), threading.Event(), threading.Event()

    def run_and_wait(table, *given):
        answer = plain(table, *given)
        if not entered.is_set():
            entered.set()
            assert released.wait(60)
        return answer

    monkeypatch.setattr(JournalTable, method, run_and_wait)
    task = asyncio.create_task(call)
    try:
        await until(entered.is_set)
        yield
    finally:
        released.set()
        assert code_of(await task) is None


async def exported(host, after=None):
    return [row async for row in host.export_calls(after=after)]


async def test_only_an_identical_write_waits_for_one_whose_transaction_is_open(
    cluster, monkeypatch
):
    limited = {"local": {"scopes": ["*"], "calls_per_minute": 1000}}
    async with cluster.open(principals=limited) as (first, second, third):
        paying = first.call("s__pay", {"amount": 1}, key="k")
        async with held_open(monkeypatch, "begin_unmatched", paying):
            async with asyncio.timeout(20):
                assert code_of(await second.call("s__pay", {"amount": 2}, key="k")) is None
                assert code_of(await second.call("s__wipe", {"amount": 3})) == "APPROVAL_REQUIRED"
                assert code_of(await second.call("s__look", {"amount": 4})) is None
                assert (await exported(second))[-1]["tool"] == "s__look"
            repeat = asyncio.create_task(third.call("s__pay", {"amount": 1}, key="k"))
            await cluster.until_one_waits()
        assert (await repeat).earlier_call
    assert cluster.effects == [2, 1]


async def test_a_decision_waits_for_every_open_transaction(cluster, monkeypatch):
    async with cluster.open() as (first, second, _):
        asked = (await second.call("s__wipe", {"amount": 2})).error.details["approval_id"]
        async with held_open(monkeypatch, "begin_unmatched", first.call("s__pay", {"amount": 1})):
            approving = asyncio.create_task(second.approve(asked))
            await cluster.until_one_waits()
        assert (await approving)["status"] == "approved"


async def test_a_cursor_misses_no_call_that_was_committed_after_a_later_one(cluster, monkeypatch):
    async with cluster.open() as (first, second, _):
        async with held_open(monkeypatch, "begin_unmatched", first.call("s__pay", {"amount": 1})):
            await second.call("s__pay", {"amount": 2})
            last = (await exported(second))[-1]
        [late] = await exported(second, last["cursor"])
    assert (last["arguments"], late["arguments"]) == ({"amount": 2}, {"amount": 1})
    assert late["started"] <= last["started"]


async def test_an_export_passes_a_call_that_is_being_changed_and_then_gives_it(
    cluster, monkeypatch
):
    async with cluster.open() as (first, second, _):
        cursor = (await exported(second))[-1]["cursor"]
        rows, paying = second.export_calls(after=cursor), first.call("s__pay", {"amount": 1})
        async with held_open(monkeypatch, "mark_only_tries_answered", paying):
            await second.call("s__pay", {"amount": 2})
            async with asyncio.timeout(20):
                assert (await anext(rows))["arguments"] == {"amount": 2}
        assert [(row["arguments"], row["status"]) async for row in rows] == [({"amount": 1}, "ok")]


async def test_an_export_does_not_wait_for_ever_for_a_host_that_hangs(cluster, monkeypatch):
    monkeypatch.setattr("trunkline.calls.export._MAX_WAITS", 2)
    async with cluster.open() as (first, second, _):
        cursor = (await exported(second))[-1]["cursor"]
        paying = first.call("s__pay", {"amount": 1})
        async with held_open(monkeypatch, "mark_only_tries_answered", paying), asyncio.timeout(20):
            with pytest.raises(trunkline.TrunklineError, match="another host is still changing"):
                await exported(second, cursor)
        assert [row["status"] for row in await exported(second, cursor)] == ["ok"]


async def test_an_export_ends_although_other_hosts_are_always_changing_some_call(
    cluster, monkeypatch
):
    number_calls, ids = ExportTable.number_calls, map(str, itertools.count())

    def skip_a_new_call(table):
        return replace(number_calls(table), skipped=frozenset([next(ids)]))

    async with cluster.open() as (host, *_), asyncio.timeout(20):
        monkeypatch.setattr(ExportTable, "number_calls", skip_a_new_call)
        assert len(await exported(host)) == 3


async def test_one_approval_is_asked_for_once_and_spent_once(cluster):
    async with cluster.open() as hosts:
        for amount in range(8):
            asked = await cluster.all_call("s__wipe", amount)
            [id_] = {result.error.details["approval_id"] for result in asked}
            await hosts[0].approve(id_)
            await cluster.all_call("s__wipe", amount)
    assert cluster.effects == list(range(8))


async def test_hosts_share_one_rate_limit(cluster):
    async with cluster.open(principals={"slow": {"scopes": ["*"], "calls_per_minute": 1}}):
        for person in "abcdefgh":
            results = await cluster.all_call("s__look", 1, principal="slow", person=person)
            assert Counter(map(code_of, results)) == {None: 1, Code.UNAVAILABLE: 2}


async def test_a_workflow_with_one_key_runs_once(cluster, space):
    (skill := space.folder / "skills/job").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: job\ndescription: A job.\n---\n")
    (skill / "workflow.yaml").write_text(
        "inputs: {amount: {type: integer}}\n"
        "steps: [{id: pay, tool: s__pay, arguments: {amount: '${{ inputs.amount }}'}}]"
    )
    async with cluster.open(skills=["skills"]):
        for amount in range(4):
            results = await cluster.all_call("skills__job", amount, key="k")
            assert [code_of(result) for result in results] == [None] * 3
    assert cluster.effects == list(range(4))


async def test_identical_writes_with_no_key_never_run_at_the_same_time(cluster, monkeypatch):
    begin, open_counts = JournalTable.begin_unmatched, []

    def begin_and_count(table, entries):
        begun = begin(table, entries)
        threading.Event().wait(0.01)  # widens the race
        running = "SELECT count(*) FROM host_calls WHERE status = 'RUNNING'"
        open_counts.append(table._conn.exec_driver_sql(running).scalar())
        return begun

    async with cluster.open():
        monkeypatch.setattr(JournalTable, "begin_unmatched", begin_and_count)
        for amount in range(4):
            await cluster.all_call("s__pay", amount)
    assert max(open_counts) == 1


@pytest.mark.parametrize("seed", range(2))
async def test_racing_keys_run_once_and_followers_get_every_call(cluster, seed):
    rng, amounts = random.Random(seed), range(100)

    async def call_all(host):
        """In its own order, so that the hosts' transactions need the same locks in other orders."""
        remaining = iter(rng.sample(amounts, len(amounts)))

        async def caller():
            for amount in remaining:
                tool = "s__look" if amount % 10 == 0 else "s__pay"
                result = await host.call(tool, {"amount": amount}, key="k")
                assert code_of(result) is None, result.text

        await asyncio.gather(*(caller() for _ in range(rng.randint(15, 40))))
        await host.calls()

    async def follow(host):
        cursor, seen, is_last = None, {}, False
        while not is_last:
            is_last = calling.done()
            for row in await exported(host, cursor):
                cursor, seen[row["id"]] = row["cursor"], row["status"]
        return seen

    async with cluster.open() as hosts:
        calling = asyncio.gather(*map(call_all, hosts))
        _, *followed = await asyncio.gather(calling, follow(hosts[0]), follow(hosts[1]))
        record = {row["id"]: row["status"] for row in await hosts[2].calls(limit=1000)}
    assert sorted(cluster.effects) == [amount for amount in amounts if amount % 10]
    assert len(record) == 3 + 3 * len(amounts)
    assert followed == [record, record]


@pytest.mark.parametrize("tool", ["s__pay", "s__look"])
async def test_calls_that_are_stored_together_keep_unusual_text(cluster, tool):
    texts = ["nul \0", "\\u0000", "%(rows)s '\"", "供应商 😀"]
    async with cluster.open() as (host, *_):
        await asyncio.gather(*(host.call(tool, {"amount": 1, "to": text}) for text in texts))
        rows = await host.calls(tool=tool, status="ok", limit=len(texts))
    assert {row["arguments"]["to"] for row in rows} == set(texts)


@pytest.mark.parametrize("tool", ["s__pay", "s__look"])
async def test_long_calls_that_are_stored_together_are_split_over_statements(
    cluster, monkeypatch, tool
):
    monkeypatch.setattr("trunkline.store.bulk_calls._MAX_STATEMENT_CHARS", 5000)
    sizes = []

    def note_size(_conn, _cursor, statement, parameters, *_):
        if "json_to_recordset" in statement:
            sizes.append(len(parameters["rows"]))

    async with cluster.open() as (host, *_):
        sa.event.listen(sa.Engine, "before_cursor_execute", note_size)
        try:
            calls = [host.call(tool, {"amount": n, "to": "x" * 1000}) for n in range(20)]
            await asyncio.gather(*calls)
            rows = await host.calls(tool=tool, status="ok", limit=20)
        finally:
            sa.event.remove(sa.Engine, "before_cursor_execute", note_size)
    assert sorted(row["arguments"]["amount"] for row in rows) == list(range(20))
    assert max(sizes) < 5100
