"""Stopping a run, from its own process or from another."""

import asyncio

import pytest

from scripted_model import ScriptedModel, calls, plans, says
from trunkline import Failure, Host
from trunkline.agent import stopping
from workspace import until

SLOW = {"amount": 1, "acts": ["await release"]}
TWO_PAYMENTS = {
    "react": {"main": [calls(("u__pay", SLOW), ("u__pay", {"amount": 2})), says("Paid.")]},
    "plan": {
        "planner": [
            plans(
                {"id": "a", "tool": "u__pay", "arguments": SLOW},
                {"id": "b", "tool": "u__pay", "arguments": {"amount": 2}, "needs": ["a"]},
            )
        ]
    },
}


async def stop(host, id_, principal="local"):
    runtime = host._runtime
    return await runtime.agent.stop(runtime.actor(principal, None), id_, runtime.approvals)


@pytest.mark.parametrize("mode", TWO_PAYMENTS)
@pytest.mark.parametrize("outcome", ["done", "unknown"])
async def test_a_write_under_way_is_reported_and_no_other_begins(space, monkeypatch, mode, outcome):
    monkeypatch.setattr(stopping, "_WRITE_WAIT_SECONDS", 4 if outcome == "done" else 0)
    with ScriptedModel(**TWO_PAYMENTS[mode]) as model:
        async with space.open(models=model.settings()) as host, Host.open(space.registry) as other:
            asking = asyncio.create_task(host.ask("Pay twice", mode=mode))
            await until(lambda: space.noted("call"))
            [row] = await other.runs()
            stopped = asyncio.create_task(stop(other, row["id"]))
            store = other._runtime.store
            await until(lambda: store.read(lambda t: t.runs.is_stop_requested(row["id"])))
            if outcome == "done":
                space.release()
            for run in (await stopped, await asking, await host.resume(row["id"])):
                assert (run.state, run.problem.kind, run.resumable) == ("FAILED", "stopped", False)
                assert run.writes[0].kind == outcome
            assert ("may have happened" in run.reason) == (outcome == "unknown")
            assert len(await host.calls(unsettled=True)) == run.reason.count("may have happened")
            space.release()
    assert [call["arguments"]["amount"] for call in space.noted("call")] == [1]


async def test_a_request_is_withdrawn_with_the_last_run_that_waits_for_it(space, both_stores):
    with ScriptedModel(main=[calls(("u__wipe", {"table": "logs"}))]) as model:
        principals = {"auditor": {"scopes": ["*", "audit", "approve"]}}
        async with space.open(models=model.settings(), principals=principals) as host:
            first, second = [await host.ask("Wipe", mode="react") for _ in range(2)]
            with pytest.raises(Failure, match="has no run"):
                await stop(host, first.id, "auditor")
            assert (await stop(host, first.id)).approval_ids == []
            assert len(await host.approvals()) == 1
            await stop(host, second.id)
            assert await host.approvals() == []


async def test_a_run_that_has_ended_stays_as_it_is(space):
    async with space.open() as host:
        run = await host.ask("thanks")
        assert await stop(host, run.id) == run
