"""Retries, lost answers, kills, settling, reloads and the clock, in any order.

Two hosts share a store. After each step, what they answered and what the server applied must be
what a small model of the promises says. MODEL_EXAMPLES=300 makes a longer run.
"""

import asyncio
import itertools
import os
import threading
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from ledger import Reply
from trunkline import Host
from trunkline.runtime.runtime import Runtime
from trunkline.store.rows import CallFilter
from workspace import code_of, until

EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", 40))
HOLD, UNKNOWN = 3600, "OUTCOME_UNKNOWN"
FAILURE = {"result": {"content": [{"type": "text", "text": "declined"}], "isError": True}}
FATES = {
    "answered": {},
    "failed": {"applies": False, "body": FAILURE},
    "answer lost": {"status": 502, "body": ""},
    "request lost": {"applies": False, "status": 502, "body": ""},
    "redirected": {"status": 307, "body": "", "headers": {"location": "/receipt"}},
}
CALLS = {
    "key": st.sampled_from([None, None, *"abcd"]),
    "fate": st.sampled_from(list(FATES)),
    "at": st.sampled_from([0, 1]),
}


@dataclass
class Write:
    tool: str
    state: str = UNKNOWN
    applied: bool = False
    tries: int = 0
    since: float = 0
    keys: set = field(default_factory=set)
    call_id: str | None = None


class Model:
    """The promises of docs/writes.md, for the writes of one amount."""

    def __init__(self):
        self.writes, self.time = [], 0

    def to_send(self, tool, key):
        """The write that a call is, and whether it reaches the server."""
        same = [w for w in self.writes if w.tool == tool and w.state != "not applied"]
        owners = (w for w in same if key in w.keys)
        in_doubt = (w for w in same if w.state == UNKNOWN)
        holders = (w for w in in_doubt if tool == "pay_once" or self.time < w.since + HOLD)
        write = next(itertools.chain(owners, holders), None)
        is_sent = write is None or (write.state == UNKNOWN and tool == "pay_once")
        if write is None:
            self.writes.append(write := Write(tool, state="new"))
        write.keys |= {key} - {None}
        return write, is_sent

    def meet(self, write, fate):
        write.tries += 1
        write.applied |= FATES[fate].get("applies", True)
        if fate == "answered":
            write.state = None
        elif fate == "failed" and write.state == "new":
            write.state = "DOWNSTREAM_ERROR"
        else:  # after a lost try, a failure may be about the retry alone
            write.state, write.since = UNKNOWN, self.time


class Hosts:
    def __init__(self, space, ledger):
        self.space, self.ledger, self.names = space, ledger, itertools.count()
        self.open, self.stacks = {}, {}
        self.write_registry(keep_prefix=False)

    def write_registry(self, keep_prefix):
        name = f"server{next(self.names)}"
        self.prefix = self.prefix if keep_prefix else name
        entry = self.ledger.entry(prefix=self.prefix, breaker={"failures": 10_000})
        self.space.configure({name: entry}, limits={"retries": 0, "hold_seconds": HOLD})

    async def rename(self, keep_prefix):
        self.write_registry(keep_prefix)
        for runtime in self.open.values():
            await runtime.reload()

    async def start(self, at):
        self.stacks[at] = AsyncExitStack()
        self.open[at] = await self.stacks[at].enter_async_context(Runtime.open(self.space.registry))

    async def kill(self, at, call):
        """From here on the store hears nothing of it, as when its process dies."""
        await self.open[at].store.write(lambda _: None)
        self.open[at].store._closed = True
        call.cancel()
        await asyncio.wait([call])
        await self.stacks[at].aclose()
        await self.start(at)

    def call(self, at, tool, amount, key):
        call = Host(self.open[at]).call(f"{self.prefix}__{tool}", {"amount": amount}, key=key)
        return asyncio.create_task(call)


def test_the_ledger_is_what_the_promises_say(space, both_stores, ledger, advance):
    amounts, seen = itertools.count(1), Counter()

    class Journal(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.model, self.amount, self.tool = Model(), next(amounts), None

        @initialize(tool=st.sampled_from(["pay", "pay_once"]))
        def choose(self, tool):
            self.tool = tool

        def wait(self, seconds):
            advance(seconds)
            self.model.time += seconds

        async def begin(self, key, fate, at, gate=None):
            self.wait(2)
            write, is_sent = self.model.to_send(self.tool, key)
            before = len(ledger.calls)
            ledger.replies.clear()
            ledger.replies.append(Reply(**FATES[fate], gate=gate))
            call = hosts.call(at, self.tool, self.amount, key)
            await until(lambda: call.done() or len(ledger.calls) > before)
            assert (len(ledger.calls) > before) == is_sent
            seen["sent" if is_sent else f"not sent, {write.state}"] += 1
            return write, is_sent, call

        async def end(self, write, call, *, was_sent):
            result = await call
            assert code_of(result) == write.state
            if write.state == UNKNOWN:
                write.call_id = result.error.details["call_id"]
            else:
                assert bool(result.earlier_call) == (not was_sent or write.tries > 1)

        @rule(**CALLS)
        def call(self, key, fate, at):
            async def step():
                write, is_sent, call = await self.begin(key, fate, at)
                if is_sent:
                    self.model.meet(write, fate)
                await self.end(write, call, was_sent=is_sent)

            loop.run(step())

        @precondition(lambda self: self.tool == "pay")
        @rule(**CALLS, retry_at=CALLS["at"])
        def retry_while_under_way(self, key, fate, at, retry_at):
            async def step():
                write, is_sent, call = await self.begin(key, fate, at, gate)
                if not is_sent:
                    return await self.end(write, call, was_sent=False)
                self.wait(2)
                retry = hosts.call(retry_at, self.tool, float(self.amount), None)
                await asyncio.sleep(0)
                self.wait(1.5)
                gate.set()
                self.model.meet(write, fate)
                await self.end(write, call, was_sent=True)
                seen["joined"] += 1
                return await self.end(write, retry, was_sent=False)

            gate = threading.Event()
            loop.run(step())

        @rule(**CALLS | {"fate": st.sampled_from(["answer lost", "request lost"])})
        def kill_the_host(self, key, fate, at):
            async def step():
                write, is_sent, call = await self.begin(key, fate, at, gate)
                if not is_sent:
                    return await self.end(write, call, was_sent=False)
                await hosts.kill(at, call)
                gate.set()
                self.wait(6)  # its lease runs out
                self.model.meet(write, fate)
                # Asking the record would mark the write as unknown, and it may still be RUNNING.
                found = CallFilter(tool=f"*__{self.tool}", status="RUNNING")
                [row] = await hosts.open[at].store.read(lambda t: t.calls.newest(found, 1))
                write.call_id = row["id"]
                return seen.update(["killed"])

            gate = threading.Event()
            loop.run(step())

        @precondition(lambda self: any(w.state == UNKNOWN for w in self.model.writes))
        @rule(data=st.data(), at=CALLS["at"])
        def settle(self, data, at):
            unknown = [n for n, write in enumerate(self.model.writes) if write.state == UNKNOWN]
            write = self.model.writes[data.draw(st.sampled_from(unknown))]
            loop.run(Host(hosts.open[at]).settle(write.call_id, applied=write.applied))
            write.state = None if write.applied else "not applied"
            seen[f"settled, {write.applied}"] += 1

        @rule(keep_prefix=st.booleans())
        def rename_the_server(self, keep_prefix):
            async def step():
                await hosts.rename(keep_prefix)

            loop.run(step())

        @rule(seconds=st.sampled_from([60, 2 * HOLD]))
        def let_time_pass(self, seconds):
            self.wait(seconds)
            record = hosts.open[0].audit_log
            loop.run(hosts.open[0].store.write(record._purge))

        @invariant()
        def each_write_is_applied_once_at_most(self):
            for tool in ("pay", "pay_once"):
                meant = sum(w.applied for w in self.model.writes if w.tool == tool)
                assert ledger.effects[tool, self.amount] == meant

    quick = settings(
        max_examples=EXAMPLES,
        stateful_step_count=25,
        phases=[Phase.generate],
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    with asyncio.Runner() as loop:
        hosts = Hosts(space, ledger)
        try:
            for at in (0, 1):
                loop.run(hosts.start(at))
            run_state_machine_as_test(Journal, settings=quick)
        finally:
            for stack in hosts.stacks.values():
                with suppress(Exception):
                    loop.run(stack.aclose())
    met = {"joined", "killed", "settled, True", "settled, False"}
    assert met | {"not sent, None", f"not sent, {UNKNOWN}"} <= set(seen)
